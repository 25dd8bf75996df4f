"""A SELECT's calls, computed by Polars a frame at a time. The frames come in order of time.

Tests hold them equal to the aggregates of streams.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

import polars as pl

from infrastructure.errors import InputError
from infrastructure.times import DAY, EARLIEST, NEVER, SECOND
from streams.aggregates import storable
from streams.grid import Grid
from streams.influx.columns import has_field, numbers, runs_of, typed, values
from streams.influx.plan import Plan, Term
from streams.influx.points import ORDER, ORDER_COLUMNS, Columns, Points
from streams.stepwise import JITTER_LOOKBACK, STEPWISE, Levels, Runs, SeriesRun, numbers_in, series_name
from streams.windows.grouping import key_text
from telemetry.history.columns import column
from telemetry.line_protocol.series import read_series

MAX_KEPT_VALUES = 5_000_000  # in one window, for median, percentile, mode and distinct
_MERGED_AT = 16  # frames' summaries

Results = dict[Term, dict[int, Columns]]  # by group, in the order of the rows; an empty window is absent

TIME, WINDOW, VALUE, COUNT = map(pl.col, ("time", "window", "value", "count"))


@dataclass
class Windows:
    """Those of one pass over history. With no grid there is one, whose rows have the time `label`."""

    points: Points
    grid: Grid | None
    start: int
    end: int
    label: int
    descending: bool

    def __post_init__(self) -> None:
        self.by = ["group", "window"] if self.points.keys else ["window"]
        self.start_of: Callable[[int], int] = cache(self.grid.start) if self.grid else lambda _: self.label

    def number(self, frame: pl.DataFrame) -> pl.Expr | pl.Series:
        if not (grid := self.grid):
            return pl.lit(0, pl.Int64)
        plain = (
            TIME // grid.length - (TIME % grid.length < grid.offset) if grid.offset else TIME // grid.length
        )
        if not grid.zone:
            return plain
        reach = DAY // grid.length + 2  # no clock is a day from UTC
        near = frame.select(plain.unique()).to_series()
        candidates = sorted({number + step for number in near for step in range(-reach, reach + 1)})
        starts = pl.Series([min(max(self.start_of(number), EARLIEST), NEVER) for number in candidates])
        return pl.Series(candidates).gather(starts.search_sorted(frame["time"], side="right") - 1)

    def ordered(self, parts: list[pl.DataFrame], *within: str) -> pl.DataFrame:
        rows = pl.concat(parts, how="vertical_relaxed")
        descending = [name == "window" and self.descending for name in (*self.by, *within)]
        return rows.sort(*self.by, *within, descending=descending)

    def by_group(self, rows: pl.DataFrame, found: list[Any], own_times: bool = False) -> dict[int, Columns]:
        times = rows["time"].to_list() if own_times else list(map(self.start_of, rows["window"].to_list()))
        if not self.points.keys:
            return {0: [times, found]} if times else {}
        return {group: [times[run], found[run]] for group, run in runs_of(rows["group"])}


class Call(Protocol):
    also: Sequence[str]  # the columns that it needs beside its fields

    def add(self, frame: pl.DataFrame) -> None: ...

    def results(self) -> Results: ...


def results_of_calls(terms: list[Term], plan: Plan, windows: Windows, now: int) -> Results:
    """A term with no function stands beside a selector."""
    beside = [term for term in terms if not term.function]
    finds_points = plan.selects_points and (not windows.grid or bool(beside))
    summed = [term for term in terms if term.function in _SUMMED and not finds_points]
    calls: list[Call] = [Summaries(summed, windows)] if summed else []
    for term in terms:
        if term.function in STEPWISE:
            calls.append(Steps(term, windows, now))
        elif term.function == "integral":
            calls.append(Integral(term, windows))
        elif term.function and term not in summed:
            own_times = term.function in ("top", "bottom") or (finds_points and not windows.grid)
            calls.append(Selection(term, beside, windows, own_times))
    also = list({name for call in calls for name in call.also})
    is_empty = True
    for frame in windows.points.frames(terms, windows.start, windows.end, also):
        frame, is_empty = frame.with_columns(window=windows.number(frame)), False
        for call in calls:
            call.add(frame)
    return {} if is_empty else {term: found for call in calls for term, found in call.results().items()}


def _listed(results: pl.Series) -> list[Any]:
    is_plain = results.dtype == pl.Int64 or (results.dtype.is_float() and results.is_finite().all())
    return results.to_list() if is_plain else list(map(storable, results.to_list()))


Parts = Callable[[str], pl.Expr]  # a field's summary, by the name of a part


def _centre(part: Parts) -> pl.Expr:
    return (part("centre") * (part("count") / part("count").sum())).sum()


# Each part: from one frame's values, and from the parts of several frames.
_PARTS: dict[str, tuple[Callable[[pl.Expr], pl.Expr], Callable[[Parts], pl.Expr]]] = {
    "count": (lambda v: v.count().cast(pl.Int64), lambda part: part("count").sum()),
    "total": (pl.Expr.sum, lambda part: part("total").sum()),
    "low": (pl.Expr.min, lambda part: part("low").min()),
    "high": (pl.Expr.max, lambda part: part("high").max()),
    "centre": (lambda v: v.cast(pl.Float64).mean(), _centre),
    "squares": (
        lambda v: v.cast(pl.Float64).var(ddof=0) * v.count(),
        lambda part: (part("squares") + part("count") * (part("centre") - _centre(part)) ** 2).sum(),
    ),
}
# Each call: the parts that it needs beside the count, and its result.
_SUMMED: dict[str, tuple[tuple[str, ...], Callable[[Parts], pl.Expr]]] = {
    "count": ((), lambda part: part("count")),
    "sum": (("total",), lambda part: part("total")),
    "mean": (("total",), lambda part: part("total").cast(pl.Float64) / part("count")),
    "min": (("low",), lambda part: part("low")),
    "max": (("high",), lambda part: part("high")),
    "spread": (("low", "high"), lambda part: part("high") - part("low")),
    "stddev": (("centre", "squares"), lambda part: (part("squares") / (part("count") - 1)).sqrt()),
}


class Summaries:
    """The calls that need only a few numbers for each window. They share one grouping of each frame."""

    def __init__(self, terms: list[Term], windows: Windows) -> None:
        self._terms, self._windows = terms, windows
        self.also = ["series"] if any(term.function == "count" for term in terms) else []
        self._inputs = {self._input(term): term for term in terms}
        self._parts = {
            (self._input(term), part) for term in terms for part in ("count", *_SUMMED[term.function][0])
        }
        self._summaries: list[pl.DataFrame] = []

    @staticmethod
    def _input(term: Term) -> str:
        return f"{'any' if term.function == 'count' else 'value'}:{term.source}"

    @staticmethod
    def _parts_of(name: str) -> Parts:
        return lambda part: pl.col(f"{part} {name}")

    def add(self, frame: pl.DataFrame) -> None:
        inputs = [self._values(frame, term).alias(name) for name, term in self._inputs.items()]
        parts = {f"{part} {name}": _PARTS[part][0](pl.col(name)) for name, part in self._parts}
        by = self._windows.by
        summary = frame.select(*by, *inputs).group_by(by).agg(**parts)
        self._summaries.append(
            summary.cast({pl.selectors.starts_with("total ") & pl.selectors.integer(): pl.Int128})
        )
        if len(self._summaries) >= _MERGED_AT:
            self._merge()

    @staticmethod
    def _values(frame: pl.DataFrame, term: Term) -> pl.Expr | pl.Series:
        if term.function == "count":
            return pl.when(has_field(frame, term.source)).then(True)
        found: Any = numbers(frame, term.source)
        if found.dtype == pl.Int64 and max(-(found.min() or 0), found.max() or 0) * 2 * len(found) >= 2**63:
            return found.cast(pl.Int128)  # Polars would wrap round
        return found

    def _merge(self) -> None:
        if len(self._summaries) > 1:
            parts = {f"{part} {name}": _PARTS[part][1](self._parts_of(name)) for name, part in self._parts}
            joined = pl.concat(self._summaries, how="vertical_relaxed")
            self._summaries = [joined.group_by(self._windows.by).agg(**parts)]
        self._windows.points.allowance.check(self._summaries[0].height, len(self._terms))

    def results(self) -> Results:
        self._merge()
        summaries, found = self._windows.ordered(self._summaries), {}
        for term in self._terms:
            part = self._parts_of(self._input(term))
            rows = summaries.filter(part("count") > 0)
            results = rows.select(_SUMMED[term.function][1](part)).to_series()
            found[term] = self._windows.by_group(rows, _listed(results))
        return found


class Selection:
    """A call that keeps rows: of the open window those that may yet matter, and of the others its result."""

    def __init__(self, term: Term, beside: list[Term], windows: Windows, own_times: bool) -> None:
        self._term, self._beside, self._windows, self._own_times = term, beside, windows, own_times
        self._keep, self._finish = _SELECTIONS[term.function]
        self._names = [term.source] * (not term.takes_numbers) + [each.source for each in beside]
        self.also = ["series", "sequence"] if self._names else []
        self._open: list[pl.DataFrame] = []
        self._closed: list[pl.DataFrame] = []

    def add(self, frame: pl.DataFrame) -> None:
        term, by, newest = self._term, self._windows.by, frame["window"].max()
        rows = frame.select(*by, "time", *self.also, *typed(self._names))
        if term.takes_numbers:
            rows = rows.with_columns(value=numbers(frame, term.source)).drop_nulls("value")
        else:
            rows = rows.filter(has_field(frame, term.source)).with_columns(count=pl.lit(1, pl.Int64))
        rows = self._keep(pl.concat([*self._open, rows], how="vertical_relaxed"), term, self._windows)
        if self._windows.grid:
            self._close(rows.filter(WINDOW.lt(newest)))
            rows = rows.filter(WINDOW.eq(newest))
        if rows.height > MAX_KEPT_VALUES:
            raise InputError(
                f"max-select-point limit exceeded: {term.function}() takes at most {MAX_KEPT_VALUES} "
                "values in a window. Group by a shorter time."
            )
        self._open = [rows]

    def _close(self, rows: pl.DataFrame) -> None:
        self._closed.append(self._finish(rows, self._term, self._windows))
        self._windows.points.allowance.check(sum(map(len, self._closed)), 1 + len(self._beside))

    def results(self) -> Results:
        self._close(self._open[0])
        term, windows = self._term, self._windows
        ties = {"distinct": typed([term.source]), "top": ["value"], "bottom": ["value"]}
        rows = windows.ordered(self._closed, "time", *ties.get(term.function, ()))
        found = {term: _listed(rows["value"]) if "value" in rows else values(rows, term.source)}
        found |= {each: windows.points.shown(rows, each) for each in self._beside}
        return {each: windows.by_group(rows, its, self._own_times) for each, its in found.items()}


Step = Callable[[pl.DataFrame, Term, Windows], pl.DataFrame]


def _all(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    return rows


def _leading(rows: pl.DataFrame, by: list[str], count: int = 1) -> pl.DataFrame:
    return rows.filter(pl.int_range(pl.len()).over(by) < count)


def _end(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    """On a tie, JSON messages go by arrival. Points give the greater value, but `first` prefers false."""
    sign, at = (1, TIME.max()) if term.function == "last" else (-1, TIME.min())
    arrival, part = pl.col("sequence") * sign, partial(column, term.source)
    rank = [pl.when(pl.col("series").is_null()).then(arrival), part("string")]
    rank += [
        pl.coalesce(part("float"), part("integer")),
        part("integer"),
        part("boolean").cast(int) * sign,
        arrival,
    ]
    tied = rows.filter(TIME.eq(at.over(windows.by)))
    return _leading(tied.sort(rank, descending=True, nulls_last=True), windows.by)


def _extremes(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    """The earliest wins a tie. With keys, each of their values counts once."""
    is_top, count, by = term.function in ("max", "top"), int(term.argument or 1), windows.by

    def best(rows: pl.DataFrame, by: list[str], count: int) -> pl.DataFrame:
        if count == 1:
            rows = rows.filter(VALUE.eq((VALUE.max() if is_top else VALUE.min()).over(by)))
        elif count < rows.height:
            limit = (VALUE.top_k(count).min() if is_top else VALUE.bottom_k(count).max()).over(by)
            rows = rows.filter(VALUE.ge(limit) if is_top else VALUE.le(limit))
        order = ["value", "time", *["sequence"] * ("sequence" in rows)]
        return _leading(
            rows.sort(order, descending=[is_top and name == "value" for name in order]), by, count
        )

    return best(best(rows, [*by, *typed(term.keys)], 1) if term.keys else rows, by, count)


def _counted(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    """Each value once, with its count and the time at which it is first met. 7 and 7.0 are one value."""
    number, whole, *others = map(pl.col, typed([term.source]))
    identity = [pl.coalesce(number, whole).alias("a"), pl.when(whole.abs() > 2**53).then(whole).alias("b")]
    met = TIME.max() if windows.descending and term.function == "distinct" else TIME.min()
    kept = [met, COUNT.sum(), number.first(), whole.first(), pl.first("series", "sequence")]
    return rows.group_by(*windows.by, *identity, *others).agg(kept).select(rows.columns)


def _count_distinct(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    return rows.group_by(windows.by).agg(TIME.min(), value=pl.len().cast(pl.Int64))


def _mode(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    """As in InfluxDB, a tie goes to true, or to the earliest; but to the least if no value came twice."""
    part = partial(column, term.source)
    rank = [
        -COUNT,
        ~part("boolean"),
        pl.when(COUNT > 1).then(TIME),
        pl.coalesce(part("float"), part("integer")),
    ]
    return _leading(rows.sort(*rank, *typed([term.source]), nulls_last=True), windows.by)


def _median(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    return rows.group_by(windows.by).agg(TIME.min(), VALUE.cast(pl.Float64).median())


def _percentile(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    """The earliest point that has the value of the nearest rank."""
    rank = (pl.len().cast(pl.Float64) * term.argument / 100 + 0.5).floor().cast(pl.Int64)
    chosen = VALUE.sort().filter(pl.int_range(1, pl.len() + 1) == rank).first()
    return _leading(rows.filter(VALUE.eq(chosen.over(windows.by))).sort("time"), windows.by)


# Each call: what it keeps of an open window, and what it gives for a closed one.
_SELECTIONS: dict[str, tuple[Step, Step]] = {
    **dict.fromkeys(("first", "last"), (_end, _all)),
    **dict.fromkeys(("min", "max", "top", "bottom"), (_extremes, _all)),
    "distinct": (_counted, _all),
    "count_distinct": (_counted, _count_distinct),
    "mode": (_counted, _mode),
    "median": (_all, _median),
    "percentile": (_all, _percentile),
}


class Integral:
    """The area under the lines that join a group's points.

    As in InfluxDB, a line is cut where it leaves a window, and all the rest of it counts to its end's window.
    """

    also = ORDER_COLUMNS

    def __init__(self, term: Term, windows: Windows) -> None:
        self._term, self._windows = term, windows
        self._lasts: list[pl.DataFrame] = []  # each group's last point
        self._areas: list[pl.DataFrame] = []

    def add(self, frame: pl.DataFrame) -> None:
        windows, value = self._windows, numbers(frame, self._term.source).cast(pl.Float64)
        rows = frame.select("group", "window", "time", *ORDER_COLUMNS, value=value).drop_nulls("value")
        ends = {
            n: min(windows.start_of(n + 1), NEVER) if windows.grid else NEVER for n in rows["window"].unique()
        }
        rows = rows.with_columns(end=WINDOW.replace_strict(ends, return_dtype=pl.Int64))
        rows = pl.concat([*self._lasts, rows]).sort("group", *ORDER)
        is_joined = pl.col("group").eq_missing(pl.col("group").shift())
        since, level = TIME.shift(), VALUE.shift()
        cut = pl.min_horizontal(pl.col("end").shift(), TIME)
        at_cut = (
            pl.when(cut < TIME)
            .then(level + (VALUE - level) * ((cut - since) / (TIME - since)))
            .otherwise(VALUE)
        )
        before = pl.when(is_joined).then((level + at_cut) / 2 * (cut - since)).otherwise(0)
        after = pl.when(is_joined).then((at_cut + VALUE) / 2 * (TIME - cut)).otherwise(0)
        areas = rows.with_columns(area=after + before.shift(-1, fill_value=0)).group_by(windows.by)
        self._areas.append(areas.agg(pl.sum("area"), TIME.max()))
        self._lasts = [rows.filter(~is_joined.shift(-1, fill_value=False))]

    def results(self) -> Results:
        windows = self._windows
        joined = pl.concat(self._areas).group_by(windows.by).agg(pl.sum("area"), TIME.max())
        if windows.grid:  # a last point on the border opens no window
            lasts = self._lasts[0]
            on_border = [
                time == windows.start_of(n) for time, n in lasts.select("time", "window").iter_rows()
            ]
            joined = joined.join(lasts.filter(pl.Series(on_border, dtype=bool)), on=windows.by, how="anti")
        rows = windows.ordered([joined])
        return {self._term: windows.by_group(rows, _listed(rows["area"] / (self._term.argument or SECOND)))}


class Steps:
    """A stepwise call of streams, which carries a level from window to window, and from before the time range."""

    also = ORDER_COLUMNS

    def __init__(self, term: Term, windows: Windows, now: int) -> None:
        self._term, self._windows, self._call = term, windows, STEPWISE[term.function]
        self._end = now if windows.end == NEVER else windows.end
        self._levels = Levels(self._earlier())
        self._window = 0
        self._runs: dict[int, Runs] = defaultdict(dict)  # by group
        self._found: dict[int, Columns] = defaultdict(lambda: [[], []])

    def add(self, frame: pl.DataFrame) -> None:
        windows = self._windows
        for page in frame.sort("window", "group", "time", "sequence").iter_slices(JITTER_LOOKBACK):
            points = self._points(page)
            for place, run in runs_of(page.select(pl.struct("window", "group")).to_series()):
                if place["window"] != self._window:
                    self._close()
                self._window, group = place["window"], place["group"]
                start = max(windows.start_of(self._window), windows.start) if windows.grid else windows.start
                self._call.fold(self._runs[group], points[run], start, partial(self._level, group))
            windows.points.allowance.check_time()

    def _close(self) -> None:
        windows = self._windows
        end = min(windows.start_of(self._window + 1), self._end) if windows.grid else self._end
        for group, runs in self._runs.items():
            if runs:
                self._levels.known |= {(group, name): SeriesRun(*run).level for name, run in runs.items()}
                self._found[group][0].append(windows.start_of(self._window))
                self._found[group][1].append(self._call.finish(runs, end))
                windows.points.allowance.check(len(self._found[group][0]), 1)
        self._runs.clear()

    def results(self) -> Results:
        self._close()
        step = -1 if self._windows.descending else 1
        return {self._term: {group: [its[::step] for its in both] for group, both in self._found.items()}}

    def _level(self, group: int, series: str) -> float | None:
        return self._levels.level((group, series), self._call)

    def _points(self, page: pl.DataFrame) -> list[tuple[str, int, float | None]]:
        has_devices = bool(self._windows.points.schema.device_field)
        names = [
            key_text(device if has_devices else None) if (name := _series_name(series)) is None else name
            for series, device in page.select("series", "device").iter_rows()
        ]
        steps = numbers_in(values(page, self._term.source))
        return list(zip(names, page["time"].to_list(), steps, strict=True))

    def _earlier(self) -> Iterator[tuple[int, list[tuple[Hashable, float]]]]:
        windows = self._windows
        for frame in windows.points.frames(
            [self._term], EARLIEST, windows.start, self.also, newest_first=True
        ):
            for page in frame.sort("time", "sequence", descending=True).iter_slices(JITTER_LOOKBACK):
                both = zip(page["group"].to_list(), self._points(page), strict=True)
                yield page.height, [((group, name), n) for group, (name, _, n) in both if n is not None]


def _series_name(text: str | None) -> str | None:
    return series_name(read_series(text.encode())) if text else None
