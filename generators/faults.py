"""A fault to inject: what goes wrong, on which devices, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from telemetry.fields import FieldRef, path_steps
from telemetry.topic_names import pulsar_name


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
    derived: frozenset[str] = frozenset()  # columns that expressions work out from the field
    size: float = 0
    value: Any = None  # where it is stuck; None for the value that it had
    delay: int = 0
    grace: int = 0  # how long after its end an event still counts as catching it

    def changes(self, ref: FieldRef) -> bool:
        if ref.topic_key != pulsar_name(self.topic):
            return False
        if not self.field:
            return True
        read = path_steps(ref.field)
        paths = map(path_steps, (self.field, *self.derived))
        return any(path[: len(read)] == read[: len(path)] for path in paths)

    def starts_before(self, end: int) -> range:
        return range(self.start, end if self.every else min(end, self.start + 1), self.every or 1)

    def last_start(self, elapsed: int) -> int | None:
        """When it last began, at or before `elapsed`."""
        starts = self.starts_before(elapsed + 1)
        return starts[-1] if starts else None
