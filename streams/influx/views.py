"""InfluxDB 1.x's /query, /ping and /health."""

import time
from collections.abc import Sequence
from typing import Any

import orjson
from django.core.exceptions import RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from infrastructure.access.roles import Scope
from infrastructure.access.tokens import binding_of, refusal
from infrastructure.errors import DATABASE_AWAY, InputError
from streams.influx.answers import (
    VERSION,
    Result,
    answer,
    error_answer,
    results_body,
    show_times,
)
from streams.influx.freshness import wait_for_writes
from streams.influx.results import MAX_QUERY_SECONDS, Allowance
from streams.influx.running import run_statement, scope_for
from streams.language.parser import MAX_TEXT_LENGTH, parse_statements
from streams.language.syntax import CreateDatabase, Select, Statement
from telemetry.line_protocol.parsing import precision_unit

DEFAULT_CHUNK = 10_000  # rows


@csrf_exempt
def ping(request: HttpRequest) -> HttpResponse:
    """A health check, so it needs no credentials."""
    if request.GET.get("verbose", "false") not in ("false", "0"):
        return answer(200, orjson.dumps({"version": VERSION}))
    return answer(204)


@csrf_exempt
def health(request: HttpRequest) -> HttpResponse:
    """As /ping, for the clients that ask here."""
    state = {"name": "influxdb", "message": "ready for queries and writes", "status": "pass", "checks": []}
    return answer(200, orjson.dumps(state | {"version": VERSION}))


@csrf_exempt
def query(request: HttpRequest) -> HttpResponse:
    refused = influx_refusal(request, Scope.READ)
    if refused and influx_refusal(request, Scope.PUBLISH):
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
        if refused := influx_refusal(request, scope):
            return error_answer(*refused)
    created = (f"/{one.name}" for one in statements if isinstance(one, CreateDatabase))
    if (binding := binding_of(request)) and not all(map(binding.reaches_into, created)):
        return error_answer(403, f"This token may publish only on {binding.topic} and below.")
    try:
        results = _results(statements, asked.get("db", ""), asked.get("rp", ""), unit)
    except (OperationalError, InterfaceError):
        return error_answer(503, DATABASE_AWAY)
    return answer(200, results_body(results, _chunk_size(asked), asked.get("pretty") == "true"))


def _text_of(file: Any) -> str:
    if file.size > 4 * MAX_TEXT_LENGTH:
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
    allowance = Allowance(time.monotonic() + MAX_QUERY_SECONDS)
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


def influx_refusal(request: HttpRequest, scope: Scope) -> tuple[int, str] | None:
    refused = refusal(request, scope, influx=True)
    return None if refused is None else (refused.status_code, orjson.loads(refused.content)["error"])
