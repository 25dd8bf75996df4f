"""The stretch of time that a page's charts show."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from django.http import QueryDict

from infrastructure.errors import InputError
from infrastructure.times import DAY, SECOND, parse_duration, parse_time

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

    @property
    def choices(self) -> list[str]:
        return list(CHOICES)


def period_of(query: QueryDict, latest_times: Sequence[int]) -> Period:
    """From `last`, or `from` and `to`. By default it fits `latest_times`, whose first arrived last."""
    mistake = ""
    try:
        if query.get("from") or query.get("to"):
            return _between(parse_time(query.get("from", "")), parse_time(query.get("to", "")))
    except InputError as error:
        mistake = error.message
    end, choice = time.time_ns(), query.get("last", "")
    reach = CHOICES.get(choice, DAY)
    is_shifted = bool(latest_times) and not any(end - reach <= at <= end for at in latest_times)
    if is_shifted:
        end = min(max(latest_times[0], _EARLIEST), _LATEST)
    if choice not in CHOICES:
        needed = min(max((end - at for at in latest_times), default=0), DAY)
        choice = next(name for name, length in CHOICES.items() if length >= needed)
    end += CHOICES[choice] // 100 if is_shifted else 0
    return Period(end - CHOICES[choice], end, choice, is_shifted, mistake)


def _between(start: int, end: int) -> Period:
    if not _EARLIEST <= start < end <= _LATEST:
        raise InputError("A period must end after it starts, and lie between the years 1700 and 2250.")
    return Period(start, max(end, start + SECOND // 100))
