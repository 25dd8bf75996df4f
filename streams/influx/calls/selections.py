"""The calls that choose among a window's points, such as `last`, `top` and `median`."""

from collections.abc import Callable
from functools import partial

import polars as pl

from infrastructure.errors import InputError
from streams.influx.calls.windows import COUNT, TIME, VALUE, WINDOW, Results, Windows, listed
from streams.influx.columns import has_field, numbers, typed, values
from streams.influx.plan import Term
from telemetry.history.columns import column

MAX_KEPT_VALUES = 5_000_000  # in one window, for median, percentile, mode and distinct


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
        rows = windows.ordered(self._closed, "time", *ties.get(term.function, ()), *_arrival(self._closed[0]))
        found = {term: listed(rows["value"]) if "value" in rows else values(rows, term.source)}
        found |= {each: windows.points.shown(rows, each) for each in self._beside}
        return {each: windows.by_group(rows, its, self._own_times) for each, its in found.items()}


Step = Callable[[pl.DataFrame, Term, Windows], pl.DataFrame]


def _all(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    return rows


def _arrival(rows: pl.DataFrame) -> list[str]:
    """The last key of a sort, which Polars does not keep stable. Rows that lack it are alike if they tie."""
    return ["sequence"] * ("sequence" in rows)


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
        order = ["value", "time", *_arrival(rows)]
        return _leading(
            rows.sort(order, descending=[is_top and name == "value" for name in order]), by, count
        )

    return best(best(rows, [*by, *typed(term.keys)], 1) if term.keys else rows, by, count)


def _counted(rows: pl.DataFrame, term: Term, windows: Windows) -> pl.DataFrame:
    """Each value once, with its count and the time at which it is first met. 7.0 beside 7 counts as 7."""
    number, whole, *others = map(pl.col, typed([term.source]))
    identity = [pl.coalesce(number, whole).alias("a"), pl.when(whole.abs() > 2**53).then(whole).alias("b")]
    met = TIME.max() if windows.descending and term.function == "distinct" else TIME.min()
    kept = [met, COUNT.sum(), number.max(), whole.max(), pl.first("series", "sequence")]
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
    return _leading(rows.filter(VALUE.eq(chosen.over(windows.by))).sort("time", *_arrival(rows)), windows.by)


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
