"""The thread that takes one broker's messages onto the bus. It never waits for the database."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from paho.mqtt.client import MQTTMessage

from telemetry.bus.contract import BusUnavailableError, Entry
from telemetry.bus.intake import publish_entries
from telemetry.errors import InputError
from telemetry.mqtt.access import Access
from telemetry.mqtt.connection import IN_FLIGHT, BrokerError, Connection, Receipt
from telemetry.mqtt.inbox import Inbox, Received
from telemetry.mqtt.retained import Seen

BATCH_BYTES = 2**20
IDLE_SECONDS = 0.25
FIRST_RETRY, LONGEST_RETRY = 0.25, 5.0
STEADY_SECONDS = 10.0  # a connection that lasted this long is tried again at once
RESUBSCRIBE_SECONDS = 30.0  # for filters that the broker refused
SEEN_BYTES_A_SECOND = 250_000  # so what a large fleet has sent is stored less often

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Status:
    is_connected: bool = False
    problem: str = ""
    refused: dict[str, str] = field(default_factory=dict)
    grants_only_qos_0: bool = False
    filters: frozenset[str] | None = None  # once the broker has confirmed that it has these and no others


@dataclass(frozen=True, slots=True)
class Orders:
    inbox: Inbox
    maybe_subscribed: frozenset[str]  # the wanted filters, and all that the broker may still have
    connect_until: float  # on the monotonic clock; after it, another process may hold the session


class _Abandoned(Exception):
    """The thread was stopped while the bus was away. The broker still has what was not acknowledged."""


class Receiver(threading.Thread):
    def __init__(self, access: Access, orders: Orders, seen: Seen, on_change: Callable[[], None]) -> None:
        super().__init__(name=f"mqtt {access.address}", daemon=True)
        self.access = access
        self.orders = orders  # its owner replaces them at any time
        self.status = Status()
        # For its owner to store. It covers only what is on the bus, or a crash would make news look old.
        self.seen_digests = b""
        self.stopping = threading.Event()
        self._on_change = on_change
        self._seen = seen
        self._copy_seen_at = 0.0
        self._had_session = False
        self._batch: list[Received] = []
        self._size = 0
        self._receipts: list[Receipt] = []  # of the batch's messages that await an acknowledgement

    def run(self) -> None:
        try:
            self._keep_connected()
        except _Abandoned:
            pass
        except Exception as failure:
            logger.exception("Cannot receive from %s", self.access.address)
            self._report(Status(problem=f"Cannot receive ({type(failure).__name__}). The log says more."))
            self.stopping.wait(LONGEST_RETRY)
        self.stopping.set()  # its owner starts another, from what is stored
        self._on_change()

    def _keep_connected(self) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            began = time.monotonic()
            if began < self.orders.connect_until:
                self._connect_and_receive()
            is_steady = time.monotonic() - began > STEADY_SECONDS
            pause = FIRST_RETRY if is_steady else min(2 * pause or FIRST_RETRY, LONGEST_RETRY)

    def _connect_and_receive(self) -> None:
        self._connection = Connection(self.access, self._take)
        try:
            self._connection.open()
            if self._had_session and not self._connection.session_was_kept:
                logger.warning(
                    "%s has not kept the session, and so what waited there is lost.", self.access.address
                )
            self._had_session = True
            self._receive()
        except (BrokerError, InputError) as failure:
            self._report(Status(problem=str(failure)))
        finally:
            self._connection.close()
        while self._batch:  # the broker may repeat these, but not those of QoS 0, nor if it has crashed
            self._publish_batch()
        self._copy_seen()

    def _receive(self) -> None:
        connection = self._connection
        asked: frozenset[str] | None = None
        retry_at = time.monotonic() + RESUBSCRIBE_SECONDS
        while not self.stopping.is_set():
            if self.orders.inbox.filters != asked:
                asked = self._change_subscriptions(asked or frozenset())
            if time.monotonic() > retry_at:
                retry_at = time.monotonic() + RESUBSCRIBE_SECONDS
                for mqtt_filter in connection.refused.keys() & asked:
                    connection.subscribe(mqtt_filter)
            self._fill_batch(IDLE_SECONDS)
            connection.acknowledge(self._publish_batch())
            connection.keep_alive()
            if connection.is_overdue:
                self._report(Status(problem=f"{self.access.address} is late with its answer to a ping."))
            elif connection.is_settled:
                self._report(Status(True, "", dict(connection.refused), connection.grants_only_qos_0, asked))
            if time.monotonic() > self._copy_seen_at:
                self._copy_seen()

    def _change_subscriptions(self, asked: frozenset[str]) -> frozenset[str]:
        orders = self.orders
        # Also in a kept session: only that brings a retained message of QoS 0 that has changed meanwhile.
        for mqtt_filter in sorted(orders.inbox.filters - asked):
            self._connection.subscribe(mqtt_filter)
        # Last, so that nothing falls between a filter and the wider one that replaces it.
        for mqtt_filter in sorted((orders.maybe_subscribed | asked) - orders.inbox.filters):
            self._connection.unsubscribe(mqtt_filter)
        return orders.inbox.filters

    def _fill_batch(self, wait: float) -> None:
        """A batch is whatever is waiting, so a lone message is not held up."""
        while len(self._batch) < IN_FLIGHT and self._size < BATCH_BYTES and self._connection.read(wait):
            wait = 0

    def _take(self, message: MQTTMessage) -> None:
        were_queued = self._connection.session_was_kept and message.qos > 0
        received = Received(message.topic, bytes(message.payload), message.retain, were_queued)
        self._batch.append(received)
        self._size += len(received.topic) + len(received.payload)
        if message.qos:
            self._receipts.append((message.mid, message.qos))

    def _publish_batch(self) -> list[Receipt]:
        """Returns what to acknowledge, in order, once the messages are durable."""
        entries, receipts = self.orders.inbox.entries(self._batch, self._seen), self._receipts
        self._batch, self._size, self._receipts = [], 0, []
        while entries and not self._publish(entries):
            if self.stopping.wait(2 * FIRST_RETRY):
                raise _Abandoned
            with suppress(BrokerError):  # a connection that lasts spares the repeats
                self._fill_batch(0)
                self._connection.keep_alive()
        return receipts

    def _publish(self, entries: list[Entry]) -> bool:
        try:
            publish_entries(entries)
        except (BusUnavailableError, InputError) as failure:
            self._report(Status(problem=f"Messages wait at the broker, since the bus takes none. {failure}"))
            return False
        return True

    def _copy_seen(self) -> None:
        if self._seen.has_changed:
            self.seen_digests = self._seen.take_stored()
            self._copy_seen_at = time.monotonic() + max(0.5, len(self.seen_digests) / SEEN_BYTES_A_SECOND)

    def _report(self, status: Status) -> None:
        if status != self.status:
            self.status = status
            self._on_change()
