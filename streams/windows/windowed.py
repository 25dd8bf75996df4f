"""A stream with windows: when they open, when they close, and what comes too late."""

from collections.abc import Mapping
from typing import Any

from infrastructure.times import EARLIEST, NEVER, SECOND
from streams.effects import Key, Row, StreamCounts
from streams.rule import StreamRule
from streams.windows.calculation import Calculation, values_of_lines
from streams.windows.carrying import Carrying
from streams.windows.checkpoint import Checkpoint, state_name
from streams.windows.grouping import Grouping
from streams.windows.open_groups import MAX_SERIES, NO_CLOCK, Group, OpenGroups, Window, clock_time
from streams.windows.stream import Context, RowReader
from telemetry.line_protocol.series import series_of
from telemetry.messages import Message, Origin, Series

DEFAULT_WAIT = 30 * SECOND
MAX_FOLLOWING_WINDOWS = 1_000  # that are corrected with a late point's own, where rows carry values on
_HELD_BACK = EARLIEST  # as a group's `due`: it waits for another stream, not for a timer

# A Series, its name, and its key and the WHERE's verdict if its tags settle them.
KnownSeries = tuple[Series, str, Key | None, bool | None]


class WindowedStream:
    def __init__(self, rule: StreamRule, context: Context) -> None:
        self.readers: list[RowReader] = []
        self.context = context
        self.calculation = Calculation(rule)
        self.state = OpenGroups(rule, self.calculation)
        self.checkpoint = Checkpoint(state_name(rule), self.state)
        self._carrying = Carrying(self.calculation, self.state) if rule.carries else None
        self._followed: set[tuple[Key | None, int, int]] = set()  # since the counts were last taken

    def configure(
        self, rule: StreamRule, grouping: Grouping, rank: int, max_delay: int, roots: set[str]
    ) -> None:
        """`roots` are the topics that its points come from, through any other streams."""
        self.rule, self.grouping, self.state.rank, self._roots = rule, grouping, rank, roots
        self.calculation.configure(rule, grouping.device_key)
        self._wait = (DEFAULT_WAIT if rule.delay is None else rule.delay) + max_delay
        if self._carrying:
            self._carrying.has_past = rule.changed_at != EARLIEST or len(roots) > 1
        self.known_series: dict[int, KnownSeries] = {}  # by the id of the Series
        self._rows_to_come: dict[int, int] = {}  # by window start
        self._held_back: dict[int, list[Group]] = {}
        for group in self.state.groups.values():
            group.series, group.rank = None, rank

    def hold_readers(self) -> None:
        """Once all streams are configured or restored."""
        for group in self.state.groups.values() if self.readers else ():
            for window in group.windows:
                self._announce(window, 1)

    def set_timers(self) -> None:
        self._held_back.clear()
        for group in self.state.groups.values():
            group.due = NEVER
            self._set_timer(group)

    def take(self, message: Message, chained: bool) -> None:
        calculation, payload, series, time = self.calculation, message.payload, message.series, message.time
        name = key = passes = None
        if series is not None:
            _, name, key, passes = self.know(series)
            if passes is False:
                return
        if passes is None:
            passes = calculation.test is None or calculation.test(payload)
            if not passes and series is None:  # a point that fails may still replace a value that passed
                return
        if key is None:
            key = self.grouping.key(payload, series)
        calculation.counts.points += passes
        calculation.counts.lag = message.received - time
        point = calculation.point(payload, name)
        held = calculation.line(point, time) if series is None else point
        self.add(key, time, message.received, name, held, message.origin, chained, passes)

    def add(
        self,
        key: Key,
        time: int,
        received: int,
        series: str | None,
        point: Any,
        origin: Origin | None,
        chained: bool,
        counted: bool,
    ) -> None:
        """A message that has been read: a series' point, or with no series a line."""
        state = self.state
        group = state.groups.get(key) or state.new_group(key)
        if group and (window := self._window(group, time, received, origin, chained, counted, point)):
            if origin is None and window.origin:
                window.origin, state.changed_windows[window] = None, group
            state.put(group, window, time, received, series, point)

    def know(self, series: Series) -> KnownSeries:
        if known := self.known_series.get(id(series)):
            return known
        if len(self.known_series) >= MAX_SERIES // 2:
            self.known_series.clear()
        tags, test = series.tags, self.calculation.test
        key = self.grouping.key(tags, series) if self.grouping.is_settled_by(tags) else None
        passes = (test is None or test(tags)) if self.calculation.tested <= tags.keys() else None
        known = self.known_series[id(series)] = series, series_of(tags).device or "", key, passes
        return known

    def expect_correction(self, tags: Mapping[str, str] | None, time: int) -> None:
        if tags is not None and self.grouping.is_settled_by(tags):
            series = Series(dict(tags), None)
            key = self.grouping.key(series.tags, series)
            group = self.state.groups.get(key) or self.state.new_group(key)
            affected = (
                [(group, self._window(group, time, self.context.now, None, True, False))] if group else []
            )
        elif self._request_correction(None, self.rule.window_start(time)):
            affected = [(group, group.window_at(time)) for group in self.state.groups.values()]
            if self._carrying:
                end = self.state.bounds(time)[1]
                reaches = [self._carrying.distrust(group, max(end, group.closed_to)) for group, _ in affected]
                self._correct_following(None, end, max(reaches, default=end))
        else:
            return
        for group, window in affected:
            if window:
                window.needs_recompute = True
                self.state.changed_windows[window] = group

    def take_over(self, earlier: "WindowedStream") -> None:
        """The windows that were open under the stream's earlier statement get their rows from history."""
        for key, group in sorted(earlier.state.groups.items()):
            for window in group.windows:
                self.expect_correction(earlier.grouping.tags(key), window.start)

    def hold(self, time: int, change: int) -> None:
        start = self.rule.window_start(time)
        if count := self._rows_to_come.pop(start, 0) + change:
            self._rows_to_come[start] = count
            return
        for group in self._held_back.pop(start, ()):
            group.due = NEVER
            self._set_timer(group)

    def run_timer(self, group: Group) -> None:
        """A timer is only a lower bound. Setting it again keeps rows in the order of their true times."""
        due, group.due, context = group.due, NEVER, self.context
        if not group.windows:
            return
        deadline = (
            group.closes_at if group.newest == NO_CLOCK else group.closes_at - group.newest + group.heard
        )
        if deadline <= due and context.outages.recent:  # their answer is provisional, so it is asked for late
            deadline = self._deadline(group, group.closes_at)
        if deadline > due:
            context.set_timer(group, deadline)
        elif self._close_first(group):
            self._set_timer(group)

    def close_all(self) -> None:
        groups = self.state.groups
        for _, key in sorted(
            (window.start, key) for key, group in groups.items() for window in group.windows
        ):
            self._close_first(groups[key])

    def take_counts(self) -> StreamCounts | None:
        self._followed.clear()
        counts = self.calculation.counts
        if counts == StreamCounts(open_windows=self.state.window_count):
            return None
        counts.open_windows = self.state.window_count
        self.calculation.counts = StreamCounts(open_windows=counts.open_windows)
        return counts

    def _window(
        self,
        group: Group,
        time: int,
        received: int,
        origin: Origin | None,
        chained: bool,
        counted: bool,
        point: Any = None,
    ) -> Window | None:
        """Moves the group's clock, and returns the window that takes the point, if one does."""
        state, rule, windows = self.state, self.rule, group.windows
        seen = time if time <= received else clock_time(time, received)
        if has_moved := seen > group.newest:
            group.newest, group.heard = seen, received
            if seen >= group.closes_at:
                while windows and windows[0].end + self._wait <= seen and self._close_first(group):
                    pass
        if (window := group.window_at(time)) is None:
            start, end = state.bounds(time)
            closes_at = end + self._wait
            if (
                start < group.closed_to
                or (closes_at <= received and not chained and self._deadline(group, closes_at) <= received)
                or (rule.earlier_rows and self._closed_before_change(group, start, end, received))
            ):
                self._come_late(group, start, end, chained, counted)
                if self._carrying:
                    self._carry_late(self._carrying, group, time, chained, point if counted else None)
            elif window := state.open(group, start, end, seen == NO_CLOCK):
                if origin or seen == NO_CLOCK or start < rule.changed_at:
                    window.origin, window.ahead = origin, seen == NO_CLOCK
                    window.needs_recompute, state.changed_windows[window] = start < rule.changed_at, group
                if self.readers:
                    self._announce(window, 1)
            if window is None:
                state.changed_groups[group] = None
        elif not has_moved:
            return window
        self._set_timer(group)
        return window

    def _closed_before_change(self, group: Group, start: int, end: int, received: int) -> bool:
        """Its groups were lost with the change. Opened again, the window would give a row of one late point."""
        if not end <= self.rule.changed_at <= received:
            return False
        group.series = group.series or self.grouping.series(group.key)
        return start <= self.rule.earlier_rows.get(group.series.device or "", EARLIEST)

    def _come_late(self, group: Group, start: int, end: int, chained: bool, counted: bool) -> None:
        self.calculation.counts.late += counted
        group.closed_to = max(group.closed_to, end)
        if (chained or self.rule.delay is None) and start >= EARLIEST:
            self._request_correction(group.key, start)

    def _carry_late(self, carrying: Carrying, group: Group, time: int, chained: bool, point: Any) -> None:
        is_line = type(point) is bytes
        end = self.state.bounds(time)[1]
        point = values_of_lines(bytearray(point))[:-1] if is_line else point
        reach = carrying.take_late(group, point, time, end, may_merge=not is_line)
        if self.rule.earlier_rows and end <= self.rule.changed_at:
            device = self.grouping.series(group.key).device or ""
            reach = max(reach, self.rule.earlier_rows.get(device, EARLIEST) + 1)
        if chained or self.rule.delay is None:
            self._correct_following(group.key, end, reach)

    def _correct_following(self, key: Key | None, start: int, reach: int) -> None:
        """The windows from `start` that begin before `reach`. The last is always one, however many they are."""
        if start >= reach or (key, start, reach) in self._followed:
            return
        self._followed.add((key, start, reach))
        grid = self.rule.grid
        numbers = range(grid.number(start), grid.number(reach - 1) + 1)
        for number in (*numbers[:MAX_FOLLOWING_WINDOWS], numbers[-1]):
            self._request_correction(key, grid.start(number))

    def _deadline(self, group: Group, closes_at: int) -> int:
        """When, on the arrival clock, the group's own clock reaches `closes_at` if it stays idle. Never sooner."""
        if group.newest == NO_CLOCK:
            return closes_at
        remaining = closes_at - group.newest
        if remaining <= 0 or not self.context.outages.recent:
            return group.heard + remaining
        return self.context.outages.deadline(group.heard, remaining, self._roots, self.context.now)

    def _set_timer(self, group: Group) -> None:
        """No group's clock is ahead of the arrival clock. So until `closes_at`, all groups can share one timer."""
        if not group.windows:
            group.closes_at = NEVER
            return
        due = group.closes_at = group.windows[0].end + self._wait
        if due <= self.context.now and group.newest != NO_CLOCK:
            due += group.heard - group.newest
        if due < group.due:
            self.context.set_timer(group, due)

    def _close_first(self, group: Group) -> bool:
        """False if the window has to wait for another stream's rows."""
        start, rule, context = group.windows[0].start, self.rule, self.context
        if start in self._rows_to_come:
            if group.due != _HELD_BACK:
                group.due = _HELD_BACK
                self._held_back.setdefault(start, []).append(group)
            return False
        window = self.state.close_first(group)
        if (
            fields := self._carrying.finish(group, window)
            if self._carrying
            else window.finish(self.calculation)
        ):
            series = group.series = group.series or self.grouping.series(group.key)
            row = Row(
                rule.name, rule.target, start, series, fields, context.now, window.origin, context.position
            )
            context.rows.append(row)
            self.calculation.counts.rows += 1
            for reader in self.readers:
                reader.take(
                    Message(row.topic, row.payload, row.received, start, None, series, row.origin), True
                )
        takes_all = rule.delay is None or len(self._roots) > 1
        if window.needs_recompute:
            self._request_correction(group.key, start, None if takes_all else context.now)
        if self._carrying and takes_all:  # later windows may have had their corrections while this one waited
            self._correct_following(group.key, window.end, group.closed_to)
        if self.readers:
            self._announce(window, -1)
        return True

    def _request_correction(self, key: Key | None, start: int, received_by: int | None = None) -> bool:
        is_new = self.context.request_correction(self.rule.name, start, key, received_by)
        if is_new:
            for reader in self.readers:
                reader.expect_correction(None if key is None else self.grouping.tags(key), start)
        return is_new

    def _announce(self, window: Window, change: int) -> None:
        if not window.ahead:
            for reader in self.readers:
                reader.hold(window.start, change)
