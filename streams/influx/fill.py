"""Values for the windows in which a call had none, by InfluxDB's rules."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

from streams.aggregates import storable
from streams.influx.plan import Term
from streams.influx.schema import Schema

_ALWAYS_FLOAT = ("mean", "median", "stddev", "time_mean")


def fill_for(term: Term, fill: str | float, schema: Schema) -> str | float:
    """A column of integers is filled with one."""
    if isinstance(fill, float) and term.function not in _ALWAYS_FLOAT:
        is_integer = term.function == "count" or schema.field_types.get(term.field.name) == "integer"
        fill = int(fill) if is_integer else fill
    return storable(fill)


def filled(
    term: Term, known: dict[int, Any], windows: Sequence[int], step: int, fill: str | float, from_start: bool
) -> Iterator[Any]:
    """The call's value for each of `windows`, given those that it has, in order of time.

    `step` is the windows' usual length, negative if they run backwards.
    Without `from_start`, which is for a query that has a start, filling begins at the call's first value.
    """
    times = list(known)
    previous = None
    for window in windows:
        if window in known:
            yield (previous := known[window])
        elif not isinstance(fill, str):
            yield fill
        elif not times or (window < times[0] and not from_start):
            yield None
        elif fill == "previous":
            yield previous
        elif fill == "linear":
            yield _between(known, times, window, step)
        else:
            yield 0 if term.function == "count" else None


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
