"""The messages that a SELECT reads: chosen by its WHERE, and given the numbers of their groups."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

import polars as pl

from streams.influx.columns import has_field, mapped, runs_of, tag_sets, values
from streams.influx.plan import Term
from streams.influx.results import Allowance
from streams.influx.schema import Schema
from streams.influx.where import Where
from streams.language.formulas import evaluate
from streams.language.syntax import Expression
from streams.windows.grouping import key_text
from telemetry.history.columns import as_field, scan
from telemetry.history.frames import by_kind
from telemetry.messages import Payload

Group = tuple[str, ...]  # the value of each key
Columns = list[list[Any]]  # the times, and then values

# Points of one time go by series. JSON messages stay in order of arrival.
ORDER = [pl.col("time"), pl.when(pl.col("series").is_not_null()).then("device"), pl.col("sequence")]
ORDER_COLUMNS = ("series", "device", "sequence")


class Points:
    def __init__(
        self, schema: Schema, condition: Expression | None, keys: Sequence[str], allowance: Allowance
    ) -> None:
        self.schema, self.keys, self.allowance = schema, keys, allowance
        self._where = Where(condition, schema)
        self.groups: dict[Group, int] = {} if keys else {(): 0}

    def frames(
        self, terms: Sequence[Term], start: int, end: int, also: Sequence[str], newest_first: bool = False
    ) -> Iterator[pl.DataFrame]:
        """As history's `scan` gives them, with a `group`, and with the terms' formulas as fields."""
        tested = [*self.keys, *self._where.names]
        names = list(dict.fromkeys([*tested, *(name for term in terms for name in term.inputs)]))
        also = list({*also, "series"} if set(tested) - {self.schema.device_field} else also)
        formulas = {term.source: term.formula for term in terms if term.formula}
        devices = None if self._where.devices is None else list(self._where.devices)
        for frame in scan(self.schema.topic, names, start, end, devices, also, newest_first):
            self.allowance.check_time()
            frame = self._where.passing(frame)
            if frame.is_empty():
                continue
            for source, formula in formulas.items():
                results, _ = evaluate(formula, [values(frame, name) for name in formula.inputs])
                frame = frame.with_columns(as_field(source, by_kind(results)))
            group = mapped(frame, self.keys, self._group) if self.keys else pl.lit(0, pl.Int64)
            self.allowance.check(len(self.groups), 1)
            yield frame.with_columns(group=group)

    def _group(self, payload: Payload, tags: Mapping[str, str]) -> int:
        group = tuple(tags[key] if key in tags else key_text(payload[key]) for key in self.keys)
        return self.groups.setdefault(group, len(self.groups))

    def messages(
        self, terms: Sequence[Term], start: int, end: int, newest_first: bool, most: int | None
    ) -> dict[int, Columns]:
        """The first `most` of each group. A message with none of the fields is left out, though it has the tags."""
        found: dict[int, Columns] = {}
        full: list[int] = []
        rows = 0
        for frame in self.frames(terms, start, end, ORDER_COLUMNS, newest_first):
            frame = frame.filter(~pl.col("group").is_in(full)) if full else frame
            if frame.is_empty():
                continue
            frame = frame.filter(reduce(or_, (has_field(frame, term.source) for term in terms)))
            if most and most < frame.height:  # spares sorting the others
                nearest = (
                    pl.col("time").top_k(most).min() if newest_first else pl.col("time").bottom_k(most).max()
                )
                limit = nearest.over("group")
                frame = frame.filter(pl.col("time") >= limit if newest_first else pl.col("time") <= limit)
            frame = frame.sort("group", *ORDER, descending=newest_first, nulls_last=newest_first)
            if most and most < frame.height:
                frame = frame.filter(pl.int_range(pl.len()).over("group") < most)
            self.allowance.check(rows := rows + frame.height, len(terms) + 1)
            columns = [frame["time"].to_list(), *(self.shown(frame, term) for term in terms)]
            for group, run in runs_of(frame["group"]):
                kept = found.setdefault(group, [[] for _ in columns])
                for column, more in zip(kept, columns, strict=True):
                    column += more[run][: most and most - len(column)]
                if len(kept[0]) == most:
                    full.append(group)
            if full and not self.keys:
                break
        return found

    def shown(self, frame: pl.DataFrame, term: Term) -> list[Any]:
        """What a name stands for in each message: its field, or else its tag. A tag is always text."""
        found, name, kind = values(frame, term.source), term.field.name, term.field.kind
        if kind == "tag" and frame["series"].null_count() < frame.height:
            found = [tags.get(name) if tags else v for v, tags in zip(found, tag_sets(frame), strict=True)]
        if kind == "field" and str in map(type, found):
            return [v if has else None for v, has in zip(found, has_field(frame, term.source), strict=True)]
        if kind != "field" and name == self.schema.device_field:
            return [None if value is None else key_text(value) for value in found]
        return found
