"""The calls that carry a value from one window to the next: `integral`, `increase` and `time_mean`."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import partial

import polars as pl

from infrastructure.times import EARLIEST, NEVER, SECOND
from streams.influx.calls.windows import TIME, VALUE, WINDOW, Results, Windows, listed
from streams.influx.columns import numbers, runs_of, values
from streams.influx.plan import Term
from streams.influx.points import ORDER, ORDER_COLUMNS, Columns
from streams.stepwise import JITTER_LOOKBACK, STEPWISE, Levels, Runs, SeriesRun, numbers_in, series_name
from streams.windows.grouping import key_text
from telemetry.line_protocol.series import read_series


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
        self._areas.append(areas.agg(pl.sum("area")))
        if sum(map(len, self._areas[1:])) > self._areas[0].height:
            self._areas = [self._merged()]
        self._lasts = [rows.filter(~is_joined.shift(-1, fill_value=False))]

    def _merged(self) -> pl.DataFrame:
        areas = pl.concat(self._areas).group_by(self._windows.by).agg(pl.sum("area"))
        self._windows.points.allowance.check(areas.height, 1)
        return areas

    def results(self) -> Results:
        windows, joined = self._windows, self._merged()
        if windows.grid:  # a last point on the border opens no window
            lasts = self._lasts[0]
            on_border = [
                time == windows.start_of(n) for time, n in lasts.select("time", "window").iter_rows()
            ]
            joined = joined.join(
                lasts.filter(pl.Series(on_border, dtype=pl.Boolean)), on=windows.by, how="anti"
            )
        rows = windows.ordered([joined])
        return {self._term: windows.by_group(rows, listed(rows["area"] / (self._term.argument or SECOND)))}


class Steps:
    """A stepwise call of streams, which carries a level from window to window, and from before the time range."""

    also = ORDER_COLUMNS

    def __init__(self, term: Term, windows: Windows, now: int) -> None:
        self._term, self._windows, self._call = term, windows, STEPWISE[term.function]
        self._end = now if windows.end == NEVER else windows.end
        self._levels = Levels(self._earlier())
        self._window = self._rows = 0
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
                self._rows += 1
        windows.points.allowance.check(self._rows, 1)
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
