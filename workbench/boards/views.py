"""A board's page, and the Charts page, which is a board that is not saved yet."""

from dataclasses import replace
from itertools import islice

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from data_collection.models import Event
from infrastructure.errors import InputError
from infrastructure.storable import storable_text
from telemetry.fields import FieldRef
from telemetry.history.catalog import fields_seen
from telemetry.history.recent import arrivals
from telemetry.models import Topic
from telemetry.models.devices import filter_where
from workbench.admin_pages import admin_page
from workbench.boards.address import layout_in, query_of, without_device, without_field
from workbench.boards.board import BoardLayout
from workbench.boards.models import Board
from workbench.charts import Chart
from workbench.pages.chart_choice import MAX_CHARTS, MAX_FIELDS, ChartChoice, DeviceChoice
from workbench.pages.field_chart import FieldCharts, names_of
from workbench.pages.open_events import open_events
from workbench.pages.parts import Context, render_parts
from workbench.pages.period import Period, period_of
from workbench.pages.tracks import SEEING_MAPS, devices_heard, map_for

MAX_IN_ONE_COLUMN = 4
MAX_TOPICS_OFFERED = 100
MAX_FIELDS_OFFERED = 3_000
BUCKETS = 400  # a board's charts are narrower than others, and many
_SEEING = ("access.read_data", "data_collection.view_event")


@admin_page(*_SEEING, "boards.view_board")
def board_page(request: HttpRequest) -> HttpResponse:
    board = Board.objects.filter(name=storable_text(request.GET.get("name", ""))).first()
    if board is None:
        raise Http404
    layout = board.to_layout()
    parts = {"board": lambda: _shown(request, layout, period_of(request.GET, [], layout.period))}
    shared = {"board": board, "query": query_of(layout, request.GET)}
    return render_parts(request, "pages/board.html", board.name, parts, **shared)


@admin_page(*_SEEING, "telemetry.view_topic")
def charts_page(request: HttpRequest) -> HttpResponse:
    """Its form sends a new field as `add`, and the chart to put it in as `into`."""
    query, mistake = request.GET.copy(), ""
    added, into = (query.pop(name, [""])[-1] for name in ("add", "into"))
    query.appendlist(into or f"chart{MAX_CHARTS + 1}", added)
    try:
        layout = layout_in(query)
        if "add" in request.GET:
            return redirect(request.path + query_of(layout, query))
    except InputError as error:
        layout, mistake = _readable_part(request), error.message

    def shown() -> Context:
        messages = arrivals(layout.charts[0].fields[0].topic) if layout.charts else []
        return _shown(request, layout, period_of(query, [message.time for message in messages]))

    choices = {} if "part" in request.GET else _choices(request, layout)
    parts = {"board": shown} if layout.charts else {}
    return render_parts(request, "pages/charts.html", "Charts", parts, mistake=mistake, **choices)


def _readable_part(request: HttpRequest) -> BoardLayout:
    """A slip in the form should not cost the charts that were there."""
    query = request.GET.copy()
    for doubtful in ("add", "where", "device"):
        query.pop(doubtful, None)
        try:
            return layout_in(query)
        except InputError:
            continue
    return BoardLayout()


def _choices(request: HttpRequest, layout: BoardLayout) -> Context:
    def link(changed: BoardLayout) -> str:
        return query_of(changed, request.GET)

    topics = Topic.objects.order_by("-last_received").values_list("name", flat=True)[:MAX_TOPICS_OFFERED]
    fields = (FieldRef(topic, path) for topic in sorted(topics) for path in sorted(fields_seen(topic)))
    return {
        "layout": layout,
        "query": link(layout),
        "chosen_fields": [
            [(field, link(without_field(layout, place, field))) for field in chart.fields]
            for place, chart in enumerate(layout.charts)
        ],
        "chosen_devices": [(name, link(without_device(layout, name))) for name in layout.devices.names],
        "offered_fields": list(islice(fields, MAX_FIELDS_OFFERED)),
        "offered_devices": devices_heard(),
        "max_fields": MAX_FIELDS,
    }


def _shown(request: HttpRequest, layout: BoardLayout, period: Period) -> Context:
    devices = names_of(layout.devices)
    fields = FieldCharts(period, devices, layout.events, buckets=BUCKETS)
    titled = [replace(chart, title=chart.title or _title(chart)) for chart in layout.charts]
    half = len(titled) if len(titled) <= MAX_IN_ONE_COLUMN else -(-len(titled) // 2)
    height = 280 if half == 1 else 200 if half == 2 else 140
    panels = fields.panels(titled)
    columns = filter(None, (panels[:half], panels[half:]))
    charts = [Chart(column, period.start, period.end, height=height) for column in columns]
    context: Context = {"period": period, "charts": charts, "has_events": layout.events}
    context["no_device_matches"] = devices == []
    if layout.events:
        context |= open_events(_events_of(layout.devices))
        context["where"] = "" if layout.devices.names else str(layout.devices.where)
    if layout.map and request.user.has_perms(SEEING_MAPS):
        context["map"] = map_for(devices, period, fields.colours, layout.events)
    return context


def _title(chart: ChartChoice) -> str:
    topics = dict.fromkeys(field.topic for field in chart.fields)
    return str(chart.fields[0]) if len(chart.fields) == 1 else ", ".join(topics)


def _events_of(devices: DeviceChoice) -> QuerySet[Event]:
    named = Event.objects.filter(device__in=devices.names)
    return (
        named
        if devices.names and not devices.where
        else named | filter_where(Event.objects.all(), devices.where)
    )
