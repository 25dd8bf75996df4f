"""What a stream holds in memory: its groups and their open windows, kept within its limits.

A value that is sent again has to replace the earlier one, which no summary allows. So a window holds its
recent points as they are, and folds them into its summaries only when the stream holds too many. A point
among the times that were folded may be a repeat or a straggler. It is left out, which is right for a retry,
and the window needs a recompute: its row is checked against history.

JSON messages never replace each other. They wait as lines of text, which take a tenth of the memory of objects.
"""

from bisect import bisect_left
from itertools import chain
from operator import attrgetter
from types import MappingProxyType
from typing import Any

from infrastructure.times import EARLIEST, FAR_AHEAD, NEVER
from streams.effects import Key
from streams.rule import StreamRule
from streams.windows.calculation import Calculation, LevelBefore, Point, Summaries, no_level, values_of_lines
from telemetry.messages import Origin, Payload, Series

MAX_OPEN_WINDOWS = 200_000
MAX_GROUPS = 300_000  # idle ones too, which are remembered so that their late points are known as such
MAX_SERIES = 300_000  # over all open windows; repeats in further ones are found from history
MAX_KEY_LENGTH = 2_000
RECENT_POINTS = 20_000  # held as they are, besides a few for each series and window

NO_CLOCK = EARLIEST  # all of a group's points so far came from the future
_NO_SERIES: Any = MappingProxyType({})  # shared, since most windows never need dicts of their own
_START = attrgetter("start")


def clock_time(time: int, received: int) -> int:
    """How far a point may move its group's clock."""
    return time if time <= received else received if time - received <= FAR_AHEAD else NO_CLOCK


class Window:
    __slots__ = (
        "ahead",
        "by_arrival",
        "end",
        "folded",
        "lines",
        "needs_recompute",
        "origin",
        "recent",
        "start",
        "summaries",
    )

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.origin: Origin | None = None  # None as soon as it has one real point
        self.ahead = False  # opened by a point from the future
        self.needs_recompute = False
        self.by_arrival = False  # it has JSON messages
        self.summaries: Summaries | None = None
        self.recent: dict[str, dict[int, Point]] = _NO_SERIES  # by series and time
        self.folded: dict[str, tuple[int, int]] = _NO_SERIES  # by series, the first and last folded time
        self.lines = bytearray()  # one for each JSON message

    @property
    def held(self) -> int:
        return self.lines.count(b"\n") + (sum(map(len, self.recent.values())) if self.recent else 0)

    def put(self, series: str | None, time: int, point: Any) -> int:
        """With no series, the point is a line. Returns how many more points the window holds."""
        if series is None:
            self.lines += point
            return 1
        points = self.recent.get(series)
        if points is None:
            self.recent = self.recent or {}
            self.recent[series] = {time: point}
        elif time in points:
            points[time] = [old if new is None else new for old, new in zip(points[time], point, strict=True)]
            return 0
        elif (folded := self.folded.get(series)) and folded[0] <= time <= folded[1]:
            self.needs_recompute = True
            return 0
        else:
            points[time] = point
        return 1

    def fold_older(self, calculation: Calculation, level_before: LevelBefore = no_level) -> int:
        """Folds its lines and the older half of each series' points, and returns how many that was."""
        times: list[int] = []
        points: list[Point] = []
        for series, recent in self.recent.items():
            if older := sorted(recent)[: len(recent) // 2]:
                first, last = self.folded.get(series, (older[0], older[-1]))
                self.folded = self.folded or {}
                self.folded[series] = min(first, older[0]), max(last, older[-1])
                times += older
                points += map(recent.pop, older)
        if count := len(times) + self.lines.count(b"\n"):
            self._fold(calculation, times, points, level_before)
        return count

    def finish(self, calculation: Calculation, level_before: LevelBefore = no_level) -> Payload:
        """The row's fields."""
        if not self.recent:
            if not self.summaries and (fields := calculation.of_numbers(values_of_lines(self.lines))):
                return fields
            return calculation.finish(self._fold(calculation, [], [], level_before), self.end)
        points = [point for recent in self.recent.values() for point in recent.values()]
        is_simple = not (self.summaries or self.lines or calculation.test)
        if is_simple and (fields := calculation.of_numbers([*chain.from_iterable(points)])):
            return fields
        times = [*chain(*self.recent.values())]
        return calculation.finish(self._fold(calculation, times, points, level_before), self.end)

    def _fold(
        self, calculation: Calculation, times: list[int], points: list[Point], level_before: LevelBefore
    ) -> Summaries:
        self.summaries = self.summaries or calculation.empty()
        if not calculation.fold(
            self.summaries, times, points, self.lines, self.by_arrival, self.start, level_before
        ):
            self.needs_recompute = True
        self.lines.clear()
        return self.summaries


NO_WINDOW = Window(NEVER, NEVER)


class Group:
    """Its clock reads `newest`, plus the arrival time since `heard`."""

    __slots__ = (
        "closed_to",
        "closes_at",
        "due",
        "heard",
        "key",
        "latest",
        "newest",
        "rank",
        "series",
        "tails",
        "unseen_to",
        "windows",
    )

    def __init__(self, key: Key, closed_to: int, rank: int) -> None:
        self.key, self.rank = key, rank  # the rank is its stream's
        self.newest, self.heard = NO_CLOCK, 0
        self.closed_to = closed_to  # no window that starts before this opens again
        self.windows: list[Window] = []  # in order of time
        self.latest = NO_WINDOW  # the one that took its last point, while that is open
        self.closes_at = NEVER  # on its own clock, of its first window
        self.due = NEVER  # of its timer
        self.series: Series | None = None  # of its rows, once there was one
        self.tails: dict[str, Any] = _NO_SERIES  # by slot and series: see carrying.py
        self.unseen_to = EARLIEST  # before this, history may have values that the tails lack

    def window_at(self, time: int) -> Window | None:
        windows = self.windows
        if not windows or windows[-1].end <= time:
            return None
        place = bisect_left(windows, time + 1, key=_START) - 1
        return windows[place] if place >= 0 and time < windows[place].end else None

    def add(self, window: Window) -> Window:
        if self.windows and window.start < self.windows[-1].start:
            self.windows.insert(bisect_left(self.windows, window.start, key=_START), window)
        else:
            self.windows.append(window)
        return window


class OpenGroups:
    def __init__(self, rule: StreamRule, calculation: Calculation) -> None:
        self.groups: dict[Key, Group] = {}
        self.rank = 0  # of the stream
        self.forgotten_to = EARLIEST  # where the groups that were forgotten had closed to
        self.window_count = self._series_count = self.held = self.tail_count = 0
        self.calculation, self._rule, self._bounds = calculation, rule, (0, 0)
        # Since the last save: each point's key, time, arrival, series and values in turn, or None if all has to
        # be saved; and what changed in ways that do not follow from those points.
        self.log: list[Any] | None = None
        self.changed_groups: dict[Group, None] = {}
        self.changed_windows: dict[Window, Group] = {}

    def bounds(self, time: int) -> tuple[int, int]:
        """The start and end of its window. Groups share these two objects."""
        if not self._bounds[0] <= time < self._bounds[1]:
            self._bounds = self._rule.grid.bounds(time)
        return self._bounds

    def new_group(self, key: Key) -> Group | None:
        if sum(map(len, key)) > MAX_KEY_LENGTH:
            self.calculation.leave_out(f"A point was left out: its keys pass {MAX_KEY_LENGTH:,} characters.")
            return None
        if len(self.groups) >= MAX_GROUPS:
            self._forget_idle_groups()
        group = self.groups[key] = Group(key, self.forgotten_to, self.rank)
        return group

    def open(self, group: Group, start: int, end: int, ahead: bool) -> Window | None:
        """Windows in the future stay open for long, so they get only half of the room."""
        if self.window_count >= (MAX_OPEN_WINDOWS // 2 if ahead else MAX_OPEN_WINDOWS):
            self.calculation.leave_out(
                f"A point was left out: a stream has at most {MAX_OPEN_WINDOWS:,} open windows. "
                "Group by fewer keys, or shorten the delay."
            )
            return None
        self.window_count += 1
        return group.add(Window(start, end))

    def put(
        self, group: Group, window: Window, time: int, received: int, series: str | None, point: Any
    ) -> None:
        if series is None:
            window.by_arrival = True
        elif series not in window.recent:
            if self._series_count < MAX_SERIES:
                self._series_count += 1
            else:
                window.needs_recompute, series = True, None
                self.changed_windows[window] = group
                if not self.calculation.passes(point):
                    return
                point = self.calculation.line(point, time)
        group.latest = window
        if self.log is not None:
            self.log += group.key, time, received, series, point
        self.held += window.put(series, time, point)
        if self.held > RECENT_POINTS and self.held > self.max_held():
            self._fold()

    def close_first(self, group: Group) -> Window:
        window = group.windows.pop(0)
        if group.latest is window:
            group.latest = NO_WINDOW
        if window.end > group.closed_to:
            group.closed_to = window.end
        self.window_count -= 1
        self._series_count -= len(window.recent)
        self.held -= window.held
        self.changed_windows.pop(window, None)
        self.changed_groups[group] = None
        return window

    def recount(self) -> None:
        """After groups were loaded."""
        windows = [window for group in self.groups.values() for window in group.windows]
        self.window_count = len(windows)
        self._series_count = sum(len(window.recent) for window in windows)
        self.tail_count = sum(len(group.tails) for group in self.groups.values())
        self.held = sum(window.held for window in windows)
        folded = (window.summaries for window in windows if window.summaries)
        self.calculation.kept_values = sum(map(self.calculation.values_in, folded))

    def max_held(self) -> int:
        """Grows with what a fold visits and has saved again, so that its cost for each point is constant."""
        visited = 4 * self._series_count + len(self.groups) + self.calculation.kept_values // 8
        return (
            RECENT_POINTS
            + visited
            + 4 * self.tail_count
            + self.window_count * (1 if self._series_count else 12)
        )

    def _fold(self) -> None:
        for group in self.groups.values():
            for window in group.windows:
                self.held -= window.fold_older(self.calculation)
        self.log = None

    def _forget_idle_groups(self) -> None:
        idle = [group for group in self.groups.values() if not group.windows]
        idle.sort(key=lambda group: (group.heard, group.key))
        for group in idle[: len(idle) // 2 + 1]:
            self.forgotten_to = max(self.forgotten_to, group.closed_to)
            del self.groups[group.key]
            self.tail_count -= len(group.tails)
            self.changed_groups.pop(group, None)
        self.log = None
