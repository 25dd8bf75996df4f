"""Events as CSV, by column. The database gives a page's column as one text, so Python makes no object for a cell."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import BooleanField, DateTimeField, Field, Func, IntegerField, JSONField, TextField
from django.db.models.functions import Cast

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
    while page := _arrays(raw.filter(id__gt=after)[:PAGE], len(sources)):
        texts = dict(zip(sources, page, strict=True))
        frame = pl.DataFrame({name: _column(texts[name], field) for name, field in fields.items()}).sort("id")
        yield csv_rows(
            frame.lazy().select(_cells(name, fields[name]) for name in columns).collect(), quoted=True
        )
        after = frame["id"][-1]


def _arrays(page: Any, width: int) -> tuple[str, ...]:
    """Each of its columns as a JSON array. Empty if it has no rows."""
    try:
        statement, parameters = page.query.sql_with_params()
    except EmptyResultSet:
        return ()
    names = [f"c{place}" for place in range(width)]
    array = "json_group_array({})" if connection.vendor == "sqlite" else "CAST(json_agg({}) AS text)"
    arrays = ", ".join(map(array.format, names))
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH page ({', '.join(names)}) AS ({statement}) SELECT {arrays} FROM page", parameters
        )
        row = cursor.fetchone()
    return () if row[0] in (None, "[]") else row


def _as_stored(source: Any, field: "Field[Any, Any]") -> Any:
    """An integer, or else text as SQLite stores it."""
    if isinstance(field, DateTimeField) and connection.vendor != "sqlite":
        return Func(source, template=_UTC_TEXT, output_field=TextField())
    if isinstance(field, BooleanField):
        return Cast(source, IntegerField())
    return Cast(source, TextField()) if isinstance(field, JSONField) else source


def _column(array: str, field: "Field[Any, Any]") -> pl.Series:
    to = pl.Int64 if isinstance(field, BooleanField | IntegerField) else pl.String
    texts = pl.Series([array]).str.json_decode(pl.List(to))[0]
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
