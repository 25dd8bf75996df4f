import time
from functools import cache

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from data_collection.models import Trigger
from infrastructure.admin.links import topic_url
from infrastructure.errors import InputError
from infrastructure.search import name_meant
from streams.models import Stream
from telemetry.cache.latest import corrected, latest_of
from telemetry.fields import FieldRef
from telemetry.history.catalog import fields_seen
from telemetry.history.recent import arrivals
from telemetry.history.store import device_field_at
from telemetry.models import LastValues, Topic
from telemetry.topic_names import is_reserved, pulsar_name, topic_name
from telemetry.topics import NO_FIELD, ODDITIES
from workbench.admin_pages import admin_page
from workbench.charts import Chart
from workbench.health.reading import doubts_on
from workbench.pages.chart_choice import ChartChoice
from workbench.pages.field_chart import FieldCharts
from workbench.pages.fields import MAX_ROWS, FieldRow, field_rows, with_lateness, worth_charting
from workbench.pages.parts import Context, render_parts
from workbench.pages.period import Period, period_of
from workbench.pages.rates import rate_of
from workbench.pages.variables import variables_in_use

TAIL = 25
DEVICES_OFFERED = 200


@admin_page("access.read_data", "telemetry.view_topic")
def topic_page(request: HttpRequest) -> HttpResponse:
    topic = topic_named(request.GET.get("name", ""))
    heard = LastValues.objects.filter(topic=topic.name)
    page = TopicView(request, topic, name_meant(request.GET.get("device", ""), heard, "device") or None)
    parts = {"topic_facts": page.facts, "field_chart": page.chart, "fields": page.fields, "tail": page.tail}
    shared = {"topic": page.topic, "device": page.device, "may_be_sent_to": not is_reserved(page.topic.name)}
    return render_parts(request, "pages/topic.html", page.topic.name, parts, view=page, **shared)


@admin_page("telemetry.change_topic")
@require_POST
def settle_doubt(request: HttpRequest, pk: int) -> HttpResponse:
    topic = get_object_or_404(Topic, pk=pk)
    setting, field = request.POST.get("setting"), request.POST.get("field")
    for doubt in doubts_on(topic):
        if doubt.setting == setting and field in (*doubt.fields, NO_FIELD):
            topic.settle(doubt.setting, str(field))
            messages.success(
                request, f'The {doubt.setting.replace("_", " ")} of {topic.name} is now "{field}".'
            )
    return redirect(topic_url(topic.name))


def topic_named(text: str) -> Topic:
    """A topic that only a rule names has no row yet, and one that was renamed or deleted has none any more."""
    try:
        name = topic_name(text)
    except InputError:
        raise Http404 from None
    key = pulsar_name(name)
    return Topic.objects.filter(pulsar_name=key).first() or Topic(
        name=name, device_field=device_field_at(key)
    )


class TopicView:
    """A topic's traffic, or one device's share of it. Each thing is read once, if a part asks for it."""

    def __init__(
        self, request: HttpRequest, topic: Topic, device: str | None, received_by: int | None = None
    ) -> None:
        self.topic, self.device, self._query = topic, device, request.GET
        self._sees_events = request.user.has_perm("data_collection.view_event")
        self._received_by = received_by
        if device and (last := next(iter(latest_of(topic.name, [device])), None)):
            self._received_by = last.received
        self.messages = cache(lambda: arrivals(topic.name, device, self._received_by))
        self.rows = cache(self._rows)

    def _rows(self) -> list[FieldRow]:
        name, messages = self.topic.name, self.messages()
        known = {} if self.device else fields_seen(name)
        sender = self.device or (messages[0].device if messages else None)
        earlier = next((last.values for last in corrected(name, latest_of(name, [sender]))), {})
        return field_rows(
            known, [one for one, is_late in with_lateness(name, messages) if not is_late], earlier
        )

    def chartable(self) -> list[str]:
        return worth_charting(self.rows(), [self.topic.device_field, self.topic.time_field])

    def field(self) -> str:
        return self._query.get("field") or next(iter(self.chartable()), "")

    def field_ref(self) -> FieldRef:
        return FieldRef(self.topic.name, self.field())

    def devices(self) -> list[str]:
        heard = LastValues.objects.filter(topic=self.topic.name).exclude(device="").order_by("device")
        return list(heard.values_list("device", flat=True)[:DEVICES_OFFERED])

    def facts(self) -> Context:
        name = self.topic.name
        readers = (
            key
            for source, key in variables_in_use(Trigger.objects.all())
            if source.topic_key == pulsar_name(name)
        )
        return {
            "oddities": [
                {"kind": kind, "label": label, "count": count, **self.topic.examples.get(kind, {})}
                for kind, label in ODDITIES.items()
                if (count := getattr(self.topic, kind))
            ],
            "doubts": doubts_on(self.topic),
            "rate": rate_of(name, time.time_ns()),
            "device_count": LastValues.objects.filter(topic=name).exclude(device="").count(),
            "triggers": list(dict.fromkeys(readers)),
            "streams": list(Stream.objects.filter(source=name) | Stream.objects.filter(target=name)),
            "is_former": not self.topic.pk and bool(self.messages()),
        }

    def chart(self) -> Context:
        period = period_of(self._query, [message.time for message in self.messages()])
        return {"period": period, "chart": self.chart_of(period)}

    def chart_of(self, period: Period) -> Chart:
        charts = FieldCharts(period, [self.device] if self.device else None, self._sees_events)
        return charts.chart([ChartChoice((self.field_ref(),))], 240)

    def fields(self) -> Context:
        return {"rows": self.rows()[:MAX_ROWS], "rows_left_out": len(self.rows()[MAX_ROWS:])}

    def tail(self) -> Context:
        messages = arrivals(self.topic.name, self.device, self._received_by, TAIL)
        return {"tail": with_lateness(self.topic.name, messages)}
