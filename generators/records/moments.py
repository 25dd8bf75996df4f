"""A Start Time or an End Time."""

import re
from dataclasses import dataclass

from generators.settings import Settings, shown, under
from infrastructure.errors import InputError
from infrastructure.times import MILLISECOND, parse_duration, parse_time, read_time

_NOW = re.compile(r"(?:now(?:\(\))?|\$\{ *time:now\(\) *\}) *(?:([+-])(.+))?", re.IGNORECASE)
# A record's time is in epoch milliseconds, which before this would be read as seconds.
EARLIEST_RECORD = parse_time("1974-01-01T00:00:00Z")


@dataclass(frozen=True, slots=True)
class Moment:
    offset: int = 0
    from_now: bool = True

    def at(self, now: int) -> int:
        return self.offset + (now if self.from_now else 0)


def read_moment(settings: Settings, name: str) -> Moment:
    given = settings.get(name)
    if given is None:
        return Moment()
    with under(name):
        if isinstance(given, str) and (relative := _NOW.fullmatch(given.strip())):
            return Moment(int(f"{relative[1]}1") * parse_duration(relative[2]) if relative[1] else 0)
        if (moment := read_time(given)) is None:
            raise InputError(
                f"{shown(given)} is not a time. Write it as 2019-08-26T00:00:00+08:00, now-1h or ${{time:now()}}."
            )
        if moment < EARLIEST_RECORD:
            raise InputError("A record's time is in 1974 or later.")
        return Moment(moment, from_now=False)


def read_period(settings: Settings, name: str) -> int:
    settings.require(name)
    length = settings.duration(name)
    if not length or length % MILLISECOND:
        raise InputError("This is a whole number of milliseconds, and at least 1ms.", name)
    return length
