"""The calls that need only a few numbers for each window, such as `mean`."""

from collections.abc import Callable
from typing import Any

import polars as pl

from streams.influx.calls.windows import Results, Windows, listed
from streams.influx.columns import has_field, numbers
from streams.influx.plan import Term

_MERGED_AT = 50_000  # rows of frames' summaries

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
SUMMED: dict[str, tuple[tuple[str, ...], Callable[[Parts], pl.Expr]]] = {
    "count": ((), lambda part: part("count")),
    "sum": (("total",), lambda part: part("total")),
    "mean": (("total",), lambda part: part("total").cast(pl.Float64) / part("count")),
    "min": (("low",), lambda part: part("low")),
    "max": (("high",), lambda part: part("high")),
    "spread": (("low", "high"), lambda part: part("high") - part("low")),
    "stddev": (("centre", "squares"), lambda part: (part("squares") / (part("count") - 1)).sqrt()),
}


class Summaries:
    """The calls share one grouping of each frame."""

    def __init__(self, terms: list[Term], windows: Windows) -> None:
        self._terms, self._windows = terms, windows
        self.also = ["series"] if any(term.function == "count" for term in terms) else []
        self._inputs = {self._input(term): term for term in terms}
        self._parts = {
            (self._input(term), part) for term in terms for part in ("count", *SUMMED[term.function][0])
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
        if sum(map(len, self._summaries[1:])) > max(self._summaries[0].height, _MERGED_AT):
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
            results = rows.select(SUMMED[term.function][1](part)).to_series()
            found[term] = self._windows.by_group(rows, listed(results))
        return found
