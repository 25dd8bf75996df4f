"""What the embedded log and Pulsar both promise."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from telemetry.messages import Origin
from telemetry.topic_names import MAX_TOPIC_LENGTH

# json: an array of messages, or one message. lines: line protocol.
# pulse: proof that Tidegate can receive. outage: an OutageMark as JSON.
# rejected: a message that could not be read; the options hold its topic and the reason.
# heartbeat: proof that an MQTT broker answers (gateways/mqtt/entries.py).
# parts: an array of messages, divided by device (parts.py).
# topics: an array of [topic, messages], in their order. It is a bridge's, and has no topic of its own.
# event: one that a shard hands to another (cacher/live/handover.py).
Kind = Literal["json", "lines", "pulse", "outage", "rejected", "heartbeat", "parts", "topics", "event"]

# An option of a json entry: its body is strict JSON within every limit, as `parse_json` gives it back.
CHECKED = "checked"
# A generator's or a bridge's key is `sender:anything`. So many of a sender's newest keys never expire.
NEWEST_KEYS_KEPT = 100
MAX_REFUSAL_LENGTH = 4000  # which is more than the list of rejected messages shows

# Where the cacher stands in each partition. A key names the bus and the partition; the rest is the bus's own.
Positions = dict[str, str]
# Each shard reads the whole bus, and has positions of its own. This one is always there, and others follow it.
MAIN_SHARD = 1


class BusUnavailableError(Exception):
    """The bus is away or full. The caller may try again, with the same keys."""


class BusMismatchError(Exception):
    """The stored positions belong to another bus, or lie past this one's end."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One batch, as it was accepted."""

    topic: str
    body: bytes
    kind: Kind = "json"
    key: str | None = None  # an entry that repeats a key is dropped by the cacher
    origin: Origin | None = None
    options: dict[str, str] = field(default_factory=dict)  # what its kind needs, such as a precision


def refusal_entry(topic: str, body: bytes, reason: str) -> Entry:
    """What a gateway refuses is listed with the rejected messages."""
    options = {"topic": f"/{topic.strip('/')}"[:MAX_TOPIC_LENGTH], "reason": reason[:MAX_REFUSAL_LENGTH]}
    return Entry("", body[:MAX_REFUSAL_LENGTH], "rejected", options=options)


@dataclass(frozen=True, slots=True)
class Arrival:
    entry: Entry
    received: int
    place: str = ""  # of an entry with a key: the same for every reader, and another for each entry


@dataclass(frozen=True, slots=True)
class MessageRun:
    """Consecutive messages from outside producers on one topic. Each body is one message, or is malformed."""

    topic: str
    bodies: list[bytes]
    received: list[int]


@dataclass(frozen=True, slots=True)
class BusRead:
    # In order of `received`, and all after the positions given at the start.
    arrivals: list[Arrival | MessageRun]
    positions: Positions  # all of them, after these arrivals
    caught_up_at: int | None  # a wall-clock time before which nothing is left unread, if one is known


class Reader(Protocol):
    """One shard's hold on the bus.

    `follow` and `read` may raise BusUnavailableError, and can be called again after it. `read` may also raise
    BusMismatchError.
    """

    def follow(self, topics: Collection[str], if_used: Collection[str] = ()) -> None:
        """Names the topics that rules watch, for buses where outside producers write to them.

        One of `if_used` is read only if it is being read already, and such a producer has written to it.
        """

    def read(self, wait: float) -> BusRead:
        """What is waiting, up to a few megabytes. If nothing is, waits up to `wait` seconds for it."""

    def acknowledge(self) -> None:
        """All that was read is committed; the bus may forget it."""

    def close(self) -> None: ...


class Bus(Protocol):
    has_outside_producers: bool

    def publish(self, entries: Sequence[Entry]) -> None:
        """Returns once all are durable, or raises BusUnavailableError."""

    def backlog(self) -> int:
        """Bytes that are not acknowledged yet, for back-pressure. It may be an estimate."""

    def reader(
        self,
        positions: Positions,
        shard: int = MAIN_SHARD,
        last_shard: int = MAIN_SHARD,
        until: Positions | None = None,
    ) -> Reader:
        """Reads on from `positions`, or raises BusMismatchError. Empty positions mean all that it holds.

        With `until` it reads nothing past those positions, and is never caught up.
        """

    def furthest(self, several: Sequence[Positions]) -> Positions:
        """Those after all that any of them has read."""

    def is_behind(self, positions: Positions, others: Positions) -> bool:
        """Whether there is something that only the others have read."""

    def add_shards(self, shards: range, positions: Positions) -> None:
        """From now on, what follows `positions` is kept for these too. It may raise BusUnavailableError."""

    def remove_shards(self, shards: range, positions: Positions) -> None:
        """Raises BusUnavailableError while one of them is still being read."""

    def close(self) -> None: ...
