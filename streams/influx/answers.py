"""Results and errors as InfluxDB sends them."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import orjson
from django.http import HttpResponse

from infrastructure.times import EARLIEST, to_iso
from streams.influx.results import Table

# Clients choose their dialect by this number. 1.8 is the first that takes /api/v2/write.
VERSION = "1.8.0-tidegate"
RETRY_AFTER = "5"  # seconds
_MAX_HEADER_LENGTH = 500
_CODES = {
    401: "unauthorized",
    403: "forbidden",
    405: "method not allowed",
    413: "request too large",
    503: "unavailable",
}

Result = dict[str, Any]  # of one statement: "statement_id", and "series" or "error"


def answer(status: int, body: bytes = b"") -> HttpResponse:
    headers = {"X-Influxdb-Version": VERSION, "X-Influxdb-Build": "OSS"}
    return HttpResponse(body, content_type="application/json", status=status, headers=headers)


def error_answer(status: int, message: str, second_version: bool = False) -> HttpResponse:
    error = (
        {"code": _CODES.get(status, "invalid"), "message": message} if second_version else {"error": message}
    )
    response = answer(status, orjson.dumps(error) + b"\n")
    response["X-Influxdb-Error"] = message[:_MAX_HEADER_LENGTH].encode("unicode_escape").decode().strip()
    if status == 401:
        response["WWW-Authenticate"] = 'Basic realm="Tidegate"'
    if status == 503:
        response["Retry-After"] = RETRY_AFTER
    return response


def show_times(tables: list[Table], unit: int | None) -> None:
    """Turns a SELECT's times into RFC 3339, or into whole units since the epoch."""

    @cache  # series share their windows
    def shown(time: int) -> int | str:
        time = max(time, EARLIEST)  # a window may start before any point can
        return to_iso(time) if unit is None else time // unit if time >= 0 else -(-time // unit)

    for table in tables:
        for row in table["values"]:
            row[0] = shown(row[0])


def results_body(results: list[Result], chunk_size: int | None, pretty: bool) -> bytes:
    """With `chunk_size`, one JSON document a line, each with at most that many rows."""
    documents = (
        [results]
        if chunk_size is None
        else ([part] for each in results for part in _chunks(each, chunk_size))
    )
    options = orjson.OPT_APPEND_NEWLINE | (orjson.OPT_INDENT_2 if pretty else 0)
    return b"".join(orjson.dumps({"results": document}, option=options) for document in documents)


def _chunks(result: Result, size: int) -> Iterator[Result]:
    parts = [
        table
        | {"values": rows[start : start + size]}
        | ({"partial": True} if start + size < len(rows) else {})
        for table in result.get("series", [])
        for rows in [table.get("values", [])]
        for start in range(0, len(rows) or 1, size)
    ]
    yield from (result | {"series": [part], "partial": True} for part in parts[:-1])
    yield result | {"series": parts[-1:]} if parts else result
