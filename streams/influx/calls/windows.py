"""The windows of one pass over history, and the form in which calls give their results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl

from infrastructure.times import DAY, EARLIEST, NEVER
from streams.aggregates import storable
from streams.grid import Grid
from streams.influx.columns import runs_of
from streams.influx.plan import Term
from streams.influx.points import Columns, Points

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


def listed(results: pl.Series) -> list[Any]:
    is_plain = results.dtype == pl.Int64 or (results.dtype.is_float() and results.is_finite().all())
    return results.to_list() if is_plain else list(map(storable, results.to_list()))
