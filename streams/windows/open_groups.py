"""What a stream holds in memory, kept within its limits."""

from infrastructure.times import EARLIEST
from streams.effects import Key
from streams.windows.calculation import Calculation, Point
from streams.windows.group import Group
from streams.windows.window import Window
from telemetry.messages import Series

MOST_OPEN_WINDOWS = 200_000
MOST_GROUPS = 300_000  # idle ones too, which are remembered so that their late points are known as such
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
        if len(self.groups) >= MOST_GROUPS:
            self._forget_idle_groups()
        group = self.groups[key] = Group(key, self.forgotten_to)
        return group

    def has_room(self, ahead: bool) -> bool:
        """Windows in the future stay open for long, so they get only half of the room."""
        if self.window_count < MOST_OPEN_WINDOWS // (2 if ahead else 1):
            return True
        self._calculation.leave_out(
            f"A point was left out: a stream has at most {MOST_OPEN_WINDOWS:,} open windows. "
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
                window.doubtful, series = True, None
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
