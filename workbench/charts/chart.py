"""What a chart shows. Put a Chart in a template as `{{ chart }}`. Times are nanoseconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from django.template.loader import render_to_string

from workbench.charts.signal import Signal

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
        from workbench.charts.drawing import drawing_of

        return render_to_string("workbench/chart.html", drawing_of(self))
