"""The lines and the track of a run's report. Samples wait in files until the events are known."""

import math
import os
import tempfile
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from cacher.engine import Effects, Rules
from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.fields import ABSENT, FieldRef, read_column
from telemetry.files.logs.track import Track as LogTrack
from telemetry.files.options import ReadOptions, Target
from telemetry.files.recording import Recording
from telemetry.messages import Batch
from telemetry.topic_names import pulsar_name
from telemetry.topics import TopicSettings
from workbench.backtest.summary import Summary
from workbench.charts.signal import GAP_IN_STEPS, drawable
from workbench.verify.results import FAIL, PASS, Chart, Line, Run, Track

MAX_CHARTS = 12  # around the events of one trigger in one run
MAX_CHARTS_IF_PASSED = 4
MAX_LINES = 3  # in a chart
MAX_STATES = 12
MAX_TRACK_POINTS = 2_000
BUCKETS = 250  # across a chart. The lowest and highest of each are drawn, so that spikes survive.
SAMPLES_AT_ONCE = 50_000
METRES_IN_A_DEGREE = 111_195
_SAMPLE = np.dtype([("seconds", "f8"), ("device", "f8"), ("value", "f8")])

Window = tuple[str | None, float, float, float | None]  # device, start, end, and the start of its event


class _Series:
    def __init__(self) -> None:
        self.states: dict[str, int] = {}
        self.count = 0
        self._file = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, samples: Iterable[float]) -> None:
        flat = array("d", samples)
        self.count += len(flat) * flat.itemsize // _SAMPLE.itemsize
        self._file.seek(0, os.SEEK_END)  # a live trial's charts are drawn in between
        self._file.write(flat)

    def value(self, raw: Any) -> float:
        """A series whose first value is no number is one of states."""
        value = drawable(raw)
        if value is None or not self.states and self.count and isinstance(value, str):
            return math.nan
        if not self.states and not isinstance(value, str):
            return value
        is_listed = str(value) in self.states or len(self.states) < MAX_STATES
        return self.states.setdefault(str(value) if is_listed else "(other)", len(self.states))

    def parts(self) -> Iterator[Any]:
        self._file.seek(0)
        while content := self._file.read(SAMPLES_AT_ONCE * _SAMPLE.itemsize):
            samples = np.frombuffer(content, _SAMPLE)
            yield samples[np.isfinite(samples["value"])]


class Charting:
    """A trigger's lines are the left sides of its comparisons or, where it has none, its variables."""

    def __init__(self, rules: Rules) -> None:
        self.triggers = {trigger.key: trigger for trigger in rules.triggers}
        self.zero: int | None = None
        self.devices: dict[str | None, int] = defaultdict(lambda: len(self.devices))
        self.compared: dict[tuple[str, str], _Series] = defaultdict(_Series)
        self.fields: dict[FieldRef, _Series] = defaultdict(_Series)

    def take(self, effects: Effects, summary: Summary) -> None:
        if summary.first is None:
            return
        self.zero = summary.first
        for key, measure in summary.measures.items():
            for text, peak in measure.peaks.items():
                if peak.samples:
                    self.compared[key, text].add(self._flat(peak.samples))
        measured = {key for key, _ in self.compared}
        unmeasured = (trigger for key, trigger in self.triggers.items() if key not in measured)
        sources = {source for trigger in unmeasured for source in trigger.variables.values()}
        for batch in effects.accepted if sources else ():
            if isinstance(batch, Batch) and batch.times and batch.devices:
                key = pulsar_name(batch.topic)
                for source in (source for source in sources if source.topic_key == key):
                    series = self.fields[source]
                    rows = zip(
                        batch.devices, batch.times, read_column(batch.payloads, source.field), strict=True
                    )
                    series.add(
                        self._flat((*row[:2], series.value(row[2])) for row in rows if row[2] is not ABSENT)
                    )

    def _flat(self, samples: Iterable[tuple[str | None, int, float]]) -> list[float]:
        zero, devices = self.zero or 0, self.devices
        return [
            one for device, time, value in samples for one in ((time - zero) / SECOND, devices[device], value)
        ]

    def charts(self, run: Run) -> list[Chart]:
        """The whole run for each requirement's trigger, and the events that are too short to see there."""
        windows, charts = self._windows(run), []
        failed_first = sorted(run.verdicts, key=lambda one: one.verdict != FAIL)
        peaks = {one.requirement.trigger: one.peaks for one in failed_first if not one.reason}
        for key in dict.fromkeys([*peaks, *windows]):
            limits = {peak.comparison: peak.limit for peak in peaks.get(key, ())}
            series = {text: one for (own, text), one in self.compared.items() if own == key} or {
                f"{name}: {source}": self.fields[source]
                for name, source in self.triggers[key].variables.items()
                if source in self.fields
            }
            series = dict(list(series.items())[:MAX_LINES])
            whole = (
                [(self._furthest(run, key, series), 0.0, run.seconds(run.end), None)] if key in peaks else []
            )
            own = [*whole, *windows.get(key, ())]
            lines = [self._lines(run, label, one, limits.get(label), own) for label, one in series.items()]
            for (device, start, end, event), *drawn in zip(own, *lines, strict=True):
                if drawn := [line for line in drawn if line.seconds]:
                    charts.append(
                        Chart(key, device if len(self.devices) > 1 else None, start, end, drawn, event)
                    )
        return charts

    def _windows(self, run: Run) -> dict[str, list[Window]]:
        windows: dict[str, list[Window]] = defaultdict(list)
        length = run.seconds(run.end)
        passed = {one.requirement.trigger for one in run.verdicts}
        passed -= {one.requirement.trigger for one in run.verdicts if one.verdict != PASS}
        for event in run.records.events():
            own = windows[event.trigger]
            if (
                len(own) >= (MAX_CHARTS_IF_PASSED if event.trigger in passed else MAX_CHARTS)
                or event.retracted
            ):
                continue
            start, end = run.span(event)
            if not any(one[0] == event.device and one[1] <= start and end <= one[2] for one in own):
                margin = max(end - start, min(self._step(event.trigger, length) * 20, length / 8))
                own.append((event.device, max(0, start - margin), min(length, end + margin), start))
        required = {verdict.requirement.trigger for verdict in run.verdicts}
        is_alone = len(self.devices) <= 1  # then the chart of the whole run is the one around a long event
        return {
            key: [one for one in own if not (is_alone and key in required and one[2] - one[1] > length / 2)]
            for key, own in windows.items()
        }

    def _step(self, key: str, length: float) -> float:
        """The usual time between two of a device's samples, but no less than a 2,000th of the run."""
        counts = [one.count for (own, _), one in self.compared.items() if own == key]
        counts += [
            self.fields[one].count for one in self.triggers[key].variables.values() if one in self.fields
        ]
        return length / max(1, min(2_000, max(counts, default=0) / max(1, len(self.devices))))

    def _furthest(self, run: Run, key: str, series: dict[str, _Series]) -> str | None:
        """The device that has the trigger's first peak, or else its first sample."""
        peaks = next(one.peaks for one in run.verdicts if one.requirement.trigger == key)
        for label, one in series.items():
            values = [peak.value for peak in peaks if peak.comparison == label]
            for part in one.parts():
                for device in (part[part["value"] == values[0]] if values else part)["device"][:1]:
                    return list(self.devices)[int(device)]
        return None

    def _lines(
        self, run: Run, label: str, series: _Series, limit: float | None, windows: list[Window]
    ) -> list[Line]:
        shift = run.seconds(self.zero or 0)
        kept = [np.empty(0, _SAMPLE) for _ in windows]
        for part in series.parts():
            for place, (device, start, end, _) in enumerate(windows):
                inside = (part["seconds"] >= start - shift) & (part["seconds"] <= end - shift)
                inside &= np.isin(part["device"], [self.devices.get(one, -1) for one in (device, None)])
                if inside.any():
                    kept[place] = _thinned(
                        np.concatenate([kept[place], part[inside]]), (end - start) / BUCKETS
                    )
        return [
            Line(label, *_with_gaps(samples, shift, (end - start) / BUCKETS), limit, list(series.states))
            for samples, (_, start, end, _) in zip(kept, windows, strict=True)
        ]

    @staticmethod
    def track(run: Run, options: ReadOptions) -> Track | None:
        found = None
        # A fault in topics that no rule reads must not change a verdict.
        with suppress(InputError), Recording(options, {}) as recording:
            recording.add(run.log, lambda: Target(TopicSettings("")))
            found = recording.track()
        return drawn_track(found, run) if found else None


def drawn_track(found: LogTrack, run: Run) -> Track | None:
    if len(found.points) < 2:
        return None
    step = math.ceil(len(found.points) / MAX_TRACK_POINTS)
    times, east, north = zip(*found.points[:-1:step], found.points[-1], strict=True)
    across, up, origin = np.array(east), np.array(north), None
    if found.is_geographic:
        origin = north[0], east[0]
        across = (
            ((across - east[0] + 180) % 360 - 180) * METRES_IN_A_DEGREE * math.cos(math.radians(north[0]))
        )
        up = (up - north[0]) * METRES_IN_A_DEGREE
    axes = ("x", "y") if found.fields.east.endswith(".x") else ("east", "north")
    seconds = [round(run.seconds(time), 3) for time in times]
    return Track(found.topic, seconds, across.round(3).tolist(), up.round(3).tolist(), axes, origin)


def _thinned(samples: Any, width: float) -> Any:
    """In order of time."""
    if len(samples) > 2 * BUCKETS:
        buckets = samples["seconds"] // (width or 1)
        order = np.lexsort((samples["value"], buckets))
        firsts = np.flatnonzero(np.diff(buckets[order], prepend=np.nan))
        samples = samples[np.unique(order[np.concatenate([firsts, firsts - 1])])]
    return samples[np.argsort(samples["seconds"], kind="stable")]


def _with_gaps(samples: Any, shift: float, width: float) -> tuple[list[float], list[float | None]]:
    seconds = (samples["seconds"] + shift).round(4).tolist()
    values: list[float | None] = [float(f"{value:.7g}") for value in samples["value"].tolist()]
    if len(seconds) > 2:
        steps = np.diff(seconds)
        for place in np.flatnonzero(steps > GAP_IN_STEPS * max(np.median(steps), width))[::-1].tolist():
            seconds.insert(place + 1, (seconds[place] + seconds[place + 1]) / 2)
            values.insert(place + 1, None)
    return seconds, values
