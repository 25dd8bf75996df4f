"""Times of the week on a local clock, such as office hours."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from infrastructure.errors import InputError, suggestion
from infrastructure.time_zones import first_reached, read_time_zone, utc_offset
from infrastructure.times import DAY, HOUR, MINUTE, NEVER, SECOND

MAX_TIMES = 100
MAX_TIME_LENGTH = 200
WEEK = 7 * DAY
_FIRST_MONDAY = 4 * DAY  # of the epoch
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = "[0-9]{1,2}[:.][0-9]{2}"
_ACROSS_DAYS = re.compile(rf"([a-z]+) ({_CLOCK})-([a-z]+) ({_CLOCK})")
_ON_DAYS = re.compile(rf"([a-z][a-z,-]*)? ?((?:{_CLOCK}-{_CLOCK}(?:,|$))*)")
_EXAMPLES = '"Mon-Fri 08:00-17:00", "Sat,Sun", "22:00-06:00" or "Fri 17:00-Mon 08:00"'


@dataclass(frozen=True, slots=True)
class ScheduleTimes:
    """A period holds its start, and not its end.

    Each happens when the local clock first reaches it. So the hour that a clock repeats starts nothing
    again, and a time that it skips is reached by the jump.
    """

    name: str
    timezone: str
    times: tuple[str, ...]
    _zone: ZoneInfo = field(init=False, compare=False, repr=False)
    # From Monday's midnight: a start, its end, the next start, and so on.
    _borders: tuple[int, ...] = field(init=False, compare=False, repr=False)
    # The last answer, since most times are near the one before: from, until, and whether that is inside.
    _recent: tuple[int, int, bool] = field(init=False, compare=False, repr=False, default=(0, 0, False))

    def __post_init__(self) -> None:
        object.__setattr__(self, "_zone", read_time_zone(self.timezone))
        if not 0 < len(self.times) <= MAX_TIMES:
            raise InputError(f"Give between 1 and {MAX_TIMES} times, such as {_EXAMPLES}.", "times")
        periods: list[tuple[int, int]] = []
        for number, text in enumerate(self.times):
            try:
                periods += _periods(text)
            except InputError as mistake:
                raise mistake.under("times", number) from None
        object.__setattr__(self, "_borders", _merged(periods))

    def contains(self, time: int) -> bool:
        return self._stretch_from(time)[2]

    def next_border(self, time: int) -> int:
        """The first moment after `time` at which `contains` changes; NEVER if it holds all week."""
        return self._stretch_from(time)[1]

    def _stretch_from(self, time: int) -> tuple[int, int, bool]:
        if (recent := self._recent)[0] <= time < recent[1]:
            return recent
        if self._borders == (0, WEEK):
            return time, NEVER, True
        number = self._last_passed(time) + 1
        # Two at one moment undo each other: at the end of the week, or in a skipped hour.
        while self._moment(number) == self._moment(number + 1):
            number += 2
        recent = time, min(self._moment(number), NEVER), number % 2 == 1
        object.__setattr__(self, "_recent", recent)
        return recent

    def _moment(self, number: int) -> int:
        """The borders of all weeks are numbered, and the even ones are starts."""
        week, index = divmod(number, len(self._borders))
        return first_reached(self._zone, _FIRST_MONDAY + week * WEEK + self._borders[index])

    def _last_passed(self, time: int) -> int:
        local = time + utc_offset(self._zone, time // SECOND) * SECOND
        week, into = divmod(local - _FIRST_MONDAY, WEEK)
        number = week * len(self._borders) + bisect_right(self._borders, into) - 1
        while self._moment(number + 1) <= time:  # the clock was put back across a border
            number += 1
        return number


def _periods(text: str) -> list[tuple[int, int]]:
    """Each as its start from Monday's midnight, and its length."""
    if not isinstance(text, str) or len(text) > MAX_TIME_LENGTH:
        raise InputError(f"A time is text of at most {MAX_TIME_LENGTH} characters, such as {_EXAMPLES}.")
    tidy = re.sub(" ?([,-]) ?", r"\1", re.sub("[\u2013\u2014]| to ", "-", " ".join(text.lower().split())))
    if found := _ACROSS_DAYS.fullmatch(tidy):
        start, end = (_day(found[at]) * DAY + _time_of_day(found[at + 1]) for at in (1, 3))
        return [(start, (end - start) % WEEK or WEEK)]
    if not (tidy and (found := _ON_DAYS.fullmatch(tidy))):
        raise InputError(f'"{text}" is not a time of the week. Write it as {_EXAMPLES}.')
    hours = [tuple(map(_time_of_day, one.split("-"))) for one in found[2].split(",") if one] or [(0, DAY)]
    days = list(_days(found[1] or "mon-sun"))
    return [(day * DAY + start, (end - start) % DAY or DAY) for day in days for start, end in hours]


def _days(text: str) -> Iterator[int]:
    for part in filter(None, text.split(",")):
        first, dash, last = part.partition("-")
        start = _day(first)
        yield from range(start, start + (_day(last if dash else first) - start) % 7 + 1)


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) > 1 and name.startswith(word):
            return number
    hint = suggestion(word, [name.title() for name in _DAYS])
    raise InputError(f'"{word}" is not a day.{hint or " Use Mon, Tue, Wed, Thu, Fri, Sat or Sun."}')


def _time_of_day(text: str) -> int:
    hours, minutes = int(text[:-3]), int(text[-2:])
    if minutes > 59 or (hours, minutes) > (24, 0):
        raise InputError(f'"{text}" is not a time of day, from 00:00 to 24:00.')
    return hours * HOUR + minutes * MINUTE


def _merged(periods: list[tuple[int, int]]) -> tuple[int, ...]:
    parts = []
    for start, length in periods:
        start %= WEEK
        parts.append((start, min(start + length, WEEK)))
        if start + length > WEEK:
            parts.append((0, start + length - WEEK))
    borders: list[int] = []
    for start, end in sorted(parts):
        if borders and start <= borders[-1]:
            borders[-1] = max(borders[-1], end)
        else:
            borders += start, end
    return tuple(borders)
