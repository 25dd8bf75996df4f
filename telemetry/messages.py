"""What flows through the engine."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal

Payload = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Origin:
    """The generator run that made a message."""

    generator: str
    version: int
    run: int
    simulated: bool = True
    deliver: bool = False


@dataclass(frozen=True, slots=True)
class Series:
    """The tags of a line-protocol point or of a stream's row."""

    tags: dict[str, str]
    device: str | None  # unless the topic names a device field: `cpu=cpu0,host=a`, or None with no tags
    distinct: bool = False  # JSON messages that a filter passed on: two of one time are both kept


@dataclass(slots=True)
class Batch:
    """Messages of one topic, in order and by column, so that the hot path makes no object for each."""

    topic: str
    payloads: list[Any]  # one that is no dict is rejected
    received: int | list[int]  # one time for all, or one each
    times: list[int] | None = None  # given where the source has already read them
    series: list[Series] | None = None  # for points and rows, whose payloads hold tags and fields alike
    origin: Origin | None = None
    body: bytes | None = None  # the payloads as JSON (an array, or one object), where that is at hand
    derived: bool = False  # stream rows and events, which a replay makes again
    retained: bool = False  # a broker's copies of old messages: they set values, but are no occurrences
    devices: list[str | None] | None = None  # once it has been read; None on a shared topic
    new_clock: bool = False  # its device's times are read in a new way from here on
    sender: str = ""  # the device of a bound token: a message that is read as another's is rejected

    def received_each(self) -> list[int]:
        return self.received if isinstance(self.received, list) else [self.received] * len(self.payloads)

    def received_at(self, place: int) -> int:
        return self.received[place] if isinstance(self.received, list) else self.received

    def with_columns(
        self, received: list[int] | None = None, times: list[int] | None = None, devices: Any = None
    ) -> "Batch":
        """A tenth of the cost of `replace`, which counts where topics alternate."""
        columns = self.payloads, received or self.received, times or self.times, self.series
        flags = self.origin, self.body, self.derived, self.retained
        return Batch(self.topic, *columns, *flags, devices or self.devices, self.new_clock, self.sender)

    def part(self, start: int, stop: int) -> "Batch":
        whole = stop - start == len(self.payloads)
        return self if whole else self._picked(lambda column: column[start:stop])

    def only(self, places: list[int]) -> "Batch":
        return self._picked(lambda column: [column[place] for place in places])

    def _picked(self, pick: Callable[[list[Any]], list[Any]]) -> "Batch":
        received = pick(self.received) if isinstance(self.received, list) else self.received
        return Batch(
            self.topic,
            pick(self.payloads),
            received,
            self.times and pick(self.times),
            self.series and pick(self.series),
            self.origin,
            derived=self.derived,
            retained=self.retained,
            devices=self.devices and pick(self.devices),
            sender=self.sender,
        )

    def messages(self) -> list["Message"]:
        """Of a batch that has been read."""
        assert self.times is not None and self.devices is not None
        columns = self.payloads, self.received_each(), self.times, self.devices, self.series or repeat(None)
        return list(map(Message, repeat(self.topic), *columns, repeat(self.origin)))


@dataclass(slots=True)
class Message:
    """One accepted message."""

    topic: str
    payload: Payload
    received: int
    time: int  # as sent, even if ahead of `received`
    device: str | None  # None on a shared topic
    series: Series | None = None
    origin: Origin | None = None


@dataclass(frozen=True, slots=True)
class Rejection:
    topic: str
    received: int
    reason: str
    payload: Any  # bytes if it was no JSON
    device: str | None = None


@dataclass(frozen=True, slots=True)
class OutageMark:
    """From `at` on, Tidegate cannot receive from `source`; or, with `ended`, it can again."""

    at: int
    source: str
    ended: bool = False
    topics: tuple[str, ...] = ()  # names or fnmatch patterns; none means every topic
    kind: Literal["outage", "heartbeat", "overdue"] = "outage"  # see telemetry/outages.py
