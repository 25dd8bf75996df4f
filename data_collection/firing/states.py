"""What triggers remember of each device, and their timers."""

import heapq
from dataclasses import dataclass, field, fields
from typing import Any

from infrastructure.times import EARLIEST, NEVER

MAX_SPANS = 20


@dataclass(slots=True)
class TriggerState:
    """Times are on the device's clock, but for a silence, where they are on the arrival clock.

    It is pending while it has `since` and is not open.
    """

    since: int | None = None  # when the condition turned true
    is_open: bool = False
    event_id: int | None = None
    event_fired: int = 0  # as the event has it, even after the device's clock is set back
    clearing: int | None = None  # since when an open event has been clear
    fired: int | None = None  # the last firing, for the cooldown
    fired_late: int | None = None  # the last one for a late message
    counted: list[int] = field(default_factory=list)  # true evaluations, towards `count`
    overrides: dict[str, Any] = field(default_factory=dict)  # from the message that began a hold
    depth: int = 0
    checked: int = EARLIEST  # up to when values have been checked against `max_age`
    values: dict[str, Any] = field(default_factory=dict)  # of a late episode when it fired, by /topic.field
    woke: int = EARLIEST  # the last moment at which a window had it evaluated
    waits: dict[str, list[Any]] = field(default_factory=dict)  # of `expect`
    answers: dict[str, int] = field(default_factory=dict)  # recent ones: each serves a command sent by then
    unclaimed: dict[str, int] = field(default_factory=dict)  # when those arrived for which nothing waited
    commanded: list[int] = field(default_factory=list)  # the last command's own time, and its arrival
    level: str = ""  # of the open event, if the trigger has `levels`
    event: dict[str, Any] = field(default_factory=dict)  # what requested data needs of it at its end
    # Up to when the borders of schedules have been evaluated, and the device's newest time then.
    border: list[int] = field(default_factory=list)

    def shift(self, jump: int) -> None:
        for name in ("since", "clearing", "fired", "fired_late", "checked"):
            if (moment := getattr(self, name)) is not None:
                setattr(self, name, max(EARLIEST, moment + jump))
        self.woke = self.woke if self.woke == EARLIEST else max(EARLIEST, self.woke + jump)
        self.waits = {
            name: [max(EARLIEST, start + jump), *rest] for name, (start, *rest) in self.waits.items()
        }
        self.answers = {name: max(EARLIEST, until + jump) for name, until in self.answers.items()}
        self.counted = [max(EARLIEST, moment + jump) for moment in self.counted]
        self.border, self.commanded = [], []

    def saved(self) -> dict[str, Any]:
        return {name: value for name, usual in _DEFAULTS if (value := getattr(self, name)) != usual}


AT_REST = TriggerState()
_DEFAULTS = [(one.name, getattr(AT_REST, one.name)) for one in fields(TriggerState)]


@dataclass(slots=True)
class DeviceTriggers:
    """The triggers that are not at rest for one device. In the masks, each trigger has a bit."""

    states: dict[str, TriggerState] = field(default_factory=dict)  # by trigger key
    holding: int = 0  # a true result changes nothing for these, and a false one does
    opened: int = 0
    timed: int = 0  # these wait for a moment or a message, and so see every message

    def with_timed(self, timed: int) -> "DeviceTriggers":
        return DeviceTriggers(self.states, self.holding, self.opened, timed)


IDLE = DeviceTriggers()


class TriggerStates:
    def __init__(self) -> None:
        self.by_device: dict[str | None, DeviceTriggers] = {}
        self._changed: set[tuple[str, str | None]] = set()

    def get(self, key: str, device: str | None) -> TriggerState:
        """Only for reading: it may be AT_REST."""
        return self.by_device.get(device, IDLE).states.get(key, AT_REST)

    def edit(self, key: str, device: str | None) -> TriggerState:
        """Call `mark` once it is changed."""
        self._changed.add((key, device))
        states = (self.by_device.get(device) or self.by_device.setdefault(device, DeviceTriggers())).states
        return states.get(key) or states.setdefault(key, TriggerState())

    def drop(self, key: str, device: str | None) -> None:
        self._changed.add((key, device))
        states = self.by_device[device].states
        del states[key]
        if not states:
            del self.by_device[device]

    def mark(self, device: str | None, bit: int, holding: bool, opened: bool, timed: bool) -> None:
        if active := self.by_device.get(device):
            active.holding = active.holding | bit if holding else active.holding & ~bit
            active.opened = active.opened | bit if opened else active.opened & ~bit
            active.timed = active.timed | bit if timed else active.timed & ~bit

    def unmark_all(self) -> list[tuple[str, str | None]]:
        """For when the bits are given out anew. Returns each trigger key and device, in a fixed order."""
        for active in self.by_device.values():
            active.holding = active.opened = active.timed = 0
        found = [(key, device) for device, active in self.by_device.items() for key in active.states]
        return sorted(found, key=lambda pair: (pair[0], pair[1] or ""))

    def take_changes(self) -> dict[str, dict[str, Any] | None]:
        changed, self._changed = self._changed, set()
        return {
            f"{key} {device or ''}": None if (state := self.get(key, device)) is AT_REST else state.saved()
            for key, device in changed
        }

    def restore(self, saved: dict[str, dict[str, Any]]) -> None:
        for name, state in saved.items():
            key, _, device = name.partition(" ")
            self.by_device.setdefault(device or None, DeviceTriggers()).states[key] = TriggerState(**state)


class Spans:
    """When each trigger's past events lasted, for each device, so that late readings repeat none of them."""

    def __init__(self) -> None:
        self.by_name: dict[str, list[list[int]]] = {}
        self._changed: set[str] = set()

    def add(self, key: str, device: str | None, start: int, end: int) -> None:
        self._changed.add(name := f"{key} {device or ''}")
        spans = self.by_name.setdefault(name, [])
        spans.append([max(start, EARLIEST), min(max(end, start + 1), NEVER)])
        if len(spans) > MAX_SPANS:  # the oldest two become one, which errs towards repeating nothing
            spans.sort()
            spans[:2] = [[spans[0][0], max(spans[0][1], spans[1][1])]]

    def overlap(self, key: str, device: str | None, start: int, end: int) -> bool:
        return any(
            start < last and first < end for first, last in self.by_name.get(f"{key} {device or ''}", ())
        )

    def forget(self, keys: set[str]) -> None:
        for name in [name for name in self.by_name if name.partition(" ")[0] in keys] if keys else ():
            del self.by_name[name]
            self._changed.add(name)

    def take_changes(self) -> dict[str, list[list[int]] | None]:
        changed, self._changed = self._changed, set()
        return {name: self.by_name.get(name) for name in changed}

    def restore(self, saved: dict[str, list[list[int]]]) -> None:
        self.by_name = dict(saved)


class Timers:
    """One for each owner and device. A timer only ever moves earlier: when it is due, its owner checks and may set
    it again. Those that are due together come in the order of their keys, so a restart changes no order."""

    def __init__(self) -> None:
        self.next_due, self.last_due = NEVER, EARLIEST
        self._due: dict[tuple[str, str], int] = {}
        self._heap: list[tuple[int, tuple[str, str]]] = []

    def set(self, owner: str, device: str | None, due: int) -> None:
        key = owner, device or ""
        if due < self._due.get(key, NEVER):
            self._due[key] = due
            heapq.heappush(self._heap, (due, key))
            if len(self._heap) > 2 * len(self._due) + 1000:
                self._heap = sorted((due, key) for key, due in self._due.items())
            self.next_due = self._heap[0][0]

    def pop(self) -> tuple[str, str | None]:
        heap = self._heap
        self.last_due, key = heapq.heappop(heap)
        del self._due[key]
        while heap and self._due.get(heap[0][1]) != heap[0][0]:
            heapq.heappop(heap)
        self.next_due = heap[0][0] if heap else NEVER
        return key[0], key[1] or None
