"""What an edit does to the past: the saved rule's firings against the draft's, on the same messages."""

from collections import defaultdict, deque
from dataclasses import dataclass

from infrastructure.times import NEVER
from workbench.replay.run import Firing

SAME, NEW, GONE, MOVED = "same", "new", "gone", "moved"


@dataclass(frozen=True, slots=True)
class Change:
    kind: str
    firing: Firing
    was: Firing | None = None  # the saved rule's, unless it is new


def changes_between(before: list[Firing], after: list[Firing]) -> list[Change]:
    """In order of firing. An episode that overlaps one of the saved rule's has moved; it is not new."""
    alike: dict[tuple[object, ...], deque[Firing]] = defaultdict(deque)
    for firing in before:
        alike[_times(firing)].append(firing)
    changes, unmatched = [], []
    for firing in after:
        if twins := alike.get(_times(firing)):
            changes.append(Change(SAME, firing, twins.popleft()))
        else:
            unmatched.append(firing)

    waiting: dict[str | None, deque[Firing]] = defaultdict(deque)
    for firing in sorted((one for twins in alike.values() for one in twins), key=lambda one: one.fired):
        waiting[firing.device].append(firing)
    gone = []
    for firing in unmatched:
        old = waiting[firing.device]
        while old and _end(old[0]) < firing.start:
            gone.append(old.popleft())
        overlaps = old and old[0].start <= _end(firing)
        changes.append(Change(MOVED, firing, old.popleft()) if overlaps else Change(NEW, firing))
    gone += [firing for old in waiting.values() for firing in old]
    changes += [Change(GONE, firing, firing) for firing in gone]
    return sorted(changes, key=lambda change: change.firing.fired)


def _times(firing: Firing) -> tuple[object, ...]:
    return firing.device, firing.start, firing.fired, firing.end


def _end(firing: Firing) -> int:
    return NEVER if firing.end is None else firing.end
