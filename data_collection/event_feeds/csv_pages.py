"""Events as CSV, by column. The database gives their times and JSON as text, so Python makes nothing of them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import BooleanField, DateTimeField, Field, Func, IntegerField, JSONField, TextField

from data_collection.models.events import EventQuerySet
from infrastructure.spreadsheet import csv_rows, safe_cell, safe_text

PAGE = 10_000
_UTC_TEXT = "to_char(%(expressions)s AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')"
_NOT_COMPACT = r'^[^{]|": |, |\\u'  # JSON that someone else than the cacher wrote
_ORIGIN = "origin_version", "origin_run"


def csv_pages(events: EventQuerySet, columns: Mapping[str, Any]) -> Iterator[bytes]:
    """`columns` has each one's field or expression. Each page is a query of its own."""
    sources = {**columns, **{name: name for name in _ORIGIN}}
    selected = events.values_list(*sources.values()).query.clone()
    fields = {
        name: (
            selected.resolve_ref(source) if isinstance(source, str) else source.resolve_expression(selected)
        ).output_field
        for name, source in sources.items()
    }
    raw = events.order_by("id").values_list(*(_as_stored(sources[name], fields[name]) for name in sources))
    after = -1
    while rows := _rows(raw.filter(id__gt=after)[:PAGE]):
        page = dict(zip(sources, zip(*rows, strict=True), strict=True))
        frame = pl.DataFrame({name: _column(page[name], field) for name, field in fields.items()})
        yield csv_rows(
            frame.lazy().select(_cells(name, fields[name]) for name in columns).collect(), quoted=True
        )
        after = page["id"][-1]


def _rows(page: Any) -> list[tuple[Any, ...]]:
    try:
        statement = page.query.sql_with_params()
    except EmptyResultSet:
        return []
    with connection.cursor() as cursor:
        cursor.execute(*statement)
        return cursor.fetchall()


def _as_stored(source: Any, field: "Field[Any, Any]") -> Any:
    if (
        connection.vendor == "sqlite"
    ):  # a plus hides the column's type from the driver, which would convert it
        template = "+%(expressions)s"
    elif isinstance(field, DateTimeField):
        template = _UTC_TEXT
    else:
        template = "CAST(%(expressions)s AS text)" if isinstance(field, JSONField) else "%(expressions)s"
    return Func(source, template=template, output_field=TextField())


def _column(values: tuple[Any, ...], field: "Field[Any, Any]") -> pl.Series:
    if isinstance(field, BooleanField | IntegerField):
        return pl.Series(values, dtype=pl.Int64, strict=False)
    texts = pl.Series(values, dtype=pl.String, strict=False)
    if isinstance(field, JSONField) and len(loose := texts.filter(texts.str.contains(_NOT_COMPACT)).unique()):
        return texts.replace(loose, pl.Series([safe_cell(json.loads(text)) for text in loose]))
    return texts


def _cells(name: str, field: "Field[Any, Any]") -> pl.Expr:
    """As the API spells them."""
    value = pl.col(name)
    if name == "origin":
        origin = pl.struct(generator=value, version=_ORIGIN[0], run=_ORIGIN[1]).struct.json_encode()
        return pl.when(value != "").then(origin).alias(name)
    if isinstance(field, DateTimeField):
        return value.str.replace(" ", "T", literal=True).str.strip_suffix(".000000") + "Z"
    if isinstance(field, BooleanField):
        return value.cast(pl.Boolean)
    return value if isinstance(field, IntegerField | JSONField) else safe_text(value)
