"""The four ways to come by records. Each gives those of one firing."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any, ClassVar

from generators.records.moments import EARLIEST_RECORD, read_moment, read_period
from generators.records.resources import Heard, Readings
from generators.records.selection import MAX_RECORDS, AssetTarget
from generators.records.values import read_value
from generators.settings import Settings, under
from infrastructure.errors import InputError
from infrastructure.times import NEVER, SECOND, format_duration, to_iso
from telemetry.fields import ABSENT, read_field

# A message on its way takes a moment to reach history.
SETTLING = 2 * SECOND


@dataclass(frozen=True, slots=True)
class Firing:
    count: int  # from 0
    now: int
    run_start: int  # what `now` means in a Start Time; unlike the run's clock, a pause does not move it
    paused: int  # for how long, in all
    seed: int
    readings: Readings


@dataclass(frozen=True, slots=True)
class Record:
    target: AssetTarget
    time: int
    value: Any
    is_mock: bool = False


@dataclass(frozen=True, slots=True)
class Missing:
    target: AssetTarget
    reason: str


class Method:
    label: ClassVar[str]
    settings: ClassVar[tuple[str, ...]]
    reads: ClassVar[bool] = False
    ends = False

    def __init__(self, settings: Settings, targets: list[AssetTarget]) -> None:
        self.targets = targets

    def records(self, firing: Firing) -> Iterator[Record | Missing]:
        raise NotImplementedError

    def attributes(self, firing: Firing) -> dict[str, Any]:
        """Its own part of `attr.recordGenerator`."""
        return {}

    def ready_at(self, count: int, run_start: int) -> int | None:
        """The earliest time for this firing; None if the run ends before it."""
        return EARLIEST_RECORD

    def makes_up_for_pauses(self, run_start: int) -> bool:
        """Whether the firings that a pause held back are all due when it ends."""
        return False


class NewPoint(Method):
    label = "Generate New Point"
    settings = ("start", "interval", "value")

    def __init__(self, settings: Settings, targets: list[AssetTarget]) -> None:
        super().__init__(settings, targets)
        self.start = read_moment(settings, "start")
        self.interval = read_period(
            settings, "every" if "every" in settings and "interval" not in settings else "interval"
        )
        # Any other series has a time of its own, in which a pause should leave no gap.
        self.follows_clock = (
            self.start.from_now and "every" in settings and self.interval == read_period(settings, "every")
        )
        settings.require("value")
        with under("value"):
            self.draw = read_value(settings.get("value"))

    def records(self, firing: Firing) -> Iterator[Record]:
        time = self.start.at(firing.run_start) + firing.count * self.interval
        if self.follows_clock:
            time += firing.paused
        if not EARLIEST_RECORD <= time < NEVER:
            raise InputError(
                "A record's time must lie between 1974 and 2262. Change the start or the interval."
            )
        random = Random(f"{firing.seed} {firing.count}")
        return (Record(target, time, self.draw(firing.count, firing.now, random)) for target in self.targets)


class TriggerPoint(NewPoint):
    label = "Generate Trigger Point"


class Query(Method):
    reads = True
    policies: ClassVar[tuple[str, ...]]

    def __init__(self, settings: Settings, targets: list[AssetTarget]) -> None:
        super().__init__(settings, targets)
        self.if_missing = settings.choice(
            "if_missing", self.policies, "a way to treat a missing point", "ignore"
        )
        self.by_topic: dict[str, dict[str, list[AssetTarget]]] = defaultdict(lambda: defaultdict(list))
        for target in targets:
            self.by_topic[target.point.topic][target.asset].append(target)

    def values_in(self, topic: str, heard: Heard) -> Iterator[Record]:
        assets = self.by_topic[topic]
        for targets in assets.values() if heard.device is None else [assets.get(heard.device, [])]:
            for target in targets:
                value = read_field(heard.payload, target.point.value_field)
                if value is not ABSENT:
                    yield Record(target, heard.time, value)


class LastValue(Query):
    label = "Query From Redis"
    settings = ("max_age", "if_missing")
    policies = ("ignore", "mock")

    def __init__(self, settings: Settings, targets: list[AssetTarget]) -> None:
        super().__init__(settings, targets)
        if type(age := settings.get("max_age")) in (int, float):  # minutes to some, and seconds to others
            raise InputError(f"Give it a unit, as in {age}m.", "max_age")
        self.max_age = read_period(settings, "max_age") if "max_age" in settings else math.inf

    def records(self, firing: Firing) -> Iterator[Record]:
        found = {
            record.target: record
            for topic, assets in self.by_topic.items()
            for heard in firing.readings.latest(topic, list(assets), firing.now)
            for record in self.values_in(topic, heard)
        }
        for target in self.targets:
            last = found.get(target)
            if last and last.value is not None and firing.now - last.time <= self.max_age:
                yield last
            elif self.if_missing == "mock":
                # Mocks that kept up with the clock would make every message of a lagging device late.
                time = last.time if last and last.value is None else firing.now
                yield Record(target, time, None, is_mock=True)


class History(Query):
    label = "Query From TSDB"
    settings = ("start", "interval", "end", "if_missing")
    policies = ("ignore", "error")
    ends = True

    def __init__(self, settings: Settings, targets: list[AssetTarget]) -> None:
        super().__init__(settings, targets)
        settings.require("start", "interval", "end")
        self.start = read_moment(settings, "start")
        self.end = read_moment(settings, "end")
        self.interval = read_period(settings, "interval")
        if self.start.from_now == self.end.from_now and self.end.offset <= self.start.offset:
            raise InputError("The end must be after the start.", "end")

    def records(self, firing: Firing) -> Iterator[Record | Missing]:
        start, end = self._range(firing.count, firing.run_start)
        found: list[Record] = []
        for topic in self.by_topic:
            for heard in firing.readings.between(topic, start, end, firing.now):
                if read_field(heard.payload, "attr.recordGenerator.generateBy") not in _COPIES:
                    found += (one for one in self.values_in(topic, heard) if one.value is not None)
                if len(found) > MAX_RECORDS:
                    raise InputError(
                        f"History has more than {MAX_RECORDS:,} records in the {format_duration(end - start)} "
                        f"from {to_iso(start)}. Choose a shorter interval."
                    )
        yield from sorted(found, key=lambda record: record.time)
        if self.if_missing == "error":
            seen = {record.target for record in found}
            reason = f"History has no value from {to_iso(start)} to {to_iso(end)}."
            yield from (Missing(target, reason) for target in self.targets if target not in seen)

    def attributes(self, firing: Firing) -> dict[str, Any]:
        start, end = self._range(firing.count, firing.run_start)
        return {"queryStart": to_iso(start), "queryEnd": to_iso(end)}

    def ready_at(self, count: int, run_start: int) -> int | None:
        """A range is read once it is over, or what comes in the rest of it would be lost."""
        start, end = self._range(count, run_start)
        if start >= end:
            return None
        return end + SETTLING if end > run_start else EARLIEST_RECORD

    def makes_up_for_pauses(self, run_start: int) -> bool:
        return self.end.at(run_start) > run_start

    def _range(self, count: int, run_start: int) -> tuple[int, int]:
        start = self.start.at(run_start) + count * self.interval
        return start, min(self.end.at(run_start), start + self.interval, NEVER - 1)


# What a query sends lands in history too, and must not be found there as one more reading.
_COPIES = (LastValue.label, History.label)
METHODS: dict[str, type[Method]] = {
    "last_value": LastValue,
    "history": History,
    "new_point": NewPoint,
    "trigger_point": TriggerPoint,
}
