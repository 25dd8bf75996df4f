"""Which apprise URLs may be used. A URL is a secret, so no error repeats more of it than its scheme."""

import re
from typing import Any

import apprise
from apprise.plugins import url_to_dict

from data_collection.notifications.mail import check_addresses, is_mail
from data_collection.notifications.paging import ALERTMANAGER, Service, check_pager, refuse_unresolvable
from data_collection.notifications.watch import watching
from infrastructure.errors import InputError, suggestion
from infrastructure.outbox.addresses import spells_forbidden_address
from infrastructure.outbox.secret_headers import check_references, expand_secrets

FROM_ENVIRONMENT = "from the environment"
MAX_WAIT = 10.0  # seconds, to connect and again to read

# These act on the machine that runs Tidegate: its desktop, system log, printers, USB ports or key files.
_LOCAL = {
    *("dbus", "qt", "kde", "glib", "gio", "gnome", "macosx", "windows"),
    *("syslog", "cups", "cupss", "blink1", "vapid"),
}
# Each makes apprise read a file, or fetch one from any address.
_FILE_OPTIONS = ("template", "keyfile", "subfile", "pgp", "pgpkey", "pgppub", "pgpprv", "wkd")
_SCHEME = re.compile(r"([a-z0-9]{1,20})://", re.IGNORECASE)
# apprise has no such service. Its URL has the parts of a plain webhook's, and is read as one.
_ALERTMANAGER = re.compile(rf"\A{ALERTMANAGER}(?=s?://)", re.IGNORECASE)


def check_service(url: str) -> tuple[str, bool | None]:
    """For a URL that is being saved: the service's name, and whether it pages.

    A variable that it names need only be set where the worker runs.
    """
    check_references(url)
    try:
        expand_secrets(url)
    except InputError:
        _check_scheme(url)
        return FROM_ENVIRONMENT, None
    service = open_service(url)
    if service.pages:
        check_pager(service)
    if is_mail(service.plugin):
        check_addresses(service.plugin, service.settings)
    return service.name, service.pages


def open_service(url: str) -> Service:
    _check_scheme(url)
    with watching():
        url, is_alertmanager = _ALERTMANAGER.subn("json", expand_secrets(url).strip())
        settings = _parse(url)
        _check_settings(settings)
        asset = apprise.AppriseAsset(
            app_id="Tidegate",
            app_desc="Tidegate",
            app_url="",
            image_url_mask="",
            image_url_logo="",
            interpret_emojis=False,
            pgp_autogen=False,
            pem_autogen=False,
        )
        service = apprise.Apprise.instantiate({"overflow": "truncate"} | settings, asset)
    if service is None:
        name = apprise.NotificationManager()[settings["schema"]].service_name
        raise InputError(
            f"This URL does not work for {name}: a part is missing or malformed, or the service needs "
            "a Python package that is not installed. See apprise's page on that service."
        )
    service.redirects = False
    service.socket_connect_timeout = min(service.socket_connect_timeout, MAX_WAIT)
    service.socket_read_timeout = min(service.socket_read_timeout, MAX_WAIT)
    opened = Service(service, settings, ALERTMANAGER if is_alertmanager else schemes_of(service)[0])
    refuse_unresolvable(opened)
    return opened


def schemes_of(service: Any) -> list[str]:
    listed = [service.protocol or (), service.secure_protocol or ()]
    return [scheme for each in listed for scheme in ([each] if isinstance(each, str) else each)]


def _check_scheme(url: str) -> None:
    spelled = _SCHEME.match(url)
    scheme = spelled[1].lower() if spelled else ""
    _refuse_local(scheme)
    services = apprise.NotificationManager()
    if scheme not in ("", "http", "https") and scheme not in services and not _ALERTMANAGER.match(url):
        hint = suggestion(scheme, [*services.schemas(), ALERTMANAGER])
        raise InputError(f"apprise knows no service {scheme}://.{hint}")


def _refuse_local(scheme: str) -> None:
    if scheme in _LOCAL:
        raise InputError(f"{scheme}:// acts on the machine that runs Tidegate, so it is refused.")


def _parse(url: str) -> dict[str, Any]:
    try:
        settings = url_to_dict(url)
    except Exception:  # each service has its own parser, and their errors may quote the URL
        settings = None
    if not settings:
        raise InputError(
            "This is not a whole apprise URL. Write it like ntfys://host/topic, mailtos://user:password@host "
            "or, for a plain webhook, jsons://host/path."
        )
    return settings


def _check_settings(settings: dict[str, Any]) -> None:
    _refuse_local(settings["schema"])
    for option in _FILE_OPTIONS:
        if option in (settings.get("qsd") or ()):
            raise InputError(f'The option "{option}" makes apprise read a file, so it is refused. Remove it.')
    for host in (settings.get("host"), settings.get("smtp_host")):
        if host and spells_forbidden_address(str(host).strip("[]")):
            raise InputError("Its host is a link-local or cloud metadata address, and those are refused.")
