"""A file with one payload a row, all for one topic."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from infrastructure.times import to_iso
from telemetry.fields import ABSENT, read_column
from telemetry.files import influx_csv, ordering
from telemetry.files.device_search import evident_device_column, named_device_column
from telemetry.files.look_ahead import LookAhead
from telemetry.files.rows import Rows
from telemetry.files.spellings import Spellings
from telemetry.files.table import Table
from telemetry.files.time_search import find_time_column
from telemetry.messages import Payload
from telemetry.reading.clocks import TimeField
from telemetry.reading.names import DEVICE_FIELDS, TIME_FIELDS, find_device_field, folded
from telemetry.topics import NO_FIELD, TopicSettings


class PayloadFile:
    """Finds the file's device and time columns when it is made, and raises InputError if it cannot."""

    def __init__(self, ahead: LookAhead, table: Table | None) -> None:
        self.file, self.blocks, self.target, self.given = (
            ahead.file,
            ahead.blocks,
            ahead.target,
            ahead.settings,
        )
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
