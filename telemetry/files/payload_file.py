"""A file with one payload a row, all for one topic."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any

from telemetry.errors import InputError, suggestion
from telemetry.fields import ABSENT, read_field
from telemetry.files import dates
from telemetry.files.input_file import InputFile
from telemetry.files.names import find_column, list_columns
from telemetry.files.options import ReadOptions, Target
from telemetry.files.rows import Block, Rows
from telemetry.files.spellings import Spellings, columns_of, find_field
from telemetry.files.time_column import TimeColumn
from telemetry.times import YEAR_2000
from telemetry.topics import DEVICE_FIELDS, NO_FIELD, TIME_FIELDS, TopicSettings, device_name

ROWS_SAMPLED = 200
_SERIAL_YEARS = (36_526, 54_789)  # 2000 to 2050, in a spreadsheet's days


class PayloadFile:
    """Finds the file's device and time columns when it is made, and raises InputError if it cannot."""

    def __init__(
        self, file: InputFile, blocks: Callable[[], Iterator[Block]], target: Target, options: ReadOptions
    ) -> None:
        self.file = file
        self.blocks = blocks
        self.target = target
        self.options = options
        lines, payloads = next(blocks(), ((), []))
        if not payloads:
            raise InputError(file.problems[0]) if file.problems else file.error("This file has no rows.")
        self.lines, self.sample = lines[:ROWS_SAMPLED], payloads[:ROWS_SAMPLED]
        self.columns = sorted(columns_of(payloads))
        self.device_field, self.device_column = self._find_device(payloads)
        self.time_field, self.time_column = self._find_time()

    def settings(self, so_far: TopicSettings) -> TopicSettings:
        """Of several files for one topic, the first that has a device or time column names the field."""
        unset = ("", NO_FIELD)
        return replace(
            so_far,
            device_field=self.device_field if so_far.device_field in unset else so_far.device_field,
            time_field=self.time_field if so_far.time_field in unset else so_far.time_field,
        )

    def rows(self, settings: TopicSettings) -> Iterator[Rows]:
        """In file order. With no time column, every time is 0."""
        own = {settings.device_field: self.device_column}
        column = copy(self.time_column)
        if column:
            own[settings.time_field] = column.field
        spellings = Spellings([*self.target.fields, *(field for field in own if own[field])])
        for field, spelled in own.items():
            if spelled:
                spellings.note(field, spelled)
        for lines, payloads in self.blocks():
            times, complete = column.read_all(payloads) if column else ([0] * len(payloads), True)
            if column and not complete:
                for line, payload, time in zip(lines, payloads, times, strict=True):
                    if time is None:
                        self.file.skip(line, _no_time(column, payload))
                timed = [time is not None for time in times]
                times, payloads = list(compress(times, timed)), list(compress(payloads, timed))
            spellings.apply(payloads)
            if payloads:
                yield Rows(times, payloads, settings.name)

    def _candidates(self, setting: str, given: str, usual: tuple[str, ...], payloads: list) -> dict[str, str]:
        """The fields that could serve, with the file's spelling of each."""
        if given == NO_FIELD:
            return {}
        found = {field: find_field(field, payloads, self.columns) for field in ([given] if given else usual)}
        if given and not found[given]:
            raise self.file.error(
                f'The {setting} of {self.target.settings.name} is "{given}", which no row here has. '
                f"The columns are {list_columns(self.columns)}.{suggestion(given, self.columns)}"
            )
        return {
            column if column in found else field: column
            for field, column in found.items()
            if column is not None
        }

    def _find_device(self, payloads: list) -> tuple[str, str]:
        given = self.target.settings.device_field
        for field, column in self._candidates("device_field", given, DEVICE_FIELDS, payloads).items():
            if given or any(device_name(payload.get(column)) is not None for payload in payloads):
                return field, column
        return NO_FIELD, ""

    def _find_time(self) -> tuple[str, TimeColumn | None]:
        given = self.target.settings.time_field
        candidates = self._candidates("time_field", given, TIME_FIELDS, self.sample)
        for field, spelled in candidates.items():
            column = self._time_column(spelled)
            times = [column.read(dict(payload)) for payload in self.sample]
            column.previous = None
            if any(time is not None and (given or time >= YEAR_2000) for time in times):
                self._refuse_compact_dates(column)
                return field, column
        if self.options.needs_time or (given and candidates) or self.options.time_format:
            raise self._no_time_column(list(candidates.values()))
        return NO_FIELD, None

    def _time_column(self, spelled: str) -> TimeColumn:
        column = TimeColumn(
            spelled, self.target.settings.zone, self.options.time_format, self._beside(spelled)
        )
        values = list(map(column.value, self.sample))
        if column.time_format:
            return column
        unsettled = next((index for index, value in enumerate(values) if dates.needs_order(value)), None)
        if unsettled is not None:
            order = dates.find_order(column.value(payload) for _, block in self.blocks() for payload in block)
            if order is None:
                raise self.file.error(
                    f'"{values[unsettled]}" may have the day or the month first, and no date in "{spelled}" '
                    "tells which. Give --time-format day-first or --time-format month-first.",
                    self.lines[unsettled],
                )
            column.time_format = order
        elif _look_like_serials(values):
            example = next(value for value in values if type(value) is float)
            raise self.file.error(
                f'"{spelled}" holds numbers such as {example}, which may be '
                "a spreadsheet's dates or seconds. Give --time-format serial or --time-format epoch.",
                self.lines[0],
            )
        return column

    def _refuse_compact_dates(self, column: TimeColumn) -> None:
        """As an epoch number, 20260125 is in 1970, and 2026012510 in 2034."""
        numbers = [value for value in map(column.value, self.sample) if type(value) in (int, float)]
        if not column.time_format and (pattern := dates.compact_pattern(numbers)):
            raise self.file.error(
                f'"{column.field}" holds numbers such as {numbers[0]}, which may be dates or epoch times. '
                f'Give --time-format "{pattern}" or --time-format epoch.',
                self.lines[0],
            )

    def _beside(self, spelled: str) -> str:
        """The column that completes this one, where the date and the time of day are apart."""
        for this, name, that in (
            (dates.is_time_of_day, "date", dates.is_date_alone),
            (dates.is_date_alone, "time", dates.is_time_of_day),
        ):
            other = find_column(name, self.columns) or ""
            if any(this(read_field(row, spelled)) and that(row.get(other)) for row in self.sample):
                return other
        return ""

    def _no_time_column(self, candidates: list[str]) -> InputError:
        topic, given = self.target.settings.name, self.target.settings.time_field
        setting = f"topics: {{{topic}: {{time_field: COLUMN}}}}"
        if given == NO_FIELD:
            return self.file.error(f'The rows need a time, but the time_field of {topic} is "none". Set it.')
        if not candidates:
            return self.file.error(
                f"No column gives the time. The columns are {list_columns(self.columns)}. Name one "
                f'"time" or "timestamp", or choose it in the rules: {setting}'
            )
        line, payload = next(
            (line, row)
            for line, row in zip(self.lines, self.sample, strict=True)
            if read_field(row, candidates[0]) is not ABSENT
        )
        value = _shown(read_field(payload, candidates[0]))
        since = "" if given else " after the year 2000"
        choose = (
            "" if given else f" To use it all the same, or another column, set it in the rules: {setting}"
        )
        return self.file.error(
            f'{value} in "{candidates[0]}" is not a time{since}. Write it as '
            f'2026-01-05T10:00:00Z, or give its pattern, such as --time-format "%d/%m/%Y %H:%M".{choose}',
            line,
        )


def _look_like_serials(values: list[Any]) -> bool:
    numbers = [value for value in values if type(value) in (int, float)]
    first, last = _SERIAL_YEARS
    return any(type(number) is float for number in numbers) and first <= min(numbers) <= max(numbers) <= last


def _no_time(column: TimeColumn, payload: dict[str, Any]) -> str:
    value = column.value(payload)
    if value is ABSENT:
        return f'This row has no "{column.field}".'
    return f'{_shown(value)} in "{column.field}" is not a time.'


def _shown(value: object) -> str:
    return f'"{repr(value)[1:-1][:60]}"' if isinstance(value, str) else f'"{str(value)[:60]}"'
