"""The limit on a trigger's firings, so that one runaway rule cannot fill the disk."""

from collections.abc import Collection

from data_collection.trigger_rule import TriggerRule
from telemetry.times import DAY

MOST_IN_A_DAY = 5_000_000  # enough for the largest fleet to fall silent twice


class Quotas:
    """A count starts again at midnight UTC on the arrival clock, and when its trigger is changed."""

    def __init__(self) -> None:
        self.used: dict[str, list[int]] = {}  # by trigger: the day, its version, and its firings
        self._changed: set[str] = set()

    def take(self, rule: TriggerRule, now: int) -> bool:
        """Counts a firing, if there is room for it."""
        used, day = self.used.get(rule.key), now // DAY
        if used is None or used[0] != day or used[1] != rule.version:
            used = self.used[rule.key] = [day, rule.version, 0]
        if used[2] >= MOST_IN_A_DAY:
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
