"""Running a SELECT. Polars does the work for each message, and Python only that for each row of the result."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

import orjson

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST, NEVER, to_iso
from streams.grid import grid_of
from streams.influx.calls.computing import results_of_calls
from streams.influx.calls.windows import Results, Windows
from streams.influx.databases import selected_sources
from streams.influx.fill import aligned, fill_for, filled, filled_beside
from streams.influx.plan import Plan, Term, plan_of
from streams.influx.points import Columns, Group, Points
from streams.influx.reasons import check_numbers
from streams.influx.results import Allowance, Table
from streams.influx.schema import Schema
from streams.influx.transforms import transformed
from streams.language.syntax import Select
from streams.language.time_range import split_time

MAX_WINDOWS = 200_000  # in one series
_NOT_FILLED = ("top", "bottom", "distinct", "integral")


def run_select(select: Select, database: str, retention: str, now: int, allowance: Allowance) -> list[Table]:
    sources = selected_sources(select.sources, database, retention)
    schemas = [Schema(source.topic) for source in sources]
    plan = plan_of(select, schemas)
    asked = split_time(select.condition, now, ZoneInfo(select.timezone or "UTC"))
    end = asked.end if asked.end is not None else now + 1 if select.interval else NEVER
    if asked.start is not None and asked.end is not None and asked.start > asked.end:
        cause = (
            f"invalid time range: it starts at {to_iso(asked.start)}, after its end at {to_iso(asked.end)},"
        )
        raise select.clauses["WHERE"].error(cause)
    query = _Query(select, plan, asked.start, end, now, allowance)
    tables = []
    for source, schema in zip(sources, schemas, strict=True):
        for group, rows in query.series(Points(schema, asked.condition, plan.keys, allowance)):
            tags = {"tags": dict(zip(plan.keys, group, strict=True))} if plan.keys else {}
            tables.append({"name": source.name, **tags, "columns": plan.columns, "values": rows})
    check_numbers([term for term in plan.calls if term not in query.answered], schemas)
    return tables[::-1] if select.descending else tables


class _Query:
    def __init__(
        self, select: Select, plan: Plan, start: int | None, end: int, now: int, allowance: Allowance
    ) -> None:
        self.select, self.plan, self.now, self.allowance = select, plan, now, allowance
        self.has_start, self.start, self.end = start is not None, EARLIEST if start is None else start, end
        interval = select.interval
        self.grid = grid_of(interval.length, interval.offset, select.timezone) if interval else None
        self.step = interval.length * (-1 if select.descending else 1) if interval else 0
        self.fill = select.fill.value if select.fill else "null"
        self.fills_windows = bool(interval) and self.fill != "none"
        self.page = slice(select.offset, select.offset + select.limit if select.limit else None)
        self.answered: set[Term] = set()
        self._known_windows: dict[tuple[int, int, int | None], list[int]] = {}
        if self.fills_windows and self.has_start:
            self._windows(self.start, end, self.page.stop)  # too many are refused before anything is read

    def series(self, points: Points) -> Iterator[tuple[Group, list[list[Any]]]]:
        select, plan = self.select, self.plan
        if not plan.terms:
            return
        if plan.calls:
            results = self._results(points)
            present = set().union(*results.values())
            fills = [fill_for(term, self.fill, points.schema) for term in plan.terms]
        else:
            found = points.messages(plan.terms, self.start, self.end, select.descending, self.page.stop)
            present = set(found)
        groups = sorted(item for item in points.groups.items() if item[1] in present)
        for group, number in groups[select.series_offset :][: select.series_limit or None]:
            if plan.calls:
                finished = [
                    self._finished(term, results.get(term, {}).get(number), points) for term in plan.terms
                ]
                columns = aligned(finished, fills, select.descending)
            else:
                columns = found.pop(number)
            times, *columns = (column[self.page] for column in columns)
            self.allowance.take(len(times), len(plan.columns))
            if times:
                yield group, list(map(list, zip(times, *map(_flat, plan.columns_of(columns)), strict=True)))

    def _results(self, points: Points) -> Results:
        results: Results = {}
        by_range = defaultdict(list)
        for term in self.plan.terms:
            if term.transforms and not term.function:
                results[term] = self._of_messages(term, points)
            else:
                by_range[self._range(min(term.windows_before, self.plan.most_windows_before))].append(term)
        for (start, end), terms in by_range.items():
            windows = Windows(
                points, self.grid, start, end, self._label(points.schema), self.select.descending
            )
            results |= results_of_calls(terms, self.plan, windows, self.now)
        self.answered.update(term for term, found in results.items() if not term.transforms and found)
        return results

    def _label(self, schema: Schema) -> int:
        """The time of a result with no windows. InfluxDB gives an integral of floats none."""
        is_timeless = not self.has_start or all(
            term.function == "integral" and schema.field_types.get(term.field.name) != "integer"
            for term in self.plan.terms
        )
        return 0 if is_timeless else self.start

    def _range(self, windows_before: int) -> tuple[int, int]:
        """So that `derivative` has a value in the first window, it reads one more."""
        reach = windows_before * self.step
        return max(self.start - max(reach, 0), EARLIEST), min(self.end - min(reach, 0), NEVER)

    def _of_messages(self, term: Term, points: Points) -> dict[int, Columns]:
        """How many messages a LIMIT needs is not known, so more are read until it is met."""
        field = replace(term, field=replace(term.field, kind="field"))
        wanted = self.page.stop
        most = wanted and 2 * wanted + 100
        while True:
            read = points.messages([field], self.start, self.end, self.select.descending, most)
            found = {group: transformed(columns, term.transforms) for group, columns in read.items()}
            if all(len(read[group][0]) != most or len(found[group][0]) >= wanted for group in read):
                return found
            most *= 8

    def _finished(self, term: Term, found: Columns | None, points: Points) -> Columns | None:
        """Filled, and then transformed."""
        if found is None:
            return None
        if not term.function and not term.transforms:
            found = filled_beside(term, found, fill_for(term, self.fill, points.schema), points.schema)
        if self.fills_windows and (term.function or self.plan.calls[0].function) not in _NOT_FILLED:
            start, end = self._range(term.windows_before)
            most = None if term.transforms else self.page.stop
            windows = self._windows(start if self.has_start else min(found[0]), end, most)
            fill = fill_for(
                replace(term, transforms=()) if term.transforms else term, self.fill, points.schema
            )
            found = filled(term, found, windows, self.step, fill)
        if term.transforms:
            found = transformed(found, term.transforms) if term.function else found
            self.answered.update([term] * bool(found[0]))
        return found

    def _windows(self, start: int, end: int, most: int | None) -> list[int]:
        """Their starts, in the order of the rows."""
        assert self.grid is not None
        if (start, end, most) not in self._known_windows:
            windows = range(self.grid.number(start), self.grid.number(end - 1) + 1)
            windows = (windows[::-1] if self.select.descending else windows)[:most]
            if windows[MAX_WINDOWS:]:
                raise InputError(
                    f"max-select-buckets limit exceeded: a series has at most {MAX_WINDOWS} windows. "
                    "Shorten the time range, group by a longer time, or add fill(none)."
                )
            if not self.has_start:  # each series has its own
                self._known_windows.clear()
            # A clock may skip a whole window.
            self._known_windows[start, end, most] = list(dict.fromkeys(map(self.grid.start, windows)))
        return self._known_windows[start, end, most]


def _flat(column: list[Any]) -> list[Any]:
    """Clients know no lists or objects, so those are given as JSON text."""
    if {list, dict}.isdisjoint(map(type, column)):
        return column
    return [orjson.dumps(value).decode() if type(value) in (list, dict) else value for value in column]
