"""Reads the intake topic and the topics that rules watch, as one sequence in order of `received`."""

import heapq
import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial

from telemetry.bus.contract import MAIN_SHARD, Arrival, BusMismatchError, BusRead, MessageRun, Positions
from telemetry.bus.parts import unpacked_size
from telemetry.bus.pulsar.broker import Broker, failures_as_unavailable
from telemetry.bus.pulsar.entries import entry_from
from telemetry.bus.pulsar.partition import Partition, Stretch
from telemetry.bus.pulsar.position import DROPPED, NOWHERE, RESENDS, Position, place_of, subscribed
from telemetry.bus.pulsar.sender import Resends
from telemetry.bus.pulsar.subscriptions import Subscriptions
from telemetry.topic_names import PULSAR_PREFIX, is_reserved, pulsar_name

log = logging.getLogger(__name__)

READING_BYTES = 8 << 20
READING_SECONDS = 0.25  # how long a read waits for messages that the broker is known to hold
MAX_WAIT = 2


class PulsarReader:
    """`on_acknowledged` is told the `received` of the last intake entry that is committed."""

    def __init__(
        self,
        broker: Broker,
        positions: Positions,
        on_acknowledged: Callable[[int], None],
        shard: int,
        last_shard: int,
        until: Positions | None,
    ) -> None:
        self._broker, self._shard = broker, shard
        self._other_shards = [other for other in range(MAIN_SHARD, last_shard + 1) if other != shard]
        self._size_of_entry = partial(
            unpacked_size, readers=1 if shard == MAIN_SHARD else last_shard - MAIN_SHARD
        )
        self._until = None if until is None else subscribed(until)
        self._on_acknowledged = on_acknowledged
        self._prefix = f"pulsar/{broker.subscription}/"
        if not all(key.startswith(self._prefix) for key in positions):
            raise BusMismatchError("The cacher last read another bus, or under another PULSAR_SUBSCRIPTION.")
        stored = {key.removeprefix(self._prefix): text for key, text in positions.items()}
        self._resends = Resends(stored.pop(RESENDS, None))
        self._positions = {name: Position.parse(text) for name, text in stored.items()}
        self._subscribed = set(subscribed(positions))
        self._kept_for_all = {name for name in self._subscribed if self._positions[name].place != NOWHERE}
        self._committed = dict(self._positions)
        self._topics: list[str] | None = None
        self._subscriptions: Subscriptions | None = None
        self._last_received = 0
        self._intake_read_to = 0
        with self._connection() as subscriptions:
            for partition in subscriptions.partitions.values():
                partition.current_end()  # raises if that lies before the position

    def follow(self, topics: Collection[str], if_used: Collection[str] = ()) -> None:
        used = {name for name in self._subscribed if self._positions.get(name, Position()).place != NOWHERE}
        used |= {name.rpartition("-partition-")[0] for name in used}
        kept = (topic for topic in if_used if PULSAR_PREFIX + pulsar_name(topic) in used)
        self._topics = sorted(topic for topic in {*topics, *kept} if not is_reserved(topic))

    def read(self, wait: float) -> BusRead:
        with self._connection() as subscriptions:
            partitions = list(subscriptions.partitions.values())
            subscriptions.arrived.clear()
            if not any(partition.has_waiting() for partition in partitions):
                subscriptions.arrived.wait(min(wait, MAX_WAIT))
            for name, partition in subscriptions.partitions.items():
                partition.committed = self._committed.get(name)
                partition.ask_for_end()
            stretches = self._read_towards_ends(subscriptions)
            for name, partition in subscriptions.partitions.items():
                if name not in self._kept_for_all and partition.position.place != NOWHERE:
                    subscriptions.keep_for(self._other_shards, name)
                    self._kept_for_all.add(name)
            arrivals = [arrival for stretch in stretches for arrival in self._arrivals_of(stretch)]
        self._positions |= {name: partition.position for name, partition in subscriptions.partitions.items()}
        read_to = min(partition.read_to or 0 for partition in partitions)
        return BusRead(arrivals, self._stored(), read_to if read_to and self._until is None else None)

    def acknowledge(self) -> None:
        if self._subscriptions and self._subscriptions.are_unbroken():
            for partition in self._subscriptions.partitions.values():
                partition.acknowledge()
        else:
            self.close()
        self._committed = dict(self._positions)
        if self._intake_read_to:
            self._on_acknowledged(self._intake_read_to)

    def close(self) -> None:
        if self._subscriptions:
            self._subscriptions.close()
            self._subscriptions = None

    @contextmanager
    def _connection(self) -> Iterator[Subscriptions]:
        """After any failure it starts afresh from the positions, so nothing that was fetched is lost."""
        try:
            with failures_as_unavailable():
                if not self._subscriptions or not self._subscriptions.are_unbroken():
                    self.close()
                    self._subscriptions = Subscriptions(self._broker, self._shard, self._until)
                self._match_topics(self._subscriptions)
                yield self._subscriptions
        except BaseException:
            self.close()
            raise

    def _match_topics(self, subscriptions: Subscriptions) -> None:
        wanted = subscriptions.cover(self._topics or [], self._positions)
        self._subscribed |= subscriptions.partitions.keys()
        if self._topics is not None:
            for name in self._subscribed - wanted:
                subscriptions.drop(name)
                self._subscribed.remove(name)

    def _read_towards_ends(self, subscriptions: Subscriptions) -> list[Stretch]:
        partitions = list(subscriptions.partitions.values())
        stretches: list[Stretch] = []
        size, deadline = 0, time.monotonic() + READING_SECONDS
        while True:
            subscriptions.arrived.clear()
            for partition in partitions:
                partition.take()
            before = len(stretches)
            for stretch in _merged(partitions):
                stretches.append(stretch)
                size += sum(map(len if stretch.topic else self._size_of_entry, stretch.bodies))
                if size >= READING_BYTES:
                    break
            behind = [partition for partition in partitions if not partition.settle()]
            if not behind or size >= READING_BYTES or (left := deadline - time.monotonic()) <= 0:
                return stretches
            if len(stretches) == before:
                _ask_again_those_that_hold_up(partitions)
                subscriptions.arrived.wait(min(left, 0.005))

    def _arrivals_of(self, stretch: Stretch) -> Iterator[Arrival | MessageRun]:
        stamps = stretch.stamps
        if stamps[0] < self._last_received:
            stamps = [max(stamp, self._last_received) for stamp in stamps]
        self._last_received = stamps[-1]
        if stretch.topic:
            yield MessageRun(stretch.topic, stretch.bodies, stamps)
            return
        self._intake_read_to = stamps[-1]
        for message, body, received in zip(stretch.messages, stretch.bodies, stamps, strict=True):
            properties = message.properties()
            if not (entry := entry_from(properties, body)):
                log.warning("Ignored a message on %s that Tidegate did not send.", self._broker.intake_topic)
            elif not self._resends.is_repeat(properties, received):
                place = f"{place_of(message)[:2]} {message.publish_timestamp()}" if entry.key else ""
                yield Arrival(entry, received, place)

    def _stored(self) -> Positions:
        positions = {self._prefix + RESENDS: self._resends.stored()}
        for name, position in self._positions.items():
            if name in self._subscribed:
                positions[self._prefix + name] = str(position)
            elif position.place != NOWHERE:
                positions[self._prefix + name] = DROPPED + str(position)
        return positions


def _merged(partitions: list[Partition]) -> Iterator[Stretch]:
    """In order, all that no partition can still come before."""
    horizon = min(partition.horizon() for partition in partitions)
    heads = [(partition.stamps[0], index) for index, partition in enumerate(partitions) if partition.stamps]
    heapq.heapify(heads)
    while heads and heads[0][0] <= horizon:
        _, index = heapq.heappop(heads)
        partition = partitions[index]
        yield partition.hand_out(until=min(heads[0][0], horizon) if heads else horizon)
        if partition.stamps:
            heapq.heappush(heads, (partition.stamps[0], index))


def _ask_again_those_that_hold_up(partitions: list[Partition]) -> None:
    """A quiet partition holds up what was published on others after it was last asked for its end."""
    earliest = min((partition.stamps[0] for partition in partitions if partition.stamps), default=0)
    for partition in partitions:
        if partition.horizon() < earliest:
            partition.ask_for_end()
