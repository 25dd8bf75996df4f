"""A producer that fails quickly while the broker is away, and is made anew afterwards."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import count

import orjson
import pulsar

from infrastructure.errors import InputError
from infrastructure.times import MINUTE
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.pulsar.broker import Broker, disconnect, failures_as_unavailable

RECEIPT_SECONDS = 10
RETRY_SECONDS = 1
NUMBER_PROPERTY = "tidegate-number"
SENDERS_REMEMBERED = 1000
SENDER_REMEMBERED_FOR = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class Outgoing:
    body: bytes
    properties: dict[str, str]
    partition_key: str  # messages that share one keep their order on a partitioned topic


@dataclass(slots=True)
class _Link:
    client: pulsar.Client
    producer: pulsar.Producer
    name: str = field(default_factory=lambda: secrets.token_hex(6))
    numbers: count = field(default_factory=count)


class Sender:
    """`open_producer` runs at each new connection."""

    def __init__(self, broker: Broker, open_producer: Callable[[pulsar.Client], pulsar.Producer]) -> None:
        self._broker = broker
        self._open_producer = open_producer
        self._lock = threading.Lock()
        self._link: _Link | None = None
        self._failure = ""
        self._retry_at = 0.0

    def send(self, messages: Iterable[Outgoing]) -> None:
        """Returns once the broker has given a receipt for each."""
        with self._lock, failures_as_unavailable():  # under the lock, so that the numbers go out in order
            link = self._connected()
            receipts = [self._start_sending(link, message) for message in messages]
        try:
            failures = {receipt.result(2 * RECEIPT_SECONDS) for receipt in receipts} - {pulsar.Result.Ok}
        except TimeoutError:
            failures = {pulsar.Result.Timeout}
        if pulsar.Result.MessageTooBig in failures:
            raise InputError("The message is larger than the broker's maxMessageSize. Send less at a time.")
        if failures:
            raise BusUnavailableError(f"Pulsar gave no receipt ({failures.pop().name}).")

    def close(self) -> None:
        with self._lock:
            self._drop_link()

    @staticmethod
    def _start_sending(link: _Link, message: Outgoing) -> Future:
        receipt: Future = Future()
        link.producer.send_async(
            message.body,
            lambda result, _id: receipt.set_result(result),
            properties={**message.properties, NUMBER_PROPERTY: f"{link.name} {next(link.numbers)}"},
            partition_key=message.partition_key,
        )
        return receipt

    def _connected(self) -> _Link:
        if self._link and self._link.producer.is_connected():
            return self._link
        self._drop_link()  # left alone, the client would wait up to a minute between its own attempts
        if time.monotonic() < self._retry_at:
            raise BusUnavailableError(self._failure)
        client = self._broker.connect()
        try:
            with failures_as_unavailable():
                self._link = _Link(client, self._open_producer(client))
        except BusUnavailableError as failure:
            disconnect(client)
            self._failure, self._retry_at = str(failure), time.monotonic() + RETRY_SECONDS
            raise
        return self._link

    def _drop_link(self) -> None:
        if self._link:
            disconnect(self._link.client)
            self._link = None


class Resends:
    """After a broken connection the client sends again what had no receipt, though it may be stored.

    Senders number their messages, and this keeps each one's highest number, to be stored with the positions.
    """

    def __init__(self, stored: str | None) -> None:
        self._latest: dict[str, list[int]] = orjson.loads(stored or "{}")  # the longest unheard come first

    def is_repeat(self, properties: dict[str, str], received: int) -> bool:
        sender, _, digits = properties.get(NUMBER_PROPERTY, "").partition(" ")
        if not digits.isdecimal():
            return False
        number, highest = int(digits), self._latest.pop(sender, [-1])[0]
        self._latest[sender] = [max(number, highest), received]
        while True:
            oldest, (_, heard) = next(iter(self._latest.items()))
            if len(self._latest) <= SENDERS_REMEMBERED and received - heard <= SENDER_REMEMBERED_FOR:
                return number <= highest
            del self._latest[oldest]

    def stored(self) -> str:
        return orjson.dumps(self._latest).decode()
