"""What a stream holds in memory: its groups and their open windows, kept within its limits.

A value that is sent again has to replace the earlier one, which no summary allows. So a window holds its
recent points as they are, and folds them into its summaries only when the stream holds too many. A point
among the times that were folded may be a repeat or a straggler. It is left out, which is right for a retry,
and the window is marked as needing a recompute, so that its row is checked against history.
"""

from dataclasses import astuple
from typing import Any

from infrastructure.times import EARLIEST, NEVER
from streams.effects import Key
from streams.windows.calculation import Calculation, Point, Summaries
from telemetry.messages import Origin, Payload, Series


class Window:
    __slots__ = (
        "ahead",
        "by_arrival",
        "needs_recompute",
        "folded",
        "origin",
        "plain",
        "recent",
        "start",
        "summaries",
        "unsaved",
    )

    def __init__(self, start: int, summaries: Summaries, origin: Origin | None, ahead: bool = False) -> None:
        self.start = start
        self.summaries = summaries
        self.origin = origin  # None as soon as it has one real point
        self.ahead = ahead  # opened by a point from the future
        self.needs_recompute = False
        self.by_arrival = False  # it has JSON messages
        self.recent: dict[str, dict[int, Point]] = {}  # by series and time
        self.folded: dict[str, tuple[int, int]] = {}  # by series, the first and last time that was folded
        self.plain: list[tuple[int, Point]] = []  # JSON messages, which never replace each other
        # What `put` was given since the window was saved; None if it has to be saved whole.
        self.unsaved: list[tuple[str | None, int, Point]] | None = None

    @property
    def held(self) -> int:
        return len(self.plain) + sum(map(len, self.recent.values()))

    def put(self, series: str | None, time: int, point: Point) -> int:
        """Returns how many more points it holds."""
        if self.unsaved is not None:
            self.unsaved.append((series, time, point))
        if series is None:
            self.plain.append((time, point))
            return 1
        points = self.recent.get(series)
        if points is None:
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

    def fold_older(self, calculation: Calculation) -> int:
        """Folds all but the newer half of each series' points, and returns how many that was."""
        times: list[int] = []
        points: list[Point] = []
        for series, recent in self.recent.items():
            if older := sorted(recent)[: len(recent) // 2]:
                first, last = self.folded.get(series, (older[0], older[-1]))
                self.folded[series] = min(first, older[0]), max(last, older[-1])
                times += older
                points += map(recent.pop, older)
        count = len(times) + len(self.plain)
        if count:
            self._fold(calculation, times, points)
            self.unsaved = None
        return count

    def finish(self, calculation: Calculation) -> Payload:
        """The row's fields. It leaves the window empty, since a lane may keep it alive."""
        times: list[int] = []
        points: list[Point] = []
        for recent in self.recent.values():
            times += recent
            points += recent.values()
            recent.clear()
        if not self.plain and not any(self.summaries) and (fields := calculation.of_floats(points)):
            return fields
        self._fold(calculation, times, points)
        summaries, self.summaries = self.summaries, []
        return calculation.finish(summaries)

    def _fold(self, calculation: Calculation, times: list[int], points: list[Point]) -> None:
        if calculation.test:  # only now is it known which values stand
            passing = [place for place, point in enumerate(points) if calculation.passes(point)]
            times, points = [times[place] for place in passing], [points[place] for place in passing]
        if self.plain:
            times += [time for time, _ in self.plain]
            points += [point for _, point in self.plain]
            self.plain = []
        calculation.fold(self.summaries, times, points, self.by_arrival)

    def save(self, whole: bool) -> list[Any]:
        """Its flags and new points, or all that it is."""
        saved: list[Any] = [
            self.start,
            self.origin and astuple(self.origin),
            self.needs_recompute,
            self.by_arrival,
        ]
        if whole or self.unsaved is None:
            recent = {series: ([*points], [*points.values()]) for series, points in self.recent.items()}
            saved += [[], self.ahead, self.summaries, recent, self.folded, self.plain]
        else:
            saved.append(self.unsaved)
        self.unsaved = []
        return saved

    @classmethod
    def load(cls, saved: list[Any], earlier: "dict[int, Window]") -> "Window":
        start, origin, needs_recompute, by_arrival, added, *whole = saved
        if whole:
            ahead, summaries, recent, folded, plain = whole
            window = cls(start, summaries, None, ahead)
            window.recent = {series: dict(zip(*points, strict=True)) for series, points in recent.items()}
            window.folded, window.plain = folded, plain
        else:
            window = earlier[start]
        for series, time, point in added:
            window.put(series, time, point)
        window.origin, window.needs_recompute, window.by_arrival = (
            origin and Origin(*origin),
            needs_recompute,
            by_arrival,
        )
        window.unsaved = []
        return window


NO_CLOCK = EARLIEST  # all its points so far came from the future


class Group:
    """Its clock reads `newest`, plus the arrival time since `heard`."""

    __slots__ = ("closed_to", "closes_at", "due", "heard", "key", "newest", "series", "starts", "windows")

    def __init__(self, key: Key, closed_to: int) -> None:
        self.key = key
        self.newest = NO_CLOCK
        self.heard = 0
        self.closed_to = closed_to  # no window that starts before this opens again
        self.windows: dict[int, Window] = {}  # by start
        self.starts: list[int] = []  # the same, as a heap
        self.closes_at = NEVER  # on its own clock, of the first of them
        self.due = NEVER  # of its timer
        self.series: Series | None = None  # of its rows, once there was one

    def save(self) -> list[Any]:
        return [self.newest, self.heard, self.closed_to, self.starts[0] if self.starts else None]

    def load(self, saved: list[Any]) -> None:
        """Leaves `starts` for the caller to fill, once all is loaded."""
        self.newest, self.heard, self.closed_to, first_open = saved
        for start in [start for start in self.windows if first_open is None or start < first_open]:
            del self.windows[start]


MAX_OPEN_WINDOWS = 200_000
MAX_GROUPS = 300_000  # idle ones too, which are remembered so that their late points are known as such
MAX_SERIES = 300_000  # over all open windows; repeats in further ones are found from history
RECENT_POINTS = 20_000  # held as they are, besides a few for each series
MAX_KEY_LENGTH = 2_000

# Where a series' next points go (see lanes.py): their range of times, the group, the series' recent points,
# their window, and the series' name.
Lane = tuple[int, int, Group, dict[int, Point], Window, str]


class OpenGroups:
    def __init__(self, calculation: Calculation) -> None:
        self.groups: dict[Key, Group] = {}
        self.forgotten_to = EARLIEST  # where the groups that were forgotten had closed to
        self.window_count = 0
        self._series_count = 0
        self.held = 0
        self.least_room = RECENT_POINTS
        self.lanes: dict[int, Lane] = {}  # by the id of a Series, which the stream keeps alive
        self._calculation = calculation
        # Since the last save.
        self.changed_groups: dict[Group, None] = {}
        self.changed_windows: dict[Window, Group] = {}
        self.has_forgotten = False

    @property
    def kept_values(self) -> int:
        return self._calculation.kept_values

    def new_group(self, key: Key) -> Group | None:
        if sum(map(len, key)) > MAX_KEY_LENGTH:
            self._calculation.leave_out(f"A point was left out: its keys pass {MAX_KEY_LENGTH:,} characters.")
            return None
        if len(self.groups) >= MAX_GROUPS:
            self._forget_idle_groups()
        group = self.groups[key] = Group(key, self.forgotten_to)
        return group

    def has_room(self, ahead: bool) -> bool:
        """Windows in the future stay open for long, so they get only half of the room."""
        if self.window_count < MAX_OPEN_WINDOWS // (2 if ahead else 1):
            return True
        self._calculation.leave_out(
            f"A point was left out: a stream has at most {MAX_OPEN_WINDOWS:,} open windows. "
            "Group by fewer keys, or shorten the delay."
        )
        return False

    def put(self, group: Group, window: Window, series: str | None, time: int, point: Point) -> None:
        self.changed_windows[window] = group
        if series is None:
            window.by_arrival = True
        elif series not in window.recent:
            if self._series_count < MAX_SERIES:
                self._series_count += 1
            else:
                window.needs_recompute, series = True, None
                if not self._calculation.passes(point):
                    return
        self.held += window.put(series, time, point)
        if self.held > self.least_room:
            self.fold_if_full()

    def lay_lane(self, series: Series, name: str, group: Group, window: Window, end: int) -> None:
        if window.origin is None and (points := window.recent.get(name)):
            start = folded[1] + 1 if (folded := window.folded.get(name)) else window.start
            self.lanes[id(series)] = start, end, group, points, window, name

    def close(self, group: Group, window: Window) -> None:
        self.window_count -= 1
        self._series_count -= len(window.recent)
        self.held -= window.held
        self.changed_windows.pop(window, None)
        self.changed_groups[group] = None

    def recount(self) -> None:
        """After groups were loaded."""
        windows = [window for group in self.groups.values() for window in group.windows.values()]
        self.window_count = len(windows)
        self._series_count = sum(len(window.recent) for window in windows)
        self.held = sum(window.held for window in windows)
        self._calculation.kept_values = sum(self._calculation.values_in(w.summaries) for w in windows)
        for group in self.groups.values():
            group.starts = sorted(group.windows)

    def _allowance(self) -> int:
        """Grows with what a fold visits and has saved again, so that its cost for each point is constant."""
        return 4 * self._series_count + len(self.groups) + self.window_count + self.kept_values // 8

    def fold_if_full(self) -> None:
        if self.held <= self.least_room + self._allowance():
            return
        self.lanes.clear()
        for group in self.groups.values():
            for window in group.windows.values():
                if count := window.fold_older(self._calculation):
                    self.held -= count
                    self.changed_windows[window] = group

    def _forget_idle_groups(self) -> None:
        idle = [group for group in self.groups.values() if not group.windows]
        idle.sort(key=lambda group: (group.heard, group.key))
        for group in idle[: len(idle) // 2 + 1]:
            self.forgotten_to = max(self.forgotten_to, group.closed_to)
            del self.groups[group.key]
            self.changed_groups.pop(group, None)
        self.has_forgotten = True
