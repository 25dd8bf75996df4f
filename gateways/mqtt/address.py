"""Where a broker is."""

from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from infrastructure.errors import InputError
from infrastructure.outbox.addresses import spells_forbidden_address

PLAIN_PORT, TLS_PORT = 1883, 8883
_USES_TLS = {"mqtt": False, "tcp": False, "mqtts": True, "ssl": True, "tls": True}
_LOOPBACK = ("127.0.0.1", "::1", "0.0.0.0")
_FORM = "Write the address as mqtt://host:1883, or as mqtts://host:8883 for TLS."


@dataclass(frozen=True, slots=True)
class BrokerAddress:
    host: str
    port: int
    tls: bool

    @property
    def server(self) -> tuple[str, int]:
        """The same for the usual spellings of one broker, with TLS or without."""
        host = self.host.rstrip(".")
        return "localhost" if host in _LOOPBACK else host, PLAIN_PORT if self.port == TLS_PORT else self.port

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


@lru_cache(maxsize=256)  # each broker's is compared with every other's
def parse_address(text: str) -> BrokerAddress:
    """No message repeats the text, which may hold a password."""
    text = text.strip()
    if "@" in text:
        raise InputError("Everyone who can see the broker can see its address. Use username and password.")
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise InputError(_FORM) from None
    if parts.scheme in ("ws", "wss"):
        raise InputError(f"Tidegate does not use WebSockets. {_FORM}")
    has_more = parts.path.strip("/") or parts.query or parts.fragment or " " in text or not text.isprintable()
    if not host or port == 0 or has_more or (parts.scheme and parts.scheme not in _USES_TLS):
        raise InputError(_FORM)
    if spells_forbidden_address(host):
        raise InputError(f"{host} is a link-local or cloud metadata address, and those are refused.")
    tls = _USES_TLS.get(parts.scheme, port == TLS_PORT)
    return BrokerAddress(host, port or (TLS_PORT if tls else PLAIN_PORT), tls)
