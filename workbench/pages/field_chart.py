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
_Fields = tuple[FieldRef, ...]  # those that a panel has of one topic
_Devices = tuple[str, ...] | None  # None for all
_Reading = tuple[Points, set[str]]  # with the devices that were left out


def _by_topic(choice: ChartChoice) -> list[_Fields]:
    topics = dict.fromkeys(ref.topic for ref in choice.fields)
    return [tuple(ref for ref in choice.fields if ref.topic == topic) for topic in topics]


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
        return Chart(self.panels(choices), self.period.start, self.period.end, height=height)

    def panels(self, choices: Sequence[ChartChoice]) -> list[Panel]:
        """Those of the same topic and devices share one reading of history."""
        plan = [(choice, self._chosen(choice)) for choice in choices]
        wanted: dict[tuple[str, _Devices], set[_Fields]] = defaultdict(set)
        for choice, chosen in plan:
            for refs in _by_topic(choice):
                wanted[refs[0].topic, chosen].add(refs)
        read = {source: self._read(*source, sets) for source, sets in wanted.items()}
        return [
            self._panel(choice, chosen, [read[refs[0].topic, chosen][refs] for refs in _by_topic(choice)])
            for choice, chosen in plan
        ]

    def _chosen(self, choice: ChartChoice) -> _Devices:
        names = names_of(choice.devices) if choice.devices else self.devices
        return None if names is None else tuple(names)

    def _panel(self, choice: ChartChoice, chosen: _Devices, readings: list[_Reading]) -> Panel:
        points = {key: own for found, _ in readings for key, own in found.items()}
        left_out = {device for _, others in readings for device in others}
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

    def _events(self, devices: Sequence[str]) -> list[Event]:
        if self.shades_events and tuple(devices) not in self._events_of:
            own = Event.objects.filter(device__in=devices or [""])
            self._events_of[tuple(devices)] = timeline_of(own, self.period).events
        return self._events_of.get(tuple(devices), [])

    def _read(self, topic: str, chosen: _Devices, sets: set[_Fields]) -> dict[_Fields, _Reading]:
        """What names no device is shared by all."""
        heard = LastValues.objects.filter(topic=topic)
        count = heard[: MAX_DEVICES + 1].count() if chosen is None else len(chosen)
        senders = self._senders(topic, sets, chosen) if count > MAX_DEVICES else dict.fromkeys(sets, chosen)
        nameless = [None] * (chosen is None or not heard.exclude(device="").exists())
        drawn: dict[_Devices, list[_Fields]] = defaultdict(list)
        for refs, names in senders.items():
            drawn[names and names[:MAX_DEVICES]].append(refs)
        readings = {}
        for names, alike in drawn.items():
            points = self._points(topic, set().union(*alike), None if names is None else [*names, *nameless])
            for refs in alike:
                own = {key: line for key, line in points.items() if key[0] in refs}
                # History may hold more devices than have last values, such as retired ones.
                left_out = set((senders[refs] or sorted({name for _, name in own if name}))[MAX_DEVICES:])
                readings[refs] = {key: line for key, line in own.items() if key[1] not in left_out}, left_out
        return readings

    def _points(self, topic: str, refs: set[FieldRef], devices: list[str | None] | None) -> Points:
        from telemetry.history.columns import extremes  # Polars is loaded only where it is used

        by_path, start, end = {ref.field: ref for ref in refs}, self.period.start, self.period.end + 1
        rows = extremes(topic, list(by_path), start, end, self.buckets, devices, self.generator)
        points: Points = defaultdict(list)
        for path, device, time, number, text in rows.iter_rows():
            points[by_path[path], device].append((time, text if number is None else number))
        return points

    def _senders(self, topic: str, sets: set[_Fields], chosen: _Devices) -> dict[_Fields, _Devices]:
        """Devices that sent these fields, read back from the period's end until there are too many to draw."""
        import polars as pl

        from telemetry.history.columns import column, scan

        found: dict[_Fields, set[str]] = {refs: set() for refs in sets}
        paths, kinds = {ref.field for refs in sets for ref in refs}, ("number", "string", "boolean")
        start, end = self.period.start, self.period.end + 1
        for frame in scan(topic, paths, start, end, chosen, ["device", "generator"], newest_first=True):
            sent = frame.filter(generator=self.generator) if self.generator else frame
            for refs in sets:
                has = pl.any_horizontal(
                    column(ref.field, kind).is_not_null() for ref in refs for kind in kinds
                )
                found[refs].update(sent.select(pl.col("device").filter(has).drop_nulls().unique())["device"])
            if not (sets := {refs for refs in sets if len(found[refs]) <= MAX_DEVICES}):
                break
        return {refs: tuple(sorted(names)) for refs, names in found.items()}
