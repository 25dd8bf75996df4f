"""Dates as people and spreadsheets write them, turned into ISO 8601."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from functools import lru_cache

DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"
SERIAL = "serial"
EPOCH = "epoch"
NAMED_FORMATS = (DAY_FIRST, MONTH_FIRST, SERIAL, EPOCH)

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_COMPACT_PATTERNS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M"}  # by the number of digits
_SERIAL_ZERO = datetime.fromisoformat("1899-12-30")
_CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,:](?P<fraction>[0-9]{1,9}))?)?"
    r"\s*(?P<half>[ap]\.?m\.?)?\s*(?P<zone>z|(?:utc|gmt)? ?(?:[-+][0-9]{2}(?::?[0-9]{2})?)?)"
)
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE)
_ADDED_MIDNIGHT = re.compile(r"[T ]0?0:00(:00)?")
_EPOCH_NUMBER = re.compile(r"1[0-9]{9}(?:[0-9]{3}){0,3}(?:[.,][0-9]+)?")
_PART = r"(?:[0-9]{1,4}|[a-z]{3,9})"
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<day>{_PART}[-/., ]{{1,2}}{_PART}[-/., ]{{1,2}}[0-9]{{1,4}})(?:(?:[t_:]|,?\s+){_CLOCK})?",
    re.IGNORECASE,
)


def is_time_of_day(value: object) -> bool:
    return isinstance(value, str) and bool(_TIME_OF_DAY.fullmatch(value))


def is_moment(cell: str) -> bool:
    """Whether a cell spells a date, with a time or not, or an epoch time of this century."""
    return bool(
        _EPOCH_NUMBER.fullmatch(cell.strip()) or respell(cell, DAY_FIRST) or respell(cell, MONTH_FIRST)
    )


def date_alone(value: object) -> str:
    """The date, if it has no time of day or has the midnight that a spreadsheet adds. Otherwise empty."""
    found = _moment(value)
    clock = found and found.string[found.end("day") :]
    return found["day"] if found and (not clock or _ADDED_MIDNIGHT.fullmatch(clock)) else ""


def respell(value: object, time_format: str) -> str | None:
    """The value in ISO 8601, with an offset only if it has one; None if it is no date."""
    if time_format == SERIAL:
        if not isinstance(value, int | float) or not 0 < value < 100_000:
            return None
        return (_SERIAL_ZERO + timedelta(milliseconds=round(value * 86_400_000))).isoformat()
    if "%" in time_format:
        try:
            return datetime.strptime(str(value), time_format).isoformat()  # noqa: DTZ007
        except (ValueError, re.error):
            return None
    found = _moment(value)
    day = found and _day(found["day"], time_format)
    if not found or not day:
        return None
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * found["half"].lower().startswith("p")
    fraction = f".{found['fraction']}" if found["fraction"] else ""
    zone = found["zone"] and (found["zone"].upper().lstrip("UTCGM ") or "Z")
    return f"{day}T{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}{fraction}{zone or ''}"


def needs_order(value: object) -> bool:
    """Whether it is spelled like 01/02/2026, which some read day first and some month first."""
    found = _moment(value)
    return bool(found and not _day(found["day"], "") and respell(value, find_order([value]) or DAY_FIRST))


def compact_pattern(values: Collection[object]) -> str | None:
    """The pattern by which each is a date of this century in digits alone, such as 20260125."""
    if not values or not all(type(value) is int and str(value).startswith("20") for value in values):
        return None
    pattern = _COMPACT_PATTERNS.get(len(str(next(iter(values)))))
    return pattern if pattern and all(respell(value, pattern) for value in values) else None


def find_order(values: Iterable[object]) -> str | None:
    """The order that the first telling date shows; None if no date tells and it matters."""
    matters = False
    for value in values:
        if found := _moment(value):
            readings = {order: _day(found["day"], order) for order in (DAY_FIRST, MONTH_FIRST)}
            possible = [order for order, day in readings.items() if day]
            if len(possible) == 1:
                return possible[0]
            matters = matters or readings[DAY_FIRST] != readings[MONTH_FIRST]
    return None if matters else DAY_FIRST


def _moment(value: object) -> re.Match[str] | None:
    return _MOMENT.fullmatch(value.strip()) if isinstance(value, str) else None


@lru_cache(maxsize=1024)
def _day(text: str, order: str) -> str | None:
    first, second, third = re.split(r"[-/., ]+", text.lower())
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isalpha() or (order == MONTH_FIRST and second.isdigit()):
        month, day, year = first, second, third
    elif second.isalpha() or order == DAY_FIRST or "." in text:  # nobody writes the month first with points
        day, month, year = first, second, third
    else:
        return None
    month = next((str(number) for number, name in enumerate(_MONTHS, 1) if name.startswith(month)), month)
    try:
        pattern = "%y %m %d" if len(year) == 2 else "%Y %m %d"
        return datetime.strptime(f"{year} {month} {day}", pattern).date().isoformat()  # noqa: DTZ007
    except ValueError:
        return None
