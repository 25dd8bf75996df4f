"""From a stream's points to the fields of a row."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from operator import itemgetter
from typing import Any

import orjson

from infrastructure.storable import storable_json
from streams.aggregates import AGGREGATES, VALUES, Summary, storable, usable
from streams.effects import StreamCounts
from streams.language.conditions import compile_condition
from streams.language.syntax import Name, walk
from streams.rule import StreamRule
from telemetry.fields import ABSENT, own_key, path_steps, read_column, read_field
from telemetry.messages import Payload

MAX_KEPT_VALUES = 2_000_000  # by one stream, for median and percentile
_NUMBERS = {int, float}
_OVER_LIMIT = False  # in place of the values that a window could not keep

Point = Sequence[Any]  # a value or None for each field that the stream uses
Summaries = list[Any]


class Calculation:
    def __init__(self, rule: StreamRule, device_key: str = "") -> None:
        self.counts = StreamCounts()
        self.kept_values = 0
        parts = walk(rule.condition) if rule.condition else ()
        self.tested = {part.name for part in parts if isinstance(part, Name)}
        self._aggregated = tuple(dict.fromkeys(column.field for column in rule.columns))
        self._fields = tuple(dict.fromkeys([*self._aggregated, *sorted(self.tested)]))
        self._are_plain = all(path_steps(field) == (field,) for field in self._fields)
        # A line is a JSON array of the aggregated fields, and of the time if a call needs it.
        self._needs_times = any(
            AGGREGATES[column.function].summary.fold_by_arrival for column in rule.columns
        )
        self._width = len(self._aggregated) + self._needs_times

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
            for field in self._aggregated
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
            (column.name, slice(self._fields.index(column.field), None, self._width), call)
            for column in rule.columns
            if (call := AGGREGATES[column.function].of_numbers)
        ]
        self._direct = direct if len(direct) == len(rule.columns) else []

    def of_numbers(self, values: list[Any]) -> Payload | None:
        """The fields of a window with just these values, point after point, if the quick way can give them."""
        if not self._direct or not values or not _NUMBERS.issuperset(map(type, values)):
            return None
        try:
            if not math.hypot(*values) < 2**50:  # or else none is NaN or infinite, and no sum passes 64 bits
                return None
        except OverflowError:
            return None
        return {name: call(values[column]) for name, column, call in self._direct}

    def empty(self) -> Summaries:
        return [None] * self._size

    def point(self, payload: Payload) -> Point:
        if self._are_plain:
            return tuple(map(payload.get, self._fields))
        return [None if (value := read_field(payload, field)) is ABSENT else value for field in self._fields]

    def points(self, payloads: list[Payload]) -> list[Point]:
        """`point` for each."""
        if self._are_plain:
            with suppress(LookupError):
                getter = itemgetter(*(own_key(payloads[0], field) for field in self._fields))
                return list(map(getter, payloads) if len(self._fields) > 1 else zip(map(getter, payloads)))
        return list(map(self.point, payloads))

    def line(self, point: Point, time: int) -> bytes:
        values = point[: len(self._aggregated)]
        if self._needs_times:
            values = (*values, time)
        try:
            return orjson.dumps(values, option=orjson.OPT_APPEND_NEWLINE)
        except TypeError:
            return f"{storable_json(values)}\n".encode()

    def lines(self, payloads: list[Payload], times: list[int]) -> list[bytes]:
        """The `line` of each one's `point`."""
        columns = [read_column(payloads, field) for field in self._aggregated]
        with suppress(TypeError):
            text = orjson.dumps(list(zip(*columns, *[times] * self._needs_times, strict=True)))
            if b'"' in text:  # or else no value is missing, since ABSENT is written as text
                columns = [[None if value is ABSENT else value for value in column] for column in columns]
                text = orjson.dumps(list(zip(*columns, *[times] * self._needs_times, strict=True)))
            lines = (text[1:-1].replace(b"],[", b"]\n[") + b"\n").splitlines(keepends=True)
            if len(lines) == len(payloads):  # or else a value was cut in two
                return lines
        return list(map(self.line, map(self.point, payloads), times))

    def passes(self, point: Point) -> bool:
        return self.test is None or self.test(dict(zip(self._fields, point, strict=True)))

    def fold(
        self, summaries: Summaries, times: list[int], points: list[Point], lines: bytearray, by_arrival: bool
    ) -> None:
        if self.test and points:  # only now is it known which values stand
            passing = list(map(self.passes, points))
            times, points = list(compress(times, passing)), list(compress(points, passing))
        columns: list[Sequence[Any]] = list(zip(*points, strict=True))
        if lines:
            flat, width = values_of_lines(lines), self._width
            times = times + (flat[width - 1 :: width] if self._needs_times else [0] * (len(flat) // width))
            more = [flat[place::width] for place in range(len(self._aggregated))]
            columns = [[*a, *b] for a, b in zip(columns, more, strict=False)] or [*more]
        for wanted, wants_numbers, values in zip(
            self._summaries_of_fields, self._want_numbers, columns, strict=False
        ):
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


def values_of_lines(lines: bytearray) -> list[Any]:
    """All in one list, line after line."""
    return orjson.loads(lines.replace(b"]\n[", b",")) if lines else []
