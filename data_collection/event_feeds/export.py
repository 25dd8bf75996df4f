"""Events as a file, written as it is downloaded."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator

from django.http import StreamingHttpResponse
from django.utils import timezone

from data_collection.event_feeds.records import FIELDS, Record, as_json, records_after
from data_collection.models import Event
from data_collection.models.events import EventQuerySet
from telemetry.files.spreadsheet import safe_cell


def newest_event_id() -> int:
    return Event.objects.values_list("id", flat=True).first() or 0


def csv_file(events: EventQuerySet) -> StreamingHttpResponse:
    def parts() -> Iterator[bytes]:
        yield codecs.BOM_UTF8 + _csv_lines([FIELDS])  # without the mark, Excel garbles all but ASCII
        for page in _pages(events):
            yield _csv_lines(map(safe_cell, record.values()) for record in page)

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


def _csv_lines(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    # Every cell is quoted: a spreadsheet that splits at semicolons could otherwise find a formula inside one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()


def _download(parts: Iterator[bytes], extension: str, content_type: str) -> StreamingHttpResponse:
    name = f"events-{timezone.now():%Y%m%d-%H%M%S}.{extension}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(parts, content_type=content_type, headers=headers)
