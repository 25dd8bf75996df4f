"""Where the broker is, and how to get in."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pulsar

from infrastructure.errors import InputError
from telemetry.bus.contract import MAIN_SHARD, BusUnavailableError
from telemetry.topic_names import PULSAR_PREFIX

DEFAULT_SUBSCRIPTION = "tidegate"
TIMEOUT_SECONDS = 5

_CAUSES: dict[type[Exception], str] = {
    pulsar.Timeout: "it does not answer, or turns the connection away",
    pulsar.ConnectError: "the connection was refused or broken",
    pulsar.AuthenticationError: "it does not accept the credentials; check PULSAR_TOKEN",
    pulsar.AuthorizationError: "the token's role needs the produce and consume permissions on public/default",
    pulsar.ConsumerBusy: "another cacher still holds the subscription",
    pulsar.TopicNotFound: "a topic is missing; create it, or set the broker's allowAutoTopicCreation",
}


@dataclass(frozen=True, slots=True)
class Broker:
    url: str
    subscription: str = DEFAULT_SUBSCRIPTION
    token: str = field(default="", repr=False)
    token_file: str = ""
    ca_file: str = ""
    certificate_file: str = ""
    key_file: str = ""
    log_file: str = ""

    @classmethod
    def from_environment(cls, url: str) -> "Broker":
        def existing_file(variable: str) -> str:
            path = os.getenv(variable, "")
            if path and not (os.path.isfile(path) and os.access(path, os.R_OK)):
                raise InputError(f"{variable} names {path}, which is no file that Tidegate can read.")
            return path

        return cls(
            url.strip(),
            subscription=os.getenv("PULSAR_SUBSCRIPTION") or DEFAULT_SUBSCRIPTION,
            token=os.getenv("PULSAR_TOKEN", "").strip(),
            token_file=existing_file("PULSAR_TOKEN_FILE"),
            ca_file=existing_file("PULSAR_TLS_CA_FILE"),
            certificate_file=existing_file("PULSAR_TLS_CERT_FILE"),
            key_file=existing_file("PULSAR_TLS_KEY_FILE"),
            log_file=os.getenv("PULSAR_LOG_FILE", ""),
        )

    def __post_init__(self) -> None:
        host = r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?"
        if not re.fullmatch(rf"pulsar(\+ssl)?://{host}(,{host})*/?", self.url):
            raise InputError("PULSAR_URL must look like pulsar://host:6650 or pulsar+ssl://host:6651.")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,50}", self.subscription):
            raise InputError("PULSAR_SUBSCRIPTION takes up to 50 letters, digits, hyphens and underscores.")
        if (self.ca_file or self.certificate_file) and not self.url.startswith("pulsar+ssl:"):
            raise InputError("TLS files are set, but PULSAR_URL does not start with pulsar+ssl://.")
        if bool(self.certificate_file) != bool(self.key_file):
            raise InputError("Set both PULSAR_TLS_CERT_FILE and PULSAR_TLS_KEY_FILE, or neither.")

    @property
    def intake_topic(self) -> str:
        """Installations that share a broker have different subscriptions, and so an intake topic each."""
        suffix = "" if self.subscription == DEFAULT_SUBSCRIPTION else f"_{self.subscription}"
        return f"{PULSAR_PREFIX}_tidegate_intake{suffix}"

    def subscription_of(self, shard: int) -> str:
        return self.subscription if shard == MAIN_SHARD else f"{self.subscription}.{shard}"

    def connect(self) -> pulsar.Client:
        return pulsar.Client(
            self.url,
            authentication=self._authentication(),
            operation_timeout_seconds=TIMEOUT_SECONDS,
            connection_timeout_ms=TIMEOUT_SECONDS * 1000,
            stats_interval_in_seconds=0,
            tls_trust_certs_file_path=self.ca_file or None,
            tls_certificate_file_path=self.certificate_file or None,
            tls_private_key_file_path=self.key_file or None,
            tls_validate_hostname=True,
            # Its default is stdout, where commands put their data.
            logger=pulsar.FileLogger(pulsar.LoggerLevel.Warn, self.log_file or os.devnull),
        )

    def _authentication(self) -> pulsar.Authentication | None:
        if token := self._token_in_file() if self.token_file else self.token:
            return pulsar.AuthenticationToken(token)
        if self.certificate_file:
            return pulsar.AuthenticationTLS(self.certificate_file, self.key_file)
        return None

    def _token_in_file(self) -> str:
        """It is read at each connection, so it can be replaced while Tidegate runs."""
        try:
            return Path(self.token_file).read_text().strip()
        except OSError as error:
            raise BusUnavailableError(f"Cannot read PULSAR_TOKEN_FILE: {error.strerror}.") from error


def disconnect(client: pulsar.Client) -> None:
    with suppress(pulsar.PulsarException):
        client.close()


def cause_of(error: Exception) -> str:
    return _CAUSES.get(type(error), str(error))


@contextmanager
def failures_as_unavailable() -> Iterator[None]:
    try:
        yield
    except pulsar.PulsarException as error:
        raise BusUnavailableError(f"Pulsar is unavailable: {cause_of(error)}.") from error
