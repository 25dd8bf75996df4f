"""Put a Chart in a template as `{{ chart }}`. Times are nanoseconds.

uPlot draws its lines and axes (workbench/chart.js). Events and states are boxes on top, so that they can be links.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import orjson
from django.template.loader import render_to_string
from django.utils.timezone import get_current_timezone_name

from infrastructure.times import EARLIEST, MICROSECOND, MILLISECOND, NEVER, SECOND
from infrastructure.user_zone import local_time
from workbench.charts.signal import Point, Signal

COLOURS = 8
TOUCHING = 0.15  # per cent of the width; closer boxes of one tone are drawn as one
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
    """Signals that share a value axis, which fits them unless `low` or `high` is given."""

    signals: Sequence[Signal]
    thresholds: Sequence[Threshold] = ()
    title: str = ""
    low: float | None = None
    high: float | None = None
    shades: Sequence[Shade] = ()
    markers: Sequence[Marker] = ()
    note: str = ""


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


@dataclass(frozen=True, slots=True)
class _Span:
    start: int
    end: int

    def place(self, time: int) -> float:
        """From 0 at the left to 100 at the right."""
        return round(min(100, max(0, (time - self.start) / (self.end - self.start) * 100)), 2)

    def caption(self) -> str:
        start, end = local_time(self.start), local_time(self.end)
        return f"{start} to {end.removeprefix(start[:11])} {get_current_timezone_name()}"


@dataclass(slots=True)
class _Box:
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
    span = _span_of(chart, kept.values())
    if span is None:
        return {"chart": chart}
    colours = {name: place for place, name in enumerate(dict.fromkeys(signal.name for signal in kept))}
    has_content = any(kept.values()) or any(panel.title for panel in chart.panels)
    return {
        "chart": chart,
        "is_empty": not has_content and bool(chart.panels or not chart.lanes),
        "caption": span.caption(),
        "start": span.start / MILLISECOND,
        "end": span.end / MILLISECOND,
        "panels": [_panel(panel, chart, kept, span, colours) for panel in chart.panels],
        "lanes": [(lane, _boxes(lane.shades, lane.markers, span, "bar", "bar")) for lane in chart.lanes],
    }


def _within(chart: Chart, signal: Signal) -> Stretches:
    start = EARLIEST if chart.start is None else chart.start
    end = NEVER if chart.end is None else chart.end
    cut = ([point for point in stretch if start <= point[0] <= end] for stretch in signal.stretches())
    return [stretch for stretch in cut if stretch]


def _span_of(chart: Chart, signals: Iterable[Stretches]) -> _Span | None:
    times = [time for kept in signals if kept for time in (kept[0][0][0], kept[-1][-1][0])]
    for shades, markers in [(chart.shades, chart.markers), *((n.shades, n.markers) for n in chart.lanes)]:
        times += [time for shade in shades for time in (shade.start, shade.end) if time is not None]
        times += [marker.at for marker in markers]
    start = min(times, default=None) if chart.start is None else chart.start
    end = max(times, default=None) if chart.end is None else chart.end
    if start is None or end is None:
        return None
    return _Span(start, end) if end - start >= MILLISECOND else _Span(start - SECOND, start + SECOND)


def _panel(
    panel: Panel, chart: Chart, kept: dict[Signal, Stretches], span: _Span, colours: dict[str, int]
) -> dict[str, Any]:
    signals = [_sent(signal, kept[signal], span, colours) for signal in panel.signals if kept[signal]]
    limits = [float(threshold.value) for threshold in panel.thresholds]
    sent = {"signals": signals, "limits": limits, "low": panel.low, "high": panel.high}
    styles = dict(_TRUTH_COLOURS)
    return {
        "panel": panel,
        "data": orjson.dumps(sent).decode(),
        "lines": [signal for signal in signals if signal["isLine"]],
        "strips": [(one.name, boxes) for one in panel.signals if (boxes := _states(kept[one], span, styles))],
        "absent": [signal.name for signal in panel.signals if not kept[signal]],
        "boxes": _boxes([*chart.shades, *panel.shades], [*chart.markers, *panel.markers], span),
    }


def _sent(signal: Signal, stretches: Stretches, span: _Span, colours: dict[str, int]) -> dict[str, Any]:
    """Times are milliseconds from the chart's start, and a null follows each stretch."""
    points = [point for stretch in stretches for point in (*stretch, (stretch[-1][0], None))]
    values = [float(value) if isinstance(value, int) else value for _, value in points]
    return {
        "name": signal.name,
        "colour": (colours[signal.name] if signal.colour is None else signal.colour) % COLOURS,
        "dash": signal.dash,
        "isLine": float in map(type, values),
        "times": [(time - span.start) // MICROSECOND / 1000 for time, _ in points],
        "values": values,
    }


def _states(stretches: Stretches, span: _Span, styles: dict[str, str]) -> list[_Box]:
    """`styles` gathers the states' colours, so that a state has the same one in each strip."""
    boxes: list[_Box] = []
    for stretch in stretches:
        if str not in {type(value) for _, value in stretch}:
            continue
        changes = [next(run) for _, run in groupby(stretch, lambda point: point[1])]
        for (start, state), (end, _) in zip(changes, [*changes[1:], stretch[-1]], strict=True):
            if isinstance(state, str):
                style = styles.setdefault(state, f"tg-c{(len(styles) - len(_TRUTH_COLOURS)) % COLOURS}")
                boxes.append(_Box(span.place(start), span.place(end), state, style))
    return boxes


def _boxes(
    shades: Sequence[Shade], markers: Sequence[Marker], span: _Span, wide: str = "shade", thin: str = "marker"
) -> list[_Box]:
    """Markers come last, to lie on top."""
    stretches = [(one.start, span.end if one.end is None else one.end, one) for one in shades]
    moments = [(one.at, one.at, one) for one in markers]
    return [
        box
        for kind, marks in ((wide, stretches), (thin, moments))
        for box in _joined(
            _Box(span.place(start), span.place(end), one.label, f"tg-{kind} tg-{one.tone}", one.url)
            for start, end, one in marks
            if end >= span.start and start <= span.end
        )
    ]


def _joined(boxes: Iterable[_Box]) -> list[_Box]:
    """The gravest come last, to lie on top."""
    joined: list[_Box] = []
    for box in sorted(boxes, key=lambda box: (box.style.endswith("bad"), box.style, box.left)):
        last = joined[-1] if joined else None
        if last and last.style == box.style and box.left - last.right < TOUCHING and box.width < TOUCHING:
            last.right, last.more = max(last.right, box.right), last.more + 1
        else:
            joined.append(box)
    return joined
