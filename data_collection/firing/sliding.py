"""Sliding windows over one device's samples. A new function is one class here, and one line in WINDOWS.

Most keep two runs of samples: for the older run the total from each sample to its end, and for the newer run one
total. So a sample costs the same however long the window is, and nothing is ever subtracted, so nothing drifts.
"""

import math
import operator
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any, ClassVar

from sortedcontainers import SortedList

from data_collection.firing.last_values import SET_BACK_AFTER, STEADY_LAG
from infrastructure.times import EARLIEST, NEVER, SECOND
from telemetry.counters import counter_step
from telemetry.expressions import Unknown

MAX_SAMPLES = 1_000_000
FILLING = Unknown("is not full yet")
TOO_FEW = Unknown("has too few samples")
TOO_MANY = Unknown(f"has more than {MAX_SAMPLES:,} samples. Shorten it", is_error=True)
IN_DOUBT = Unknown("waits to see whether the device's clock was set back")


@dataclass(slots=True)
class Held:
    """The samples of late messages. They count if the device's clock proves to have been set back."""

    after: int  # the window's last time; a sample since shows that they were only late
    run: int  # when the first of them arrived
    until: int  # on the old clock: so long the window may be wrong without them
    samples: list[Any]  # each a time and a sample


class Window:
    __slots__ = ("first", "head", "held", "is_cut", "items", "length", "time", "times", "value")
    takes: ClassVar[str] = "number"  # or "truth", or "anything"
    ages: ClassVar[bool] = False  # whether the passing of time alone can give it another known value

    def __init__(self, length: int) -> None:
        self.length = length
        self.first = self.time = EARLIEST  # of its first sample ever, and of its last
        self.value: Any = TOO_FEW  # at that time
        self.times: list[int] = []
        self.items: list[Any] = []
        self.head = 0  # those before it have left the window
        self.is_cut = False  # samples were left out for the limit; `first` is then the last of those
        self.held: Held | None = None

    def add(self, time: int, sample: Any) -> bool:
        """`time` is not before the last. Returns whether `next_moment` may have moved earlier."""
        raise NotImplementedError

    def result(self, head: int, time: int) -> Any:
        """Of the samples from `head` on."""
        raise NotImplementedError

    def at(self, time: int) -> Any:
        """Its value then, or why it has none. Reading changes nothing."""
        time = max(time, self.time)
        if time - self.first < self.length or self.time == EARLIEST:
            return self.while_filling()
        if self.held and self.time < time < self.doubted_until:
            return IN_DOUBT
        return self.result(bisect_right(self.times, time - self.length, self.head), time)

    @property
    def doubted_until(self) -> int:
        return self.held.until if self.held and self.held.after == self.time else EARLIEST

    def hold(self, time: int, run: int, clock: int, sample: Any) -> None:
        """`clock` is the old one, as it has run on."""
        held, until = self.held, max(self.doubted_until, min(NEVER, clock + self.matters_for(sample)))
        is_same_run = held and (held.after, held.run) == (self.time, run)
        if not (held and is_same_run and abs(time - held.samples[0][0]) <= SET_BACK_AFTER + STEADY_LAG):
            held = self.held = Held(self.time, run, until, [])
        held.until = until
        held.samples.append([time, sample])

    def take_held(self) -> list[Any]:
        held, self.held = self.held, None
        return held.samples if held and held.after == self.time else []

    def matters_for(self, sample: Any) -> int:
        """How long its value is in doubt for lack of that sample."""
        return self.length

    def while_filling(self) -> Any:
        return TOO_MANY if self.is_cut else FILLING

    def next_moment(self, after: int, limits: Collection[int]) -> int:
        """At which its trigger is evaluated by timer. `limits` are the lengths of time that it is compared with."""
        return self.time + self.length if self.time + self.length > after else NEVER

    def shift(self, jump: int) -> None:
        self.first, self.time = max(EARLIEST + 1, self.first + jump), max(EARLIEST + 1, self.time + jump)
        self.times = [max(EARLIEST + 1, time + jump) for time in self.times]

    def saved(self) -> list[Any]:
        return [self.first, self.time, self.is_cut, self.times[self.head :], self.items[self.head :]]

    def restore(self, saved: list[Any]) -> None:
        self.first, self.time, self.is_cut, self.times, self.items = saved[:5]

    def _slide(self, time: int, item: Any) -> int:
        """Adds it, and gives the new head."""
        times, head, cut = self.times, self.head, time - self.length
        times.append(time)
        self.items.append(item)
        while times[head] <= cut:
            head += 1
        if self.time == EARLIEST:
            self.first = time
        elif len(times) > MAX_SAMPLES and len(times) - head > MAX_SAMPLES:
            self.first, self.is_cut, head = times[head], True, head + 1
        self.time = time
        return head


class _NoNumbers(Window):
    __slots__ = ()

    def while_filling(self) -> Any:
        return Unknown("has no sample: it needs numbers", is_error=True)


NO_NUMBERS = _NoNumbers(0)  # stands for the window of a device that gave only such values
NO_NUMBERS.value = NO_NUMBERS.while_filling()


class Total(Window):
    __slots__ = ("newer", "older")
    combine: Any = operator.add  # two totals into one
    if_empty: ClassVar[Any] = TOO_FEW

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.older: list[Any] = []  # for each sample of the older run, the total from it on
        self.newer: Any = None

    def add(self, time: int, sample: Any) -> bool:
        was_empty, combine = time - self.time >= self.length, self.combine
        self.head = head = self._slide(time, sample)
        if head < len(self.older):
            self.newer = sample if self.newer is None else combine(self.newer, sample)
            total = combine(self.older[head], self.newer)
        else:
            del self.times[:head], self.items[:head]
            self._split_at(len(self.items))
            total, head = self.older[0], 0
        is_full = time - self.first >= self.length
        self.value = self.finish(total, len(self.times) - head) if is_full else self.while_filling()
        return was_empty

    def finish(self, total: Any, count: int) -> Any:
        return total

    def result(self, head: int, time: int) -> Any:
        if head == len(self.items):
            return self.if_empty
        rest = [self.older[head], self.newer] if head < len(self.older) else self.items[head:]
        return self.finish(
            reduce(self.combine, (one for one in rest if one is not None)), len(self.items) - head
        )

    def saved(self) -> list[Any]:
        return [*super().saved(), len(self.older) - self.head]

    def restore(self, saved: list[Any]) -> None:
        super().restore(saved)
        self._split_at(saved[5])

    def _split_at(self, split: int) -> None:
        self.older, self.head = list(accumulate(reversed(self.items[:split]), self.combine))[::-1], 0
        self.newer = reduce(self.combine, self.items[split:]) if split < len(self.items) else None


class Mean(Total):
    __slots__ = ()
    finish = staticmethod(operator.truediv)  # type: ignore[assignment]


class Min(Total):
    __slots__ = ()
    combine = min


class Max(Total):
    __slots__ = ()
    combine = max


class Ever(Total):
    __slots__ = ()
    takes, combine = "truth", operator.or_

    def while_filling(self) -> Any:
        """One sample can settle it."""
        so_far = self.result(self.head, self.time)
        return so_far if so_far is (type(self) is Ever) else super().while_filling()


class Always(Ever):
    __slots__ = ()
    combine = operator.and_


class Increase(Total):
    __slots__ = ("high",)
    ages, if_empty = True, 0.0

    def add(self, time: int, sample: Any) -> bool:
        high, rise = counter_step(sample if self.time == EARLIEST else self.high, sample)
        self.high: float = high
        return super().add(time, float(rise))

    def saved(self) -> list[Any]:
        return [*super().saved(), self.high]

    def restore(self, saved: list[Any]) -> None:
        super().restore(saved)
        self.high = saved[6]


class Slope(Total):
    """A total is the count, the means of time and value, and the sums of products of their deviations."""

    __slots__ = ("origin",)

    @staticmethod
    def combine(one: Any, other: Any) -> Any:
        (m, t, x, tt, tx, xx), (n, u, y, uu, uy, yy) = one, other
        share, dt, dx = n / (m + n), u - t, y - x
        weight = m * share
        sums = tt + uu + dt * dt * weight, tx + uy + dt * dx * weight, xx + yy + dx * dx * weight
        return m + n, t + dt * share, x + dx * share, *sums

    def add(self, time: int, sample: Any) -> bool:
        if time - self.time >= self.length:
            self.origin = time  # seconds from a near one are exact enough as floats
        return super().add(time, (1, (time - self.origin) / SECOND, sample, 0.0, 0.0, 0.0))

    def finish(self, total: Any, count: int) -> Any:
        return total[4] / total[3] if total[3] else TOO_FEW

    def shift(self, jump: int) -> None:
        super().shift(jump)
        self.origin = max(EARLIEST, self.origin + jump)

    def saved(self) -> list[Any]:
        return [*super().saved(), self.origin]

    def restore(self, saved: list[Any]) -> None:
        super().restore(saved)
        self.origin = saved[6]


class Deviation(Slope):
    __slots__ = ()

    def finish(self, total: Any, count: int) -> Any:
        return math.sqrt(total[5] / (count - 1)) if count > 1 else TOO_FEW


class Count(Window):
    __slots__ = ()
    takes, ages = "anything", True

    def add(self, time: int, sample: Any) -> bool:
        was_empty = time - self.time >= self.length
        self.head = head = self._slide(time, self.item(sample))
        self.value = self.result(head, time) if time - self.first >= self.length else self.while_filling()
        if head > len(self.times) // 2:
            del self.times[:head], self.items[:head]
            self.head = 0
        return was_empty

    def item(self, sample: Any) -> Any:
        return 0

    def result(self, head: int, time: int) -> Any:
        return len(self.times) - head


class Median(Count):
    __slots__ = ("ordered",)
    takes, ages = "number", False

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.ordered = SortedList()  # of the samples from `head` on

    def _slide(self, time: int, item: Any) -> int:
        head = super()._slide(time, item)
        self.ordered.add(item)
        for gone in self.items[self.head : head]:
            self.ordered.remove(gone)
        return head

    def item(self, sample: Any) -> Any:
        return sample

    def result(self, head: int, time: int) -> Any:
        gone, ordered = self.items[self.head : head], self.ordered
        for sample in gone:
            ordered.remove(sample)
        middle, is_odd = divmod(len(ordered), 2)
        median = (
            ordered[middle] if is_odd else (ordered[middle - 1] + ordered[middle]) / 2 if middle else TOO_FEW
        )
        for sample in gone:
            ordered.add(sample)
        return median

    def restore(self, saved: list[Any]) -> None:
        super().restore(saved)
        self.ordered.update(self.items)


class TimeTrue(Window):
    """It keeps only the changes, each with how long it had been true by then, and the last before the window."""

    __slots__ = ()
    takes, ages = "truth", True

    def add(self, time: int, sample: Any) -> bool:
        if is_change := not self.items or self.items[-1][0] != sample:
            self.head = max(0, self._slide(time, (sample, self._true_by(time)[1] if self.items else 0)) - 1)
            if self.head > len(self.times) // 2:
                del self.times[: self.head], self.items[: self.head]
                self.head = 0
        self.time = time
        self.value = self.at(time)
        return is_change

    def result(self, head: int, time: int) -> Any:
        return (self._true_by(time)[1] - self._true_by(time - self.length)[1]) / SECOND

    def next_moment(self, after: int, limits: Collection[int]) -> int:
        """When it is first known, and where it reaches a limit. It changes by at most a second in a second."""
        if not limits or self.first + self.length > after:
            return self.first + self.length if limits else NEVER
        time = after
        while time < NEVER:
            (is_true, by_now), (was_true, before) = self._true_by(time), self._true_by(time - self.length)
            total, slope = by_now - before, is_true - was_true
            if total in limits and (time > after or (slope and time == self.time)):
                return max(time, after + 1)
            following = bisect_right(self.times, time - self.length, self.head)
            bend = self.times[following] + self.length if following < len(self.times) else NEVER
            ahead = [abs(limit - total) for limit in limits if (limit - total) * slope > 0]
            time = max(
                min([bend, *(time + way for way in ahead)]),
                time + min(abs(limit - total) for limit in limits),
            )
        return NEVER

    def matters_for(self, sample: Any) -> int:
        return SET_BACK_AFTER if sample != self.items[-1][0] else 0

    def _true_by(self, time: int) -> tuple[bool, int]:
        place = max(self.head, bisect_right(self.times, time, self.head) - 1)
        is_true, total = self.items[place]
        return is_true, total + is_true * (time - self.times[place])


class Since(Window):
    """`first` is its last true sample. Its `length` is the least that it is compared with."""

    __slots__ = ()
    takes, ages = "truth", True

    def add(self, time: int, sample: Any) -> bool:
        was_past = time - self.first >= self.length
        self.first, self.time = time if sample else self.first, time
        self.value = self.at(time)
        return sample and was_past

    def at(self, time: int) -> Any:
        if self.held and self.time < time < self.doubted_until:
            return IN_DOUBT
        return TOO_FEW if self.first == EARLIEST else (max(time, self.time) - self.first) / SECOND

    def matters_for(self, sample: Any) -> int:
        return SET_BACK_AFTER if sample else 0

    def next_moment(self, after: int, limits: Collection[int]) -> int:
        moments = (self.first + limit for limit in limits if self.first > EARLIEST)
        return min(
            (max(one, after + 1) for one in moments if one > after or one == self.time == after),
            default=NEVER,
        )

    def shift(self, jump: int) -> None:
        had_none = self.first == EARLIEST
        super().shift(jump)
        self.first = EARLIEST if had_none else self.first


WINDOWS: dict[str, type[Window]] = {
    "mean_over": Mean,
    "min_over": Min,
    "max_over": Max,
    "sum_over": Total,
    "median_over": Median,
    "stddev_over": Deviation,
    "slope_over": Slope,
    "count_over": Count,
    "increase_over": Increase,
    "ever": Ever,
    "always": Always,
    "time_true": TimeTrue,
    "since": Since,
}
