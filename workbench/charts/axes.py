"""Where ticks go, and how they are spelled."""

from dataclasses import dataclass
from math import ceil, floor, log10

from infrastructure.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, to_datetime

MAX_TIME_TICKS = 8
_TIME_STEPS = [
    *(count * MILLISECOND for count in (1, 2, 5, 10, 20, 50, 100, 200, 500)),
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 4, 7, 14, 30, 61, 91, 183, 365, 1826, 3652, 36524)),
]
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True, slots=True)
class TimeAxis:
    start: int
    end: int

    def place(self, time: int) -> float:
        """From 0 at the left to 100 at the right."""
        return round(min(100, max(0, (time - self.start) / (self.end - self.start) * 100)), 2)

    def ticks(self) -> list[tuple[float, str]]:
        step = next(step for step in _TIME_STEPS if (self.end - self.start) / step <= MAX_TIME_TICKS)
        times = range(-(-self.start // step) * step, self.end + 1, step)
        return [(self.place(time), _time_label(time, step)) for time in times]

    def caption(self) -> str:
        start, end = to_datetime(self.start), to_datetime(self.end)
        clock = "%H:%M:%S" if self.end - self.start < HOUR else "%H:%M"
        day = "" if start.date() == end.date() else f"{end:%Y-%m-%d} "
        return f"{start:%Y-%m-%d} {start:{clock}} to {day}{end:{clock}} UTC"


def _time_label(time: int, step: int) -> str:
    moment = to_datetime(time)
    if step >= 30 * DAY:
        return f"{moment:%Y-%m-%d}"
    if time % DAY == 0 and step >= MINUTE:
        return f"{moment:%b} {moment.day}"
    if step >= SECOND:
        return f"{moment:%H:%M}" if step >= MINUTE else f"{moment:%H:%M:%S}"
    return f"{moment:%M:%S.%f}"[:-3]


class ValueAxis:
    def __init__(self, low: float, high: float) -> None:
        size = max(abs(low), abs(high))
        if high - low <= max(size * 1e-12, 1e-300):
            margin = size / 10 if size > 1e-290 else 1
            low, high = low - margin, high + margin
        margin = (high - low) / 16
        self.low, self.high = low - margin, high + margin
        power = 10.0 ** floor(log10((self.high - self.low) / 5))
        self.step = next(n * power for n in (1, 2, 5, 10, 20) if (self.high - self.low) / (n * power) <= 5.5)

    def place(self, value: float) -> float:
        """From 0 at the top to 100 at the bottom."""
        return round((self.high - value) / (self.high - self.low) * 100, 2)

    def ticks(self) -> list[tuple[float, str]]:
        counts = range(ceil(self.low / self.step), floor(self.high / self.step) + 1)
        return [(self.place(count * self.step), self._label(count * self.step)) for count in counts]

    def _label(self, value: float) -> str:
        size = max(abs(self.low), abs(self.high))
        if not value:
            return "0"
        if size >= 1e15 or size < 1e-4:
            return f"{value:.{max(1, ceil(log10(size / self.step)) + 1)}g}"
        for unit, prefix in _PREFIXES:
            if size >= max(unit, 1e4) and self.step >= unit / 10:
                return f"{value / unit:g}{prefix}"
        return f"{value:.{max(0, -floor(log10(self.step)))}f}"
