import time

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from cacher.models import Heartbeat
from data_collection.models import Event, Trigger
from infrastructure.times import MINUTE
from telemetry.history.recent import STEP, STEPS
from telemetry.models import Device, LastValues, Topic
from telemetry.models.devices import filter_where
from telemetry.topic_names import is_reserved
from workbench.admin_pages import admin_page
from workbench.health.checks import examine, parts_in_use
from workbench.pages.fleet import device_names, where_in
from workbench.pages.open_events import open_events
from workbench.pages.parts import Context, render_parts
from workbench.pages.period import period_of
from workbench.pages.problems import MORE, problems_for
from workbench.pages.rates import rate_of
from workbench.pages.timeline import latest_times, timeline_of

TOPICS_SHOWN = 8
MAX_TOPICS_SUMMED = 50
LATELY = 5 * MINUTE
PERMISSIONS = ("access.read_data", "data_collection.view_event")


@admin.site.admin_view
def home(request: HttpRequest) -> HttpResponse:
    if not request.user.has_perms(PERMISSIONS):
        return admin.site.index(request)
    parts = {"overview": lambda: _overview(request)}
    has_attributes = Device.objects.exclude(attributes={}).exists  # asked only by the whole page
    return render_parts(request, "pages/home.html", "Home", parts, has_attributes=has_attributes)


@admin_page("access.read_data")
def system_page(request: HttpRequest) -> HttpResponse:
    parts = {"checks": lambda: {"findings": examine(parts_in_use())}}
    return render_parts(request, "pages/system.html", "Health", parts)


def _overview(request: HttpRequest) -> Context:
    where, mistake = where_in(request)
    now, events = time.time_ns(), filter_where(Event.objects.all(), where)
    times = latest_times(events)
    context = open_events(events) | _traffic(now)
    period = period_of(request.GET, [now, *times] if context["open_count"] else times)
    timeline = timeline_of(events, period)
    chart, lanes_left_out = timeline.by_device()
    lately = filter_where(LastValues.objects.filter(received__gte=now - LATELY).exclude(device=""), where)
    retired = filter_where(Device.objects.filter(retired=True), where, "name").count()
    problems = problems_for(request.user)
    return context | {
        "is_empty": not (context["topics"] or times or where),
        "where": str(where),
        "mistake": mistake,
        "problems": problems,
        "has_more_problems": any(problem.title == MORE for problem in problems),
        "lag": Heartbeat.lag(),
        "has_triggers": Trigger.objects.exists(),
        "latest_events": events.select_related("event_type")
        .filter(is_open=False)
        .order_by("-fired_datetime")[:5],
        "period": period,
        "timeline": timeline,
        "timeline_chart": chart,
        "lanes_left_out": lanes_left_out,
        "device_count": device_names(where).count() - retired,
        "retired_count": retired,
        "devices_heard": lately.values("device").distinct().count(),
    }


def _traffic(now: int) -> Context:
    heard = Topic.objects.filter(last_received__gt=0).order_by("-last_received")
    topics = [topic for topic in heard[: MAX_TOPICS_SUMMED + 1] if not is_reserved(topic.name)]
    active = [topic for topic in topics if topic.last_received >= now - STEP * STEPS]
    rated = [(topic, rate_of(topic.name, now)) for topic in (topics[:TOPICS_SHOWN] + active[TOPICS_SHOWN:])]
    rated.sort(key=lambda pair: (-sum(pair[1].counts), pair[0].name))
    return {
        "topics": sorted(rated[:TOPICS_SHOWN], key=lambda pair: pair[0].name),
        "has_more_topics": len(topics) > TOPICS_SHOWN,
        "total_rate": sum(rate.per_second for _, rate in rated),
        "rate_is_partial": len(active) > MAX_TOPICS_SUMMED,
    }
