"""Replays run inside the web server, so few may run at once, and none for long."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from telemetry.messages import Batch, OutageMark

MAX_AT_ONCE = 2  # in each process
MAX_SECONDS = 8.0
MAX_STEP_SIZE = 256  # messages between two looks at the clock
SLOW_STEP_SECONDS = 0.05

_places = threading.BoundedSemaphore(MAX_AT_ONCE)


class BusyError(Exception):
    message = "Other replays are running. Try again in a few seconds."


class Budget:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.stopped_by = ""  # the limit that was reached, such as "8 seconds"
        self._deadline = time.monotonic() + seconds

    @property
    def is_spent(self) -> bool:
        if not self.stopped_by and time.monotonic() > self._deadline:
            self.stopped_by = f"{self.seconds:g} seconds"
        return bool(self.stopped_by)

    def limit(self, count: int, most: int, noun: str) -> None:
        if count > most and not self.stopped_by:
            self.stopped_by = f"{most:,} {noun}"

    def in_steps(self, items: Iterable[Batch | OutageMark]) -> Iterator[Batch | OutageMark]:
        """Ends when the budget is spent. Steps stay small while the rule is slow to evaluate."""
        size = 1
        for item in items:
            if isinstance(item, OutageMark):
                yield item
                continue
            start = 0
            while start < len(item.payloads):
                if self.is_spent:
                    return
                began, stop = time.monotonic(), min(start + size, len(item.payloads))
                yield item.part(start, stop)
                is_slow = time.monotonic() - began > SLOW_STEP_SECONDS
                size = max(1, size // 4) if is_slow else min(MAX_STEP_SIZE, size + stop - start)
                start = stop


@contextmanager
def replay_budget() -> Iterator[Budget]:
    """Raises BusyError at once, since a request that waited would hold one of the server's threads."""
    if not _places.acquire(blocking=False):
        raise BusyError
    try:
        yield Budget(MAX_SECONDS)
    finally:
        _places.release()
