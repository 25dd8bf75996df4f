"""From a stream's points to the fields of a row."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

from streams.aggregates import AGGREGATES, VALUES, Summary, Times, storable, usable
from streams.effects import StreamCounts
from streams.language.conditions import compile_condition
from streams.language.syntax import Name, walk
from streams.rule import StreamRule
from telemetry.fields import ABSENT, own_key, path_steps, read_field
from telemetry.messages import Payload

MAX_KEPT_VALUES = 2_000_000  # by one stream, for median and percentile
_FLOATS = {float}
_OVER_LIMIT = False  # in place of the values that a window could not keep

Point = Sequence[Any]  # a value or None for each field that the stream uses
Summaries = list[Any]


class Calculation:
    def __init__(self, rule: StreamRule, device_key: str = "") -> None:
        self.counts = StreamCounts()
        self.kept_values = 0
        parts = walk(rule.condition) if rule.condition else ()
        self.tested = {part.name for part in parts if isinstance(part, Name)}
        self._fields = tuple(
            dict.fromkeys([*(column.field for column in rule.columns), *sorted(self.tested)])
        )
        self._are_plain = all(path_steps(field) == (field,) for field in self._fields)
        self.read = _reader(self._fields, self._are_plain)

        slots: dict[tuple[str, Summary], int] = {}
        self._slots = [
            slots.setdefault((column.field, AGGREGATES[column.function].summary), len(slots))
            for column in rule.columns
        ]
        self._size = len(slots)
        self.configure(rule, device_key)
        self._value_slots = [slot for (_, summary), slot in slots.items() if summary is VALUES]
        self._summaries_of_fields = [
            [(slot, summary) for (name, summary), slot in slots.items() if name == field]
            for field in dict.fromkeys(column.field for column in rule.columns)
        ]
        self._want_numbers = [
            any(summary.takes == "numbers" for _, summary in wanted) for wanted in self._summaries_of_fields
        ]

    def configure(self, rule: StreamRule, device_key: str) -> None:
        """Names, arguments and the device's key may change while windows are open."""
        self.test = compile_condition(rule.condition, device_key) if rule.condition else None
        self._columns = [
            (column.name, slot, AGGREGATES[column.function].result, column.argument)
            for column, slot in zip(rule.columns, self._slots, strict=True)
        ]
        direct = [
            (c.name, self._fields.index(c.field), AGGREGATES[c.function].of_floats) for c in rule.columns
        ]
        self._direct = [(name, place, call) for name, place, call in direct if call]
        if self.test or len(self._direct) < len(direct):
            self._direct = []

    def of_floats(self, points: Sequence[Point]) -> Payload | None:
        """The fields of a window with just these points, if the quick way can give them."""
        if not self._direct or set(map(type, chain.from_iterable(points))) != _FLOATS:
            return None
        # That bound rules out NaN and infinities, and any sum that could overflow.
        if not math.hypot(*chain.from_iterable(points)) < 1e300:
            return None
        columns = list(zip(*points, strict=True))
        return {name: call(columns[place]) for name, place, call in self._direct}

    def empty(self) -> Summaries:
        return [None] * self._size

    def read_all(self, payloads: list[Payload]) -> list[Point]:
        if self._are_plain:
            with suppress(LookupError):
                getter = itemgetter(*(own_key(payloads[0], field) for field in self._fields))
                return list(map(getter, payloads) if len(self._fields) > 1 else zip(map(getter, payloads)))
        return list(map(self.read, payloads))

    def passes(self, point: Point) -> bool:
        return self.test is None or self.test(dict(zip(self._fields, point, strict=True)))

    def fold(self, summaries: Summaries, times: Times, points: Sequence[Point], by_arrival: bool) -> None:
        columns = zip(self._summaries_of_fields, self._want_numbers, zip(*points, strict=True), strict=False)
        for wanted, wants_numbers, values in columns:
            present_times, present, numbers = usable(times, values, wants_numbers)
            for slot, summary in wanted:
                column = numbers if summary.takes == "numbers" else present
                if column and (summary is not VALUES or self._make_room(summaries, slot, len(column))):
                    fold = (by_arrival and summary.fold_by_arrival) or summary.fold
                    summaries[slot] = fold(summaries[slot], present_times, column)
            if wants_numbers and numbers is not present:
                self.counts.skipped += len(present) - len(numbers)

    def finish(self, summaries: Summaries) -> Payload:
        """The columns that have a value."""
        if self._value_slots:
            self.kept_values -= self.values_in(summaries)
        return {
            name: value
            for name, slot, result, argument in self._columns
            if summaries[slot] and (value := storable(result(summaries[slot], argument))) is not None
        }

    def values_in(self, summaries: Summaries) -> int:
        return sum(len(summaries[slot] or ()) for slot in self._value_slots)

    def leave_out(self, reason: str) -> None:
        self.counts.over_limit += 1
        self.counts.last_error = reason

    def _make_room(self, summaries: Summaries, slot: int, count: int) -> bool:
        if summaries[slot] is _OVER_LIMIT:
            return False
        if self.kept_values + count <= MAX_KEPT_VALUES:
            self.kept_values += count
            return True
        self.kept_values -= len(summaries[slot] or ())
        summaries[slot] = _OVER_LIMIT
        self.leave_out(
            f"A median or percentile was left out: a stream keeps at most {MAX_KEPT_VALUES:,} values. "
            "Use a shorter interval."
        )
        return False


def _reader(fields: tuple[str, ...], are_plain: bool) -> Callable[[Payload], Point]:
    if are_plain:
        return lambda payload: tuple(map(payload.get, fields))
    return lambda payload: [None if (v := read_field(payload, field)) is ABSENT else v for field in fields]
