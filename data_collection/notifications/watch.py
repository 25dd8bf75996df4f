"""Watches apprise at work: where it connects, and why it fails.

apprise has some two hundred services, each with its own client, and reports a failure only in its log, in
words that may quote the secret URL. So addresses are checked at the socket, and its log goes nowhere else.
"""

import logging
import re
import smtplib
import socket
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from data_collection.notifications.recipients import Recipients
from infrastructure.outbox import addresses

_STATUS = re.compile(r"error=([1-5][0-9]{2})\b")


@dataclass(slots=True)
class Observed:
    recipients: Recipients
    forbidden: bool = False
    statuses: list[int] = field(default_factory=list)  # of the HTTP answers that were no success
    cause: str = ""


_observed: ContextVar[Observed | None] = ContextVar("observed", default=None)


@contextmanager
def watching(recipients: Recipients | None = None) -> Iterator[Observed]:
    _install()
    observed = Observed(recipients or Recipients({}))
    before = _observed.set(observed)
    try:
        yield observed
    finally:
        _observed.reset(before)


def observed_now() -> Observed:
    observed = _observed.get()
    assert observed, "only inside `watching`"
    return observed


def cause_of(failure: BaseException | None) -> str:
    """In words of our own or of the operating system, never the exception's."""
    while failure:
        if isinstance(failure, ssl.SSLCertVerificationError):
            return "its TLS certificate is not trusted"
        if isinstance(failure, ssl.SSLError):
            return "the TLS handshake failed"
        if isinstance(failure, smtplib.SMTPAuthenticationError):
            return "the mail server refused the user or password"
        if isinstance(failure, smtplib.SMTPNotSupportedError):
            return "the mail server offers no STARTTLS or no login"
        if isinstance(failure, smtplib.SMTPResponseException):
            return f"the mail server answered {failure.smtp_code}"
        if isinstance(failure, TimeoutError):
            return "it did not answer in time"
        if isinstance(failure, ConnectionError | socket.gaierror):
            return (failure.strerror or "the connection was closed").lower()
        failure = failure.__cause__ or failure.__context__
    return ""


@cache
def _install() -> None:
    sys.addaudithook(_check_connection)
    log = logging.getLogger("apprise")
    log.setLevel(logging.WARNING)
    log.addFilter(_note_and_drop)
    log.propagate = False  # for its child loggers, which the filter does not see
    log.addHandler(logging.NullHandler())
    for name in ("urllib3.connection", "urllib3.connectionpool", "httpx"):  # they quote URLs too
        logging.getLogger(name).addFilter(lambda record: _observed.get() is None)


def _check_connection(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.sendto") and (observed := _observed.get()):
        address = arguments[1]
        if not isinstance(address, tuple) or any(
            addresses.is_forbidden(str(found[4][0])) for found in socket.getaddrinfo(address[0], None)
        ):
            observed.forbidden = True
            raise PermissionError("this address is refused")


def _note_and_drop(record: logging.LogRecord) -> bool:
    if observed := _observed.get():
        observed.cause = cause_of(sys.exception()) or observed.cause  # it logs while handling the error
        if status := _STATUS.search(record.getMessage()):
            observed.statuses.append(int(status[1]))
    return False
