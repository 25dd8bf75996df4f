"""Events as the lanes, shades and markers of a chart."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from django.db.models import QuerySet
from django.urls import reverse

from data_collection.models import Event
from data_collection.models.events import still_open
from infrastructure.admin.links import device_url
from infrastructure.times import from_datetime, to_datetime
from workbench.charts import Chart, Lane, Marker, Shade
from workbench.charts.chart import Tone
from workbench.pages.period import Period

MAX_EVENTS = 1_000
MAX_LANES = 15
TONES: dict[str, Tone] = {"critical": "bad", "error": "bad", "warning": "warn", "info": "info"}
_COLUMNS = (
    "device",
    "start_datetime",
    "fired_datetime",
    "end_datetime",
    "is_open",
    "retracted",
    "event_type",
    "min_level",
)


@dataclass(frozen=True, slots=True)
class Timeline:
    period: Period
    events: list[Event]  # newest first
    is_cut_short: bool

    def by_device(self) -> tuple[Chart, int]:
        """With the number of devices that are left out."""
        return self._chart(lambda event: event.device, lambda name: device_url(name) if name else "")

    def by_type(self) -> tuple[Chart, int]:
        return self._chart(lambda event: event.event_type.name, lambda name: "")

    def _chart(self, name_of: Callable[[Event], str], url_of: Callable[[str], str]) -> tuple[Chart, int]:
        groups = defaultdict(list)
        for event in sorted(self.events, key=lambda event: not event.is_open):
            groups[name_of(event)].append(event)
        shown = sorted(list(groups)[:MAX_LANES])
        lanes = [Lane(name or "No device", *marks(groups[name]), url_of(name)) for name in shown]
        chart = Chart((), self.period.start, self.period.end, lanes=lanes, empty="No events in this time.")
        return chart, len(groups) - len(shown)


def latest_times(events: QuerySet[Event], most: int = 50) -> list[int]:
    return [from_datetime(at) for at in events.values_list("fired_datetime", flat=True)[:most]]


def timeline_of(events: QuerySet[Event], period: Period) -> Timeline:
    start, end = to_datetime(period.start), to_datetime(period.end)
    events = events.select_related("event_type").only(*_COLUMNS)
    newest_first = events.order_by("-fired_datetime")
    during = list(newest_first.filter(fired_datetime__range=(start, end))[: MAX_EVENTS + 1])
    found = during[:MAX_EVENTS]
    # No index finds those that fired outside the period and reach into it, so only the nearest are tried.
    for outside in (
        newest_first.filter(fired_datetime__lt=start),
        newest_first.reverse().filter(fired_datetime__gt=end),
    ):
        nearest = outside.values_list("id", flat=True)[: 5 * MAX_EVENTS]
        found += events.filter(id__in=nearest, end_datetime__gte=start, start_datetime__lte=end)[:MAX_EVENTS]
    found += still_open(events)[:MAX_EVENTS]
    distinct = {event.pk: event for event in found if event.start_datetime <= end}
    return Timeline(period, list(distinct.values()), len(during) > MAX_EVENTS)


def marks(events: Iterable[Event], naming_devices: bool = False) -> tuple[list[Shade], list[Marker]]:
    shades, markers = [], []
    for event in events:
        tone = "muted" if event.retracted else TONES[event.level]
        name = str(event) if naming_devices else event.event_type.name
        label = name + (" (open)" if event.is_open else " (retracted)" * event.retracted)
        url = reverse("explain-event", args=[event.pk])
        if event.is_open or event.end_datetime:
            end = from_datetime(event.end_datetime) if event.end_datetime else None
            shades.append(Shade(from_datetime(event.start_datetime), end, label, tone, url))
        else:
            markers.append(Marker(from_datetime(event.fired_datetime), label, tone, url))
    return shades, markers
