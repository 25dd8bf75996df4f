"""The thread that takes one broker's messages onto the bus. It never waits for the database."""

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest

from gateways.mqtt import losses
from gateways.mqtt.access import Access
from gateways.mqtt.connection import BrokerError, Connection, wait_for_any
from gateways.mqtt.entries import Stamper, as_retry
from gateways.mqtt.inbox import Inbox
from gateways.mqtt.packets import MAX_IN_FLIGHT, Received
from gateways.mqtt.retained import Seen
from gateways.mqtt.subscription import unshared
from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.bus.contract import BusUnavailableError, Entry
from telemetry.bus.intake import publish_entries
from telemetry.outages import HEARTBEAT_EVERY

BATCH_BYTES = 2**20
IDLE_SECONDS = 0.25
PING_SECONDS = HEARTBEAT_EVERY / SECOND
BATCH_SECONDS = 0.05  # between batches, since one costs as much as hundreds of messages
GATHER_RATE = 20_000  # messages a second that waiting for more leaves room for
FIRST_RETRY, MAX_RETRY = 0.25, 5.0
STEADY_SECONDS = 10.0  # a connection that lasted this long is tried again at once
RESENDING_SECONDS = 10.0  # after this long with none, a broker has no more redeliveries
RESUBSCRIBE_SECONDS = 30.0  # for filters that the broker refused
SEEN_BYTES_A_SECOND = 250_000  # so what a large fleet has sent is stored less often
# Numbers skipped at the end of a burst show only in the next message, so one is asked for. The burst is more
# than AWS IoT sends between two pings, since that hangs up on such a request.
BURST, ALWAYS_RETAINED = 200, "$SYS/broker/version"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Status:
    is_connected: bool = False
    problem: str = ""
    refused: dict[str, str] = field(default_factory=dict)
    grants_only_qos_0: bool = False
    filters: frozenset[str] | None = None  # once the broker has confirmed that it has these and no others
    peer: str = ""


@dataclass(frozen=True, slots=True)
class Orders:
    inbox: Inbox
    maybe_subscribed: frozenset[str]  # the wanted filters, and all that the broker may still have
    connect_until: float  # on the monotonic clock; after it, another process may hold the session


@dataclass(slots=True)
class _Link:
    """A connection, and what the receiver has done on it."""

    connection: Connection
    asked: frozenset[str] | None = None  # its filters
    since_ping: int = 0  # messages
    had_burst: bool = False
    idle_pings: int = 0


class _Abandoned(Exception):
    """The thread was stopped while the bus was away. The broker still has what was not acknowledged."""


class Receiver(threading.Thread):
    """A broker's connections are opened and closed together."""

    def __init__(
        self,
        name: str,
        access: Access,
        orders: Orders,
        seen: Seen,
        sessions: int,
        on_change: Callable[[], None],
    ) -> None:
        """`sessions` is how many of them the broker is known to have."""
        super().__init__(name=f"mqtt {access.address}", daemon=True)
        self.access = access
        self.orders = orders  # its owner replaces them at any time
        self.status = Status()
        self.sessions = sessions
        self.losses: Counter[str] = Counter()  # since it started, by kind; replaced, and never changed
        # For its owner to store. It covers only what is on the bus, or a crash would make news look old.
        self.seen_digests = b""
        self.stopping = threading.Event()
        self._session_name = name
        self._on_change = on_change
        self._seen = seen
        self._copy_seen_at = 0.0
        self._numbers: dict[int, losses.PacketNumbers] = defaultdict(losses.PacketNumbers)
        self._may_probe = True
        self._batch: list[Received] = []
        self._size = 0
        self._published_at = 0.0

    def run(self) -> None:
        try:
            self._keep_connected()
        except _Abandoned:
            pass
        except Exception as failure:
            logger.exception("Cannot receive from %s", self.access.address)
            self._report(Status(problem=f"Cannot receive ({type(failure).__name__}). The log says more."))
            self.stopping.wait(MAX_RETRY)
        self.stopping.set()  # its owner starts another, from what is stored
        self._on_change()

    def _keep_connected(self) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            began = time.monotonic()
            if began < self.orders.connect_until:
                self._connect_and_receive()
            is_steady = time.monotonic() - began > STEADY_SECONDS
            pause = FIRST_RETRY if is_steady else min(2 * pause or FIRST_RETRY, MAX_RETRY)

    def _connect_and_receive(self) -> None:
        self._links: list[_Link] = []
        self._stamper = Stamper(self._session_name)
        # For each that is unanswered: the last entry acknowledged before it.
        self._pings: deque[int] = deque()
        self._pings_answered = self._acknowledged = self._largest_batch = 0
        self._is_probing = False
        try:
            self._open()
            self._receive()
        except (BrokerError, InputError) as failure:
            self._may_probe &= not self._is_probing
            self._report(Status(problem=str(failure)))
        finally:
            for link in self._links:
                link.connection.close()
            self._links = []
        while self._batch:  # the broker may repeat these, but not those of QoS 0, nor if it has crashed
            self._publish_batch([])
        self._copy_seen()

    def _open(self) -> None:
        # A session that is no longer wanted goes on getting its share of messages until it has unsubscribed.
        for index in range(max(self.access.connections, self.sessions)):
            self._links.append(_Link(connection := Connection(self.access, index)))
            connection.open()
            if connection.session_was_kept:
                self._numbers[index].reconnected()
            else:
                self._numbers.pop(index, None)
                if index < self.sessions:
                    self._count_losses({losses.SESSION: 1})
            self.sessions = max(self.sessions, index + 1)
            self._on_change()
        self._were_kept = all(link.connection.session_was_kept for link in self._links)
        self._resent_at = time.monotonic()
        self._pinged_at = self._resent_at - PING_SECONDS

    def _receive(self) -> None:
        retry_at = time.monotonic() + RESUBSCRIBE_SECONDS
        while not self.stopping.is_set():
            is_settled = self._change_subscriptions()
            if time.monotonic() > retry_at:
                retry_at = time.monotonic() + RESUBSCRIBE_SECONDS
                for link in self._links:
                    for mqtt_filter in link.connection.refused.keys() & (link.asked or ()):
                        link.connection.subscribe(mqtt_filter)
            self._report_connections(is_settled)
            self._ping_if_due()
            self._fill_batch()
            batch = self._publish_batch(self._heartbeats())
            for link in self._links:
                index = link.connection.index
                link.connection.acknowledge([message for message in batch if message.connection == index])
            self._acknowledged = self._stamper.serial
            if is_settled:
                self._close_spare_connections()
            if time.monotonic() > self._copy_seen_at:
                self._copy_seen()

    def _change_subscriptions(self) -> bool:
        """Returns whether all are as ordered. Connections take turns, so that old and new filters never meet."""
        orders, wanted_count = self.orders, self.access.connections
        for link in self._links[wanted_count:] + self._links[:wanted_count]:
            connection, asked = link.connection, link.asked or frozenset()
            wanted = orders.inbox.filters if connection.index < wanted_count else frozenset()
            if link.asked != wanted:
                # Also in a kept session: only that brings a retained message of QoS 0 that changed meanwhile.
                for mqtt_filter in sorted(wanted - asked):
                    connection.subscribe(mqtt_filter)
                # Last, so that nothing falls between a filter and the wider one that replaces it.
                for mqtt_filter in sorted((orders.maybe_subscribed | asked) - wanted):
                    connection.unsubscribe(mqtt_filter)
                    self._numbers.pop(connection.index, None)  # a message that matches both takes two numbers
                link.asked, link.idle_pings = wanted, 0
            if not connection.is_settled:
                return False
        self._is_probing = False
        return True

    def _close_spare_connections(self) -> None:
        spare = self._links[self.access.connections :]
        if spare and all(link.idle_pings >= 2 for link in spare):
            for link in spare:
                link.connection.close()
            del self._links[self.access.connections :]
            self.sessions = len(self._links)
            self._on_change()

    def _report_connections(self, is_settled: bool) -> None:
        connections = [link.connection for link in self._links]
        if any(connection.is_overdue for connection in connections):
            self._report(Status(problem=f"{self.access.address} is late with its answer to a ping."))
        elif is_settled:
            refused = {unshared(name): why for each in connections for name, why in each.refused.items()}
            only_qos_0 = any(connection.grants_only_qos_0 for connection in connections)
            self._report(Status(True, "", refused, only_qos_0, self._links[0].asked, connections[0].peer))

    def _ping_if_due(self) -> None:
        elapsed = time.monotonic() - self._pinged_at
        if elapsed < PING_SECONDS:
            return
        self._pinged_at += elapsed
        is_capped = losses.AWS_IOT_HOST.fullmatch(self.access.address.host)
        for link in self._links:
            count, link.since_ping = link.since_ping, 0
            if is_capped and count >= losses.AWS_IOT_FULL_RATE * elapsed:
                self._count_losses({losses.THROTTLED: 1})
            if link.had_burst and not count:
                self._probe(link)
            link.had_burst = count >= BURST or (link.had_burst and count > 0)
            link.idle_pings = 0 if count or self._pings else link.idle_pings + 1
            link.connection.ping()
        self._pings.append(self._acknowledged)

    def _probe(self, link: _Link) -> None:
        is_telling = self._numbers[link.connection.index].are_consecutive
        if is_telling and self._may_probe and ALWAYS_RETAINED not in (link.asked or ()):
            self._is_probing = True
            link.connection.fetch_retained(ALWAYS_RETAINED)

    def _heartbeats(self) -> list[Entry]:
        """One, if every connection has answered a ping since the last."""
        answered = min(link.connection.pings_answered for link in self._links)
        if answered == self._pings_answered:
            return []
        settled = [self._pings.popleft() for _ in range(answered - self._pings_answered)][-1]
        self._pings_answered = answered
        has_resent_all = time.monotonic() - self._resent_at > RESENDING_SECONDS
        return [self._stamper.heartbeat(self.orders.inbox.topics, settled, has_resent_all)]

    def _fill_batch(self) -> None:
        """A lone message is not held up, and nor is a broker that waits for its acknowledgements."""
        if not self._read():
            until_ping = self._pinged_at + PING_SECONDS - time.monotonic()
            wait_for_any((link.connection for link in self._links), min(IDLE_SECONDS, until_ping))
            self._read()
        while self._batch and self._has_room():
            left = self._published_at + BATCH_SECONDS - time.monotonic()
            if left > 0:
                time.sleep(min(left, max(self._largest_batch / GATHER_RATE, 0.001)))
            # Few brokers say how many messages they send unacknowledged, but it is no less than seen so far.
            if not self._read() and (left <= 0 or len(self._batch) >= self._largest_batch):
                break
        self._largest_batch = max(self._largest_batch, len(self._batch))

    def _has_room(self) -> bool:
        return len(self._batch) < MAX_IN_FLIGHT and self._size < BATCH_BYTES

    def _read(self) -> bool:
        """Returns whether any message came."""
        shares: list[list[Received]] = []
        try:
            for link in self._links:
                if messages := link.connection.read():
                    shares.append(messages)
                    link.since_ping += len(messages)
                    self._size += sum([len(message.topic) + len(message.payload) for message in messages])
                    if any(message.is_resent for message in messages):
                        self._resent_at = time.monotonic()
                    self._count_losses(self._numbers[link.connection.index].follow(messages))
        finally:
            # A broker deals messages out in turn, so this comes nearest to the order in which they were sent.
            self._batch += [message for turn in zip_longest(*shares) for message in turn if message]
        return bool(shares)

    def _publish_batch(self, heartbeats: list[Entry]) -> list[Received]:
        """Returns the messages once they are durable."""
        batch, self._batch, self._size = self._batch, [], 0
        entries = self.orders.inbox.entries(batch, self._seen, self._were_kept)
        entries = [*map(self._stamper.stamped, entries), *heartbeats]
        while entries and not self._publish(entries):
            # It may be stored all the same. A heartbeat would no longer be true.
            entries = [as_retry(entry) for entry in entries if entry.kind != "heartbeat"]
            if self.stopping.wait(2 * FIRST_RETRY):
                raise _Abandoned
            with suppress(BrokerError):  # a connection that lasts spares the repeats
                while self._has_room() and self._read():
                    pass
            self._ping_if_due()
        if batch:
            self._published_at = time.monotonic()
        return batch

    def _publish(self, entries: list[Entry]) -> bool:
        try:
            publish_entries(entries)
        except (BusUnavailableError, InputError) as failure:
            self._report(Status(problem=f"Messages wait at the broker, since the bus takes none. {failure}"))
            return False
        return True

    def _count_losses(self, found: dict[str, int]) -> None:
        if found:
            self.losses = self.losses + Counter(found)

    def _copy_seen(self) -> None:
        if self._seen.has_changed:
            self.seen_digests = self._seen.take_stored()
            self._copy_seen_at = time.monotonic() + max(0.5, len(self.seen_digests) / SEEN_BYTES_A_SECOND)

    def _report(self, status: Status) -> None:
        if status != self.status:
            self.status = status
            self._on_change()
