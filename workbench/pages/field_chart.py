"""A chart of some of a topic's fields, with a line for each device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from telemetry.fields import ABSENT, read_field
from telemetry.history.reading import device_field_of, read_records
from telemetry.messages import Origin, Payload
from workbench.charts import Chart, Marker, Panel, Shade, Signal
from workbench.pages.arrivals import sender
from workbench.pages.period import Period

MAX_READ = 200_000  # messages
MAX_DEVICES = 8


class FieldValues:
    """A period's messages, newest first, as far as MAX_READ allows."""

    def __init__(self, topic: str, period: Period, device: str | None = None) -> None:
        self._topic, self._period, self._device = topic, period, device
        self.stopped_at: int | None = None

    def __iter__(self) -> Iterator[tuple[int, str | None, Payload, Origin | None]]:
        device_field, device, read = device_field_of(self._topic), self._device, 0
        by_series = None if device is None or device_field else lambda series: series.device == device
        for records in read_records(self._topic, self._period.start, self._period.end + 1, True, by_series):
            for time, _, _, payload, series, origin in records:
                if (read := read + 1) > MAX_READ:
                    self.stopped_at = time
                    return
                name = sender(payload, series, device_field)
                if device is None or name == device:
                    yield time, name, payload, origin


@dataclass(frozen=True, slots=True)
class FieldChart:
    panels: dict[str, Panel]  # by field
    period: Period
    devices_left_out: int
    stopped_at: int | None

    def drawn(
        self, field: str, shades: Sequence[Shade] = (), markers: Sequence[Marker] = (), height: int = 200
    ) -> Chart:
        return Chart([self.panels[field]], self.period.start, self.period.end, shades, markers, height=height)


def chart_fields(
    topic: str, fields: Sequence[str], period: Period, device: str | None = None, generator: str = ""
) -> FieldChart:
    """With `generator`, only what that one sent."""
    signals: dict[str | None, dict[str, Signal]] = {}
    left_out = set()
    reading = FieldValues(topic, period, device)
    for time, name, payload, origin in reading:
        if generator and (origin is None or origin.generator != generator):
            continue
        for field in fields:
            if (value := read_field(payload, field)) is ABSENT:
                continue
            if name not in signals and len(signals) == MAX_DEVICES:
                left_out.add(name)
                break
            own = signals.setdefault(name, {})
            if field not in own:
                own[field] = Signal(field if device or name is None else name)
            own[field].add(time, value)
    in_order = [signals[name] for name in sorted(signals, key=lambda name: name or "")]
    panels = {field: Panel([own[field] for own in in_order if field in own]) for field in fields}
    return FieldChart(panels, period, len(left_out), reading.stopped_at)
