"""The calls that step through each series' values in order of time, and carry a level from window to window.

A new one is a step, a result and one line in STEPWISE.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from streams.aggregates import storable
from telemetry.counters import counter_step
from telemetry.line_protocol.series import series_of
from telemetry.messages import Series
from telemetry.values import as_boolean, number_in

MAX_VALUE = 1e150  # so that no total overflows
MAX_LOOKBACK = 500_000  # messages of history that are searched for the values before a window
MAX_LOOKBACK_VALUES = 1_000  # of one series
JITTER_LOOKBACK = 20_000  # messages that are searched in any case, where the last value may not be the level


class SeriesRun(NamedTuple):
    """One series' values in one window. It is stored as a list."""

    since: int  # the window's start if a level was carried in, or else the time of its first value
    first: float
    lowest: float
    time: int  # of the last value
    last: float
    level: float
    total: float


Runs = dict[str, Sequence[Any]]  # by series


@dataclass(frozen=True, slots=True)
class Stepwise:
    # From the level, the next value and the time between them: the new level, and what the total gains.
    step: Callable[[float, float, int], tuple[float, float]]
    result: Callable[[Collection[SeriesRun], int], float]  # given the window's end
    lookback: int = 1  # how many earlier values it takes to know the level

    def fold(
        self,
        runs: Runs,
        points: Iterable[tuple[str, int, float | None]],
        start: int,
        level_before: Callable[[str], float | None],
    ) -> bool:
        """Takes series, times and numbers. False if it left out one that is older than what it had folded."""
        by_series = defaultdict(list)
        for point in points:
            if point[2] is not None:
                by_series[point[0]].append(point)
        is_whole, step = True, self.step
        for series, its in by_series.items():
            its.sort(key=itemgetter(1))
            if series not in runs:
                carried = level_before(series)
                time, level = its[0][1:] if carried is None else (start, carried)
                runs[series] = time, level, level, time, level, level, 0
            since, first, lowest, time, last, level, total = runs[series]
            for _, at, value in its:
                if at < time:
                    is_whole = False
                    continue
                level, gain = step(level, value, at - time)  # type: ignore[arg-type]
                time, last, total = at, value, total + gain
            lowest = min(lowest, *map(itemgetter(2), its))
            runs[series] = since, first, lowest, time, last, level, storable(total)
        return is_whole

    def join(self, runs: Runs, series: str, start: int, carried: float) -> bool:
        """Puts a level before a run that was folded without it. False if the result is only an estimate."""
        run = SeriesRun(*runs[series])
        level, gain = self.step(carried, run.first, run.since - start)
        if level == run.first:
            runs[series] = tuple(run._replace(since=start, total=storable(run.total + gain)))
            return True
        # It began in jitter, so its climb back to the level does not count.
        total = run.total - (carried - run.first)
        level = carried if total < 0 and self.outlasts(carried, run.level) else run.level
        runs[series] = tuple(run._replace(since=start, level=level, total=max(total, 0)))
        return self.outlasts(carried, run.lowest)

    def outlasts(self, level: float, value: float) -> bool:
        """Whether the level stands although this other value follows it."""
        return self.step(level, value, 0)[0] != value

    def finish(self, runs: Runs, end: int) -> float | None:
        if not runs:
            return None
        return storable(self.result([SeriesRun(*run) for _, run in sorted(runs.items())], end))


def _time_mean(runs: Collection[SeriesRun], end: int) -> float:
    area = math.fsum(run.total + run.level * max(end - run.time, 1) for run in runs)
    return area / sum(max(end, run.time + 1) - run.since for run in runs)


STEPWISE = {
    "increase": Stepwise(
        lambda high, value, _: counter_step(high, value), lambda runs, _: sum(run.total for run in runs), 10
    ),
    "time_mean": Stepwise(lambda level, value, elapsed: (value, level * elapsed), _time_mean),
}


def numbers_in(values: Iterable[Any]) -> list[float | None]:
    """A boolean, or a word such as "ON", is 0 or 1. None stands for what is no number."""
    numbers = (number_in(as_boolean(value) if type(value) is str else value) for value in values)
    return [None if number is None or abs(number) > MAX_VALUE else storable(number) for number in numbers]


def series_name(series: Series | None) -> str | None:
    """None for a JSON message, whose device takes its place."""
    return None if series is None or series.distinct else _name_of(tuple(series.tags.items()))


@lru_cache(maxsize=2**16)
def _name_of(tags: tuple[tuple[str, str], ...]) -> str:
    return series_of(dict(tags)).device or ""


class Levels:
    """Each series' level, for windows that are computed from history, in order. History is read only as needed."""

    def __init__(self, earlier: Iterator[tuple[int, Iterable[tuple[Hashable, float]]]]) -> None:
        """`earlier` gives pages, newest first: how many messages were read, and their values by name."""
        self.known: dict[Hashable, float] = {}
        self._earlier, self._read = earlier, 0
        self._values: dict[Hashable, deque[float]] = defaultdict(lambda: deque(maxlen=MAX_LOOKBACK_VALUES))

    def level(self, name: Hashable, call: Stepwise) -> float | None:
        if name in self.known:
            return self.known[name]
        values, at_least = self._values[name], JITTER_LOOKBACK if call.lookback > 1 else 0
        while (len(values) < call.lookback or self._read < at_least) and self._read < MAX_LOOKBACK:
            count, page = next(self._earlier, (MAX_LOOKBACK, ()))
            self._read += count
            for other, value in page:
                if len(kept := self._values[other]) < MAX_LOOKBACK_VALUES:
                    kept.appendleft(value)
        level = None
        for value in values:
            level = value if level is None else call.step(level, value, 0)[0]
        return level

    def follow(self, name: Hashable, call: Stepwise, value: float) -> None:
        """A value in a window that is not computed."""
        if name in self.known:
            self.known[name] = call.step(self.known[name], value, 0)[0]
        else:
            self._values[name].append(value)
