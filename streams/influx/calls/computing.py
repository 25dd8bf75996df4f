"""A SELECT's calls, computed a frame at a time. Tests hold them equal to those of streams, and to InfluxDB's."""

from collections.abc import Sequence
from typing import Protocol

import polars as pl

from streams.influx.calls.carried import Integral, Steps
from streams.influx.calls.selections import Selection
from streams.influx.calls.summaries import SUMMED, Summaries
from streams.influx.calls.windows import Results, Windows
from streams.influx.plan import Plan, Term
from streams.stepwise import STEPWISE


class Call(Protocol):
    """It is given frames in order of time."""

    @property
    def also(self) -> Sequence[str]:
        """The columns that it needs beside its fields."""

    def add(self, frame: pl.DataFrame) -> None: ...

    def results(self) -> Results: ...


def results_of_calls(terms: list[Term], plan: Plan, windows: Windows, now: int) -> Results:
    """A term with no function stands beside a selector."""
    beside = [term for term in terms if not term.function]
    finds_points = plan.selects_points and (not windows.grid or bool(beside))
    summed = [term for term in terms if term.function in SUMMED and not finds_points]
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
