"""Under load from many devices, rewriting a row for each message would be half of the work.

A device's row may therefore wait. Its messages commit to history as always, and after a crash its last values are
brought up to date from there. What history does not hold, such as a late message's effect, never waits.
"""

import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from cacher.engine.contract import Records, SavedDevice, SavedState, StateChanges
from cacher.sharding.share import SAVED_AT
from data_collection.firing.last_values import DeviceState, TopicState
from telemetry.history.replay import batches_after, newest_position
from telemetry.topic_names import EVENTS_TOPIC

ROWS_AT_ONCE = 500  # in a commit, from which on they wait
ROWS_CAUGHT_UP = 5000  # that have waited, in one commit
MAX_WAIT = 10  # seconds; until then, readers of last values may see older ones
MAX_PARSED = 50_000  # waiting devices whose values stay objects, at five times the memory of JSON

Devices = dict[TopicState, set[DeviceState]]


class WriteBehind:
    def __init__(self, saved: SavedState) -> None:
        """Gives `saved` the history that its devices lack. The next commit must write everything."""
        self._waiting: Devices = {}
        self._due: Devices = {}  # those that waited before, and are being written
        self._position = newest_position()  # in history, after this shard's last commit
        self._ends: list[int] = []  # that position after each commit, while any row waits
        self._waiting_after = self._due_after = 0  # that position, when each of the two was last empty
        self._since = 0.0
        self._record: dict[str, Any] | None = saved.records.get("cacher", {}).get("behind")
        if self._record:
            saved.unsaved = batches_after(self._record["position"], self._record["watched"])
            saved.devices = _with_ends(saved.devices, self._record["position"], self._record.get("ends", []))

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting or self._due)

    def choose(self, changes: StateChanges, everything: bool, adds_history: bool) -> None:
        """Leaves in `changes` the devices to write now."""
        if not self._waiting:
            self._waiting_after, self._since = self._position, time.monotonic()
        is_crowded = not everything and sum(map(len, changes.devices.values())) > ROWS_AT_ONCE
        if is_crowded:
            self._hold_back(changes)
        while self._waiting or self._due:
            if not self._due and (not is_crowded or time.monotonic() - self._since > MAX_WAIT):
                self._due, self._due_after, self._waiting = self._waiting, self._waiting_after, {}
            for topic, state in self._pop_due(everything):
                if topic.states.get(state.device) is state:  # or else it was dropped meanwhile
                    changes.devices.setdefault(topic, set()).add(state)
            if not everything:
                break
        for states in changes.devices.values():
            for state in states:
                state.saved_at = self._position + adds_history  # see `_with_ends`

    def note_commit(self, last_in_history: int, records: Records) -> None:
        """After `choose`. It adds to `records` what a restart needs."""
        self._position = last_in_history or self._position
        after = self._due_after if self._due else self._waiting_after
        names = sorted(topic.settings.name for topic in self._due | self._waiting)
        self._ends = sorted({end for end in (*self._ends, self._position) if names and end > after})
        record = {"position": after, "watched": names, "ends": self._ends} if names else None
        if record != self._record:
            records["cacher"]["behind"] = self._record = record

    def _hold_back(self, changes: StateChanges) -> None:
        packs = (
            sum(len(states) for some in (self._waiting, self._due) for states in some.values()) > MAX_PARSED
        )
        for topic, states in changes.devices.items():
            if topic.settings.name != EVENTS_TOPIC:
                changes.devices[topic] = {state for state in states if state.saved_at < 0}
                self._waiting.setdefault(topic, set()).update(states - changes.devices[topic])
                for state in states if packs else ():
                    if type(state.values) is dict:
                        state.values = orjson.dumps(state.values).decode()

    def _pop_due(self, everything: bool) -> Iterator[tuple[TopicState, DeviceState]]:
        count = 0
        for topic, states in list(self._due.items()):
            while states and (everything or count < ROWS_CAUGHT_UP):
                count += 1
                yield topic, states.pop()
            if not states:
                del self._due[topic]


def _with_ends(devices: Iterable[SavedDevice], after: int, ends: list[int]) -> Iterator[SavedDevice]:
    """A row is written before its commit's history is numbered. So its `saved_at` only says which commit that was."""
    for device in devices:
        if ends and after < (saved_at := device.saved[SAVED_AT]) <= ends[-1]:
            device.saved[SAVED_AT] = ends[bisect_left(ends, saved_at)]
        yield device
