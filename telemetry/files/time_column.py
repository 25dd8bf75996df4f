"""Reads the time of each row."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import repeat
from math import floor
from operator import add, itemgetter, sub
from typing import Any

from telemetry.fields import ABSENT, own_key, read_field
from telemetry.files import dates
from telemetry.messages import Payload
from telemetry.times import (
    DAY,
    MICROSECOND,
    MILLISECOND,
    SECOND,
    from_datetime,
    nanoseconds_in,
    read_time,
    to_iso,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_UNITS = ((10**11, SECOND), (10**14, MILLISECOND), (10**17, MICROSECOND), (10**19, 1))
_YEAR_2200 = 7_258_118_400 * SECOND
_AS_ZEROS = bytes.maketrans(b"123456789,", b"000000000.")
_SEVEN_DECIMALS = b".0000000"


class TimeColumn:
    """A time that the live engine would read otherwise is written back into its payload as ISO 8601."""

    def __init__(self, field: str, zone: tzinfo, time_format: str = "", beside: str = "") -> None:
        self.field = field
        self.zone = zone
        self.time_format = time_format
        self.beside = beside  # the column with the date or the time of day, where the two are apart
        self.previous: int | None = None

    def read_all(self, payloads: list[Payload]) -> tuple[list[Any], bool]:
        """The time of each row, or None; and whether all have one."""
        if not self.beside and self.time_format in ("", dates.EPOCH):
            try:
                values = list(map(itemgetter(own_key(payloads[0], self.field)), payloads))
                if times := _read_at_once(values, self.zone):
                    return times, True
            except (LookupError, ValueError, TypeError, OverflowError):
                pass
        each = list(map(self.read, payloads))
        return each, None not in each

    def value(self, payload: Payload) -> Any:
        value, other = read_field(payload, self.field), payload.get(self.beside, ABSENT)
        if not self.beside:
            return value
        if ABSENT in (value, other):
            return ABSENT
        return f"{other} {value}" if dates.is_time_of_day(value) else f"{value} {other}"

    def read(self, payload: Payload) -> int | None:
        value = self.value(payload)
        forced = self.time_format == dates.SERIAL or "%" in self.time_format
        moment = None if forced else read_time(value, self.zone)
        if moment is None:
            value = dates.respell(value, self.time_format)
            moment = read_time(value, self.zone)
            if moment is None:
                return None
            payload[self.field] = value
        elif self.beside:
            payload[self.field] = value
        if isinstance(value, str) and (second := self._second_pass(value, moment)):
            moment, payload[self.field] = second, to_iso(second)
        self.previous = moment
        return moment

    def _second_pass(self, text: str, moment: int) -> int | None:
        """When clocks go back, an hour comes twice. A row is in the pass that is nearer to the row before."""
        if self.previous is None or _is_utc(self.zone):
            return None
        try:
            local = datetime.fromisoformat(text)
        except ValueError:
            return None
        second = (
            moment
            if local.tzinfo
            else from_datetime(local.replace(tzinfo=self.zone, fold=1)) + nanoseconds_in(text)
        )
        nearer = abs(second - self.previous) <= abs(moment - self.previous)
        return second if second > moment and nearer else None


def _is_utc(zone: tzinfo) -> bool:
    return str(zone) == "UTC"


def _read_at_once(values: Sequence[Any], zone: tzinfo) -> list[int] | None:
    """`read_time` for a column in one plain spelling. For any other it gives None, or raises."""
    if type(values[0]) is str:
        if values[0][4:5] != "-":
            return None
        moments = list(map(datetime.fromisoformat, values))
        if moments[0].tzinfo is None and not _is_utc(zone):
            return None
        times = _since(moments, _EPOCH if moments[0].tzinfo else _EPOCH.replace(tzinfo=None))
        if _SEVEN_DECIMALS in " ".join(values).encode().translate(_AS_ZEROS):  # Python keeps six
            times = list(map(add, times, map(nanoseconds_in, values)))
        return times if min(times) >= 0 and max(times) < _YEAR_2200 else None
    kinds = set(map(type, values))
    if not kinds <= {int, float}:
        return None
    lowest, highest = min(values), max(values)
    bound, unit = next(((bound, unit) for bound, unit in _EPOCH_UNITS if highest < bound), (0, 0))
    if not unit or lowest < (0 if unit == SECOND else bound // 1000) or highest * unit >= _YEAR_2200:
        return None
    if kinds == {int}:
        return [value * unit for value in values]
    scale = unit / MICROSECOND
    if kinds == {float}:
        return [floor(value * scale + 0.5) * 1000 for value in values]
    return [floor(value * scale + 0.5) * 1000 if type(value) is float else value * unit for value in values]


def _since(moments: Iterable[datetime], epoch: datetime) -> list[int]:
    return [
        span.days * DAY + span.seconds * SECOND + span.microseconds * MICROSECOND
        for span in map(sub, moments, repeat(epoch))
    ]
