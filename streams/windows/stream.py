"""What all running streams have in common, and the stream without windows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from heapq import heappush
from typing import Protocol

from infrastructure.times import NEVER
from streams.effects import Correction, Key, Row, StreamCounts
from streams.language.conditions import compile_condition
from streams.rule import StreamRule
from streams.windows.grouping import Grouping
from streams.windows.open_groups import Group
from telemetry.fields import ABSENT, read_field
from telemetry.messages import Message, Series
from telemetry.outages import Outages
from telemetry.reading.formulas import Formulas


@dataclass(slots=True)
class Context:
    """What all streams share: the arrival clock, the timers, and where rows and corrections go."""

    outages: Outages
    now: int = 0
    position: int = 0  # of the message in hand
    timers: list[int] = field(default_factory=list)  # a heap of the times in `waiting`
    waiting: dict[int, list[Group]] = field(default_factory=dict)  # also those whose timer has moved since
    timer_count: int = 0
    rows: list[Row] = field(default_factory=list)
    corrections: dict[tuple[str, int, int | None], Correction] = field(default_factory=dict)

    @property
    def next_due(self) -> int:
        return min(self.timers[0], NEVER) if self.timers else NEVER

    def set_timer(self, group: Group, due: int) -> None:
        group.due = due
        self.timer_count += 1
        if groups := self.waiting.get(due):
            groups.append(group)
        else:
            self.waiting[due] = [group]
            heappush(self.timers, due)

    def request_correction(
        self, stream: str, start: int, key: Key | None, received_by: int | None = None
    ) -> bool:
        """False if that was pending already."""
        pending = self.corrections.get((stream, start, received_by))
        if pending is None:
            pending = self.corrections[stream, start, received_by] = Correction(
                stream, start, set(), received_by
            )
        if pending.keys is None or key in pending.keys:
            return False
        if key is None:
            pending.keys = None
        else:
            pending.keys.add(key)
        return True


class RowReader(Protocol):
    """A stream, as the one whose rows it reads sees it."""

    def take(self, message: Message, chained: bool) -> None: ...

    def expect_correction(self, tags: Mapping[str, str] | None, time: int) -> None:
        """The row with these tags (None for any) and this time is going to be corrected."""

    def hold(self, time: int, change: int) -> None:
        """One more row of this time is to come (1), or one less (-1)."""


class ComputingReader:
    """Rows pass between streams without the reading step, so this adds their topic's computed fields."""

    def __init__(self, reader: RowReader, formulas: Formulas) -> None:
        self._reader, self._formulas = reader, formulas
        self.expect_correction, self.hold = reader.expect_correction, reader.hold

    def take(self, message: Message, chained: bool) -> None:
        self._reader.take(replace(message, payload=self._formulas.applied([message.payload])[0]), chained)


class FilterStream:
    def __init__(self, rule: StreamRule, grouping: Grouping, context: Context) -> None:
        self.rule = rule
        self.readers: list[RowReader] = []
        self.grouping = grouping
        self._context = context
        self._test = compile_condition(rule.condition, grouping.device_key) if rule.condition else None
        self._counts = StreamCounts()

    def take(self, message: Message, chained: bool) -> None:
        if row := self.row_of(message):
            self._context.rows.append(row)
            for reader in self.readers:
                series = None if row.series.distinct else row.series
                passed = Message(row.topic, row.payload, row.received, row.time, None, series, row.origin)
                reader.take(passed, True)

    def row_of(self, message: Message) -> Row | None:
        payload, rule = message.payload, self.rule
        if self._test and not self._test(payload):
            return None
        self._counts.points += 1
        self._counts.lag = message.received - message.time
        series = self.grouping.series(self.grouping.key(payload, message.series))
        if message.series is None or message.series.distinct:
            series = Series(series.tags, series.device, distinct=True)
        chosen = {column.name: read_field(payload, column.field) for column in rule.columns}
        fields = {
            name: value
            for name, value in (payload | chosen if rule.all_fields else chosen).items()
            if value is not ABSENT and value is not None and name not in series.tags
            if type(value) is not float or math.isfinite(value)
        }
        if not fields:
            return None
        self._counts.rows += 1
        row = Row(rule.name, rule.target, message.time, series, fields, message.received, message.origin)
        row.position = self._context.position
        return row

    def expect_correction(self, tags: Mapping[str, str] | None, time: int) -> None:
        if self._context.request_correction(
            self.rule.name, time, None if tags is None else self.grouping.key_of_row(tags)
        ):
            for reader in self.readers:
                reader.expect_correction(tags, time)

    def hold(self, time: int, change: int) -> None:
        for reader in self.readers:
            reader.hold(time, change)

    def take_counts(self) -> StreamCounts | None:
        if not self._counts.points:
            return None
        counts, self._counts = self._counts, StreamCounts()
        return counts
