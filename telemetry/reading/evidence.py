"""Finds the field that names the device from the data, whatever it is called.

Such a field tells apart series that overlap in time: it has a stable set of values, which take turns, each at
a pace of its own and with steadier readings than the mix has. A field that shows only part of that is a doubt.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import orjson

from telemetry.devices import device_name
from telemetry.fields import read_field
from telemetry.messages import Payload
from telemetry.reading.names import device_rank, fields_in, time_rank
from telemetry.values import as_number

MIN_SEEN = 4  # of each value
MIN_SEEN_IN_ALL = 16
MOSTLY = 0.75
MAX_CANDIDATES = 12
MAX_VALUES = 32  # followed of each candidate; of a larger fleet, these are a sample
MAX_READINGS = 8  # numeric fields that are compared
MAX_KEPT_BYTES = 20_000  # of a value's last message
SEARCHED = 200  # messages in which new fields are looked for

# These may take turns too, but say what a message is about, and not whose it is.
_NO_DEVICE = re.compile(
    r"(mode|state|status|level|severity|direction|type|kind|event|action|command|result|quality"
    r"|(?<![a-z])(dir|cmd|seq)|(request|message|msg|trace|session).?id)$",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"(?<![a-z])(id|no|nr)$|(serial|number|address|node)$|(?-i:Id|ID)$", re.IGNORECASE)

Numbers = dict[str, float]  # by field


@dataclass(slots=True)
class Series:
    """The messages with one value of a candidate."""

    time: int
    numbers: Numbers
    last: list[Any] | None = None  # its payload, time and arrival, for the rules to go on from
    seen: int = 1
    gap: int = 0
    after_others: int = 0  # how often another value came just before
    on_pace: int = 0
    # By reading: the comparisons, the sums of its own steps and of the mix's, and how often its own was small.
    steps: dict[str, list[float]] = field(default_factory=dict)


@dataclass(slots=True)
class Candidate:
    may_be_reading: bool  # a whole number, with no name that says it is an id
    series: dict[str, Series] = field(default_factory=dict)
    latest: str | None = None

    def settled(self) -> list[Series]:
        """Its series, once there are several and nearly all have been seen often enough."""
        often = [series for series in self.series.values() if series.seen >= MIN_SEEN]
        seen = [sum(series.seen for series in some) for some in (often, self.series.values())]
        # A stray value, such as a unit on a test bench, must not stand in the way.
        is_most = len(often) >= 0.9 * len(self.series) or (
            len(self.series) < MAX_VALUES and seen[0] >= 0.9 * seen[1]
        )
        return often if len(often) >= 2 and is_most else []


class DeviceEvidence:
    """Give it a topic's messages in order of time."""

    def __init__(self) -> None:
        self.count = 0
        self.candidates: dict[str, Candidate] = {}
        self._readings: list[str] = []
        self._numbers: Numbers = {}  # of the last message
        self._time = 0

    def add(self, payload: Payload, time: int, received: int = 0) -> bool:
        """Returns whether the verdict is worth asking for again."""
        if self.count < SEARCHED:
            self._find_fields(payload)
        elif self.count == SEARCHED:
            self._drop_readings()
        self.count += 1
        numbers = {
            path: n for path in self._readings if (n := _number(read_field(payload, path))) is not None
        }
        is_news, last = False, None
        for path, candidate in self.candidates.items():
            name = device_name(read_field(payload, path))
            if series := candidate.series.get(name or ""):
                self._follow(series, numbers, time, candidate.latest != name)
                is_news |= series.seen >= MIN_SEEN and series.seen.bit_count() <= 2  # ever more seldom
            elif name and len(candidate.series) < MAX_VALUES:
                series = self._new_series(candidate, name, Series(time, numbers))
            if series and (series.seen > 1 or len(candidate.series) <= MIN_SEEN):
                series.last = last = last or _kept(payload, time, received)
            candidate.latest = name
        self._numbers, self._time = numbers, time
        return is_news

    def verdict(self) -> tuple[str, list[str]]:
        """The field, on strong evidence. Otherwise "", and the fields that may name the device."""
        strong, weak, unsettled = [], [], []
        for path, candidate in self.candidates.items():
            series = sorted(candidate.settled(), key=lambda one: one.seen)
            if not series:
                unsettled.append(path)
            # The busiest may well speak several times running.
            elif all(one.after_others >= MOSTLY * (one.seen - 1) for one in series[:-1]):
                has_pace = _has_pace(series)
                is_steady = any(_is_steady(series, reading) for reading in self._readings if reading != path)
                if has_pace and is_steady and _is_no_chance(series):
                    strong.append(path)
                elif (has_pace or is_steady) and not candidate.may_be_reading:
                    weak.append(path)
        # A truck's site tells series apart too, but fewer of them.
        best = max(strong, key=self._likelihood, default="")
        if best and not any(self._may_be_finer(path, best) for path in weak + unsettled):
            return best, []
        return "", sorted(strong + weak, key=self._likelihood, reverse=True)

    @property
    def awaits_repeats(self) -> bool:
        """Whether a large fleet may still be making its first rounds."""
        return any(len(one.series) == MAX_VALUES and not one.settled() for one in self.candidates.values())

    def last_messages(self, path: str) -> list[list[Any]]:
        """The payload, time and arrival of the last message with each value of this field, oldest first."""
        series = self.candidates[path].series.values() if path in self.candidates else ()
        return sorted((one.last for one in series if one.last), key=lambda last: last[1:])

    def saved(self) -> list[Any]:
        return [self.count, self.candidates, self._readings, self._numbers, self._time]

    @classmethod
    def restored(cls, saved: list[Any]) -> Self:
        evidence = cls()
        evidence.count, candidates, evidence._readings, evidence._numbers, evidence._time = saved
        for path, found in candidates.items():
            series = {name: Series(**one) for name, one in found["series"].items()}
            evidence.candidates[path] = Candidate(**found | {"series": series})
        return evidence

    def _find_fields(self, payload: Payload) -> None:
        for path, value in fields_in(payload):
            if path in self.candidates or path in self._readings or time_rank(path):
                continue
            is_number = _number(value) is not None
            if is_number and len(self._readings) < MAX_READINGS:
                self._readings.append(path)
            if type(as_number(value)) in (str, int) and not _NO_DEVICE.search(path):
                may_be_reading = is_number and not _IDENTIFIER.search(path)
                room = MAX_CANDIDATES // 2 if may_be_reading else MAX_CANDIDATES
                if len(self.candidates) < room or device_rank(path):
                    self.candidates[path] = Candidate(may_be_reading)

    def _drop_readings(self) -> None:
        """Counters and noisy whole numbers have shown by now what they are."""
        self.candidates = {
            path: one
            for path, one in self.candidates.items()
            if not one.may_be_reading or len(one.series) == 1 or _has_pace(list(one.series.values()))
        }

    @staticmethod
    def _new_series(candidate: Candidate, name: str, series: Series) -> Series:
        # What was seen before a device joined says nothing of how they take turns.
        if any(old.seen > MIN_SEEN for old in candidate.series.values()):
            candidate.series = {
                key: Series(old.time, old.numbers, old.last) for key, old in candidate.series.items()
            }
        candidate.series[name] = series
        return series

    def _follow(self, series: Series, numbers: Numbers, time: int, is_after_other: bool) -> None:
        gap = time - series.time
        if series.seen > 1 and gap > 0 and (abs(gap - series.gap) <= gap / 4 or time == self._time):
            series.on_pace += 1
        if is_after_other:
            series.after_others += 1
            for reading, number in numbers.items():
                if reading in series.numbers and reading in self._numbers:
                    own, mixed = abs(number - series.numbers[reading]), abs(number - self._numbers[reading])
                    count, owns, mixeds, small = series.steps.get(reading, (0, 0, 0, 0))
                    series.steps[reading] = [count + 1, owns + own, mixeds + mixed, small + (own < mixed / 2)]
        series.seen, series.gap, series.time, series.numbers = series.seen + 1, min(gap, 2**62), time, numbers

    def _likelihood(self, path: str) -> tuple[int, bool]:
        return len(self.candidates[path].series), not self.candidates[path].may_be_reading

    def _may_be_finer(self, path: str, best: str) -> bool:
        candidate = self.candidates[path]
        repeating = sum(series.seen > 1 for series in candidate.series.values())
        return not candidate.may_be_reading and repeating > len(self.candidates[best].series)


def _has_pace(series: list[Series]) -> bool:
    return sum(one.on_pace for one in series) >= max(1, MOSTLY * sum(max(0, one.seen - 2) for one in series))


def _is_no_chance(series: list[Series]) -> bool:
    """One device's level may take turns a few times by chance, but it is never two things at once."""
    times = sorted(one.time for one in series)
    closest = min(after - before for before, after in pairwise(times))
    return sum(one.seen for one in series) >= MIN_SEEN_IN_ALL or 10 * closest < series[0].gap


def _is_steady(series: list[Series], reading: str) -> bool:
    sums = [one.steps[reading] for one in series if reading in one.steps]
    if len(sums) < len(series):
        return False
    compared, _, mixed, small = map(sum, zip(*sums, strict=True))
    return small >= MOSTLY * compared and all(own / count < mixed / compared for count, own, _, _ in sums)


def _number(value: object) -> float | None:
    number = as_number(value)
    return float(number) if type(number) in (int, float) and abs(number) < 1e100 else None


def _kept(payload: Payload, time: int, received: int) -> list[Any] | None:
    return [payload, time, received] if len(orjson.dumps(payload, default=str)) <= MAX_KEPT_BYTES else None
