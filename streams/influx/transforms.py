"""The calls that work along a series of values or results, such as `derivative`, by InfluxDB's rules.

Each takes and gives times with values, in the order of the rows. So with ORDER BY time DESC it works backwards.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from streams.aggregates import storable
from telemetry.values import as_number

Point = tuple[int, Any]


class Transform(NamedTuple):
    apply: Callable[[Iterable[Point], int], Iterable[Point]]  # with its unit or count
    takes: Literal["", "unit", "count"] = ""
    looks_back: bool = True  # it also reads the window before the time range


def _steps(points: Iterable[Point]) -> Iterator[tuple[Point, Point]]:
    """Of points that share a time, only the first counts."""
    return pairwise(next(tied) for _, tied in groupby(points, itemgetter(0)))


def _derivative(points: Iterable[Point], unit: int) -> Iterator[Point]:
    return ((time, (now - was) / (abs(time - since) / unit)) for (since, was), (time, now) in _steps(points))


def _difference(points: Iterable[Point], _: int) -> Iterator[Point]:
    return ((time, now - was) for (_, was), (time, now) in _steps(points))


def _non_negative(apply: Callable[[Iterable[Point], int], Iterable[Point]]) -> Any:
    return lambda points, unit: (point for point in apply(points, unit) if point[1] >= 0)


def _elapsed(points: Iterable[Point], unit: int) -> Iterator[Point]:
    for (since, _), (time, _) in pairwise(points):
        yield time, (time - since) // unit if time >= since else -((since - time) // unit)


def _moving_average(points: Iterable[Point], count: int) -> Iterator[Point]:
    """The sum is kept with its rounding error, or one spike would spoil every average after it."""
    window: deque[float] = deque()
    total = error = 0.0
    scale = 2 ** (count.bit_length() + 1)  # so that no sum overflows; a power of two changes no digit
    for time, value in points:
        window.append(value / scale)
        terms = (total, error, window[-1], -window.popleft() if len(window) > count else 0)
        total = math.fsum(terms)
        error = math.fsum((*terms, -total))
        if len(window) == count:
            yield time, total / count * scale


def _cumulative_sum(points: Iterable[Point], _: int) -> Iterator[Point]:
    return accumulate(points, lambda total, point: (point[0], total[1] + point[1]))


TRANSFORMS = {
    "derivative": Transform(_derivative, "unit"),
    "non_negative_derivative": Transform(_non_negative(_derivative), "unit"),
    "difference": Transform(_difference),
    "non_negative_difference": Transform(_non_negative(_difference)),
    "elapsed": Transform(_elapsed, "unit"),
    "moving_average": Transform(_moving_average, "count"),
    "cumulative_sum": Transform(_cumulative_sum, looks_back=False),
}


def transformed(columns: list[list[Any]], transforms: Iterable[tuple[str, int]]) -> list[list[Any]]:
    """Of times and values. Each skips what it cannot use."""
    for function, argument in transforms:
        times, values = columns
        if function == "elapsed":
            points = [point for point in zip(times, values, strict=True) if point[1] is not None]
        else:
            read = zip(times, map(storable, map(as_number, values)), strict=True)
            points = [point for point in read if type(point[1]) in (int, float)]
        results = list(TRANSFORMS[function].apply(points, argument))
        columns = [[time for time, _ in results], [storable(value) for _, value in results]]
    return columns
