"""InfluxDB's /write and /api/v2/write."""

import time

from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from gateways.binding import ForbiddenError, check_points
from gateways.limits import BodyTooLargeError, clashes, is_crowded, list_refusals, read_body, turned_away
from infrastructure.access.roles import Scope
from infrastructure.access.tokens import binding_of
from infrastructure.errors import InputError
from streams.influx.answers import (
    answer,
    error_answer,
)
from streams.influx.databases import topic_prefix
from streams.influx.freshness import note_write
from streams.influx.views import influx_refusal
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import publish_entries
from telemetry.line_protocol.entries import entries_of
from telemetry.line_protocol.parsing import Parsed, parse_lines

MAX_LINES = 500_000


@csrf_exempt
def write(request: HttpRequest, second_version: bool = False) -> HttpResponse:
    if refused := influx_refusal(request, Scope.PUBLISH):
        return _refuse_token(request, *refused, second_version)
    if request.method != "POST":
        return error_answer(405, "send points with POST", second_version)
    try:
        if second_version:
            database, _, retention = request.GET.get("bucket", "").partition("/")
        else:
            database, retention = request.GET.get("db", ""), request.GET.get("rp", "")
        body, precision = read_body(request), request.GET.get("precision") or "ns"
        if body.count(b"\n") > MAX_LINES:
            return error_answer(
                413, f"a write has at most {MAX_LINES} lines: send it in parts", second_version
            )
        parsed = parse_lines(body, topic_prefix(database, retention), precision, time.time_ns())
        if binding := binding_of(request):
            check_points(binding, parsed)
        for topic, reason in clashes(parsed.points).items():
            for number in parsed.points.pop(topic).numbers:
                parsed.refuse(number, topic.encode(), reason)
        _refuse_new_devices(parsed)
        if entries := entries_of(parsed, binding.device if binding else ""):
            began = time.time_ns()
            publish_entries(entries)
            note_write(began)
        prefix = f"/{topic_prefix(database, retention)}"
        refusals = ((_topic_of(bad.text, prefix), bad.text.encode(), bad.reason) for bad in parsed.bad)
        list_refusals(one for one in refusals if not binding or binding.covers(one[0]))
    except ForbiddenError as refusal:
        return _refuse_token(request, 403, str(refusal), second_version)
    except InputError as mistake:
        return error_answer(
            413 if isinstance(mistake, BodyTooLargeError) else 400, str(mistake), second_version
        )
    except BusUnavailableError as failure:
        return error_answer(503, str(failure), second_version)
    return error_answer(400, _bad_lines(parsed), second_version) if parsed.bad else answer(204)


def _refuse_token(request: HttpRequest, status: int, reason: str, second_version: bool) -> HttpResponse:
    """Telegraf's first output drops its batch on any 4xx. After a 503 it waits for the token to be mended."""
    would_drop = not second_version and request.headers.get("User-Agent", "").startswith("Telegraf/")
    return error_answer(503 if would_drop else status, reason, second_version)


def _topic_of(line: str, prefix: str) -> str:
    """As far as a bad line tells."""
    return line if line.startswith(prefix) else f"{prefix}/{line.replace(',', ' ').partition(' ')[0]}"


def _refuse_new_devices(parsed: Parsed) -> None:
    """As InfluxDB does past its limit on series: those lines are dropped, and the rest is written."""
    for topic in list(filter(is_crowded, parsed.points)):
        points = parsed.points.pop(topic)
        places, reason = turned_away(points.batch(topic))
        for place in places:
            parsed.refuse(points.numbers[place], topic.encode(), reason)
        if kept := sorted(set(range(len(points.times))).difference(places)):
            parsed.points[topic] = points.chosen(kept)


def _bad_lines(parsed: Parsed) -> str:
    """In InfluxDB's words, "partial write" and "unable to parse", which clients look for."""
    lines = [f"unable to parse '{bad.text}': {bad.reason} (line {bad.number})" for bad in parsed.bad]
    if unnamed := parsed.bad_count - len(parsed.bad):
        lines.append(f"and {unnamed} more")
    named = "\n".join(lines)
    return f"partial write: {named} dropped={parsed.bad_count}" if parsed.points else named
