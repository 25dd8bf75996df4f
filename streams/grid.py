"""Where the windows of `GROUP BY time()` start and end, in UTC or in the zone of `tz()`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from infrastructure.time_zones import first_reached, utc_offset
from infrastructure.times import HOUR, SECOND

_ONE_SECOND = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Grid:
    """Windows are numbered. One starts when the local clock first reaches a multiple of the length."""

    length: int
    offset: int = 0
    zone: ZoneInfo | None = None

    def start(self, number: int) -> int:
        local = number * self.length + self.offset
        return first_reached(self.zone, local) if self.zone else local

    def number(self, time: int) -> int:
        if not self.zone:
            return (time - self.offset) // self.length
        number = (time + utc_offset(self.zone, time // SECOND) * SECOND - self.offset) // self.length
        while self.start(number + 1) <= time:  # the clock was put back across a border
            number += 1
        return number

    def bounds(self, time: int) -> tuple[int, int]:
        number = self.number(time)
        return self.start(number), self.start(number + 1)


def grid_of(length: int, offset: int, timezone: str | None) -> Grid:
    """Windows of up to an hour keep their length, so the hour that a clock repeats has windows of its own."""
    if not timezone:
        return Grid(length, offset)
    zone = ZoneInfo(timezone)
    if length > HOUR:
        return Grid(length, offset, zone)
    any_day = datetime(2026, 1, 1, tzinfo=zone)  # a fixed one, so that windows never move
    standard = (any_day.utcoffset() or timedelta()) - (any_day.dst() or timedelta())
    return Grid(length, (offset - standard // _ONE_SECOND * SECOND) % length)
