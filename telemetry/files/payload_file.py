"""A file with one payload a row, all for one topic."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

from infrastructure.errors import InputError
from infrastructure.times import to_iso
from telemetry.fields import ABSENT, read_column
from telemetry.files import influx_csv, ordering
from telemetry.files.device_search import evident_device_column, named_device_column
from telemetry.files.input_file import InputFile
from telemetry.files.json_rows import json_blocks
from telemetry.files.look_ahead import LookAhead
from telemetry.files.options import ReadOptions, Target
from telemetry.files.rows import Block, Rows
from telemetry.files.spellings import Spellings
from telemetry.files.table import Table
from telemetry.files.time_search import find_time_column
from telemetry.messages import Payload
from telemetry.reading.clocks import TimeField
from telemetry.reading.each import split_message
from telemetry.reading.names import (
    DEVICE_FIELDS,
    TIME_FIELDS,
    device_rank,
    find_device_field,
    folded,
    time_rank,
)
from telemetry.topics import NO_FIELD, TopicSettings


class PayloadFile:
    """Finds the file's device and time columns when it is made, and raises InputError if it cannot."""

    def __init__(self, ahead: LookAhead, table: Table | None) -> None:
        self.file, self.blocks = ahead.file, ahead.blocks
        self.target, self.given = ahead.target, ahead.settings
        self.is_influx = bool(table and table.is_influx)
        if self.is_influx and not self.given.device_field and influx_csv.SERIES in ahead.columns:
            self.device_column = influx_csv.SERIES
        else:
            self.device_column = named_device_column(ahead)
        self.time_column = find_time_column(ahead, self.device_column)
        if self.time_column and not self.device_column:
            self.device_column = evident_device_column(ahead, self.time_column)
        if table:
            table.device_columns.add(self.device_column)

    def settings(self, so_far: TopicSettings) -> TopicSettings:
        """Of several files for one topic, the first that has a device or time column names the field."""
        column, unset = self.time_column, ("", NO_FIELD)
        device = self.given.device_field or _as_usual(self.device_column, DEVICE_FIELDS)
        time = self.given.time_field or _as_usual(column.path if column else "", TIME_FIELDS)
        boot_unit = (column.source.unit or "s") if column and column.is_before_2000 else ""
        return replace(
            so_far,
            device_field=device if so_far.device_field in unset else so_far.device_field,
            time_field=time if so_far.time_field in unset else so_far.time_field,
            time_unit=so_far.time_unit or boot_unit,
            unconfirmed=(),
        )

    def rows(self, settings: TopicSettings) -> Iterator[Rows]:
        """In file order, with the device and time where `settings` has them. With no time column, every time is 0."""
        rows = self._rows(settings)
        return (
            influx_csv.whole_points(ordering.sort(rows), self.file, self.target.fields)
            if self.is_influx
            else rows
        )

    def span(self) -> list[int]:
        """The first time and the last, from the time column alone. Empty if no row has one."""
        assert self.time_column
        column, ends = self.time_column.anew(), list[int]()
        for _, payloads in self.blocks([column.path, column.beside]):
            times = [*ends, *(time for time in column.read_all(payloads) if time is not None)]
            ends = times and [min(times), max(times)]
        return ends

    def _rows(self, settings: TopicSettings) -> Iterator[Rows]:
        column = self.time_column and self.time_column.anew(self.device_column)
        own = {settings.device_field: self.device_column, settings.time_field: column.path if column else ""}
        spellings = Spellings(
            self.target.fields, {field: spelled for field, spelled in own.items() if spelled}
        )
        live = TimeField(
            settings.time_field, settings.zone if settings.timezone else None, settings.time_unit
        )
        is_read_alike = not column or (live.zone, live.unit) == (column.source.zone, column.source.unit)
        for lines, payloads in self.blocks():
            times: list[Any] = column.read_all(payloads) if column else [0] * len(payloads)
            faults = self._without_device(lines, payloads)
            if column and None in times:
                faults |= {at: column.why_none(payloads[at]) for at, time in enumerate(times) if time is None}
            if faults:
                for at in sorted(faults):
                    self.file.skip(lines[at], faults[at])
                kept = [at not in faults for at in range(len(times))]
                times, payloads = list(compress(times, kept)), list(compress(payloads, kept))
            if payloads:
                spellings.apply(payloads)
                for payload, time in () if is_read_alike else zip(payloads, times, strict=True):
                    payload[settings.time_field] = to_iso(time)
                yield Rows(times, payloads, settings.name)

    def _without_device(self, lines: Sequence[int], payloads: list[Payload]) -> dict[int, str]:
        if not self.device_column:
            if not self.given.device_field and (path := find_device_field(payloads[-1])):
                raise self.file.error(
                    f'This row has "{path}", which the first rows lack. Give --device-field "{path}" to leave '
                    "those out, or --device-field none if all are of one device.",
                    lines[-1],
                )
            return {}
        names = read_column(payloads, self.device_column)
        if ABSENT not in names:
            return {}
        return {
            at: f'This row has no "{self.device_column}".' for at, name in enumerate(names) if name is ABSENT
        }


def _as_usual(column: str, usual: Sequence[str]) -> str:
    """The field for a column: `device_id` for `Device ID`, as devices would send it."""
    alike = (name for name in usual if column not in usual and folded(name) == folded(column))
    return next(alike, column or NO_FIELD)


def open_payloads(file: InputFile, kind: str, target: Target, options: ReadOptions) -> PayloadFile:
    """`kind` is "table", "json" or "parquet"."""
    settings = options.over(target.settings)
    table, read = None, partial(json_blocks, file)
    if kind == "parquet":
        from telemetry.files.parquet import parquet_blocks

        read = partial(parquet_blocks, file)
    elif kind == "table":
        table = _table(file, settings, target.fields, options.decimal)

    def blocks(only: Collection[str] = ()) -> Iterator[Block]:
        for block in table.blocks(only) if table else read():
            file.on_progress()
            lines, payloads = _split(file, block, settings) if settings.each else block
            if payloads:
                yield lines, payloads

    return PayloadFile(LookAhead(file, blocks, target, options), table)


def _table(file: InputFile, settings: TopicSettings, fields: frozenset[str], decimal: str) -> Table:
    device, time = settings.device_field, settings.time_field
    wanted = [*fields, *([device] if device else DEVICE_FIELDS), *([time] if time else TIME_FIELDS)]
    table = Table(
        file, wanted, decimal, lambda name: folded(name) == folded(time) if time else bool(time_rank(name))
    )
    table.device_columns.update(
        name for name in table.columns if (folded(name) == folded(device) if device else device_rank(name))
    )
    return table


def _split(file: InputFile, block: Block, settings: TopicSettings) -> Block:
    """By the topic's `each`. An item has the line of the row that held it."""
    lines, payloads = [], []
    for line, payload in zip(*block, strict=True):
        try:
            items = split_message(payload, settings)
        except InputError as mistake:
            file.skip(line, mistake.message)
            continue
        for item in items:
            if type(item) is dict:
                lines.append(line)
                payloads.append(item)
            else:
                file.skip(line, f'An item of "{settings.each}" is not a JSON object.')
    return lines, payloads
