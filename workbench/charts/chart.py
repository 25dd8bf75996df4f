"""Put a Chart in a template as `{{ chart }}`. Times are nanoseconds.

It is laid out in percentages, so that it fits any width while its text keeps its size.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any, Literal

import orjson
from django.template.loader import render_to_string

from infrastructure.times import EARLIEST, MILLISECOND, NEVER, SECOND
from workbench.charts.axes import TimeAxis, ValueAxis
from workbench.charts.signal import Point, Signal

COLOURS = 8
TOUCHING = 0.15  # per cent of the width; closer boxes of one tone are drawn as one
MAX_DOTTED = 40
_TRUTH_COLOURS = {"true": "tg-c2", "false": "tg-muted"}

Stretches = list[list[Point]]
Tone = Literal["bad", "warn", "good", "info", "muted"]


@dataclass(frozen=True, slots=True)
class Shade:
    """A stretch of time, such as an episode. With no end, it runs to the chart's edge."""

    start: int
    end: int | None
    label: str = ""
    tone: Tone = "bad"
    url: str = ""


@dataclass(frozen=True, slots=True)
class Marker:
    at: int
    label: str = ""
    tone: Tone = "bad"
    url: str = ""


@dataclass(frozen=True, slots=True)
class Threshold:
    value: float
    label: str = ""


@dataclass(frozen=True, slots=True)
class Panel:
    """Signals that share a value axis."""

    signals: Sequence[Signal]
    thresholds: Sequence[Threshold] = ()
    from_zero: bool = False
    is_computed: bool = False  # drawn by uPlot, for which the page includes workbench/plot_assets.html


@dataclass(frozen=True, slots=True)
class Lane:
    """One row of a timeline."""

    name: str
    shades: Sequence[Shade] = ()
    markers: Sequence[Marker] = ()
    url: str = ""


@dataclass(frozen=True, slots=True)
class Chart:
    """Panels and then lanes, over one time axis. Its own shades and markers run through all the panels."""

    panels: Sequence[Panel] = ()
    start: int | None = None  # by default, what the data spans
    end: int | None = None
    shades: Sequence[Shade] = ()
    markers: Sequence[Marker] = ()
    lanes: Sequence[Lane] = ()
    height: int = 160  # of each panel, in pixels
    empty: str = "No values in this time."

    def __str__(self) -> str:
        return render_to_string("workbench/chart.html", _drawing(self))


@dataclass(slots=True)
class Box:
    left: float
    right: float
    label: str
    style: str
    url: str = ""
    more: int = 0

    @property
    def width(self) -> float:
        return round(self.right - self.left, 2)


def _drawing(chart: Chart) -> dict[str, Any]:
    kept = {signal: _within(chart, signal) for panel in chart.panels for signal in panel.signals}
    axis = _time_axis(chart, kept.values())
    if axis is None or not (any(kept.values()) or chart.lanes or chart.shades or chart.markers):
        return {"chart": chart}
    colours = count()
    lanes = [
        {"lane": lane, "boxes": _shades(lane.shades, axis) + _markers(lane.markers, axis)}
        for lane in chart.lanes
    ]
    readout = [[signal.name, _readout(stretches)] for signal, stretches in kept.items()]
    panels = [_panel(panel, kept, axis, colours) for panel in chart.panels]
    longest_tick = max((len(label) for panel in panels for _, label in panel.get("ticks", ())), default=0)
    return {
        "chart": chart,
        "axis": axis,
        "ticks": axis.ticks(),
        "start": axis.start / MILLISECOND,
        "end": axis.end / MILLISECOND,
        "gutter": longest_tick + 1 if longest_tick else 0,
        "panels": panels,
        "lanes": lanes,
        "shades": _shades(chart.shades, axis),
        "markers": _markers(chart.markers, axis),
        "readout": orjson.dumps(readout).decode(),
    }


def _within(chart: Chart, signal: Signal) -> Stretches:
    start = EARLIEST if chart.start is None else chart.start
    end = NEVER if chart.end is None else chart.end
    cut = ([point for point in stretch if start <= point[0] <= end] for stretch in signal.stretches())
    return [stretch for stretch in cut if stretch]


def _time_axis(chart: Chart, signals: Iterable[Stretches]) -> TimeAxis | None:
    times = [time for kept in signals if kept for time in (kept[0][0][0], kept[-1][-1][0])]
    for shades, markers in [(chart.shades, chart.markers), *((n.shades, n.markers) for n in chart.lanes)]:
        times += [time for shade in shades for time in (shade.start, shade.end) if time is not None]
        times += [marker.at for marker in markers]
    start = min(times, default=None) if chart.start is None else chart.start
    end = max(times, default=None) if chart.end is None else chart.end
    if start is None or end is None:
        return None
    return TimeAxis(start, end) if end > start else TimeAxis(start - SECOND, start + SECOND)


def _panel(
    panel: Panel, kept: dict[Signal, Stretches], axis: TimeAxis, colours: Iterator[int]
) -> dict[str, Any]:
    numbers = {signal: _numbers(kept[signal]) for signal in panel.signals}
    strips = [(signal.name, boxes) for signal in panel.signals if (boxes := _states(kept[signal], axis))]
    values = [value for runs in numbers.values() for run in runs for _, value in run]
    if not values:
        return {"strips": strips, "absent": [signal.name for signal in panel.signals if not strips]}
    values += [threshold.value for threshold in panel.thresholds] + [0] * panel.from_zero
    scale = ValueAxis(min(values), max(values))
    lines = [
        {"name": signal.name, "colour": next(colours) % COLOURS, **_paths(runs, signal.steps, axis, scale)}
        for signal, runs in numbers.items()
        if runs
    ]
    thresholds = [(scale.place(one.value), one.label or f"{one.value:g}") for one in panel.thresholds]
    drawn = {"lines": lines, "ticks": scale.ticks(), "thresholds": thresholds, "strips": strips}
    return drawn | {"plot": panel.is_computed and _plot(panel, numbers.values(), axis, scale)}


def _plot(panel: Panel, numbers: Iterable[list[list[Any]]], axis: TimeAxis, scale: ValueAxis) -> str:
    """For uPlot. Times are seconds from the chart's start, and a null follows each run."""
    lines, length = [], (axis.end - axis.start) / SECOND
    for runs in filter(None, numbers):
        points = {run[-1][0] + 1: None for run in runs} | {
            time: float(one) for run in runs for time, one in run
        }
        times = sorted(points)
        lines.append([[(time - axis.start) / SECOND for time in times], [points[time] for time in times]])
    plot = {
        "lines": lines,
        "limits": [float(threshold.value) for threshold in panel.thresholds],
        "times": [0, length],
        "values": [scale.low, scale.high],
        "timeTicks": [left / 100 * length for left, _ in axis.ticks()],
        "valueTicks": [scale.high - top / 100 * (scale.high - scale.low) for top, _ in scale.ticks()],
    }
    return orjson.dumps(plot).decode()


def _numbers(stretches: Stretches) -> list[list[Any]]:
    return [
        list(run)
        for stretch in stretches
        for is_number, run in groupby(stretch, lambda point: isinstance(point[1], int | float))
        if is_number
    ]


def _paths(runs: list[list[Any]], steps: bool, axis: TimeAxis, scale: ValueAxis) -> dict[str, str]:
    line, dots = [], []
    is_sparse = sum(map(len, runs)) <= MAX_DOTTED
    for run in runs:
        places = [(axis.place(time), scale.place(value)) for time, value in run]
        line.append("M{:g} {:g}".format(*places[0]))
        line += [f"H{x:g}V{y:g}" if steps else f"L{x:g} {y:g}" for x, y in places[1:]]
        if is_sparse or places[-1][0] - places[0][0] < TOUCHING:
            dots += [f"M{x:g} {y:g}h0" for x, y in places]
    return {"path": "".join(line), "dots": "".join(dots)}


def _states(stretches: Stretches, axis: TimeAxis) -> list[Box]:
    boxes: list[Box] = []
    styles = dict(_TRUTH_COLOURS)
    for stretch in stretches:
        changes = [next(run) for _, run in groupby(stretch, lambda point: point[1])]
        for (start, state), (end, _) in zip(changes, [*changes[1:], stretch[-1]], strict=True):
            if isinstance(state, str):
                style = styles.setdefault(state, f"tg-c{(len(styles) - len(_TRUTH_COLOURS)) % COLOURS}")
                boxes.append(Box(axis.place(start), axis.place(end), state, style))
    return boxes


def _shades(shades: Sequence[Shade], axis: TimeAxis) -> list[Box]:
    return _joined(
        Box(axis.place(shade.start), axis.place(end), shade.label, f"tg-{shade.tone}", shade.url)
        for shade in shades
        if (end := axis.end if shade.end is None else shade.end) >= axis.start and shade.start <= axis.end
    )


def _markers(markers: Sequence[Marker], axis: TimeAxis) -> list[Box]:
    return _joined(
        Box(axis.place(marker.at), axis.place(marker.at), marker.label, f"tg-{marker.tone}", marker.url)
        for marker in markers
        if axis.start <= marker.at <= axis.end
    )


def _joined(boxes: Iterable[Box]) -> list[Box]:
    joined: list[Box] = []
    for box in sorted(boxes, key=lambda box: (box.style, box.left)):
        last = joined[-1] if joined else None
        if last and last.style == box.style and box.left - last.right < TOUCHING and box.width < TOUCHING:
            last.right, last.more = max(last.right, box.right), last.more + 1
        else:
            joined.append(box)
    return joined


def _readout(stretches: Stretches) -> list[tuple[float, Any]]:
    """Each point in milliseconds, with a null after each stretch."""
    points: list[tuple[float, Any]] = []
    for stretch in stretches:
        points += [(time / MILLISECOND, float(v) if isinstance(v, int) else v) for time, v in stretch]
        points.append((stretch[-1][0] / MILLISECOND, None))
    return points
