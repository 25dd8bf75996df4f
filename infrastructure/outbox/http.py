"""A request to an address that a user chose: guarded, limited in time, and never redirected."""

import socket
import time
from collections.abc import Mapping
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from functools import cache
from http.client import responses
from typing import Any

import httpcore
import httpx

from infrastructure.errors import InputError
from infrastructure.outbox.addresses import check_url, is_forbidden
from infrastructure.outbox.kind import BUSY, NOT_SET_UP, Refused, TryLater, Unavailable
from infrastructure.times import HOUR, SECOND

TIMEOUT_SECONDS = 10.0  # for the whole exchange
MAX_RESPONSE_LENGTH = 64 * 1024
MAX_RETRY_AFTER = HOUR
_WHATEVER_IS_SENT = (401, 429, 502, 503)  # no fault of one delivery, so no other may overtake it

_deadline: ContextVar[float] = ContextVar("deadline")


def post(url: str, body: bytes, headers: Mapping[str, str], method: str = "POST") -> None:
    """Returns on a 2xx, and otherwise raises Unavailable, TryLater or Refused.

    The answer's body is never shown: it may repeat a secret, or come from a host that the user cannot reach.
    """
    try:
        check_url(url)
        target = httpx.URL(url)
    except InputError as mistake:
        raise Refused(str(mistake)) from None
    except httpx.InvalidURL:  # whose text may quote the path
        raise Refused("The URL is malformed.") from None
    _deadline.set(time.monotonic() + TIMEOUT_SECONDS)
    try:
        status, answer_headers = _exchange(method, target, body, headers)
    except httpcore.ConnectTimeout:
        raise Unavailable(f"No connection within {TIMEOUT_SECONDS:g} s.") from None
    except httpcore.ConnectError as error:
        raise Unavailable(f"Cannot connect: {error}") from None
    except httpcore.TimeoutException:
        raise TryLater(f"No answer within {TIMEOUT_SECONDS:g} s.") from None
    except (httpcore.NetworkError, httpcore.ProtocolError):
        raise TryLater("The connection ended without an HTTP answer.") from None
    _judge(status, answer_headers)


def _exchange(
    method: str, url: httpx.URL, body: bytes, headers: Mapping[str, str]
) -> tuple[int, httpx.Headers]:
    sent = httpx.Headers({"Host": url.netloc.decode(), "User-Agent": "Tidegate"})
    sent.update(headers)
    target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
    with _pool().stream(method, target, headers=sent.raw, content=body) as response:
        _drain(response)
        return response.status, httpx.Headers(response.headers)


def _drain(response: httpcore.Response) -> None:
    """Only so that the connection can be used again. The status stands, whatever happens here."""
    _deadline.set(min(_deadline.get(), time.monotonic() + 0.5))
    size = 0
    try:
        for chunk in response.iter_stream():
            if (size := size + len(chunk)) > MAX_RESPONSE_LENGTH:
                return
    except (httpcore.TimeoutException, httpcore.NetworkError, httpcore.ProtocolError):
        return


def _judge(status: int, headers: httpx.Headers) -> None:
    if 200 <= status < 300:
        return
    answer = f"Answered {status} {responses.get(status, '')}".strip() + "."
    if status < 400:
        raise Refused(f"{answer} Redirects are not followed: use the final address.")
    if status < 500 and status not in (*BUSY, *NOT_SET_UP):
        raise Refused(answer)
    wait = _retry_after(headers.get("Retry-After", ""))
    raise Unavailable(answer, wait) if wait or status in _WHATEVER_IS_SENT else TryLater(answer)


def _retry_after(text: str) -> int:
    try:
        seconds = float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return int(min(max(seconds * SECOND, 0), MAX_RETRY_AFTER))


@cache
def _pool() -> httpcore.ConnectionPool:
    return httpcore.ConnectionPool(
        ssl_context=httpcore.default_ssl_context(),
        max_connections=None,
        keepalive_expiry=2,
        network_backend=_GuardedNetwork(),
    )


def _time_left(late: type[Exception]) -> float:
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise late
    return left


class _GuardedNetwork(httpcore.SyncBackend):
    """Connects to the very address that it checked, so a name cannot change its meaning in between."""

    def connect_tcp(self, host: str, port: int, *unused: Any, **more: Any) -> httpcore.NetworkStream:
        try:
            addresses = [
                str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            ]
        except socket.gaierror as error:
            raise Unavailable(f"Cannot find {host}: {error.strerror}.") from None
        # A name on the local network often has a link-local address beside its ordinary one.
        allowed = [address for address in addresses if not is_forbidden(address)]
        if not allowed:
            raise Refused(f"{host} stands for a link-local or cloud metadata address, and those are refused.")
        while True:
            share = _time_left(httpcore.ConnectTimeout) / len(allowed)
            try:
                return _TimedStream(super().connect_tcp(allowed.pop(0), port, share))
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                if not allowed:
                    raise


class _TimedStream(httpcore.NetworkStream):
    """A socket's own time-out starts afresh with every byte, so a receiver could drip for ever."""

    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _time_left(httpcore.ReadTimeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), 16384):
            self._stream.write(buffer[start : start + 16384], _time_left(httpcore.WriteTimeout))

    def start_tls(
        self, ssl_context: Any, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        left = _time_left(httpcore.ConnectTimeout)
        return _TimedStream(self._stream.start_tls(ssl_context, server_hostname, left))

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
