"""A SELECT's calls, computed a window at a time by the aggregates that streams use."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from infrastructure.errors import InputError
from infrastructure.times import NEVER
from streams.aggregates import AGGREGATES, VALUES, storable, usable
from streams.grid import Grid
from streams.influx.plan import Plan, Term
from streams.influx.points import Group, field_values, grouped, named_values
from streams.influx.results import Allowance
from streams.influx.schema import Schema
from streams.language.formulas import evaluate
from streams.language.syntax import Name
from streams.stepwise import STEPWISE, Levels, Runs, SeriesRun, numbers_in, series_name
from streams.windows.grouping import key_text
from telemetry.fields import read_field
from telemetry.history.reading import Record
from telemetry.values import as_number

MAX_KEPT_VALUES = 5_000_000  # in one window, for median and percentile
_FOLDED_AT_ONCE = 20_000  # records; with many groups, fewer would give each only a few


@dataclass(slots=True)
class Results:
    """Of one group."""

    by_term: list[dict[int, Any]]  # by the window's start, in order; a window with no point is absent
    point_time: int = 0  # of the point that a lone selector chose


class Steps:
    """The stepwise calls, which carry a level from window to window, and from before the time range."""

    def __init__(
        self, plan: Plan, schema: Schema, start: int, end: int, earlier: Iterator[tuple[int, list[Record]]]
    ) -> None:
        self._plan, self._schema, self._start, self._end = plan, schema, start, end
        self._levels = Levels((count, self._named_values(page)) for count, page in earlier)

    def fold(self, runs: Runs, group: Group, term: Term, records: list[Record], start: int | None) -> None:
        start = self._start if start is None else max(start, self._start)
        STEPWISE[term.function].fold(
            runs, self._points(records, term), start, partial(self._level, group, term)
        )

    def finish(self, runs: Runs, group: Group, term: Term, end: int) -> float | None:
        self._levels.known |= {(group, term, series): SeriesRun(*run).level for series, run in runs.items()}
        return STEPWISE[term.function].finish(runs, min(end, self._end))

    def _level(self, group: Group, term: Term, series: str) -> float | None:
        return self._levels.level((group, term, series), STEPWISE[term.function])

    def _points(self, records: list[Record], term: Term) -> Iterator[tuple[str, int, float | None]]:
        device = self._schema.device_field
        for record, number in zip(records, numbers_in(_values(records, term)), strict=True):
            if (series := series_name(record[4])) is None:
                series = key_text(read_field(record[3], device)) if device else ""
            yield series, record[0], number

    def _named_values(self, page: list[Record]) -> Iterator[tuple[Hashable, float]]:
        for group, records in grouped(page, self._plan.keys) if page else ():
            for term in (term for term in self._plan.calls if term.function in STEPWISE):
                for series, _, number in self._points(records, term):
                    if number is not None:
                        yield (group, term, series), number


def results_of_calls(
    pages: Iterator[list[Record]], plan: Plan, grid: Grid | None, steps: Steps, allowance: Allowance
) -> dict[Group, Results]:
    """The pages are in order of time, so only one window is open."""
    results: dict[Group, Results] = defaultdict(lambda: Results([{} for _ in plan.terms]))
    window, rows = None, 0
    for start, records in _by_window(pages, grid):
        if window is None or window.start != start:
            rows += window.close(results) if window else 0
            window = _Window(start, grid, plan, steps)
        window.fold(records)
        allowance.check(rows + len(window.summaries), len(plan.terms))
    if window:
        window.close(results)
    return results


def _by_window(pages: Iterator[list[Record]], grid: Grid | None) -> Iterator[tuple[int, list[Record]]]:
    start, end = 0, None
    waiting: list[Record] = []
    for page in pages:
        low = 0
        while grid and (end is None or page[-1][0] >= end):
            high = 0 if end is None else bisect_left(page, end, low, key=itemgetter(0))
            if waiting := waiting + page[low:high]:
                yield start, waiting
            (start, end), low, waiting = grid.bounds(page[high][0]), high, []
        waiting += page[low:]
        if len(waiting) >= _FOLDED_AT_ONCE:
            yield start, waiting
            waiting = []
    if waiting:
        yield start, waiting


class _Window:
    def __init__(self, start: int, grid: Grid | None, plan: Plan, steps: Steps) -> None:
        self.start, self.plan, self._steps = start, plan, steps
        self._bounds = grid.bounds(start) if grid else (None, NEVER)
        self.finds_points = plan.selects_points and (not grid or len(plan.terms) > 1)
        self.summaries: dict[Group, dict[Term, Any]] = defaultdict(dict)
        self._calls = plan.calls
        self._kept = 0
        # For a lone selector: the points that it may yet choose, as value, time and the fields beside it.
        self._candidates: dict[Group, list[tuple[Any, ...]]] = defaultdict(list)

    def fold(self, page: list[Record]) -> None:
        for group, records in grouped(page, self.plan.keys):
            times = list(map(itemgetter(0), records))
            for term in self._calls:
                if term.function in STEPWISE:
                    runs = self.summaries.get(group, {}).get(term, {})
                    self._steps.fold(runs, group, term, records, self._bounds[0])
                    if runs:
                        self.summaries[group][term] = runs
                    continue
                values = _values(records, term)
                summary = AGGREGATES[term.function].summary
                wants_numbers = summary.takes == "numbers"
                present_times, present, numbers = usable(times, values, wants_numbers)
                if column := numbers if wants_numbers else present:
                    fold = summary.fold if records[0][4] else summary.fold_by_arrival or summary.fold
                    summaries = self.summaries[group]
                    summaries[term] = fold(summaries.get(term), present_times, column)
                    if summary is VALUES:
                        self._keep(len(column))
                    if self.finds_points:
                        is_read = not wants_numbers or numbers is values
                        read = values if is_read else list(map(as_number, values))
                        self._note_candidates(group, records, read)

    def close(self, results: dict[Group, Results]) -> int:
        """Returns the number of rows."""
        for group, summaries in self.summaries.items():
            values = {
                term: self._steps.finish(summary, group, term, self._bounds[1])
                if term.function in STEPWISE
                else _result(term, summary)
                for term, summary in summaries.items()
            }
            if self.finds_points:
                if values[self._calls[0]] is None:
                    continue
                _, results[group].point_time, *beside = self._point(group, values[self._calls[0]])
                values |= zip((term for term in self.plan.terms if not term.function), beside, strict=True)
            for term, known in zip(self.plan.terms, results[group].by_term, strict=True):
                if term in values and (values[term] is not None or term.function != "percentile"):
                    known[self.start] = values[term]
        return len(self.summaries)

    def _keep(self, count: int) -> None:
        self._kept += count
        if self._kept > MAX_KEPT_VALUES:
            raise InputError(
                f"max-select-point limit exceeded: median and percentile take at most {MAX_KEPT_VALUES} "
                "values in a window. Group by a shorter time."
            )

    def _note_candidates(self, group: Group, records: list[Record], values: list[Any]) -> None:
        fields = [term.field for term in self.plan.terms if not term.function]
        beside = [named_values(records, field, field_values(records, field.name)) for field in fields]
        self._candidates[group] += zip(values, map(itemgetter(0), records), *beside, strict=True)
        call = self._calls[0]
        if call.function != "percentile":
            self._candidates[group] = [self._point(group, _result(call, self.summaries[group][call]))]

    def _point(self, group: Group, value: Any) -> tuple[Any, ...]:
        """The earliest that has the value; for `last`, the latest."""
        points = self._candidates[group][:: -1 if self._calls[0].function == "last" else 1]
        return next(point for point in points if point[0] == value and type(point[0]) is type(value))


def _values(records: list[Record], term: Term) -> list[Any]:
    if term.formula is None:
        return field_values(records, term.field.name)
    columns = [named_values(records, Name(name), field_values(records, name)) for name in term.formula.inputs]
    return evaluate(term.formula, columns)[0]


def _result(term: Term, summary: Any) -> Any:
    return storable(AGGREGATES[term.function].result(summary, term.argument))
