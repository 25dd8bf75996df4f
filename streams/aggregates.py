"""The calls, as InfluxDB defines them.

A call reads its result from a summary. A summary is plain JSON data, into which values are folded a column
at a time; calls that need the same summary share it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, Literal

from telemetry.values import TEXT_AS_NUMBER

Times = Sequence[int]
Values = Sequence[Any]

_FLOATS = {float}


@dataclass(frozen=True, slots=True)
class Summary:
    fold: Callable[[Any, Times, Values], Any]  # from None at first; never given an empty column
    takes: Literal["numbers", "anything"] = "numbers"
    # JSON messages often share a time, as those of one request do. Then the order of arrival decides.
    fold_by_arrival: Callable[[Any, Times, Values], Any] | None = None


@dataclass(frozen=True, slots=True)
class Aggregate:
    summary: Summary
    result: Callable[[Any, Any], Any]  # of the summary and the call's argument; None if there is none
    of_numbers: Callable[[Values], float] | None = None  # the same result at once, where none can overflow


def _fold_count(count: int | None, times: Times, values: Values) -> int:
    return (count or 0) + len(values)


def _fold_total(total: Any, times: Times, numbers: Values) -> Any:
    """Count, the integers' sum (as text: it may pass 64 bits), the floats' sum and its rounding error."""
    count, integers, floats = total or (0, "0", [])
    count += len(numbers)
    if int in map(type, numbers):
        integers = str(int(integers) + sum(number for number in numbers if type(number) is int))
        numbers = [number for number in numbers if type(number) is float]
    if numbers and floats is not None:
        try:
            rounded = math.fsum((*floats, *numbers))
            floats = rounded, math.fsum((*floats, *numbers, -rounded))
        except OverflowError:
            floats = None
    return count, integers, floats


def _sum(total: Any, argument: None = None) -> float | None:
    _, integers, floats = total
    if floats is None:
        return None
    return int(integers) + floats[0] if floats else int(integers)


def _sum_of(numbers: Values) -> float:
    if int not in map(type, numbers):
        return math.fsum(numbers)
    floats = [number for number in numbers if type(number) is float]
    return sum(n for n in numbers if type(n) is int) + math.fsum(floats) if floats else sum(numbers)


def _mean(total: Any, argument: None) -> float | None:
    return None if (value := _sum(total)) is None else value / total[0]


def _fold_extremes(extremes: Any, times: Times, numbers: Values) -> Any:
    if extremes:
        numbers = (*extremes, *numbers)
    return min(numbers), max(numbers)


def _fold_deviation(moments: Any, times: Times, numbers: Values) -> Any:
    """Count, a pivot, the mean's distance from it, and the sum of squared deviations (Chan's method).

    Measuring from a pivot keeps the digits of large values that lie close together.
    """
    count, pivot, mean, squares = moments or (0, numbers[0], 0.0, 0.0)
    if squares is None:
        return moments
    distances = [float(number - pivot) for number in numbers]
    added, added_mean = len(distances), sum(distances) / len(distances)
    shift = added_mean - mean
    squares += sum((distance - added_mean) * (distance - added_mean) for distance in distances)
    squares += shift * shift * count * added / (count + added)
    if not math.isfinite(squares):
        return count, pivot, 0.0, None
    return count + added, pivot, mean + shift * added / (count + added), squares


def _stddev(moments: Any, argument: None) -> float | None:
    count, _, _, squares = moments
    return math.sqrt(squares / (count - 1)) if count > 1 and squares is not None else None


def _fold_end(end: Callable[[Times], int], tie: Callable[[Values], Any]) -> Callable[..., Any]:
    def fold(point: Any, times: Times, values: Values) -> Any:
        if point:
            times, values = (point[0], *times), (point[1], *values)
        time = end(times)
        if times.count(time) == 1:
            return time, values[times.index(time)]
        return time, tie([value for at, value in zip(times, values, strict=True) if at == time])

    return fold


def _greatest(values: Values) -> Any:
    return max(values, key=lambda value: (0, value) if isinstance(value, int | float) else (1, str(value)))


def _first_of_tied(values: Values) -> Any:
    return all(values) if set(map(type, values)) == {bool} else _greatest(values)


def _fold_values(kept: list[float] | None, times: Times, numbers: Values) -> list[float]:
    kept = kept or []
    kept += numbers
    return kept


def _median(kept: list[float], argument: None) -> float:
    kept.sort()
    low, high = kept[(len(kept) - 1) // 2], kept[len(kept) // 2]
    return low + (high - low) / 2


def _percentile(kept: list[float], percent: float) -> float | None:
    kept.sort()
    rank = math.floor(len(kept) * percent / 100 + 0.5)
    return kept[rank - 1] if 1 <= rank <= len(kept) else None


TOTAL = Summary(_fold_total)
EXTREMES = Summary(_fold_extremes)
VALUES = Summary(_fold_values)  # the only summary that grows
FIRST = Summary(_fold_end(min, _first_of_tied), "anything", _fold_end(min, lambda tied: tied[0]))
LAST = Summary(_fold_end(max, _greatest), "anything", _fold_end(max, lambda tied: tied[-1]))

AGGREGATES = {
    "count": Aggregate(Summary(_fold_count, "anything"), lambda count, _: count, len),
    "sum": Aggregate(TOTAL, _sum, _sum_of),
    "mean": Aggregate(TOTAL, _mean, lambda numbers: _sum_of(numbers) / len(numbers)),
    "min": Aggregate(EXTREMES, lambda extremes, _: extremes[0], min),
    "max": Aggregate(EXTREMES, lambda extremes, _: extremes[1], max),
    "spread": Aggregate(EXTREMES, lambda extremes, _: extremes[1] - extremes[0]),
    "stddev": Aggregate(Summary(_fold_deviation), _stddev),
    "first": Aggregate(FIRST, lambda point, _: point[1]),
    "last": Aggregate(LAST, lambda point, _: point[1]),
    "median": Aggregate(VALUES, _median),
    "percentile": Aggregate(VALUES, _percentile),
}


def usable(times: Times, values: Values, wants_numbers: bool) -> tuple[Times, Values, Values]:
    """The times and values that are present, and if wanted the numbers among them, those in text too."""
    kinds = set(map(type, values))
    if kinds == _FLOATS and math.isfinite(sum(values)):
        return times, values, values
    if float in kinds or NoneType in kinds:
        places = [
            place
            for place, value in enumerate(values)
            if value is not None and (type(value) is not float or math.isfinite(value))
        ]
        times, values = [times[place] for place in places], [values[place] for place in places]
    if not wants_numbers:
        return times, values, ()
    read = [TEXT_AS_NUMBER[v] if type(v) is str else v for v in values] if str in kinds else values
    return times, values, [v for v in read if type(v) is float or (type(v) is int and v.bit_length() <= 64)]


def storable(result: Any) -> Any:
    """An integer past 64 bits becomes a float, and a float past its range is no value."""
    if type(result) is float:
        return result if math.isfinite(result) else None
    if type(result) is int and not -(2**63) <= result < 2**64:
        return float(result) if result.bit_length() < 1000 else None
    return result


def aggregate(function: str, times: Times, values: Values, argument: float | None = None) -> Any:
    """One call over one column; None if it has no value."""
    call = AGGREGATES[function]
    wants_numbers = call.summary.takes == "numbers"
    times, present, numbers = usable(times, values, wants_numbers)
    column = numbers if wants_numbers else present
    return storable(call.result(call.summary.fold(None, times, column), argument)) if column else None
