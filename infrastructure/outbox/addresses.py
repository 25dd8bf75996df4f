"""Where a delivery may go, and how much of that is shown."""

import ipaddress
import re
import socket
from urllib.parse import urlsplit

from infrastructure.errors import InputError
from infrastructure.outbox.secret_headers import HIDDEN, check_references, names_variable

MAX_URL_LENGTH = 2000

# Cloud hosts hand out their credentials at link-local addresses, and at these few others.
_METADATA_SERVICES = {
    ipaddress.ip_address(address) for address in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")
}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_URL = re.compile(r"(?P<scheme>[^/?#]*://)?(?:[^/?#]*@)?(?P<host>[^/?#]*)(?P<rest>.*)", re.DOTALL)
_NO_SECRET = re.compile(r"(?:[/?&]|(?<=[?&])\w+=(?=\$\{)|\$\{\w+\})*")


def shown_url(url: str) -> str:
    """Any part of a path or query may be the receiver's key, so they are shown only if they are variables."""
    parts = _URL.fullmatch(url)
    assert parts
    rest = parts["rest"] if _NO_SECRET.fullmatch(parts["rest"]) else f"/{HIDDEN}"
    return f"{parts['scheme'] or ''}{parts['host']}{rest}"


def fill_url(url: str, texts: dict[str, str]) -> str:
    """`texts` are by placeholder, with its braces. In one pass, so that braces in a value stay as they are."""
    return re.sub(r"\{[^{}]*\}", lambda found: texts.get(found[0], found[0]), url)


def is_forbidden(address: str) -> bool:
    found = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(found, ipaddress.IPv6Address) and (found.ipv4_mapped or found in _NAT64):
        found = ipaddress.IPv4Address(found.packed[-4:])
    return found.is_link_local or found in _METADATA_SERVICES


def check_url(url: str) -> None:
    """For when a rule is saved. It looks no name up: the address behind one is checked at each connection."""
    if len(url) > MAX_URL_LENGTH:
        raise InputError(f"A destination's URL may have at most {MAX_URL_LENGTH:,} characters.")
    try:
        parts = urlsplit(url)
        usable = (
            parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable() and " " not in url
        )
        host = (parts.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable or not host:
        raise InputError(
            f'"{shown_url(url)}" is not a web address. Write it as https://example.org/path, with no spaces.'
        )
    if parts.username or parts.password:
        raise InputError("A user and password in the URL would not be sent. Put them in a secret header.")
    if spells_forbidden_address(host.decode()):
        raise InputError(
            f"{parts.hostname} is a link-local or cloud metadata address, and those are refused."
        )


def check_variables(url: str) -> None:
    check_references(url)
    if names_variable(urlsplit(url).netloc):
        raise InputError("An environment variable may stand in the path or query, but not in the host.")


def spells_forbidden_address(host: str) -> bool:
    """In any spelling that the system reads, such as 0xA9FE0001. A name is not looked up."""
    try:
        found = socket.getaddrinfo(host.strip("[]").partition("%")[0], None, flags=socket.AI_NUMERICHOST)
    except (socket.gaierror, ValueError):
        return False
    return any(is_forbidden(str(address[0])) for *_, address in found)
