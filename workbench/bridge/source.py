"""Where a bridge listens, as the command line spells it."""

import re
from dataclasses import dataclass

from infrastructure.errors import InputError

TICK = 0.1  # seconds: the longest that a source keeps its reader waiting
QUIET_SECONDS = 30.0
DEFAULT_BAUD = 57_600
MAX_BAUD = 20_000_000
_HOST = r"([\w-]{1,63}(?:\.[\w-]{1,63}){0,9}|\[[0-9a-f:]{2,39}\])"
_SOCKET = re.compile(rf"(udp|udpin|tcp):(?://)?{_HOST}:([0-9]{{1,5}})/?", re.IGNORECASE | re.ASCII)
_WEBSOCKET = re.compile(rf"(wss?)://{_HOST}(?::([0-9]{{1,5}}))?(/[!-\"$-~]*)?", re.IGNORECASE | re.ASCII)
_SERIAL = re.compile(r"(?:serial:(?://)?)?(/.+?)(?:[:,]([0-9]{3,8}))?", re.IGNORECASE | re.ASCII)
FORMS = "udp:0.0.0.0:14550, tcp:HOST:5760, /dev/ttyUSB0:57600 or ws://HOST:8765"


@dataclass(frozen=True, slots=True)
class Source:
    name: str  # as given
    kind: str  # udp, tcp, serial or ros
    place: str  # a host, a port's path, or a URL
    port: int = 0
    baud: int = 0
    system: int | None = None  # of the vehicle, where a link has several


def parse_source(text: str) -> Source:
    """As pymavlink, MAVProxy and MAVSDK spell theirs."""
    name = text.strip()
    if (found := _SOCKET.fullmatch(name)) and 0 < int(found[3]) < 2**16:
        return Source(name, found[1][:3].lower(), found[2].strip("[]"), int(found[3]))
    if (found := _WEBSOCKET.fullmatch(name)) and 0 < int(found[3] or 1) < 2**16:
        return Source(name, "ros", name)
    found = _SERIAL.fullmatch(name)
    if found and name.isprintable() and 0 < (baud := int(found[2] or DEFAULT_BAUD)) <= MAX_BAUD:
        return Source(name, "serial", found[1], baud=baud)
    if name.lower().startswith(("udpout:", "udpbcast:")):
        raise InputError("The bridge only listens. Have the vehicle send to it, and give udp:0.0.0.0:14550.")
    raise InputError(f"{name[:200]!r} is no source. Give one such as {FORMS}.")
