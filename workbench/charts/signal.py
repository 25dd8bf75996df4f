"""One field's values over time, thinned as they come, so that memory is bounded and spikes survive."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from statistics import median_high
from typing import Any

from infrastructure.times import MICROSECOND
from telemetry.values import as_number

Value = float | str | None  # a number, a state, or a break in the line
Point = tuple[int, Value]

MAX_BUCKETS = 600
GAP_IN_STEPS = 8  # a pause of more usual steps than this is drawn as a gap
MAX_STATE_LENGTH = 80
MAX_DRAWN = 1e300  # so that the distance between two values is still a float


@dataclass(slots=True)
class _Bucket:
    first: Point
    last: Point
    low: tuple[int, float] | None = None
    high: tuple[int, float] | None = None
    odd: Point | None = None  # a state that differs from the first
    count: int = 0

    def take(self, point: Point) -> None:
        time, value = point
        earlier_first = self.first
        if time < self.first[0]:
            self.first = point
        if time >= self.last[0]:
            self.last = point
        if isinstance(value, str) or value is None:
            if self.odd is None and value != earlier_first[1]:
                self.odd = earlier_first if self.first is point else point
            return
        if self.low is None or value < self.low[1]:
            self.low = time, value
        if self.high is None or value > self.high[1]:
            self.high = time, value

    def points(self) -> list[Point]:
        kept = dict.fromkeys((self.first, self.low, self.high, self.odd, self.last))
        return sorted(filter(None, kept), key=itemgetter(0))


class Signal:
    """Takes (time, value) in any order. Numbers, in quotes too, make a line; all else a strip of states."""

    def __init__(
        self,
        name: str,
        points: Iterable[tuple[int, Any]] = (),
        colour: int | None = None,
        dash: int = 0,
        thinned_to: int = 0,
    ) -> None:
        """With no `colour`, its chart gives each name one. `dash` is 0 for a solid line, up to 3.

        Points that were `thinned_to` a few for each such length of time may lie that far apart with no gap.
        """
        self.name, self.colour, self.dash = name, colour, dash
        self.count = 0
        self._width = max(thinned_to, MICROSECOND)
        self._buckets: dict[int, _Bucket] = {}
        for time, value in points:
            self.add(time, value)

    def add(self, time: int, value: Any) -> None:
        point = time, drawable(value)
        self.count += 1
        bucket = self._buckets.get(time // self._width)
        if bucket is None:
            bucket = self._buckets[time // self._width] = _Bucket(point, point)
        bucket.take(point)
        bucket.count += 1
        while len(self._buckets) > MAX_BUCKETS:
            self._widen()

    @property
    def has_numbers(self) -> bool:
        return any(bucket.low for bucket in self._buckets.values())

    def stretches(self) -> list[list[Point]]:
        """The points that are kept, in order, cut at each gap."""
        buckets = [self._buckets[place] for place in sorted(self._buckets)]
        if not buckets:
            return []
        steps = [(b.last[0] - b.first[0]) // (b.count - 1) for b in buckets if b.count > 1]
        steps += [after.first[0] - before.last[0] for before, after in pairwise(buckets)]
        steps = sorted(steps) or [0]
        # A device that logs only when something changes has many long steps, which are no gaps.
        long_step = steps[(len(steps) - 1) * 9 // 10]
        longest_pause = max(GAP_IN_STEPS * median_high(steps), 4 * long_step, self._width)
        stretches = [buckets[0].points()]
        for before, bucket in pairwise(buckets):
            if bucket.first[0] - before.last[0] > longest_pause:
                stretches.append([])
            stretches[-1] += bucket.points()
        return stretches

    def _widen(self) -> None:
        self._width *= 2
        narrow, self._buckets = self._buckets, {}
        for place, bucket in sorted(narrow.items()):
            joined = self._buckets.setdefault(place // 2, bucket)
            if joined is not bucket:
                joined.count += bucket.count
                for point in bucket.points():
                    joined.take(point)


def drawable(value: Any) -> Value:
    """A null word such as "unavailable" stays a state: it breaks the line, and says why."""
    if type(value) is str and (number := as_number(value)) is not None:
        value = number
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return value if abs(value) < MAX_DRAWN else None
    return None if value is None else str(value)[:MAX_STATE_LENGTH]
