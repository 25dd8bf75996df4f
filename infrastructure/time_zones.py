"""Local clocks, which skip an hour and repeat one."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from infrastructure.errors import InputError, suggestion
from infrastructure.times import SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_SECOND = timedelta(seconds=1)


def read_time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, available_timezones())
        raise InputError(f'"{name}" is not a time zone.{hint}', "timezone") from None


@lru_cache(maxsize=1024)
def utc_offset(zone: ZoneInfo, second: int) -> int:
    """In seconds, at that second of the epoch."""
    return ((_EPOCH + second * _ONE_SECOND).astimezone(zone).utcoffset() or timedelta()) // _ONE_SECOND


@lru_cache(maxsize=1024)
def first_reached(zone: ZoneInfo, local: int) -> int:
    """The moment at which the zone's clock first shows `local` or later, counted as if it were UTC."""
    second = local // SECOND
    clock = _EPOCH + second * _ONE_SECOND
    before, after = (
        (clock.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta()) // _ONE_SECOND for fold in (0, 1)
    )
    if after <= before:
        return local - before * SECOND
    around = range(second - after, second - before + 1)  # the clock skips this time: find when it jumps
    return around[bisect_left(around, after, key=lambda moment: utc_offset(zone, moment))] * SECOND
