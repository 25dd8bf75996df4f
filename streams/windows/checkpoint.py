"""A stream's open windows as numbered records, each of which holds what changed since the one before.

So a commit writes one record, however many groups it touched. Once the records outweigh the state that they
describe, a snapshot takes their place.
"""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from itertools import islice
from typing import Any

from infrastructure.errors import InputError
from streams.language.spelling import spell
from streams.rule import StreamRule
from streams.windows.open_groups import Group, OpenGroups, Window

FORMAT = 1
GROUPS_IN_A_RECORD = 5_000
# Weights count groups and points.
RECORD_WEIGHT = 100
SPARE_WEIGHT = 100_000


def state_name(rule: StreamRule) -> str:
    """The same for two rules if the one can carry on with the other's open windows."""
    columns = [(column.field, column.function) for column in rule.columns]
    condition = spell(rule.condition) if rule.condition else ""
    windows = rule.interval, rule.offset, rule.keys, rule.all_tags
    text = ascii((rule.name, rule.serial, rule.source, columns, condition, windows))
    return blake2b(text.encode(), digest_size=8).hexdigest()


class Checkpoint:
    def __init__(self, name: str, state: OpenGroups) -> None:
        self._name = name
        self._state = state
        self._numbers = range(0)
        self._room = SPARE_WEIGHT

    def keys(self) -> list[str]:
        return [f"{self._name}/{number}" for number in self._numbers]

    def take_changes(self) -> dict[str, Any]:
        state = self._state
        touched: dict[Group, list[Window]] = {group: [] for group in state.changed_groups}
        for window, group in state.changed_windows.items():
            touched.setdefault(group, []).append(window)
        if not touched:
            return {}
        self._room -= RECORD_WEIGHT + _weight(touched.values(), whole=False)
        changes: dict[str, Any] = {}
        whole = self._room < 0 or state.has_forgotten
        if whole:
            touched = {group: list(group.windows.values()) for group in state.groups.values()}
            changes = dict.fromkeys(self.keys())
            self._numbers = range(self._numbers.stop, self._numbers.stop)
            self._room = SPARE_WEIGHT + 2 * (_weight(touched.values(), whole=True) + state.kept_values)
        saved = (
            (g.key, g.save(), [window.save(whole) for window in windows]) for g, windows in touched.items()
        )
        while groups := list(islice(saved, GROUPS_IN_A_RECORD)):
            record = {"format": FORMAT, "forgotten_to": state.forgotten_to, "groups": groups}
            changes[f"{self._name}/{self._numbers.stop}"] = record
            self._numbers = range(self._numbers.start, self._numbers.stop + 1)
        state.changed_groups, state.changed_windows, state.has_forgotten = {}, {}, False
        return changes

    def restore(self, stored: Mapping[str, Any]) -> None:
        numbers = sorted(int(key.partition("/")[2]) for key in stored if key.startswith(f"{self._name}/"))
        if not numbers:
            return
        self._numbers = range(numbers[0], numbers[-1] + 1)
        self._room = 0  # or restarts could put a snapshot off for ever
        state = self._state
        for record in map(stored.__getitem__, self.keys()):
            if record["format"] > FORMAT:
                raise InputError("The open windows were stored by a newer Tidegate. Upgrade this one.")
            state.forgotten_to = record["forgotten_to"]
            for key, clock, windows in record["groups"]:
                key = tuple(key)
                group = state.groups.get(key) or state.groups.setdefault(key, Group(key, 0))
                group.load(clock)
                for saved in windows:
                    window = Window.load(saved, group.windows)
                    group.windows[window.start] = window
        state.recount()


def _weight(windows_of_groups: Iterable[list[Window]], whole: bool) -> int:
    return sum(
        1 + sum(window.held if whole or window.unsaved is None else len(window.unsaved) for window in windows)
        for windows in windows_of_groups
    )
