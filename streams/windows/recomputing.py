"""A stream's rows from messages that were stored, for corrections and rebuilds."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, repeat

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST
from streams.effects import Correction, Key, Row
from streams.rule import StreamRule
from streams.stepwise import Levels, Stepwise, series_name
from streams.windows.calculation import Calculation
from streams.windows.grouping import Grouping
from streams.windows.open_groups import MAX_KEY_LENGTH, MAX_OPEN_WINDOWS, RECENT_POINTS, Window
from streams.windows.stream import Context, FilterStream
from telemetry.messages import Batch, Message, Payload
from telemetry.outages import Outages

_PAGE = 2_000  # messages that are read by column


@dataclass(slots=True)
class Stretch:
    """Windows in a row that are corrected from one reading of history."""

    start: int
    end: int
    received_by: int | None
    keys: dict[int, set[Key] | None]  # by window start

    def covers(self, start: int, key: Key) -> bool:
        keys = self.keys.get(start, ())
        return keys is None or key in keys


def stretches(rule: StreamRule, corrections: Iterable[Correction]) -> list[Stretch]:
    found: list[Stretch] = []
    # Those with a `received_by` go first, so that a correction which takes everything has the last word.
    for pending in sorted(corrections, key=lambda c: (c.received_by is None, c.received_by or 0, c.start)):
        if not found or found[-1].received_by != pending.received_by or found[-1].end < pending.start:
            found.append(Stretch(pending.start, pending.start, pending.received_by, {}))
        stretch = found[-1]
        stretch.end = rule.window_end(pending.start)
        keys = stretch.keys.setdefault(pending.start, set())
        if keys is None or pending.keys is None:
            stretch.keys[pending.start] = None
        else:
            keys |= pending.keys
    return found


def messages_in(batches: Iterable[Batch]) -> Iterator[Message]:
    """For batches that hold their times. A stream finds the device by itself."""
    for batch in batches:
        all_series = batch.series or repeat(None)
        for payload, received, time, series in zip(
            batch.payloads, batch.received_each(), batch.times or (), all_series, strict=False
        ):
            yield Message(batch.topic, payload, received, time, None, series, batch.origin)


def recompute(
    rule: StreamRule,
    grouping: Grouping,
    messages: Iterable[Message],
    wanted: Callable[[int, Key], bool],
    earlier: Iterable[Message],
) -> Iterator[Row]:
    """`messages` are in order of time, with no repeats. `wanted` chooses by window start and key.

    `earlier` are those before them, newest first. They are read only as far as stepwise calls need them.
    """
    if not rule.interval:
        passed = map(FilterStream(rule, grouping, Context(Outages())).row_of, messages)
        yield from (row for row in passed if row and wanted(row.time, grouping.key_of_row(row.tags)))
        return
    calculation = Calculation(rule, grouping.device_key)
    carried = _Carried(calculation, grouping, iter(earlier))
    for start, within in groupby(messages, lambda message: rule.window_start(message.time)):
        if start < EARLIEST:  # no row can have that time
            continue
        windows: dict[Key, Window] = {}
        held = received = 0
        for message in within:
            key = grouping.key(message.payload, message.series)
            if not wanted(start, key):
                if calculation.carries:
                    carried.pass_over(message)
                continue
            if calculation.test and not calculation.test(message.payload):
                continue
            if key not in windows:
                if sum(map(len, key)) > MAX_KEY_LENGTH:
                    continue
                if len(windows) == MAX_OPEN_WINDOWS:
                    raise InputError(f'A window of "{rule.name}" has more than {MAX_OPEN_WINDOWS:,} groups.')
                windows[key] = Window(start, rule.window_end(start))
                windows[key].origin = message.origin
            window = windows[key]
            window.origin = message.origin and window.origin
            window.by_arrival |= message.series is None or message.series.distinct
            received = max(received, message.received)
            series = series_name(message.series) if calculation.carries else None
            line = calculation.line(calculation.point(message.payload, series), message.time)
            held += window.put(None, message.time, line)
            if held > RECENT_POINTS + len(windows):
                held -= sum(
                    each.fold_older(calculation, partial(carried.level, its)) for its, each in windows.items()
                )
        carried.catch_up()
        for key, window in sorted(windows.items()):
            if fields := carried.finish(key, window):
                yield Row(
                    rule.name, rule.target, start, grouping.series(key), fields, received, window.origin
                )


class _Carried:
    """What stepwise calls carry into the windows that are computed again."""

    def __init__(self, calculation: Calculation, grouping: Grouping, earlier: Iterator[Message]) -> None:
        self._calculation, self._grouping = calculation, grouping
        pages = iter(lambda: list(islice(earlier, _PAGE)), [])
        self._levels = Levels(
            (len(page), [(name, value) for name, _, value in self._steps(page)]) for page in pages
        )
        self._passed_over: list[Message] = []

    def level(self, key: Key, slot: int, series: str) -> float | None:
        return self._levels.level((key, slot, series), self._calculation.stepwise_call(slot))

    def finish(self, key: Key, window: Window) -> Payload:
        fields = window.finish(self._calculation, partial(self.level, key))
        for slot, _, series, run in self._calculation.runs(window.summaries):
            self._levels.known[key, slot, series] = run.level
        return fields

    def pass_over(self, message: Message) -> None:
        """Its row is not wanted, but a later one of its group may be."""
        self._passed_over.append(message)
        if len(self._passed_over) >= _PAGE:
            self.catch_up()

    def catch_up(self) -> None:
        for step in self._steps(self._passed_over):
            self._levels.follow(*step)
        self._passed_over = []

    def _steps(self, messages: list[Message]) -> Iterator[tuple[Hashable, Stepwise, float]]:
        calculation = self._calculation
        messages = [one for one in messages if calculation.test is None or calculation.test(one.payload)]
        keys = [self._grouping.key(one.payload, one.series) for one in messages]
        points = [calculation.point(one.payload, series_name(one.series)) for one in messages]
        for slot, call, values in calculation.steps(points):
            for key, point, value in zip(keys, points, values, strict=True):
                if value is not None:
                    yield (key, slot, point[-1]), call, value
