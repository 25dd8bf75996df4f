"""What a stream or a generator has put out, for the top of its admin page."""

import time
from collections.abc import Sequence

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from generators.models import Generator
from infrastructure.errors import InputError
from streams.models import Stream
from telemetry.fields import FieldRef
from telemetry.history.recent import arrivals
from telemetry.models import Topic
from workbench.admin_pages import admin_page
from workbench.pages.chart_choice import ChartChoice
from workbench.pages.field_chart import FieldCharts
from workbench.pages.fields import field_rows, worth_charting
from workbench.pages.parts import Context
from workbench.pages.period import period_of
from workbench.pages.rates import rate_of

MAX_TOPICS = 3
MAX_FIELDS = 4


@admin_page("access.read_data", "streams.view_stream")
def stream_output(request: HttpRequest, pk: int) -> HttpResponse:
    stream = get_object_or_404(Stream, pk=pk)
    empty = "No rows yet. The first comes when a window closes."
    return _outputs(request, [stream.target], "", stream=stream, empty=empty)


@admin_page("access.read_data", "generators.view_generator")
def generator_output(request: HttpRequest, pk: int) -> HttpResponse:
    generator = get_object_or_404(Generator, pk=pk)
    try:
        topics = [topic.name for topic in generator.definition().config.topics]
    except InputError:  # its page says why
        topics = []
    return _outputs(request, topics, generator.key, empty="It has sent nothing yet.")


def _outputs(request: HttpRequest, topics: Sequence[str], generator: str, **context: object) -> HttpResponse:
    outputs = [output for topic in topics[:MAX_TOPICS] if (output := _output(request, topic, generator))]
    return render(request, "pages/parts/output.html", {"outputs": outputs, **context})


def _output(request: HttpRequest, topic: str, generator: str) -> Context | None:
    messages = arrivals(topic)
    if generator:
        messages = [one for one in messages if one.origin and one.origin.generator == generator]
    if not messages:
        return None
    keys = [*(Topic.objects.filter(name=topic).values_list("device_field", "time_field").first() or ())]
    keys += messages[0].series.tags if messages[0].series else ()
    fields = worth_charting(field_rows({}, messages, {}), keys)[:MAX_FIELDS]
    period = period_of(request.GET, [message.time for message in messages])
    charts = FieldCharts(period, shades_events=False, generator=generator)
    return {
        "topic": topic,
        "rate": rate_of(topic, time.time_ns()),
        "received": messages[0].received,
        "period": period,
        "charts": [charts.chart([ChartChoice((FieldRef(topic, path),), title=path)], 130) for path in fields],
    }
