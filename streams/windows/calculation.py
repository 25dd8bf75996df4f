"""From a stream's points to the fields of a row."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from operator import itemgetter
from typing import Any

import orjson

from infrastructure.storable import storable_json
from streams.aggregates import AGGREGATES, VALUES, Summary, storable, usable
from streams.effects import StreamCounts
from streams.language.conditions import compile_condition
from streams.language.formulas import Formula, evaluate
from streams.language.syntax import Name, walk
from streams.rule import Column, StreamRule
from streams.stepwise import STEPWISE, SeriesRun, Stepwise, numbers_in
from streams.windows.grouping import key_text
from telemetry.fields import ABSENT, own_key, path_steps, read_column, read_field
from telemetry.messages import Payload

MAX_KEPT_VALUES = 2_000_000  # by one stream, for median and percentile
_NUMBERS = {int, float}
_OVER_LIMIT = False  # in place of the values that a window could not keep

Point = Sequence[Any]  # a value or None for each field that the stream uses; then, if it carries, the series
Summaries = list[Any]
Source = str | Formula  # of a call's values
LevelBefore = Callable[[int, str], float | None]  # by slot and series


def no_level(slot: int, series: str) -> None:
    """For a window that is folded while those before it may still change."""


class Calculation:
    def __init__(self, rule: StreamRule, device_key: str = "") -> None:
        self.counts = StreamCounts()
        self.kept_values = 0
        self.carries = rule.carries
        parts = walk(rule.condition) if rule.condition else ()
        self.tested = {part.name for part in parts if isinstance(part, Name)}
        self._aggregated = tuple(dict.fromkeys(field for call in rule.calls for field in call.fields))
        self._fields = tuple(dict.fromkeys([*self._aggregated, *sorted(self.tested)]))
        self._are_plain = all(path_steps(field) == (field,) for field in self._fields)

        self._slots: dict[tuple[Source, Summary | Stepwise], int] = {}
        for call in rule.calls:
            self._slots.setdefault(_summary_of(call), len(self._slots))
        self._stepwise: list[tuple[int, Source, Stepwise]] = []
        self._summaries: dict[Source, list[tuple[int, Summary]]] = {}
        for (source, summary), slot in self._slots.items():
            if isinstance(summary, Stepwise):
                self._stepwise.append((slot, source, summary))
            else:
                self._summaries.setdefault(source, []).append((slot, summary))
        summaries = [pair for pairs in self._summaries.values() for pair in pairs]
        self._value_slots = [slot for slot, summary in summaries if summary is VALUES]
        self._want_numbers = {
            source for source, pairs in self._summaries.items() if any(s.takes == "numbers" for _, s in pairs)
        }
        # Whether a point can change a step without giving its value: by filling in a field of an earlier one.
        self.merges = bool(self.tested) or any(type(source) is not str for _, source, _ in self._stepwise)
        # A line is a JSON array of the aggregated fields, and of the series and the time if a call needs them.
        self._needs_times = self.carries or any(summary.fold_by_arrival for _, summary in summaries)
        self._width = len(self._aggregated) + self.carries + self._needs_times
        self.configure(rule, device_key)

    def configure(self, rule: StreamRule, device_key: str) -> None:
        """Names, arguments, what stands around calls and the device's key may change while windows are open."""
        self.test = compile_condition(rule.condition, device_key) if rule.condition else None
        self._device_key = device_key
        self._columns = [(column.name, self._result_of(column)) for column in rule.columns]
        direct = [
            (column.name, slice(self._fields.index(column.field), None, self._width), call)
            for column in rule.columns
            if not (column.formula or self.carries) and (call := AGGREGATES[column.function].of_numbers)
        ]
        self._direct = direct if len(direct) == len(rule.columns) else []

    def _result_of(self, column: Column) -> Callable[[Summaries, int], Any]:
        """From a window's summaries and its end, the column's value or None."""
        if column.parts and (formula := column.formula):
            by_name = {part.name: self._result_of(part) for part in column.parts}
            parts = [by_name[name] for name in formula.inputs]
            return lambda summaries, end: evaluate(formula, [[part(summaries, end)] for part in parts])[0][0]
        slot = self._slots[_summary_of(column)]
        if call := STEPWISE.get(column.function):
            return lambda summaries, end: call.finish(summaries[slot], end)
        result, argument = AGGREGATES[column.function].result, column.argument
        return lambda summaries, end: storable(result(summaries[slot], argument)) if summaries[slot] else None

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
        return [None] * len(self._slots)

    def point(self, payload: Payload, series: str | None = None) -> Point:
        values: Point
        if self._are_plain:
            values = tuple(map(payload.get, self._fields))
        else:
            values = [None if (v := read_field(payload, field)) is ABSENT else v for field in self._fields]
        if not self.carries:
            return values
        return *values, self._device(payload) if series is None else series

    def points(self, payloads: list[Payload], series: Sequence[str]) -> list[Point]:
        """`point` for each."""
        if self._are_plain and not self.carries:
            with suppress(LookupError):
                getter = itemgetter(*(own_key(payloads[0], field) for field in self._fields))
                return list(map(getter, payloads) if len(self._fields) > 1 else zip(map(getter, payloads)))
        return list(map(self.point, payloads, series))

    def line(self, point: Point, time: int) -> bytes:
        values = point[: len(self._aggregated)]
        if self._needs_times:
            values = (*values, point[-1], time) if self.carries else (*values, time)
        try:
            return orjson.dumps(values, option=orjson.OPT_APPEND_NEWLINE)
        except TypeError:
            return f"{storable_json(values)}\n".encode()

    def lines(self, payloads: list[Payload], times: list[int]) -> list[bytes]:
        """The `line` of each one's `point`."""
        columns = [read_column(payloads, field) for field in self._aggregated]
        if self.carries:
            columns.append(list(map(self._device, payloads)))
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
        return self.test is None or self.test(dict(zip(self._fields, point, strict=False)))

    def fold(
        self,
        summaries: Summaries,
        times: list[int],
        points: list[Point],
        lines: bytearray,
        by_arrival: bool,
        start: int,
        level_before: LevelBefore,
    ) -> bool:
        """False if a value came too far out of order for a stepwise call."""
        if self.test and points:  # only now is it known which values stand
            passing = list(map(self.passes, points))
            times, points = list(compress(times, passing)), list(compress(points, passing))
        columns: list[Sequence[Any]] = list(zip(*points, strict=True))
        if self.carries and columns:
            del columns[len(self._aggregated) : -1]
        if lines:
            flat, width = values_of_lines(lines), self._width
            times = times + (flat[width - 1 :: width] if self._needs_times else [0] * (len(flat) // width))
            more = [flat[place::width] for place in range(len(self._aggregated) + self.carries)]
            columns = [[*a, *b] for a, b in zip(columns, more, strict=False)] or [*more]
        if not columns:
            return True
        is_whole = True
        for slot, source, call in self._stepwise:
            values = self._values(source, columns)
            steps = numbers_in(values)
            self.counts.skipped += steps.count(None) - values.count(None)
            runs = summaries[slot] = summaries[slot] or {}
            stepped = zip(columns[-1], times, steps, strict=True)
            is_whole &= call.fold(runs, stepped, start, partial(level_before, slot))
        for source, wanted in self._summaries.items():
            wants_numbers = source in self._want_numbers
            present_times, present, numbers = usable(times, self._values(source, columns), wants_numbers)
            for slot, summary in wanted:
                column = numbers if summary.takes == "numbers" else present
                if column and (summary is not VALUES or self._make_room(summaries, slot, len(column))):
                    fold = (by_arrival and summary.fold_by_arrival) or summary.fold
                    summaries[slot] = fold(summaries[slot], present_times, column)
            if wants_numbers and numbers is not present:
                self.counts.skipped += len(present) - len(numbers)
        return is_whole

    def steps(self, points: Sequence[Point]) -> Iterator[tuple[int, Stepwise, list[float | None]]]:
        """For each stepwise call: its slot, and these points' numbers."""
        columns = list(zip(*points, strict=True))
        for slot, source, call in self._stepwise if points else ():
            yield slot, call, numbers_in(self._values(source, columns, is_counted=False))

    def stepwise_call(self, slot: int) -> Stepwise:
        return next(call for its_slot, _, call in self._stepwise if its_slot == slot)

    def runs(self, summaries: Summaries | None) -> list[tuple[int, Stepwise, str, SeriesRun]]:
        """For each stepwise call and series that has a value: the slot, the call, the series and its run."""
        return [
            (slot, call, series, SeriesRun(*run))
            for slot, _, call in self._stepwise
            if summaries and summaries[slot]
            for series, run in summaries[slot].items()
        ]

    def finish(self, summaries: Summaries, end: int) -> Payload:
        """The columns that have a value."""
        if self._value_slots:
            self.kept_values -= self.values_in(summaries)
        return {
            name: value for name, result in self._columns if (value := result(summaries, end)) is not None
        }

    def values_in(self, summaries: Summaries) -> int:
        return sum(len(summaries[slot] or ()) for slot in self._value_slots)

    def leave_out(self, reason: str) -> None:
        self.counts.over_limit += 1
        self.counts.last_error = reason

    def _device(self, payload: Payload) -> str:
        return key_text(read_field(payload, self._device_key)) if self._device_key else ""

    def _values(self, source: Source, columns: Sequence[Any], is_counted: bool = True) -> Sequence[Any]:
        if isinstance(source, str):
            return columns[self._aggregated.index(source)]
        values, failed = evaluate(source, [columns[self._aggregated.index(name)] for name in source.inputs])
        self.counts.skipped += failed * is_counted
        return values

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


def _summary_of(call: Column) -> tuple[Source, Summary | Stepwise]:
    """Calls with the same one share a slot."""
    return call.formula or call.field, STEPWISE.get(call.function) or AGGREGATES[call.function].summary


def values_of_lines(lines: bytearray) -> list[Any]:
    """All in one list, line after line."""
    return orjson.loads(lines.replace(b"]\n[", b",")) if lines else []
