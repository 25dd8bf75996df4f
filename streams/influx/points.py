"""The messages that a SELECT reads: chosen by its WHERE, and sorted into its groups."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from streams.influx.schema import Schema
from streams.language.conditions import compile_condition
from streams.language.syntax import Comparison, Constant, Expression, Logic, Name, walk
from streams.windows.grouping import key_text
from telemetry.fields import ABSENT, read_field
from telemetry.history.reading import Record
from telemetry.messages import Series

Group = tuple[str, ...]  # the value of each key


class Where:
    """A condition with no time in it. Its parts about tags alone choose series before any payload is read."""

    def __init__(self, condition: Expression | None, schema: Schema) -> None:
        is_list = isinstance(condition, Logic) and condition.operator == "AND"
        parts = condition.parts if is_list else [condition] if condition else []  # type: ignore[union-attr]
        parts = [_with_fields_marked(part, schema) for part in parts]
        self._tests = [(_tags_in(part), compile_condition(part, schema.device_field)) for part in parts]

    def wants(self, series: Series) -> bool:
        tags = series.tags
        return all(test(tags) for names, test in self._tests if names and names <= tags.keys())

    def chosen(self, records: list[Record]) -> list[Record]:
        """Those that pass, of records whose series are wanted."""
        for names, test in self._tests:
            records = [
                record
                for record in records
                if (names and record[4] and names <= record[4].tags.keys()) or test(record[3])
            ]
        return records


def _with_fields_marked(part: Expression, schema: Schema) -> Expression:
    """A missing tag is the empty string, but a missing field passes no test."""

    def marked(side: Expression) -> Expression:
        if isinstance(side, Name) and not side.kind and side.name in schema.field_types:
            return side if side.name in schema.tag_keys else replace(side, kind="field")
        return side

    match part:
        case Logic(_, parts):
            return replace(part, parts=tuple(_with_fields_marked(each, schema) for each in parts))
        # The schema is worth reading only if a missing field would pass.
        case Comparison(_, left, right) if compile_condition(part)({}):
            return replace(part, left=marked(left), right=marked(right))
    return part


def _tags_in(part: Expression) -> set[str]:
    """Its names, if they could all be tags."""
    nodes = list(walk(part))
    if any(isinstance(node, Constant) and not isinstance(node.value, str) for node in nodes):
        return set()
    names = [node for node in nodes if isinstance(node, Name)]
    return set() if any(name.kind == "field" for name in names) else {name.name for name in names}


def grouped(records: list[Record], keys: Sequence[str]) -> Iterator[tuple[Group, list[Record]]]:
    if not keys:
        yield (), records
        return
    groups = defaultdict(list)
    by_series: dict[int, Group | None] = {}
    for record in records:
        series = record[4]
        if series and id(series) not in by_series:
            has_all = all(key in series.tags for key in keys)
            by_series[id(series)] = tuple(series.tags[key] for key in keys) if has_all else None
        group = by_series.get(id(series)) or tuple(key_text(read_field(record[3], key)) for key in keys)
        groups[group].append(record)
    yield from groups.items()


def field_values(records: list[Record], name: str) -> list[Any]:
    """None where a message lacks the field. A tag is no field."""
    if "." in name or "[" in name:
        values = [None if (value := read_field(record[3], name)) is ABSENT else value for record in records]
    else:
        values = [record[3].get(name) for record in records]
    if str in set(map(type, values)):
        return [
            None if value == tag else value
            for value, tag in zip(values, _tag_values(records, name), strict=True)
        ]
    return values


def named_values(records: list[Record], name: Name, fields: list[Any]) -> list[Any]:
    """What a name stands for in each message: its field, as `field_values` gave them, or else its tag."""
    if name.kind == "field" or (name.kind is None and None not in fields):
        return fields
    both = zip(records, fields, _tag_values(records, name.name), strict=True)
    if name.kind == "tag":
        return [tag if record[4] else field for record, field, tag in both]
    return [tag if field is None else field for _, field, tag in both]


def _tag_values(records: list[Record], name: str) -> list[str | None]:
    return [record[4].tags.get(name) if record[4] else None for record in records]
