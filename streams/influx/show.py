"""The SHOW statements that describe what history holds."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

from streams.influx.databases import database_names, retention_policies, shown_sources
from streams.influx.results import Allowance, Table, table
from streams.influx.schema import Schema
from streams.language.conditions import compile_condition
from streams.language.patterns import matcher
from streams.language.spelling import go_duration
from streams.language.syntax import (
    DEFAULT_RETENTION,
    Regex,
    ShowFieldKeys,
    ShowMeasurements,
    ShowSchema,
    ShowSeries,
    ShowTagValues,
)
from streams.language.time_range import split_time
from telemetry.line_protocol.writing import to_line


def show_databases() -> list[Table]:
    return [{"name": "databases", "columns": ["name"], "values": [[name] for name in database_names()]}]


def show_retention_policies(database: str) -> list[Table]:
    rows = [
        [name, go_duration(length) if length else "0s", "168h0m0s", 1, name == DEFAULT_RETENTION]
        for name, length in retention_policies(database).items()
    ]
    return [{"columns": ["name", "duration", "shardGroupDuration", "replicaN", "default"], "values": rows}]


def show_schema(show: ShowSchema, database: str, now: int, allowance: Allowance) -> list[Table]:
    asked = split_time(show.condition, now)
    passes = compile_condition(asked.condition) if asked.condition else None
    bounded = asked.start is not None or asked.end is not None
    tables = []
    names: list[tuple[str]] = []
    for name, sources in groupby(shown_sources(show.sources, show.database or database), attrgetter("name")):
        allowance.check_time()
        schemas = [Schema(source.topic) for source in sources]
        found = (
            tags
            for schema in schemas
            for tags in (
                schema.tag_sets_between(asked.start, asked.end, allowance) if bounded else schema.tag_sets
            )
        )
        tag_sets = filter(passes, found) if passes else found
        if isinstance(show, ShowMeasurements):
            if show.condition is None or next(tag_sets, None) is not None:
                names.append((name,))
        elif isinstance(show, ShowSeries):
            names += ((to_line(name, tags, {}, 0).removesuffix("  0"),) for tags in tag_sets)
        else:
            columns, rows = _described(show, schemas, tag_sets)
            tables += table(name, columns, _page(show, rows, allowance))
    if isinstance(show, ShowSeries):
        return [{"columns": ["key"], "values": keys}] if (keys := _page(show, names, allowance)) else []
    return tables or table("measurements", ["name"], _page(show, names, allowance))


def _described(
    show: ShowSchema, schemas: list[Schema], tag_sets: Iterator[dict[str, str]]
) -> tuple[list[str], Iterable[tuple[str, ...]]]:
    if isinstance(show, ShowFieldKeys):
        return ["fieldKey", "fieldType"], (pair for schema in schemas for pair in schema.field_types.items())
    if isinstance(show, ShowTagValues):
        keys = show.keys
        named: Callable[[str], bool] = matcher(keys.pattern) if isinstance(keys, Regex) else keys.__contains__
        wanted = {key for schema in schemas for key in schema.tag_keys if named(key) != show.keys_excluded}
        return ["key", "value"], ((key, tags[key]) for tags in tag_sets for key in wanted & tags.keys())
    return ["tagKey"], ((key,) for tags in tag_sets for key in tags)


def _page(show: ShowSchema, rows: Iterable[tuple[str, ...]], allowance: Allowance) -> list[list[Any]]:
    page = [list(row) for row in sorted(set(rows))[show.offset :][: show.limit or None]]
    allowance.take(len(page), 2)
    return page
