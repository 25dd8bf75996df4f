"""The time as retention believes it. A clock that is years ahead for a while must not expire all history."""

import time

from infrastructure.times import HOUR
from telemetry.models import Counter

# Stored, so that a worker that starts with a wrong clock doubts it too.
BELIEVED, DOUBTED_FOR = "retention clock", "retention clock doubted for"


def believed_time() -> int:
    """What history's retention last read, for others that expire things. 0 before its first run."""
    return min(Counter.read(BELIEVED), time.time_ns())


class DoubtedClock:
    """It follows a jump ahead only once a worker has run for an hour with it."""

    def __init__(self) -> None:
        self._last_read: int | None = None  # on the monotonic clock

    def now(self) -> int:
        wall, steady = time.time_ns(), time.monotonic_ns()
        elapsed = 0 if self._last_read is None else steady - self._last_read
        self._last_read = steady
        last, doubted_for = Counter.read(BELIEVED), Counter.read(DOUBTED_FOR) + elapsed
        if last and wall > last + elapsed + HOUR and doubted_for < HOUR:
            believed = last + elapsed
        else:
            believed, doubted_for = wall, 0
        Counter.store({BELIEVED: believed, DOUBTED_FOR: doubted_for})
        return believed
