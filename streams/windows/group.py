"""One group of a stream: its clock and its open windows."""

from typing import Any

from infrastructure.times import EARLIEST, NEVER
from streams.effects import Key
from streams.windows.window import Window
from telemetry.messages import Series

NO_CLOCK = EARLIEST  # all its points so far came from the future


class Group:
    """Its clock reads `newest`, plus the arrival time since `heard`."""

    __slots__ = ("closed_to", "closes_at", "due", "heard", "key", "newest", "series", "starts", "windows")

    def __init__(self, key: Key, closed_to: int) -> None:
        self.key = key
        self.newest = NO_CLOCK
        self.heard = 0
        self.closed_to = closed_to  # no window that starts before this opens again
        self.windows: dict[int, Window] = {}  # by start
        self.starts: list[int] = []  # the same, as a heap
        self.closes_at = NEVER  # on its own clock, of the first of them
        self.due = NEVER  # of its timer
        self.series: Series | None = None  # of its rows, once there was one

    def save(self) -> list[Any]:
        return [self.newest, self.heard, self.closed_to, self.starts[0] if self.starts else None]

    def load(self, saved: list[Any]) -> None:
        """Leaves `starts` for the caller to fill, once all is loaded."""
        self.newest, self.heard, self.closed_to, first_open = saved
        for start in [start for start in self.windows if first_open is None or start < first_open]:
            del self.windows[start]
