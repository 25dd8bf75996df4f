"""Fields from history as the panels of a chart, with a line for each field and device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from data_collection.models import Event
from telemetry.fields import FieldRef
from telemetry.models import LastValues
from telemetry.models.devices import devices_where
from workbench.charts import Chart, Panel, Signal
from workbench.pages.chart_choice import ChartChoice, DeviceChoice
from workbench.pages.period import Period
from workbench.pages.timeline import marks, timeline_of

MAX_DEVICES = 8  # for each topic of a chart

Points = dict[tuple[FieldRef, str | None], list[tuple[int, float | str | None]]]


def names_of(devices: DeviceChoice) -> list[str] | None:
    """None for every device."""
    matching = sorted(devices_where(devices.where)) if devices.where else ()
    return list(dict.fromkeys([*devices.names, *matching])) if devices else None


@dataclass(slots=True)
class FieldCharts:
    """The charts of one page, on which a device has one colour throughout."""

    period: Period
    devices: list[str] | None = None
    shades_events: bool = True
    generator: str = ""  # only what it sent
    buckets: int = 500  # across the period
    colours: dict[str, int] = field(default_factory=dict)  # of the devices that were drawn
    _events_of: dict[tuple[str, ...], list[Event]] = field(default_factory=dict)

    def chart(self, choices: Sequence[ChartChoice], height: int = 200) -> Chart:
        return Chart(list(map(self._panel, choices)), self.period.start, self.period.end, height=height)

    def _panel(self, choice: ChartChoice) -> Panel:
        chosen = names_of(choice.devices) if choice.devices else self.devices
        points: Points = {}
        left_out: set[str] = set()
        for topic in dict.fromkeys(ref.topic for ref in choice.fields):
            found, others = self._read([ref for ref in choice.fields if ref.topic == topic], chosen)
            points |= found
            left_out |= others
        devices = sorted({device for _, device in points if device})
        for device in devices:
            self.colours.setdefault(device, len(self.colours))
        signals, width = [], (self.period.end - self.period.start) // self.buckets + 1
        for ref, sender in sorted(points, key=lambda key: (choice.fields.index(key[0]), key[1] or "")):
            name, colour, dash = self._style(choice, ref, sender, len(devices) <= 1)
            signals.append(Signal(name, points[ref, sender], colour, dash, thinned_to=width))
        # A device that was asked for may have had events while it sent nothing.
        watched = chosen if chosen and len(chosen) <= MAX_DEVICES else devices
        shades, markers = marks(self._events(watched), naming_devices=len(watched) > 1)
        note = f"and at least {len(left_out):,} more device{'s' * (len(left_out) > 1)}" if left_out else ""
        return Panel(signals, (), choice.title, choice.low, choice.high, shades, markers, note)

    def _style(
        self, choice: ChartChoice, ref: FieldRef, device: str | None, is_alone: bool
    ) -> tuple[str, int, int]:
        """Name, colour and dash. Colour tells devices apart, and dashes their fields; for one alone, colour does."""
        paths, place = [one.field for one in choice.fields], choice.fields.index(ref)
        name = ref.field if paths.count(ref.field) == 1 else str(ref)
        if device and (choice.devices or self.devices != [device]):
            name = f"{device} {name}" if len(paths) > 1 else device
        if len(paths) > 1 and is_alone:
            return name, place, 0
        return name, self.colours.get(device or "", 0 if is_alone else -1), place

    def _events(self, devices: list[str]) -> list[Event]:
        if self.shades_events and tuple(devices) not in self._events_of:
            own = Event.objects.filter(device__in=devices or [""])
            self._events_of[tuple(devices)] = timeline_of(own, self.period).events
        return self._events_of.get(tuple(devices), [])

    def _read(self, refs: list[FieldRef], chosen: list[str] | None) -> tuple[Points, set[str]]:
        """One topic's points, and devices that were left out. What names no device is shared by all."""
        from telemetry.history.columns import extremes  # Polars is loaded only where it is used

        topic, by_path = refs[0].topic, {ref.field: ref for ref in refs}
        heard = LastValues.objects.filter(topic=topic)
        count = heard[: MAX_DEVICES + 1].count() if chosen is None else len(chosen)
        names = self._senders(topic, list(by_path), chosen) if count > MAX_DEVICES else chosen
        asked: list[str | None] | None = None if names is None else [*names[:MAX_DEVICES]]
        if asked is not None and (chosen is None or not heard.exclude(device="").exists()):
            asked.append(None)
        start, end = self.period.start, self.period.end + 1
        rows = extremes(topic, list(by_path), start, end, self.buckets, asked, self.generator)
        points: Points = defaultdict(list)
        for path, device, time, number, text in rows.iter_rows():
            points[by_path[path], device].append((time, text if number is None else number))
        # History may hold more devices than have last values, such as retired ones.
        left_out = set((names or sorted({device for _, device in points if device}))[MAX_DEVICES:])
        return {key: own for key, own in points.items() if key[1] not in left_out}, left_out

    def _senders(self, topic: str, paths: list[str], chosen: list[str] | None) -> list[str]:
        """Devices that sent these fields, read back from the period's end until there are too many to draw."""
        import polars as pl

        from telemetry.history.columns import column, scan

        kinds = ("number", "string", "boolean")
        wanted = pl.any_horizontal(column(path, kind).is_not_null() for path in paths for kind in kinds)
        if self.generator:
            wanted &= pl.col("generator") == self.generator
        found: set[str] = set()
        start, end = self.period.start, self.period.end + 1
        for frame in scan(topic, paths, start, end, chosen, ["device", "generator"], newest_first=True):
            found.update(frame.filter(wanted)["device"].drop_nulls().unique())
            if len(found) > MAX_DEVICES:
                break
        return sorted(found)
