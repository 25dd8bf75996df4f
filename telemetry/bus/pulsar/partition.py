"""The subscription to one partition: what has come from it, and how far it is known to be read."""

import logging
import threading
import time
from bisect import bisect_right
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import pulsar

from infrastructure.times import MILLISECOND, NEVER
from telemetry.bus.contract import BusMismatchError
from telemetry.bus.pulsar.broker import TIMEOUT_SECONDS
from telemetry.bus.pulsar.position import NOWHERE, Place, Position, RawMessage, place_of, place_of_id

log = logging.getLogger(__name__)

BATCH_BYTES = 2 << 20
BATCHES_AHEAD = 4
ENTRIES_AT_ONCE = 4  # of the intake topic, where a small one may unpack to megabytes
_STAMPED_AT_ONCE = 64
# The broker may name a last message that it will never send: one that expired, or was acknowledged before.
SECONDS_UNTIL_GONE = 10


@dataclass(frozen=True, slots=True)
class End:
    """The partition's last message at some moment."""

    place: Place
    at: int


@dataclass(frozen=True, slots=True)
class Stretch:
    """Consecutive messages of one partition."""

    topic: str | None
    messages: list[RawMessage]
    bodies: list[bytes]
    stamps: list[int]


class Partition:
    """A thread fetches a few batches ahead. All else happens in the reader's thread."""

    def __init__(
        self,
        consumer: pulsar.Consumer,
        topic: str | None,
        position: Position,
        arrived: threading.Event,
        last: Position | None,
    ) -> None:
        """With `last`, the partition is taken to end there for good."""
        self.consumer = consumer
        self.topic = topic  # None for the intake topic
        self.position = position  # of the last message handed out
        self.committed: Position | None = None
        self.messages: list[RawMessage] = []  # taken from the thread, and not handed out yet
        self.stamps: list[int] = []  # their `received`, never falling
        self.read_to: int | None = None  # all that was published before this time is handed out

        self._last = last
        self._taken = position
        self._latest_stamp = 0
        self._end: End | None = None  # until it is handed out
        self._to_acknowledge: RawMessage | None = None
        self._gone = NOWHERE
        self._skipping = False

        self._arrived = arrived
        self._fetched: deque[list[RawMessage]] = deque()
        self._room = threading.Semaphore(BATCHES_AHEAD)
        self._idle_seconds = 0
        self._stopped = False
        self._between_batches = threading.Event()
        self._between_batches.set()
        self._thread = threading.Thread(target=self._fetch, name="pulsar-fetch", daemon=True)
        self._thread.start()

    def _fetch(self) -> None:
        raw = self.consumer._consumer
        while self._room.acquire() and not self._stopped:
            try:
                first = raw.receive(1000)
                self._idle_seconds = 0
                self._between_batches.clear()
                if self._stopped:
                    return
                # Kept apart, as a reconnection in between would make the second go back over the first.
                self._fetched.append([first])
                self._fetched.append(raw.batch_receive())
                self._arrived.set()
            except pulsar.Timeout:
                self._idle_seconds += 1
                self._room.release()
            except pulsar.PulsarException:
                return
            finally:
                self._between_batches.set()

    def is_connected(self) -> bool:
        return self._thread.is_alive() and self.consumer.is_connected()

    def has_waiting(self) -> bool:
        return bool(self.messages or self._fetched)

    def ask_for_end(self) -> None:
        if not self._end:
            self._end, self._idle_seconds = (
                self.current_end() if self._last is None else End(self._last.place, NEVER),
                0,
            )

    def current_end(self) -> End:
        at = time.time_ns()
        place = place_of_id(self.consumer.get_last_message_id())
        if place != NOWHERE and place[:2] < self._taken.place[:2]:
            raise self._mismatch()
        return End(place, at)

    def take(self) -> None:
        """Moves what the thread has fetched into `messages`, once those are used up."""
        if self.messages:
            return
        for _ in range(len(self._fetched) // 2):
            self.messages += self._unseen(self._fetched.popleft())
            self.messages += self._unseen(self._fetched.popleft())
            self._room.release()
        if self.messages:
            self.stamps = self._stamps_for(self.messages)
            self._latest_stamp = self.stamps[-1]
        elif self._end and self._end.place > max(self._taken.place, self._gone) and self._idle_seconds:
            self.current_end()  # raises if the broker is silent because it has stalled
            if self._idle_seconds >= SECONDS_UNTIL_GONE and not self._fetched:
                log.info("The last messages of %s expired or were read before.", self.consumer.topic())
                self._gone = self._end.place

    def _unseen(self, messages: list[RawMessage]) -> list[RawMessage]:
        """Drops what the broker sends again.

        It sends on from its last acknowledgement, without gaps, so repeats end with the very message that was
        taken last. If they do not, they were no repeats; none of them has been acknowledged.
        """
        if self._last is not None:
            count = bisect_right(messages, self._last.place, key=place_of)
            if count < len(messages):  # so the broker has no more from before
                self._gone = self._last.place
            messages = messages[:count]
        repeats = bisect_right(messages, self._taken.place, key=place_of)
        if repeats:
            last = messages[repeats - 1]
            self._skipping = Position.of(last) != self._taken
            if self._skipping and place_of(last) == self._taken.place:
                raise self._mismatch()
            if not self._skipping and self._taken == self.committed:
                self.consumer.acknowledge_cumulative(last)
        if unseen := messages[repeats:]:
            if self._skipping:
                raise self._mismatch()
            self._taken = Position.of(unseen[-1])
        return unseen

    def _stamps_for(self, messages: list[RawMessage]) -> list[int]:
        stamps = _publish_times(messages)
        now = time.time_ns()
        if max(stamps) > now:
            # A clock is ahead. Calling its messages "now" would put the rest of a backlog behind them.
            backlog_follows = self._end and self._taken.place < self._end.place
            following = min(self._latest_stamp, now) if backlog_follows else now
            for index in reversed(range(len(stamps))):
                following = stamps[index] = stamps[index] if stamps[index] <= now else following
        if stamps[0] < self._latest_stamp or stamps != sorted(stamps):
            return list(accumulate(stamps, max, initial=self._latest_stamp))[1:]
        return stamps

    def horizon(self) -> int:
        """Nothing that is still to be taken has an earlier stamp."""
        end_is_taken = self._end and self._end.place <= max(self._taken.place, self._gone)
        return max(self._latest_stamp, self._end.at if self._end and end_is_taken else self.read_to or 0)

    def hand_out(self, until: int) -> Stretch:
        count = bisect_right(
            self.stamps, until, hi=None if self.topic else min(len(self.stamps), ENTRIES_AT_ONCE)
        )
        messages, stamps = self.messages[:count], self.stamps[:count]
        del self.messages[:count], self.stamps[:count]
        self._to_acknowledge = messages[-1]
        return Stretch(self.topic, messages, list(map(type(messages[0]).data, messages)), stamps)

    def settle(self) -> bool:
        """Brings `position` and `read_to` up to what was handed out. True if that reaches the end."""
        if self._to_acknowledge:
            self.position = Position.of(self._to_acknowledge)
        if self._last and self.position.place < self._gone and not self.messages:
            # Another shard had them before they expired, or before a restore. All wait for this one to get there.
            self.position = self._taken = self._last
        is_gone = self._end and self._end.place <= self._gone and not self.messages
        if self._end and (is_gone or self._end.place <= self.position.place):
            self.read_to, self._end = self._end.at, None
        return self._end is None

    def acknowledge(self) -> None:
        if self._to_acknowledge:
            message, self._to_acknowledge = self._to_acknowledge, None
            with suppress(pulsar.PulsarException):  # it comes again, and is then dropped as a repeat
                self.consumer.acknowledge_cumulative(message)

    def stop(self) -> None:
        """Before the consumer is closed: a `batch_receive` that begins while it closes never returns."""
        self._stopped = True
        self._room.release()
        self._between_batches.wait(TIMEOUT_SECONDS)

    def join(self) -> None:
        """After the consumer is closed. A thread that the client never lets go must not hold up the cacher."""
        self._thread.join(TIMEOUT_SECONDS)

    def _mismatch(self) -> BusMismatchError:
        return BusMismatchError(
            f"{self.consumer.topic()} does not hold the message that the cacher read last. "
            "The broker was wiped, restored or replaced."
        )


def _publish_times(messages: list[RawMessage]) -> list[int]:
    """A producer's batch is one entry with one time, so most of its messages need not be asked."""
    times: list[int] = []
    for start in range(0, len(messages), _STAMPED_AT_ONCE):
        some = messages[start : start + _STAMPED_AT_ONCE]
        if place_of(some[0])[:2] == place_of(some[-1])[:2]:
            times += [some[0].publish_timestamp() * MILLISECOND] * len(some)
        else:
            times += [message.publish_timestamp() * MILLISECOND for message in some]
    return times
