"""Moments and durations. Both are whole nanoseconds, so that sums and comparisons are exact."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from math import floor
from operator import add, contains, sub
from typing import Any

from infrastructure.errors import InputError

MICROSECOND = 1_000
MILLISECOND = 1_000_000
SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
TIME_UNITS = {"s": SECOND, "ms": MILLISECOND, "us": MICROSECOND, "ns": 1}

# What 64 bits hold: the years 1678 to 2262.
EARLIEST = -(2**63) + 1
NEVER = 2**63 - 1
YEAR_2000 = 946_684_800 * SECOND
FAR_AHEAD = 5 * MINUTE  # of its arrival: a message's time is then taken for a wrong clock
MAX_DURATION = 36_500 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]{1,12})?")
_NANOSECONDS = re.compile(r"[.,][0-9]{6}([0-9]{1,3})")
_MIDNIGHT = re.compile(r"(?<=[0-9][Tt ])24(?=:00(?::00(?:[.,]0+)?)?(?![0-9:.,]))")  # the end of a day
_AS_ZEROS = bytes.maketrans(b"123456789,", b"000000000.")
_SEVEN_DECIMALS = b".0000000"  # Python keeps six
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "ms": MILLISECOND, "min": MINUTE, "m": MINUTE, "s": SECOND}
_DURATION_PART = re.compile(rf"([0-9]{{1,15}}(?:\.[0-9]{{1,9}})?) *({'|'.join(_UNITS)}) *")


def read_time(value: object, zone: tzinfo = UTC, unit: str = "") -> int | None:
    """The moment in ISO 8601 text, an epoch number or a ROS stamp; None if it holds none.

    With no `unit`, a number's size tells its unit.
    """
    if type(value) is int or type(value) is float:
        moment = _from_epoch(value, unit)
    elif isinstance(value, str):
        moment = _from_text(value.strip(), zone, unit)
    elif isinstance(value, dict):
        moment = _from_ros(value)
    elif isinstance(value, datetime):
        moment = from_datetime(value if value.tzinfo else value.replace(tzinfo=zone))
    else:
        return None
    return moment if moment is not None and EARLIEST <= moment < NEVER else None


def parse_time(value: object, zone: tzinfo = UTC) -> int:
    """As `read_time`, for a time that a user typed."""
    moment = read_time(value, zone)
    if moment is None:
        raise InputError(f'"{value}" is not a time. Write it as 2026-01-05T10:00:00Z, or in epoch seconds.')
    return moment


def read_times(values: Sequence[Any], zone: tzinfo = UTC, unit: str = "") -> list[int] | None:
    """`read_time` for a whole column, several times as fast. None unless it is in one plain spelling."""
    try:
        times = _from_texts(values, zone) if type(values[0]) is str else _from_epochs(values, unit)
    except (ValueError, TypeError, OverflowError):
        return None
    return times if times and min(times) >= 0 and max(times) < NEVER else None


def _from_texts(texts: Sequence[str], zone: tzinfo) -> list[int] | None:
    moments = list(map(datetime.fromisoformat, texts))
    # Digits alone may be an epoch number, and a date alone may have its time of day beside it.
    if moments[0].tzinfo is None and (str(zone) != "UTC" or not all(map(contains, texts, repeat(":")))):
        return None
    spans = map(sub, moments, repeat(_EPOCH if moments[0].tzinfo else _EPOCH.replace(tzinfo=None)))
    times = [span.days * DAY + span.seconds * SECOND + span.microseconds * MICROSECOND for span in spans]
    if max(map(len, texts)) > 26 and _SEVEN_DECIMALS in " ".join(texts).encode().translate(_AS_ZEROS):
        return list(map(add, times, map(nanoseconds_in, texts)))
    return times


def _from_epochs(numbers: Sequence[Any], unit: str) -> list[int] | None:
    kinds = set(map(type, numbers))
    if not kinds <= {int, float}:
        return None
    length = TIME_UNITS.get(unit) or _unit_by_size(max(numbers))
    if not unit and _unit_by_size(min(numbers)) != length:
        return None
    scale = length / MICROSECOND
    if kinds == {float}:
        return [floor(number * scale + 0.5) * 1000 for number in numbers]
    return [n * length if type(n) is int else floor(n * scale + 0.5) * 1000 for n in numbers]


def _unit_by_size(size: float) -> int:
    return SECOND if size < 1e11 else MILLISECOND if size < 1e14 else MICROSECOND if size < 1e17 else 1


def _from_epoch(number: float, unit: str) -> int | None:
    if not abs(number) < 1e19:
        return None
    length = TIME_UNITS.get(unit) or _unit_by_size(abs(number))
    if type(number) is int:
        return number * length
    # A float holds today's time to about a microsecond; the digits past that are noise.
    return floor(number * (length / MICROSECOND) + 0.5) * MICROSECOND


def _from_text(text: str, zone: tzinfo, unit: str) -> int | None:
    if (unit or len(text) != 8) and _NUMBER.fullmatch(text):  # eight digits are a date, such as 20260105
        return _from_epoch(float(text) if "." in text else int(text), unit)
    text, is_midnight = _MIDNIGHT.subn("00", text) if "24:00" in text else (text, 0)
    try:
        moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z")) + timedelta(days=is_midnight)
    except (ValueError, OverflowError):
        return None
    beyond = nanoseconds_in(text) if len(text) > 26 else 0
    return from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone)) + beyond


def nanoseconds_in(text: str) -> int:
    """What an ISO 8601 time has past the six decimals that Python keeps."""
    found = _NANOSECONDS.search(text)
    return int(found[1].ljust(3, "0")) if found else 0


def _from_ros(stamp: dict[str, object]) -> int | None:
    seconds = stamp.get("sec", stamp.get("secs"))
    nanoseconds = stamp.get("nanosec", stamp.get("nsecs", 0))
    if type(seconds) is int and type(nanoseconds) is int:
        return seconds * SECOND + nanoseconds
    return None


def from_datetime(moment: datetime) -> int:
    since = moment - _EPOCH
    return since.days * DAY + since.seconds * SECOND + since.microseconds * MICROSECOND


def to_datetime(moment: int) -> datetime:
    return _EPOCH + timedelta(microseconds=moment // MICROSECOND)


def to_iso(moment: int) -> str:
    """RFC 3339 in UTC, with only as many decimals as it needs."""
    seconds, fraction = divmod(moment, SECOND)
    whole = _iso_second(seconds)
    return f"{whole}.{fraction:09d}".rstrip("0") + "Z" if fraction else f"{whole}Z"


@lru_cache(maxsize=64)
def _iso_second(seconds: int) -> str:
    return to_datetime(seconds * SECOND).isoformat()[:19]


def parse_duration(value: object) -> int:
    """Reads `500ms`, `30s`, `1h30m`, `2d`, a number of seconds, or a timedelta."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    text = f"{value:.9f}" if isinstance(value, float) else str(value).strip().lower()
    if _NUMBER.fullmatch(text):
        length = int(Decimal(text) * SECOND)
    elif text and not _DURATION_PART.sub("", text):
        length = sum(int(Decimal(count) * _UNITS[unit]) for count, unit in _DURATION_PART.findall(text))
    else:
        raise InputError(f'"{value}" is not a duration. Write it as 500ms, 30s, 5m, 1h30m or 2d.')
    if not 0 <= length <= MAX_DURATION:
        raise InputError(f'"{value}" is out of range: a duration is between 0 and 100 years.')
    return length


def format_duration(length: int) -> str:
    """The shortest spelling that `parse_duration` reads back."""
    parts = []
    for unit in ("d", "h", "m", "s"):
        count, length = divmod(length, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    if length:
        parts.append(f"{Decimal(length) / MILLISECOND:f}ms")
    return "".join(parts) or "0s"
