"""Paging services. Each event is one alert under a key of its own, and is resolved by that key."""

import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import httpx
from apprise import NotifyFormat, NotifyType
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP
from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP
from apprise.utils.parse import parse_list

from data_collection.notifications.watch import observed_now
from data_collection.notifications.wording import Alert
from infrastructure.errors import InputError

NOTIFY_TYPES = {
    "": NotifyType.SUCCESS,  # an end
    "info": NotifyType.INFO,
    "warning": NotifyType.WARNING,
    "error": NotifyType.FAILURE,
    "critical": NotifyType.FAILURE,
}
# By level, or by the URL's `priority`, whose words apprise reads by their first letter.
_PRIORITIES = {"critical": 1, "error": 2, "warning": 3, "info": 5}
_PRIORITY_WORDS = {"e": 1, "h": 2, "n": 3, "m": 4, "l": 5}
ALERTMANAGER = "alertmanager"
_KEY_SETTINGS = ("dedup", "alias", "entity_id", "external_id", "thirdparty")
_OPENING_ACTIONS = ("map", "trigger", "new", "create", "alert", "critical", "warning", "info")


@dataclass(frozen=True, slots=True)
class Service:
    """A service URL, as apprise has read it."""

    plugin: Any
    settings: dict[str, Any]
    scheme: str

    @property
    def name(self) -> str:
        return "Alertmanager" if self.scheme == ALERTMANAGER else str(self.plugin.service_name)

    @property
    def pages(self) -> bool:
        return self.scheme in PAGERS or self.scheme == ALERTMANAGER


def _pagerduty(service: Service, alert: Alert) -> bool:
    """Events API v2."""
    plugin = service.plugin
    event = {"routing_key": plugin.integration_key, "dedup_key": alert.key, "event_action": "resolve"}
    if not alert.has_ended:
        payload = {
            "summary": alert.title[:1024],
            "severity": plugin.severity or alert.level,
            "source": service.settings["source"] or alert.device or "Tidegate",
            "timestamp": alert.fired,
            "component": service.settings["component"],
            "group": plugin.group,
            "class": plugin.class_id or alert.trigger,
            "custom_details": {"description": alert.body} | plugin.details,
        }
        event |= {
            "event_action": "trigger",
            "payload": _filled(payload),
            "client": "Tidegate",
            "client_url": alert.link,
            "links": [{"href": plugin.click}] if plugin.click else None,
        }
    return _post(service, PAGERDUTY_API_LOOKUP[plugin.region_name], event)


def _opsgenie(urls: dict[str, str], service: Service, alert: Alert) -> bool:
    """Alert API v2, which Jira Service Management has taken over."""
    plugin = service.plugin
    url, headers = urls[plugin.region_name], {"Authorization": f"GenieKey {plugin.apikey}"}
    sender = {"source": "Tidegate", "user": plugin.user}
    if alert.has_ended:
        closing = f"{url}/{alert.key}/close?identifierType=alias"
        return _post(service, closing, sender | {"note": alert.body[:15_000]}, headers)
    chosen = service.settings.get("priority", "").lower()
    priority = _PRIORITY_WORDS.get(chosen[:1], plugin.priority) if chosen else _PRIORITIES[alert.level]
    created = {
        "message": alert.title[:130],
        "alias": alert.key,
        "description": alert.body[:15_000],
        "priority": f"P{priority}",
        "entity": plugin.entity or alert.device,
        "responders": plugin.targets,
        "tags": parse_list(service.settings.get("tags")),
        "details": _filled({"trigger": alert.trigger, "link": alert.link}) | plugin.details,
    }
    if not _post(service, url, sender | created, headers):
        return False
    if alert.has_risen and not chosen:  # to create an alert that is open only counts it again
        rising = f"{url}/{alert.key}/priority?identifierType=alias"
        return request(service, "PUT", rising, {"priority": created["priority"]}, headers)
    return True


def _splunk(service: Service, alert: Alert) -> bool:
    """Splunk On-Call's REST endpoint."""
    plugin = service.plugin
    is_fixed = plugin.action in ("critical", "warning", "info")
    opening = plugin.action.upper() if is_fixed else plugin.mapping[NOTIFY_TYPES[alert.level]]
    fields = {
        "message_type": "RECOVERY" if alert.has_ended else opening,
        "entity_id": alert.key,
        "entity_display_name": alert.title,
        "state_message": alert.body,
        "monitoring_tool": "Tidegate",
    }
    return _post(
        service, plugin.notify_url.format(apikey=plugin.apikey, routing_key=plugin.routing_key), fields
    )


def _by_apprise(key_attribute: str, service: Service, alert: Alert) -> bool:
    """For a service that apprise itself can resolve, given the key."""
    setattr(service.plugin, key_attribute, alert.key)
    service.plugin.action = "map"
    notify_type = NOTIFY_TYPES["" if alert.has_ended else alert.level]
    return service.plugin.notify(
        title=alert.title, body=alert.body, notify_type=notify_type, body_format=NotifyFormat.TEXT
    )


# By scheme. Each opens or resolves one alert, and returns whether the service took it.
PAGERS: dict[str, Callable[[Service, Alert], bool]] = {
    "pagerduty": _pagerduty,
    "opsgenie": partial(_opsgenie, OPSGENIE_API_LOOKUP),
    "jira": partial(_opsgenie, JIRA_API_LOOKUP),
    "splunk": _splunk,
    "firehydrant": partial(_by_apprise, "dedup"),
    "goalert": partial(_by_apprise, "dedup"),
    "ilert": partial(_by_apprise, "dedup"),
    "incidentio": partial(_by_apprise, "dedup"),
    "opsimate": partial(_by_apprise, "dedup"),
    "pagertree": partial(_by_apprise, "thirdparty"),
    "signl4": partial(_by_apprise, "external_id"),
    "squadcast": partial(_by_apprise, "dedup"),
}


def refuse_unresolvable(service: Service) -> None:
    opens_incidents = service.scheme == "betterstack" and service.plugin.mode == "incident"
    if opens_incidents or service.scheme in ("spike", "xmatters"):
        raise InputError(
            f"Tidegate cannot resolve an alert in {service.name}, so each end would page again. "
            "Post to its webhook with a trigger's requested data instead."
        )


def check_pager(service: Service) -> None:
    """For a URL that is being saved. In one that Tidegate first sees when it sends, these are ignored."""
    for name in _KEY_SETTINGS:
        if (service.settings.get(name) or "").strip("/"):
            raise InputError(f'With "{name}" in the URL, all alerts would share one key. Remove it.')
    if getattr(service.plugin, "action", "map") not in _OPENING_ACTIONS:
        raise InputError('Tidegate opens and resolves each alert itself. Remove "action" from the URL.')


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _post(service: Service, url: str, fields: dict[str, Any], headers: dict[str, str] | None = None) -> bool:
    return request(service, "POST", url, _filled(fields), headers)


def request(service: Service, method: str, url: str, body: Any, headers: dict[str, str] | None) -> bool:
    """Not the outbox's POST, since notifications go through the proxy that the environment names."""
    with httpx.stream(
        method,
        url,
        json=body,
        headers={"User-Agent": "Tidegate"} | (headers or {}),
        verify=_trust() if service.plugin.verify_certificate else False,
        timeout=service.plugin.socket_read_timeout,
    ) as answer:
        if not answer.is_success:
            observed_now().statuses.append(answer.status_code)
        return answer.is_success


@cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()
