"""The stretch of time that a page's charts show."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.http import QueryDict

from infrastructure.errors import InputError
from infrastructure.times import (
    DAY,
    HOUR,
    MILLISECOND,
    SECOND,
    format_duration,
    parse_duration,
    parse_time,
    to_iso,
)
from infrastructure.user_zone import parse_moment

PARAMETERS = ("last", "from", "to")
CHOICES = {name: parse_duration(name) for name in ("5m", "15m", "1h", "6h", "24h", "7d", "30d")}
# Both databases and Python's datetime hold these, with room for the longest choice.
_EARLIEST, _LATEST = parse_time("1700-01-01"), parse_time("2250-01-01")


@dataclass(frozen=True, slots=True)
class Period:
    start: int
    end: int
    choice: str = ""  # empty if `from` and `to` gave it
    is_shifted: bool = False  # it ends at the latest data, because there is none up to now
    mistake: str = ""
    usual: int = 0  # a length that is offered too

    own_parameters = (*PARAMETERS, "part")

    @property
    def choices(self) -> list[str]:
        return [_named(length) for length in sorted({*CHOICES.values(), self.usual} - {0})]

    @property
    def as_interval(self) -> str:
        return f"{to_iso(self.start)}/{to_iso(self.end)}"

    @property
    def moves(self) -> list[tuple[str, str, str, str]]:
        """Each one's label and icon, and the times that it leads to."""
        start, end = (time - time % MILLISECOND for time in (self.start, self.end))
        half = (end - start) // MILLISECOND // 2 * MILLISECOND
        return [
            ("Earlier", "chevron_left", to_iso(start - half), to_iso(end - half)),
            ("Zoom out", "zoom_out", to_iso(start - half), to_iso(end + half)),
            ("Later", "chevron_right", to_iso(start + half), to_iso(end + half)),
        ]


def length_in(query: QueryDict) -> int:
    """That of `last`; 0 if it gives none."""
    with suppress(InputError):
        return max(parse_duration(query.get("last", "")), SECOND)
    return 0


def _named(length: int) -> str:
    return "24h" if length == DAY else format_duration(length)


def period_of(query: QueryDict, latest_times: Sequence[int], usual: int = 0) -> Period:
    """From `last`, or `from` and `to`. By default it is `usual`, or fits `latest_times`, whose first arrived last."""
    mistake = ""
    try:
        if query.get("from") or query.get("to"):
            return _between(*_ends(query, usual), usual)
    except InputError as error:
        mistake = error.message
    end, length = time.time_ns(), length_in(query) or usual
    reach = length or DAY
    is_shifted = bool(latest_times) and not any(end - reach <= at <= end for at in latest_times)
    if is_shifted:
        end = min(max(latest_times[0], _EARLIEST + length), _LATEST)
    if not length:
        needed = min(max((end - at for at in latest_times), default=0), DAY)
        length = next(length for length in CHOICES.values() if length >= needed)
    end += length // 100 if is_shifted else 0
    return Period(end - length, end, _named(length), is_shifted, mistake, usual)


def _ends(query: QueryDict, usual: int) -> tuple[int, int]:
    """With only `from`, it runs until now. With only `to`, it has the usual length."""
    start, end = (parse_moment(text) if (text := query.get(name)) else None for name in ("from", "to"))
    if end is None:
        end = start + length if start is not None and (length := length_in(query)) else time.time_ns()
    return end - (length_in(query) or usual or HOUR) if start is None else start, end


def _between(start: int, end: int, usual: int) -> Period:
    if not _EARLIEST <= start < end <= _LATEST:
        raise InputError("A period must end after it starts, and lie between the years 1700 and 2250.")
    return Period(start, max(end, start + SECOND // 100), usual=usual)
