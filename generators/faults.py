"""A fault to inject: what goes wrong, on which devices, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

FAULT_KINDS = ("spike", "drift", "stuck", "dropout", "late", "duplicate")


@dataclass(frozen=True, slots=True)
class Fault:
    name: str
    kind: str
    topic: str
    devices: Sequence[str]  # empty where the generator has no fleet
    start: int  # after the run's start
    length: int
    every: int = 0  # from one start to the next; 0 for once
    field: str = ""
    size: float = 0
    value: Any = None  # where it is stuck; None for the value that it had
    delay: int = 0
    grace: int = 0  # how long after its end an event still counts as catching it

    def starts_before(self, end: int) -> range:
        return range(self.start, end if self.every else min(end, self.start + 1), self.every or 1)

    def last_start(self, elapsed: int) -> int | None:
        """When it last began, at or before `elapsed`."""
        starts = self.starts_before(elapsed + 1)
        return starts[-1] if starts else None
