"""Events as they are given out: as records, CSV and JSON Lines."""

import codecs
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import orjson
from django.http import StreamingHttpResponse
from django.utils import timezone

from data_collection.event_feeds.order import committed_in_order
from data_collection.models import Event
from data_collection.models.events import EVENT_LEVEL, EventQuerySet
from infrastructure.spreadsheet import csv_lines
from infrastructure.storable import storable_json

# Events as the API spells them, less the links. Its serializer would take minutes over a million.


Record = dict[str, Any]

PAGE = 2_000
FIELDS = (
    *("id", "fired_datetime", "event_type_name", "level", "device", "trigger_key", "rule_version"),
    *("start_datetime", "end_datetime", "received_datetime", "is_open", "retracted", "values", "metadata"),
    *("simulated", "origin", "acknowledged_by", "acknowledged_at", "note", "late", "end_reason", "rises"),
)
_COLUMNS: dict[str, Any] = {
    "event_type_name": "event_type__name",
    "level": EVENT_LEVEL,
    "origin": "origin_generator",
}
_TIMES = [name for name in FIELDS if name.endswith(("_datetime", "_at"))]


def records_after(events: EventQuerySet, after: int) -> list[Record]:
    """One page, oldest first. Each is a query of its own, so a slow reader keeps no transaction open."""
    columns = [*(_COLUMNS.get(name, name) for name in FIELDS), "origin_version", "origin_run"]
    return [_record(*row) for row in events.filter(id__gt=after).order_by("id").values_list(*columns)[:PAGE]]


def as_json(record: Record) -> bytes:
    try:
        return orjson.dumps(record)
    except TypeError:  # an integer past 64 bits
        return storable_json(record).encode()


def _record(*row: Any) -> Record:
    *values, version, run = row
    record = dict(zip(FIELDS, values, strict=True))
    for name in _TIMES:
        record[name] = _iso(record[name])
    record["device"] = record["device"] or None
    generator = record["origin"]
    record["origin"] = {"generator": generator, "version": version, "run": run} if generator else None
    return record


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat().replace("+00:00", "Z") if moment else None


def newest_event_id() -> int:
    return committed_in_order(Event.objects.all()).values_list("id", flat=True).first() or 0


def csv_file(events: EventQuerySet) -> StreamingHttpResponse:
    from data_collection.event_feeds.csv_pages import csv_pages  # Polars is slow to import

    def parts() -> Iterator[bytes]:
        yield codecs.BOM_UTF8 + csv_lines([FIELDS], quoted=True).encode()  # or Excel garbles all but ASCII
        columns = {name: _COLUMNS.get(name, name) for name in FIELDS}
        yield from csv_pages(events.filter(id__lte=newest_event_id()), columns)

    return _download(parts(), "csv", "text/csv; charset=utf-8")


def json_lines_file(events: EventQuerySet) -> StreamingHttpResponse:
    parts = (b"".join(as_json(record) + b"\n" for record in page) for page in _pages(events))
    return _download(parts, "jsonl", "application/jsonl")


def _pages(events: EventQuerySet) -> Iterator[list[Record]]:
    """Those recorded meanwhile are left out, or a download during a storm would never end."""
    events, after = events.filter(id__lte=newest_event_id()), -1
    while page := records_after(events, after):
        yield page
        after = page[-1]["id"]


def _download(parts: Iterator[bytes], extension: str, content_type: str) -> StreamingHttpResponse:
    name = f"events-{timezone.now():%Y%m%d-%H%M%S}.{extension}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(parts, content_type=content_type, headers=headers)
