"""A SELECT's condition, with no time in it: the devices that are worth reading, and the rows that pass."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import polars as pl

from streams.influx.columns import mapped, numbers
from streams.influx.schema import Schema
from streams.language.conditions import COMPARISONS, compile_condition
from streams.language.patterns import exact_texts
from streams.language.syntax import Comparison, Constant, Expression, Logic, Name, Regex, walk
from telemetry.devices import device_name

Test = Callable[[pl.DataFrame], pl.Series]


class Where:
    def __init__(self, condition: Expression | None, schema: Schema) -> None:
        self._schema = schema
        self.devices: set[str | None] | None = None  # all
        is_list = isinstance(condition, Logic) and condition.operator == "AND"
        parts = []
        for part in condition.parts if is_list else [condition] if condition else []:  # type: ignore[union-attr]
            if (named := self._devices_named(part)) is None:
                parts.append(part)
            else:
                self.devices = named if self.devices is None else self.devices & named
        self.names = [name for part in parts for name in _names_in(part)]
        self._tests = list(map(self._test, parts))
        if not schema.device_field:
            self.devices = self._devices_of_series(parts)

    def passing(self, frame: pl.DataFrame) -> pl.DataFrame:
        for test in self._tests:
            frame = frame.filter(test(frame)) if frame.height else frame
        return frame

    def _devices_named(self, part: Expression) -> set[str | None] | None:
        """If the part does no more than list devices."""
        texts = None
        match part:
            case Logic("OR", parts):
                lists = list(map(self._devices_named, parts))
                return None if None in lists else set().union(*lists)  # type: ignore[arg-type]
            case Comparison(sign, Name(self._schema.device_field, "tag" | None), other):
                if sign == "=" and isinstance(other, Constant) and isinstance(other.value, str):
                    texts = [other.value]
                elif sign == "=~" and isinstance(other, Regex):
                    texts = exact_texts(other.pattern)
                elif sign == "=" and isinstance(other, Constant) and type(other.value) in (int, float):
                    # "007" is 7 too. If no known device spells the number, only reading can tell how one did.
                    known = self._schema.devices_by_number.get(other.value)
                    texts = known and [*known, device_name(other.value) or ""]
        return set(texts) if texts and all(map(device_name, texts)) else None

    def _devices_of_series(self, parts: list[Expression]) -> set[str | None] | None:
        tests = [(names, compile_condition(part)) for part in parts if (names := _tags_in(part))]
        if not tests or not (series := self._schema.series):
            return None
        wanted = [
            each.device
            for each in series
            if all(test(each.tags) for names, test in tests if names <= each.tags.keys())
        ]
        return {None, *wanted} if len(wanted) < len(series) else None

    def _test(self, part: Expression) -> Test:
        match part:
            case Logic(word, parts):
                tests, join = list(map(self._test, parts)), operator.and_ if word == "AND" else operator.or_
                return lambda frame: reduce(join, (test(frame) for test in tests))
            case Comparison(sign, Name(name), Constant(int() | float() as limit)) if type(limit) is not bool:
                return lambda frame: _compared(numbers(frame, name), sign, limit)
        # All else is left to the test that streams use.
        passes = compile_condition(self._with_fields_marked(part), self._schema.device_field)
        names, tag_names = _names_in(part), _tags_in(part)
        if not names:
            return lambda frame: pl.repeat(passes({}), frame.height, eager=True)
        return lambda frame: mapped(
            frame,
            names,
            lambda payload, tags: passes(dict(tags) if tag_names and tag_names <= tags.keys() else payload),
        )

    def _with_fields_marked(self, part: Expression) -> Expression:
        """A missing tag is the empty string, but a missing field passes no test."""

        def marked(side: Expression) -> Expression:
            if isinstance(side, Name) and not side.kind and side.name in self._schema.field_types:
                return side if side.name in self._schema.tag_keys else replace(side, kind="field")
            return side

        # The schema is worth reading only if a missing field would pass.
        if isinstance(part, Comparison) and compile_condition(part)({}):
            return replace(part, left=marked(part.left), right=marked(part.right))
        return part


def _compared(column: pl.Series, sign: str, limit: float) -> pl.Series:
    if type(limit) is not int or abs(limit) >= 2**63:
        column, limit = column.cast(pl.Float64), float(limit)
    return COMPARISONS[sign](column, limit).fill_null(False)


def _names_in(part: Expression) -> list[str]:
    return list({node.name: None for node in walk(part) if isinstance(node, Name)})


def _tags_in(part: Expression) -> set[str]:
    """Its names, if they could all be tags."""
    for node in walk(part):
        if isinstance(node, Name) and node.kind == "field":
            return set()
        if isinstance(node, Constant) and not isinstance(node.value, str):
            return set()
    return set(_names_in(part))
