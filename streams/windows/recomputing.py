"""A stream's rows from messages that were stored, for corrections and rebuilds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, repeat

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST
from streams.effects import Correction, Key, Row
from streams.rule import StreamRule
from streams.windows.calculation import Calculation
from streams.windows.grouping import Grouping
from streams.windows.open_groups import MAX_KEY_LENGTH, MAX_OPEN_WINDOWS, RECENT_POINTS, Window
from streams.windows.stream import Context, FilterStream
from telemetry.messages import Batch, Message
from telemetry.outages import Outages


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
    rule: StreamRule, grouping: Grouping, messages: Iterable[Message], wanted: Callable[[int, Key], bool]
) -> Iterator[Row]:
    """`messages` are in order of time, with no repeats. `wanted` chooses by window start and key."""
    if not rule.interval:
        passed = map(FilterStream(rule, grouping, Context(Outages())).row_of, messages)
        yield from (row for row in passed if row and wanted(row.time, grouping.key_of_row(row.tags)))
        return
    calculation = Calculation(rule, grouping.device_key)
    for start, within in groupby(messages, lambda message: rule.window_start(message.time)):
        if start < EARLIEST:  # no row can have that time
            continue
        windows: dict[Key, Window] = {}
        held = received = 0
        for message in within:
            key = grouping.key(message.payload, message.series)
            if not wanted(start, key) or (calculation.test and not calculation.test(message.payload)):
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
            line = calculation.line(calculation.point(message.payload), message.time)
            held += window.put(None, message.time, line)
            if held > RECENT_POINTS + len(windows):
                held -= sum(window.fold_older(calculation) for window in windows.values())
        for key, window in sorted(windows.items()):
            if fields := window.finish(calculation):
                yield Row(
                    rule.name, rule.target, start, grouping.series(key), fields, received, window.origin
                )
