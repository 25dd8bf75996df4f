"""What a stream or a generator has put out, for the top of its admin page."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from generators.models import Generator
from infrastructure.errors import InputError
from infrastructure.value_text import value_text
from streams.health import health_of
from streams.models import Stream
from telemetry.fields import FieldRef
from telemetry.history.reading import read_messages
from telemetry.history.recent import arrivals
from telemetry.messages import Payload
from telemetry.models import Topic
from workbench.admin_pages import admin_page
from workbench.pages.chart_choice import ChartChoice
from workbench.pages.field_chart import FieldCharts
from workbench.pages.fields import field_rows, worth_charting
from workbench.pages.parts import Context
from workbench.pages.period import Period, period_of
from workbench.pages.rates import rate_of

MAX_TOPICS = 3
MAX_FIELDS = 4
MAX_ROWS = 100
MAX_COLUMNS = 30


@admin_page("access.read_data", "streams.view_stream")
def stream_output(request: HttpRequest, pk: int) -> HttpResponse:
    stream = get_object_or_404(Stream, pk=pk)
    empty = "No rows yet. The first comes when a window closes."
    facts = {"stream": stream, "health": health_of(stream), "has_windows": True}
    with suppress(InputError):
        facts["has_windows"] = bool(stream.to_rule().interval)
    return _outputs(request, [stream.target], "", empty=empty, **facts)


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
        "table": None if generator else _table(topic, period),
        "charts": [charts.chart([ChartChoice((FieldRef(topic, path),), title=path)], 130) for path in fields],
    }


def _table(topic: str, period: Period) -> Context:
    """A stream's rows as they stand, the newest window first."""
    rows = list(islice(read_messages(topic, period.start, period.end + 1, newest_first=True), MAX_ROWS + 1))
    shown = sorted(rows[:MAX_ROWS], key=lambda row: (-row.time, row.device or ""))
    tags = (name for row in shown if row.series for name in row.series.tags)
    names = list(dict.fromkeys([*tags, *(name for row in shown for name in row.payload)]))
    columns = names[:MAX_COLUMNS]

    def cells(payload: Payload) -> list[str]:
        return [value_text(payload[name], 40, rounded=True) if name in payload else "" for name in columns]

    return {
        "columns": columns,
        "rows": [(row.time, cells(row.payload)) for row in shown],
        "is_cut_short": len(rows) > MAX_ROWS,
        "columns_left_out": len(names) - len(columns),
    }
