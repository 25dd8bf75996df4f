"""What keeps a trigger from firing too often: a daily quota, and a memory of the points that it has fired on."""

from collections import deque
from collections.abc import Collection
from hashlib import blake2b

import orjson

from data_collection.trigger_rule import TriggerRule
from infrastructure.times import DAY

MAX_IN_A_DAY = 5_000_000  # enough for the largest fleet to fall silent twice
MAX_POINTS = 256_000
_BLOCK = 256  # points in a stored record


class Quotas:
    """So that one runaway rule cannot fill the disk. A count restarts at midnight UTC, and with an edit."""

    def __init__(self) -> None:
        self.used: dict[str, list[int]] = {}  # by trigger: the day, its version, and its firings
        self._changed: set[str] = set()

    def take(self, rule: TriggerRule, now: int) -> bool:
        """Counts a firing, if there is room for it."""
        used, day = self.used.get(rule.key), now // DAY
        if used is None or used[0] != day or used[1] != rule.version:
            used = self.used[rule.key] = [day, rule.version, 0]
        if used[2] >= MAX_IN_A_DAY:
            return False
        used[2] += 1
        self._changed.add(rule.key)
        return True

    def keep_only(self, keys: Collection[str]) -> None:
        for key in self.used.keys() - keys:
            del self.used[key]
            self._changed.add(key)

    def take_changes(self) -> dict[str, list[int] | None]:
        changed, self._changed = self._changed, set()
        return {key: self.used.get(key) for key in changed}

    def restore(self, saved: dict[str, list[int]]) -> None:
        self.used = dict(saved)


def spent_version(used: list[int], now: int) -> int | None:
    """From a stored quota: the version of the trigger that has reached today's limit."""
    return used[1] if used[0] == now // DAY and used[2] >= MAX_IN_A_DAY else None


class SeenPoints:
    """The newest points for which an `every` trigger was true, so that a retried write repeats nothing."""

    def __init__(self) -> None:
        self._digests: set[int] = set()
        self._blocks: deque[list[int]] = deque()
        self._first = 0  # the number of the oldest block
        self._changed: set[int] = set()

    def is_new(self, point: object) -> bool:
        digest = int.from_bytes(blake2b(orjson.dumps(point), digest_size=8).digest())
        if digest in self._digests:
            return False
        if not self._blocks or len(self._blocks[-1]) == _BLOCK:
            self._blocks.append([])
        if len(self._blocks) > MAX_POINTS // _BLOCK:
            self._digests.difference_update(self._blocks.popleft())
            self._changed.add(self._first)
            self._first += 1
        self._digests.add(digest)
        self._blocks[-1].append(digest)
        self._changed.add(self._first + len(self._blocks) - 1)
        return True

    def take_changes(self) -> dict[str, list[int] | None]:
        changed, self._changed = self._changed, set()
        return {str(n): self._blocks[n - self._first] if n >= self._first else None for n in changed}

    def restore(self, saved: dict[str, list[int]]) -> None:
        self._first = min(map(int, saved), default=0)
        self._blocks.extend(saved[number] for number in sorted(saved, key=int))
        self._digests.update(*self._blocks)
