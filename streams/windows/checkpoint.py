"""A stream's open windows as numbered records, each of which holds what changed since the one before.

So a commit writes one record, however many groups it touched: the points that went into windows, by column, and
then the groups and windows that changed in any other way. Once the records outweigh the state that they describe,
a snapshot takes their place. A record's content is JSON within JSON, so that only one at a time is in memory as
objects.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from hashlib import blake2b
from itertools import chain, groupby, islice, repeat, starmap
from typing import Any

import orjson

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST
from streams.language.spelling import spell
from streams.rule import StreamRule
from streams.windows.open_groups import NO_WINDOW, Group, OpenGroups, Window, clock_time
from telemetry.messages import Origin

FORMAT = 2
GROUPS_IN_A_RECORD = 5_000
# Weights count groups and points.
RECORD_WEIGHT = 30
SPARE_WEIGHT = 100_000


def state_name(rule: StreamRule) -> str:
    """The same for two rules if the one can carry on with the other's open windows."""
    columns = [((call.field,) if call.formula else call.field, call.function) for call in rule.calls]
    condition = spell(rule.condition) if rule.condition else ""
    windows = rule.interval, rule.offset, rule.keys, rule.all_tags, *filter(None, [rule.timezone])
    text = ascii((rule.name, rule.serial, rule.source, columns, condition, windows))
    return blake2b(text.encode(), digest_size=8).hexdigest()


class Checkpoint:
    def __init__(self, name: str, state: OpenGroups) -> None:
        self._name, self._state = name, state
        self._numbers = range(0)
        self._weight = 0  # of the records since the snapshot

    def keys(self) -> list[str]:
        return [f"{self._name}/{number}" for number in self._numbers]

    def take_changes(self) -> dict[str, Any]:
        state, log = self._state, self._state.log
        if log == [] and not state.changed_groups and not state.changed_windows:
            return {}
        self._weight += RECORD_WEIGHT + len(log or ()) // 5 + len(state.changed_groups)
        if state.tail_count:
            self._weight += sum(len(group.tails) for group in state.changed_groups)
        size = len(state.groups) + state.tail_count + state.held + 2 * state.calculation.kept_values
        if log is None or self._weight > SPARE_WEIGHT + size:
            changes = self._snapshot()
        else:
            touched: dict[Group, list[Any]] = {group: [] for group in state.changed_groups}
            for window, group in state.changed_windows.items():
                touched.setdefault(group, []).append(_flags(window))
            changes = self._record(_columns(log), list(starmap(_saved_group, touched.items())))
        state.log, state.changed_groups, state.changed_windows = [], {}, {}
        return changes

    def restore(self, stored: Mapping[str, Any]) -> None:
        numbers = sorted(int(key.partition("/")[2]) for key in stored if key.startswith(f"{self._name}/"))
        if not numbers:
            return
        self._numbers, state = range(numbers[0], numbers[-1] + 1), self._state
        for record in map(stored.__getitem__, self.keys()):
            if record["format"] > FORMAT:
                raise InputError("The open windows were stored by a newer Tidegate. Upgrade this one.")
            state.forgotten_to = record["forgotten_to"]
            if record["format"] == 1:
                self._load_format_1(record["groups"])
                continue
            self._weight, state.log = record["weight"], []
            columns, groups = orjson.loads(record["content"])
            if columns:
                self._load_points(*columns)
            for key, *clock, windows in groups:
                group = self._load_group(key, *clock)
                for saved in windows:
                    self._load_window(group, *saved)
        state.recount()

    def _snapshot(self) -> dict[str, Any]:
        changes = dict.fromkeys(self.keys())
        self._numbers, self._weight = range(self._numbers.stop, self._numbers.stop), 0
        saved = (_saved_group(group, [*map(_whole, group.windows)]) for group in self._state.groups.values())
        while groups := list(islice(saved, GROUPS_IN_A_RECORD)):
            changes |= self._record((), groups)
        return changes

    def _record(self, columns: Sequence[Any], groups: list[Any]) -> dict[str, Any]:
        number, self._numbers = self._numbers.stop, range(self._numbers.start, self._numbers.stop + 1)
        content = orjson.dumps((columns, groups), default=lambda lines: lines.decode()).decode()
        record = {"format": FORMAT, "forgotten_to": self._state.forgotten_to, "weight": self._weight}
        return {f"{self._name}/{number}": record | {"content": content}}

    def _load_points(self, keys: Any, times: Any, arrivals: Any, names: Any, points: Any) -> None:
        if names is None:
            names, points = repeat(None), points.encode().splitlines(keepends=True)
        else:
            points = [point.encode() if type(point) is str else point for point in points]
        groups, arrivals = self._state.groups, chain.from_iterable(starmap(repeat, arrivals))
        for key, time, received, name, point in zip(
            map(tuple, keys), times, arrivals, names, points, strict=False
        ):
            group = groups.get(key) or self._group(key)
            if (seen := clock_time(time, received)) > group.newest:
                group.newest, group.heard = seen, received
            if not (window := group.latest).start <= time < window.end:
                window = group.latest = self._window(group, time)
            window.by_arrival |= name is None
            window.put(name, time, point)

    def _load_group(
        self, key: list[str], newest: int, heard: int, closed_to: int, first: int | None, *carried: Any
    ) -> Group:
        group = self._group(tuple(key))
        group.newest, group.heard, group.closed_to, group.latest = newest, heard, closed_to, NO_WINDOW
        if carried:
            group.unseen_to, group.tails = carried
        while group.windows and (first is None or group.windows[0].start < first):
            del group.windows[0]
        return group

    def _load_window(
        self, group: Group, start: int, origin: Any, flags: Sequence[bool], *whole: Any
    ) -> Window:
        window = self._window(group, start)
        window.origin = origin and Origin(*origin)
        window.needs_recompute, window.by_arrival, window.ahead = flags
        if whole:
            window.summaries, recent, folded, lines = whole
            window.lines = bytearray(lines, "utf-8")
            if recent:
                window.recent = {series: dict(zip(*points, strict=True)) for series, points in recent.items()}
                window.folded = folded or window.folded
        return window

    def _load_format_1(self, groups: Iterable[Any]) -> None:
        """A window was saved whole, or with the points that were added to it."""
        line = self._state.calculation.line
        for key, clock, windows in groups:
            group = self._load_group(key, *clock)
            for start, origin, needs_recompute, by_arrival, added, *whole in windows:
                ahead = self._window(group, start).ahead
                if whole:
                    ahead, summaries, recent, folded, messages = whole
                    whole = [summaries, recent, folded, ""]
                    added = [(None, time, point) for time, point in messages]
                window = self._load_window(group, start, origin, (needs_recompute, by_arrival, ahead), *whole)
                for series, time, point in added:
                    window.put(series, time, line(point, time) if series is None else point)

    def _group(self, key: tuple[str, ...]) -> Group:
        state = self._state
        return state.groups.get(key) or state.groups.setdefault(
            key, Group(key, state.forgotten_to, state.rank)
        )

    def _window(self, group: Group, time: int) -> Window:
        return group.window_at(time) or group.add(Window(*self._state.bounds(time)))


def _columns(log: list[Any]) -> Sequence[Any]:
    if not log:
        return ()
    keys, times, arrivals, names, points = (log[column::5] for column in range(5))
    runs = [(received, len(list(run))) for received, run in groupby(arrivals)]
    if names.count(None) == len(names):
        return keys, times, runs, None, b"".join(points)
    return keys, times, runs, names, points


def _saved_group(group: Group, windows: list[Any]) -> Sequence[Any]:
    first = group.windows[0].start if group.windows else None
    carried = (group.unseen_to, group.tails or {}) if group.tails or group.unseen_to > EARLIEST else ()
    return group.key, group.newest, group.heard, group.closed_to, first, *carried, windows


def _flags(window: Window) -> tuple[Any, ...]:
    flags = window.needs_recompute, window.by_arrival, window.ahead
    return window.start, window.origin and astuple(window.origin), flags


def _whole(window: Window) -> tuple[Any, ...]:
    recent = None
    if window.recent:
        recent = {series: ([*points], [*points.values()]) for series, points in window.recent.items()}
    return *_flags(window), window.summaries, recent, window.folded or None, window.lines.decode()
