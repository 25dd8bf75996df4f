"""Finds a file's column of times and how it is written, or says why that cannot be known."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any

from infrastructure.errors import InputError
from infrastructure.times import DAY, SECOND, YEAR_2000, read_time
from telemetry.fields import ABSENT, read_field
from telemetry.files import dates
from telemetry.files.look_ahead import LookAhead
from telemetry.files.names import list_columns
from telemetry.files.time_column import TimeColumn
from telemetry.messages import Payload
from telemetry.reading.clocks import TimeField
from telemetry.reading.names import time_rank, usual_time_fields
from telemetry.topics import NO_FIELD

ROWS_SAMPLED = 200
MAX_CANDIDATES = 10
MIN_STILL = 4  # rows of a device with one time, before that is taken for no time
_YEAR_2100 = 4_102_444_800 * SECOND
_LIKELY_EPOCH = range(1_400_000_000 * SECOND, 2_200_000_000 * SECOND)  # 2014 to 2039
_SERIAL_YEARS = (36_526, 54_789)  # 2000 to 2050, in a spreadsheet's days
_PERIODS = [10**6 // rate for rate in (1, 2, 4, 5, 10, 20, 25, 50, 100, 200, 250)]  # in microseconds
_ZONE_LETTERS = re.compile(r"[(\[ ,]([A-Z]{1,3}[SDE]T(?:/[A-Z]{3,4})?)[)\]]?$")


def find_time_column(ahead: LookAhead, device_column: str) -> TimeColumn | None:
    """The column that the settings name, else one with a usual name, else the only one that holds times."""
    given = ahead.settings.time_field
    if given == NO_FIELD:
        if ahead.options.needs_time:
            raise ahead.file.error(
                f'The rows need a time, but the time_field of {ahead.topic} is "none". Set it.'
            )
        return None
    search = _Search(ahead, device_column)
    column = search.given(ahead.spelling("time_field", given)) if given else search.found()
    return column and search.completed(column)


class _Search:
    def __init__(self, ahead: LookAhead, device_column: str) -> None:
        self.ahead = ahead
        self.file = ahead.file
        self.device_column = device_column
        self.sample = ahead.payloads[:ROWS_SAMPLED]

    def given(self, path: str) -> TimeColumn:
        column = self._column(path)
        if not self._times(column):
            raise self._no_time(column)
        return column

    def found(self) -> TimeColumn | None:
        named = [self._column(path) for path in usual_time_fields(self.ahead.paths)[:MAX_CANDIDATES]]
        usable = list(filter(self._is_usable, named))
        # A date alone comes last, as it does live.
        usable.sort(key=lambda column: all(map(dates.date_alone, self._values(column))))
        if moving := next(filter(self._advances, usable), None):
            return moving
        boot_clock = next((one for one in named if one not in usable and self._numbers(one)), None)
        others = [] if boot_clock else list(filter(self._advances, islice(self._unnamed(), MAX_CANDIDATES)))
        if len(others) > 1:
            raise self.file.error(
                f"Any of {list_columns(one.path for one in others)} may give the time. Choose with --time-field."
            )
        if len(others) == 1:
            return others[0]
        if usable and not self._stands_still(usable[0]):
            return usable[0]
        if boot_clock:
            self._refuse_other_numbers(boot_clock)
            raise self._needs_unit(boot_clock)
        if not (
            self.ahead.options.needs_time or self.ahead.options.time_format or self.ahead.settings.time_unit
        ):
            return None
        if usable:
            raise self.file.error(
                f'"{usable[0].path}" does not advance, so it is not taken for the time of the rows. '
                "Choose a column with --time-field."
            )
        raise self._no_time(named[0]) if named else self._no_column()

    def completed(self, column: TimeColumn) -> TimeColumn:
        """With what only the file as a whole can tell, or refused if that is in doubt."""
        if not self.ahead.options.time_format:
            self._refuse_other_numbers(column)
            column.time_format = self._order_of_dates(column)
        times = self._times(column)
        column.is_before_2000 = 2 * sum(time < YEAR_2000 for time in times) > len(times)
        if not column.source.unit and not column.time_format and self._lacks_unit(column, times):
            raise self._needs_unit(column)
        column.is_before_2000 |= column.source.counts_from_boot and min(times) < YEAR_2000
        letters = _ZONE_LETTERS.search(column.path)
        if letters and not column.source.zone and any(type(value) is str for value in self._values(column)):
            raise self.file.error(
                f'"{letters[1]}" in "{column.path}" names no one time zone. '
                "Give its name, such as Asia/Kolkata, in the rules: "
                f"topics: {{{self.ahead.topic}: {{timezone: ZONE}}}}"
            )
        steps = [later - earlier for earlier, later in pairwise(times)]
        column.runs_backward = sum(step < 0 for step in steps) > sum(step > 0 for step in steps)
        return column

    def _column(self, path: str) -> TimeColumn:
        settings = self.ahead.settings
        source = TimeField(path, settings.zone if settings.timezone else None, settings.time_unit)
        column = TimeColumn(source, self.ahead.options.time_format, self._beside(path))
        if not column.time_format and any(map(dates.needs_order, values := self._values(column))):
            column.time_format = dates.find_order(values) or dates.DAY_FIRST  # for now
        return column

    def _beside(self, path: str) -> str:
        """The column that completes this one, where the date and the time of day are apart."""
        rows = [row for row in self.sample if read_field(row, path) is not ABSENT]
        for this, that in (dates.is_time_of_day, dates.date_alone), (dates.date_alone, dates.is_time_of_day):
            halves = [row for row in rows if this(read_field(row, path))]
            if 2 * len(halves) <= len(rows):
                continue
            others = [
                other for other in self.ahead.paths if any(that(read_field(row, other)) for row in halves[:3])
            ]
            if named := usual_time_fields(others):
                return named[0]
            # Beside a day that comes once, a time of day is a value, such as a sunrise.
            days = [str(read_field(row, path)) for row in rows]
            if len(others) == 1 and (this is dates.is_time_of_day or len(set(days)) < len(days)):
                return others[0]
        return ""

    def _unnamed(self) -> Iterable[TimeColumn]:
        """The other columns that hold times."""
        for path in self.ahead.paths:
            value = next((one for row in self.sample if (one := read_field(row, path)) is not ABSENT), None)
            is_date = type(value) is str and (dates.is_moment(value) or "%" in self.ahead.options.time_format)
            is_epoch = type(value) in (int, float) and path not in self.ahead.target.fields
            if time_rank(path) or path == self.device_column:
                continue
            if is_date or is_epoch and (read_time(value) or 0) in _LIKELY_EPOCH:
                column = self._column(path)
                if 2 * len(self._times(column)) > len(self.sample):
                    yield column

    def _values(self, column: TimeColumn) -> list[Any]:
        return [value for value in map(column.value, self.sample) if value is not ABSENT]

    def _numbers(self, column: TimeColumn) -> list[Any]:
        return [value for value in self._values(column) if type(value) in (int, float)]

    def _times(self, column: TimeColumn) -> list[int]:
        reading = column.anew()
        return [time for payload in self.sample if (time := reading.read(dict(payload))) is not None]

    def _is_usable(self, column: TimeColumn) -> bool:
        times = self._times(column)
        if self._numbers(column):
            return bool(times) and (bool(column.source.unit or column.time_format) or max(times) >= YEAR_2000)
        return any(abs(time) > 365 * DAY for time in times)

    def _advances(self, column: TimeColumn) -> bool:
        """A date of service is the same on each row of a truck, whichever column names the truck."""
        first = self.sample[0]
        texts = [name for name, value in first.items() if type(value) is str and not dates.is_moment(value)]
        for key in [self.device_column] if self.device_column else ["", *texts[:MAX_CANDIDATES]]:
            groups = _values_by(key, column, self.sample)
            if len(self.sample) >= 2 * len(groups) and all(len(values) == 1 for values in groups.values()):
                return False
        return True

    def _stands_still(self, column: TimeColumn) -> bool:
        """Through the whole file. A fast log may have one time for many rows."""
        groups = _values_by(self.device_column, column, self.sample)
        if len(self.sample) < MIN_STILL * len(groups):
            return False
        for _, payloads in self.ahead.blocks():
            for device, values in _values_by(self.device_column, column, payloads).items():
                groups[device] |= values
            if any(len(values) > 1 for values in groups.values()):
                return False
        return True

    def _order_of_dates(self, column: TimeColumn) -> str:
        values = list(map(column.value, self.sample))
        unsettled = next((index for index, value in enumerate(values) if dates.needs_order(value)), None)
        if unsettled is None:
            return ""
        order = dates.find_order(column.value(row) for _, block in self.ahead.blocks() for row in block)
        if order is None:
            raise self.file.error(
                f'"{values[unsettled]}" may have the day or the month first, and no date in "{column.path}" '
                "tells which. Give --time-format day-first or --time-format month-first.",
                self.ahead.lines[unsettled],
            )
        return order

    def _refuse_other_numbers(self, column: TimeColumn) -> None:
        """As an epoch number, a spreadsheet's 46047.5 and 20260125 are in 1970, and 2026012510 in 2034."""
        numbers, (first, last) = self._numbers(column), _SERIAL_YEARS
        if not numbers or column.source.unit:
            return
        if first <= min(numbers) <= max(numbers) <= last:
            advice = "a spreadsheet's dates or a clock's count. Give --time-format serial, or --time-unit."
        elif pattern := dates.compact_pattern(numbers):
            advice = f'dates or epoch times. Give --time-format "{pattern}" or --time-format epoch.'
        else:
            return
        message = f'"{column.path}" holds numbers such as {numbers[0]}, which may be {advice}'
        raise self.file.error(message, self.ahead.lines[0])

    def _lacks_unit(self, column: TimeColumn, times: list[int]) -> bool:
        """A count with decimals is taken for seconds, if the settings name its column."""
        numbers = self._numbers(column)
        if not numbers or self.ahead.settings.time_field and any(type(one) is float for one in numbers):
            return False
        crosses_2000 = any(0.9 * YEAR_2000 < time < YEAR_2000 for time in times)
        return column.is_before_2000 or crosses_2000 or min(times) > _YEAR_2100 or _steps_in_micros(times)

    def _needs_unit(self, column: TimeColumn) -> InputError:
        return self.file.error(
            f'"{column.path}" holds numbers such as {self._numbers(column)[0]}, which are no likely epoch '
            "times. If its clock counts from boot, say in what: --time-unit s, ms, us or ns.",
            self.ahead.lines[0],
        )

    def _no_column(self) -> InputError:
        lists = [name for name, value in self.sample[0].items() if type(value) is list and value]
        each = next((name for name in lists if type(self.sample[0][name][0]) is dict), None)
        split = f' If the readings are in "{each}", set topics: {{{self.ahead.topic}: {{each: {each}}}}}'
        return self.file.error(
            f"No column gives the time. The columns are {list_columns(self.ahead.columns)}. "
            f"Choose one with --time-field.{split if each else ''}"
        )

    def _no_time(self, column: TimeColumn) -> InputError:
        rows = zip(self.ahead.lines, self.ahead.payloads, strict=True)
        line, row = next((line, row) for line, row in rows if read_field(row, column.path) is not ABSENT)
        if self._times(column):
            return self.file.error(f"{column.why_none(row)} To use it all the same, give --time-field.", line)
        return self.file.error(
            f"{column.why_none(row)} Write it as "
            '2026-01-05T10:00:00Z, or give its pattern, such as --time-format "%d/%m/%Y %H:%M".',
            line,
        )


def _steps_in_micros(times: list[int]) -> bool:
    """A quarter of an hour after boot, microseconds pass for epoch seconds. But nothing reports every 100,000 s."""
    steps = [abs(later - earlier) / SECOND for earlier, later in pairwise(times)]
    return len(steps) >= MIN_STILL and any(
        sum(abs(step - period) < period / 50 for step in steps) > len(steps) / 2 for period in _PERIODS
    )


def _values_by(key: str, column: TimeColumn, payloads: list[Payload]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for payload in payloads:
        if (value := column.value(payload)) is not ABSENT:
            groups[str(read_field(payload, key))].add(str(value))
    return groups
