from functools import cached_property

from django.http import Http404, HttpRequest, HttpResponse

from data_collection.models import Event, Pose
from infrastructure.times import from_datetime, to_datetime
from streams.models import Stream
from telemetry.cache.latest import latest
from telemetry.devices import device_name
from telemetry.models import Device, LastValues, Topic
from workbench.admin_pages import admin_page
from workbench.pages.field_chart import FieldValues, chart_fields
from workbench.pages.fields import field_rows
from workbench.pages.open_events import open_events
from workbench.pages.parts import Context, render_parts
from workbench.pages.period import Period, period_of
from workbench.pages.pose_map import MAX_PLACES, Position, map_of, place_in, position_fields, stored_zones
from workbench.pages.timeline import latest_times, marks, timeline_of
from workbench.pages.topic import TopicView

ATTRIBUTES_SHOWN = 20
TOPICS_SEARCHED = 30  # for a position


@admin_page("access.read_data", "telemetry.view_device", "data_collection.view_event")
def device_page(request: HttpRequest) -> HttpResponse:
    name = device_name(request.GET.get("name"))
    if name is None:
        raise Http404
    page = _DeviceView(request, name)
    parts = {"device_facts": page.facts, "device_history": page.history}
    if page.traffic:
        parts |= {"fields": page.traffic.fields, "tail": page.traffic.tail}
    shared = {"device": name, "row": page.row, "heard": page.heard, "view": page.traffic}
    topic = page.traffic.topic if page.traffic else None
    return render_parts(request, "pages/device.html", name, parts, topic=topic, **shared)


class _DeviceView:
    """A device that was only heard, or only named by an event or a pose, has a page too."""

    def __init__(self, request: HttpRequest, name: str) -> None:
        self._request, self._name = request, name
        self._events = Event.objects.filter(device=name)
        self._poses = Pose.objects.filter(entity=name).order_by("-timestamp")
        self.row = Device.objects.filter(name=name).first()
        # Naming the topics lets the database use its index on topic and device.
        heard = LastValues.objects.filter(device=name, topic__in=Topic.objects.values("name"))
        self.heard = list(heard.order_by("topic").defer("values", "readings"))
        derived = set(Stream.objects.values_list("target", flat=True))
        self._topics = sorted(
            Topic.objects.filter(name__in=[last.topic for last in self.heard]),
            key=lambda topic: (topic.name != request.GET.get("topic"), topic.name in derived, topic.name),
        )
        self.traffic = TopicView(request, self._topics[0], name) if self._topics else None

    def facts(self) -> Context:
        return open_events(self._events) | {
            "attributes": list(self.row.attributes.items())[:ATTRIBUTES_SHOWN] if self.row else [],
            "is_simulated": bool(self.heard) and all(last.simulated for last in self.heard),
        }

    def history(self) -> Context:
        timeline = timeline_of(self._events, self._period)
        lanes, lanes_left_out = timeline.by_type()
        context = {"period": self._period, "timeline": timeline, "lanes_left_out": lanes_left_out}
        if self.traffic:
            plotted = chart_fields(self.traffic.topic.name, [self.traffic.field()], self._period, self._name)
            context |= {
                "plotted": plotted,
                "chart": plotted.drawn(self.traffic.field(), *marks(timeline.events)),
            }
        return context | {"timeline_chart": lanes} | self._map()

    @cached_property
    def _period(self) -> Period:
        times = [message.time for message in self.traffic.messages()] if self.traffic else []
        poses = map(from_datetime, self._poses.values_list("timestamp", flat=True)[:MAX_PLACES])
        return period_of(self._request.GET, times or latest_times(self._events) or list(poses))

    def _map(self) -> Context:
        if not self._request.user.has_perms(["data_collection.view_pose", "telemetry.view_zone"]):
            return {}
        during = self._poses.filter(
            timestamp__range=(to_datetime(self._period.start), to_datetime(self._period.end))
        )
        rows = during.values_list("timestamp", "lat", "lon", "heading")
        poses = [
            Position(from_datetime(at), lat, lon, heading) for at, lat, lon, heading in rows[:MAX_PLACES]
        ]
        track = self._reported_places()
        if not (poses or track) and (last := self._poses.first()):
            poses = [Position(from_datetime(last.timestamp), last.lat, last.lon, last.heading)]
        return {"map": map_of(stored_zones(), track[::-1], poses[::-1]) if poses or track else None}

    def _reported_places(self) -> list[Position]:
        """Where its messages say that it was, newest first, and thinned evenly to MAX_PLACES."""
        for topic in self._topics[:TOPICS_SEARCHED]:
            last = latest(topic.name, self._name)
            if last and (fields := position_fields([row.path for row in field_rows({}, [], last.values)])):
                reading = FieldValues(topic.name, self._period, self._name)
                places = [place for at, _, payload, _ in reading if (place := place_in(payload, fields, at))]
                return places[:: len(places) // MAX_PLACES + 1]
        return []
