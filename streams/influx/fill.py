"""Values for the windows and rows in which a call had none, by InfluxDB's rules."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from typing import Any

from streams.aggregates import storable
from streams.influx.plan import Term
from streams.influx.points import Columns
from streams.influx.schema import Schema

Fill = str | float

_FLOATS = {"mean", "median", "stddev", "time_mean", "integral"}
_FLOATS |= {"derivative", "non_negative_derivative", "moving_average"}
_INTEGERS = {"count", "count_distinct", "elapsed"}
_MISSING: Any = object()


def fill_for(term: Term, fill: Fill, schema: Schema) -> Fill:
    """A column of integers is filled with one."""
    if isinstance(fill, float):
        functions = [term.function, *(function for function, _ in term.transforms)]
        typed = [function for function in functions if function in _FLOATS | _INTEGERS]
        is_integer = typed[-1] in _INTEGERS if typed else schema.field_types.get(term.field.name) == "integer"
        fill = int(fill) if is_integer else fill
    return storable(fill)


def filled(term: Term, found: Columns, windows: list[int], step: int, fill: Fill) -> Columns:
    """The call's value for each of `windows`. `step` is their usual length, negative if they run backwards."""
    if found[0] == windows:
        return found
    known = dict(zip(*found, strict=True))
    if fill == "previous":
        return [windows, _carried([known.get(window, _MISSING) for window in windows])]
    if fill == "linear":
        times = sorted(known)
        return [windows, [known[at] if at in known else _between(known, times, at, step) for at in windows]]
    default = fill if not isinstance(fill, str) else 0 if term.function.startswith("count") else None
    return [windows, [known.get(window, default) for window in windows]]


def filled_beside(term: Term, found: Columns, fill: Fill, schema: Schema) -> Columns:
    """A field beside a selector is also filled where the chosen point lacks it."""
    times, values = found
    if fill == "previous":
        return [times, _carried([_MISSING if value is None else value for value in values])]
    if isinstance(fill, str) or schema.field_types.get(term.field.name) not in ("float", "integer"):
        return found
    return [times, [fill if value is None else value for value in values]]


def aligned(found: Sequence[Columns | None], fills: Sequence[Fill], descending: bool) -> Columns:
    """Several terms' results on shared times. Results of one time pair up in their order."""
    times = next(columns[0] for columns in found if columns)
    if all(columns and columns[0] == times for columns in found):
        return [times, *(columns[1] for columns in found if columns)]
    sign = -1 if descending else 1
    by_place = [dict(zip(_places(each[0], sign), each[1], strict=True)) if each else {} for each in found]
    places = sorted(set().union(*by_place))
    columns = [
        _carried([known.get(place, _MISSING) for place in places])
        if fill == "previous"
        else [known.get(place, None if isinstance(fill, str) else fill) for place in places]
        for known, fill in zip(by_place, fills, strict=True)
    ]
    return [[sign * time for time, _ in places], *columns]


def _places(times: list[int], sign: int) -> list[tuple[int, int]]:
    return [(sign * time, repeat) for time, count in Counter(times).items() for repeat in range(count)]


def _carried(values: list[Any]) -> list[Any]:
    previous = None
    return [previous := previous if value is _MISSING else value for value in values]


def _between(known: dict[int, Any], times: list[int], window: int, step: int) -> Any:
    place = bisect_left(times, window)
    if not 0 < place < len(times):
        return None
    start, end = (times[place - 1], times[place])[:: 1 if step > 0 else -1]
    low, high = known[start], known[end]
    if type(low) not in (int, float) or type(high) not in (int, float):
        return None
    value = (high - low) / round((end - start) / step) * round((window - start) / step) + low
    return int(value) if type(low) is int and type(high) is int else value
