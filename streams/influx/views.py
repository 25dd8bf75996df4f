"""InfluxDB 1.x's HTTP API."""

import time
from collections.abc import Sequence
from typing import Any

import orjson
from django.core.exceptions import RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from streams.influx.answers import (
    VERSION,
    Result,
    answer,
    error_answer,
    results_body,
    show_times,
)
from streams.influx.databases import topic_prefix
from streams.influx.freshness import note_write, wait_for_writes
from streams.influx.results import LONGEST_QUERY, Allowance
from streams.influx.running import run_statement, scope_for
from streams.language.parser import LONGEST_TEXT, parse_statements
from streams.language.syntax import Select, Statement
from telemetry.access.guard import refusal
from telemetry.access.scopes import Scope
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import publish_entries
from telemetry.errors import InputError
from telemetry.line_protocol.entries import entries_of
from telemetry.line_protocol.parsing import Parsed, parse_lines, precision_unit
from telemetry.newcomers import is_crowded, turned_away
from telemetry.refusals import list_refusals
from telemetry.request_body import BodyTooLargeError, read_body
from telemetry.topic_clashes import clashes

MOST_LINES = 500_000
DEFAULT_CHUNK = 10_000  # rows


@csrf_exempt
def ping(request: HttpRequest) -> HttpResponse:
    """A health check, so it needs no credentials."""
    if request.GET.get("verbose", "false") not in ("false", "0"):
        return answer(200, orjson.dumps({"version": VERSION}))
    return answer(204)


@csrf_exempt
def write(request: HttpRequest, second_version: bool = False) -> HttpResponse:
    if refused := _refusal(request, Scope.PUBLISH):
        # Telegraf's first output drops its batch on any 4xx. After a 503 it waits for the token to be mended.
        would_drop = not second_version and request.headers.get("User-Agent", "").startswith("Telegraf/")
        return error_answer(503 if would_drop else refused[0], refused[1], second_version)
    if request.method != "POST":
        return error_answer(405, "send points with POST", second_version)
    try:
        if second_version:
            database, _, retention = request.GET.get("bucket", "").partition("/")
        else:
            database, retention = request.GET.get("db", ""), request.GET.get("rp", "")
        body, precision = read_body(request), request.GET.get("precision") or "ns"
        if body.count(b"\n") > MOST_LINES:
            return error_answer(
                413, f"a write has at most {MOST_LINES} lines: send it in parts", second_version
            )
        parsed = parse_lines(body, topic_prefix(database, retention), precision, time.time_ns())
        for topic, reason in clashes(parsed.points).items():
            for number in parsed.points.pop(topic).numbers:
                parsed.refuse(number, topic.encode(), reason)
        _refuse_newcomers(parsed)
        if entries := entries_of(parsed):
            began = time.time_ns()
            publish_entries(entries)
            note_write(began)
        prefix = f"/{topic_prefix(database, retention)}"
        list_refusals((_topic_of(bad.text, prefix), bad.text.encode(), bad.reason) for bad in parsed.bad)
    except InputError as mistake:
        return error_answer(
            413 if isinstance(mistake, BodyTooLargeError) else 400, str(mistake), second_version
        )
    except BusUnavailableError as failure:
        return error_answer(503, str(failure), second_version)
    return error_answer(400, _bad_lines(parsed), second_version) if parsed.bad else answer(204)


def _topic_of(line: str, prefix: str) -> str:
    """As far as a bad line tells."""
    return line if line.startswith(prefix) else f"{prefix}/{line.replace(',', ' ').partition(' ')[0]}"


def _refuse_newcomers(parsed: Parsed) -> None:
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


@csrf_exempt
def query(request: HttpRequest) -> HttpResponse:
    refused = _refusal(request, Scope.READ)
    if refused and _refusal(request, Scope.PUBLISH):
        return error_answer(*refused)
    if request.method not in ("GET", "POST"):
        return error_answer(405, "send a query with GET or POST")
    try:
        asked = request.GET.dict() | request.POST.dict()
        if file := request.FILES.get("q"):  # curl -F q=@queries.txt
            asked["q"] = _text_of(file)
        unit = None if asked.get("epoch", "rfc3339") in ("", "rfc3339") else precision_unit(asked["epoch"])
        statements = _statements(asked)
    except InputError as mistake:
        return error_answer(400, str(mistake))
    except RequestDataTooBig:
        return error_answer(413, "the query is too long")
    for scope in sorted(set(map(scope_for, statements))):
        if refused := _refusal(request, scope):
            return error_answer(*refused)
    try:
        results = _results(statements, asked.get("db", ""), asked.get("rp", ""), unit)
    except (OperationalError, InterfaceError):
        return error_answer(503, "The database is not available. Try again shortly.")
    return answer(200, results_body(results, _chunk_size(asked), asked.get("pretty") == "true"))


def _text_of(file: Any) -> str:
    if file.size > 4 * LONGEST_TEXT:
        raise RequestDataTooBig
    try:
        return file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the file of queries is not text in UTF-8") from None


def _statements(asked: dict[str, Any]) -> list[Statement]:
    if not asked.get("q", "").strip():
        raise InputError('missing required parameter "q"')
    try:
        parameters = orjson.loads(asked.get("params") or "{}") or {}
    except orjson.JSONDecodeError:
        parameters = None
    if not isinstance(parameters, dict):
        raise InputError('error parsing query parameters: "params" must be a JSON object')
    try:
        return parse_statements(asked["q"], parameters)
    except InputError as mistake:
        raise InputError(f"error parsing query: {mistake}") from None


def _results(
    statements: Sequence[Statement], database: str, retention: str, unit: int | None
) -> list[Result]:
    """As in InfluxDB, a statement that fails stops those after it."""
    if any(scope_for(statement) == Scope.READ for statement in statements):
        wait_for_writes()
    allowance = Allowance(time.monotonic() + LONGEST_QUERY)
    results: list[Result] = [{"statement_id": number} for number in range(len(statements))]
    for number, statement in enumerate(statements):
        try:
            allowance.check_time()
            tables = run_statement(statement, database, retention, allowance)
        except InputError as mistake:
            results[number]["error"] = str(mistake)
            for later in results[number + 1 :]:
                later["error"] = "not executed"
            break
        if isinstance(statement, Select):
            show_times(tables, unit)
        if tables:
            results[number]["series"] = tables
    return results


def _chunk_size(asked: dict[str, Any]) -> int | None:
    if asked.get("chunked") != "true":
        return None
    size = asked.get("chunk_size", "")
    return int(size) if size.isdecimal() and len(size) < 10 and int(size) else DEFAULT_CHUNK


def _refusal(request: HttpRequest, scope: Scope) -> tuple[int, str] | None:
    refused = refusal(request, scope, influx=True)
    return None if refused is None else (refused.status_code, orjson.loads(refused.content)["error"])
