from dataclasses import replace
from functools import cached_property

from django.http import Http404, HttpRequest, HttpResponse

from data_collection.models import Event, Pose
from infrastructure.times import from_datetime
from streams.models import Stream
from telemetry.devices import device_name
from telemetry.models import Device
from telemetry.models.last_values import LastHeard
from workbench.admin_pages import admin_page
from workbench.pages.fleet import Heard, heard_by_device
from workbench.pages.open_events import open_events
from workbench.pages.parts import Context, render_parts
from workbench.pages.period import Period, period_of
from workbench.pages.timeline import latest_times, timeline_of
from workbench.pages.topic import TopicView, topic_named
from workbench.pages.tracks import MAX_PLACES, SEEING_MAPS, map_for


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
        self.heard = heard_by_device([name])[name]
        derived = set(Stream.objects.values_list("target", flat=True))

        def rank(last: Heard) -> tuple[bool, bool, bool]:
            return last.topic != request.GET.get("topic"), last.topic in derived, isinstance(last, LastHeard)

        shown = min(self.heard, key=rank, default=None)
        self.traffic = TopicView(request, topic_named(shown.topic), name, shown.received) if shown else None

    def facts(self) -> Context:
        return open_events(self._events) | {
            "attributes": list(self.row.attributes.items()) if self.row else [],
            "is_simulated": bool(self.heard) and all(last.simulated for last in self.heard),
        }

    def history(self) -> Context:
        timeline = timeline_of(self._events, self._period)
        chart, lanes_left_out = timeline.by_type()
        context = {"period": self._period, "timeline": timeline, "lanes_left_out": lanes_left_out}
        if self.traffic:
            chart = replace(self.traffic.chart_of(self._period), lanes=chart.lanes)
        if self._request.user.has_perms(SEEING_MAPS):
            context["map"] = map_for([self._name], self._period, {})
        return context | {"chart": chart}

    @cached_property
    def _period(self) -> Period:
        times = [message.time for message in self.traffic.messages()] if self.traffic else []
        poses = map(from_datetime, self._poses.values_list("timestamp", flat=True)[:MAX_PLACES])
        return period_of(self._request.GET, times or latest_times(self._events) or list(poses))
