"""A stream with windows: when they open, when they close, and what comes too late."""

from collections.abc import Mapping
from heapq import heappop, heappush

from infrastructure.times import EARLIEST, FAR_AHEAD, NEVER, SECOND
from streams.effects import Key, Row, StreamCounts
from streams.rule import StreamRule
from streams.windows.calculation import Calculation
from streams.windows.checkpoint import Checkpoint, state_name
from streams.windows.grouping import Grouping
from streams.windows.open_groups import MAX_SERIES, NO_CLOCK, Group, OpenGroups, Window
from streams.windows.stream import Context, Reader
from telemetry.line_protocol.series import series_of
from telemetry.messages import Message, Series

DEFAULT_WAIT = 30 * SECOND
_HELD_BACK = EARLIEST  # as a group's `due`: it waits for another stream, not for a timer


class WindowedStream:
    def __init__(self, rule: StreamRule, context: Context) -> None:
        self.readers: list[Reader] = []
        self.context = context
        self.calculation = Calculation(rule)
        self.state = OpenGroups(self.calculation)
        self.checkpoint = Checkpoint(state_name(rule), self.state)

    def configure(
        self, rule: StreamRule, grouping: Grouping, rank: int, max_delay: int, roots: set[str]
    ) -> None:
        """`roots` are the topics that its points come from, through any other streams."""
        self.rule, self._grouping, self._rank, self._roots = rule, grouping, rank, roots
        self.calculation.configure(rule, grouping.device_key)
        self._lifetime = rule.interval + (DEFAULT_WAIT if rule.delay is None else rule.delay) + max_delay
        # By the id of a Series: itself, its name, and its key and the WHERE's verdict if tags settle them.
        self._known: dict[int, tuple[Series, str, Key | None, bool | None]] = {}
        self.state.lanes.clear()
        self._rows_to_come: dict[int, int] = {}  # by window start
        self._held_back: dict[int, list[Group]] = {}
        for group in self.state.groups.values():
            group.series = None

    def hold_readers(self) -> None:
        """Once all streams are configured or restored."""
        for group in self.state.groups.values():
            for window in group.windows.values():
                self._announce(window, 1)

    def set_timers(self) -> None:
        self._held_back.clear()
        for group in self.state.groups.values():
            group.due = NEVER
            self.set_timer(group)

    def take(self, message: Message, chained: bool) -> None:
        calculation, payload, series = self.calculation, message.payload, message.series
        name = key = passes = None
        if series is not None:
            _, name, key, passes = self._known.get(id(series)) or self._learn(series)
            if passes is False:
                return
        is_settled = key is not None and passes and not chained
        if passes is None:
            passes = calculation.test is None or calculation.test(payload)
            if not passes and series is None:  # a point that fails may still replace a value that passed
                return
        if key is None:
            key = self._grouping.key(payload, series)
        counts = calculation.counts
        counts.points += passes
        counts.lag = message.received - message.time
        group = self.state.groups.get(key) or self.state.new_group(key)
        if group is None:
            return
        if window := self._window(group, message, chained, passes):
            if message.origin is None:
                window.origin = None
            self.state.put(group, window, name, message.time, calculation.read(payload))
            if is_settled and series and name is not None:
                self.state.lay_lane(series, name, group, window, window.start + self.rule.interval)

    def expect_correction(self, tags: Mapping[str, str] | None, time: int) -> None:
        if tags is not None and self._grouping.is_settled_by(tags):
            series = Series(dict(tags), None)
            key = self._grouping.key(series.tags, series)
            group = self.state.groups.get(key) or self.state.new_group(key)
            message = Message(self.rule.source, {}, self.context.now, time, None)
            affected = [(group, self._window(group, message, True, False))] if group else []
        else:
            start = self.rule.window_start(time)
            if not self._request_correction(None, start):
                return
            affected = [(group, group.windows.get(start)) for group in self.state.groups.values()]
        for group, window in affected:
            if window:
                window.needs_recompute = True
                self.state.changed_windows[window] = group

    def take_over(self, earlier: "WindowedStream") -> None:
        """The windows that were open under the stream's earlier statement get their rows from history."""
        for key, group in sorted(earlier.state.groups.items()):
            for start in sorted(group.windows):
                self.expect_correction(earlier._grouping.tags(key), start)

    def hold(self, time: int, change: int) -> None:
        start = self.rule.window_start(time)
        if count := self._rows_to_come.pop(start, 0) + change:
            self._rows_to_come[start] = count
            return
        for group in self._held_back.pop(start, ()):
            group.due = NEVER
            self.set_timer(group)

    def run_timer(self, key: Key, due: int) -> None:
        group = self.state.groups.get(key)
        if group is None or group.due != due:
            return
        group.due = NEVER
        if not group.starts:
            return
        # The timer is only a lower bound. Setting it again keeps rows in the order of their true times.
        deadline = self._deadline(group, group.starts[0])
        if deadline > due:
            group.due = deadline
            heappush(self.context.timers, (deadline, self._rank, key))
        elif self._close_first(group):
            self.set_timer(group)

    def close_passed(self, group: Group) -> None:
        """Closes the windows that the group's newest point has left behind."""
        starts = group.starts
        while starts and starts[0] + self._lifetime <= group.newest and self._close_first(group):
            pass
        self.set_timer(group)

    def close_all(self) -> None:
        groups = self.state.groups
        for _, key in sorted((start, key) for key, group in groups.items() for start in group.starts):
            self._close_first(groups[key])

    def take_counts(self) -> StreamCounts | None:
        counts = self.calculation.counts
        if counts == StreamCounts(open_windows=self.state.window_count):
            return None
        counts.open_windows = self.state.window_count
        self.calculation.counts = StreamCounts(open_windows=counts.open_windows)
        return counts

    def _learn(self, series: Series) -> tuple[Series, str, Key | None, bool | None]:
        if len(self._known) >= MAX_SERIES // 2:
            self._known.clear()
            self.state.lanes.clear()
        tags, test = series.tags, self.calculation.test
        key = self._grouping.key(tags, series) if self._grouping.is_settled_by(tags) else None
        passes = (test is None or test(tags)) if self.calculation.tested <= tags.keys() else None
        known = self._known[id(series)] = series, series_of(tags).device or "", key, passes
        return known

    def _window(self, group: Group, message: Message, chained: bool, counted: bool) -> Window | None:
        """Moves the group's clock, and returns the window that takes the message, if one does."""
        time, received, rule, starts = message.time, message.received, self.rule, group.starts
        seen = time if time <= received else received if time - received <= FAR_AHEAD else NO_CLOCK
        if seen > group.newest:
            group.newest, group.heard = seen, received
            if seen >= group.closes_at:
                self.close_passed(group)
        start = time - (time - rule.offset) % rule.interval
        window = group.windows.get(start)
        if window is None:
            self.state.changed_groups[group] = None
            if (
                start < group.closed_to
                or (not chained and self._deadline(group, start) <= received)
                or self._closed_before_change(group, start, received)
            ):
                self._come_late(group, start, chained, counted)
            elif self.state.has_room(seen == NO_CLOCK):
                window = Window(start, self.calculation.empty(), message.origin, ahead=seen == NO_CLOCK)
                window.needs_recompute = start < rule.changed_at
                group.windows[start] = window
                heappush(starts, start)
                self.state.window_count += 1
                self._announce(window, 1)
        self.set_timer(group)
        return window

    def _closed_before_change(self, group: Group, start: int, received: int) -> bool:
        """Its groups were lost with the change. Opened again, the window would give a row of one late point."""
        rule = self.rule
        if not rule.earlier_rows or not start + rule.interval <= rule.changed_at <= received:
            return False
        group.series = group.series or self._grouping.series(group.key)
        return start <= rule.earlier_rows.get(group.series.device or "", EARLIEST)

    def _come_late(self, group: Group, start: int, chained: bool, counted: bool) -> None:
        self.calculation.counts.late += counted
        group.closed_to = max(group.closed_to, start + self.rule.interval)
        if (chained or self.rule.delay is None) and start >= EARLIEST:
            self._request_correction(group.key, start)

    def _deadline(self, group: Group, start: int) -> int:
        """When, on the arrival clock, the window closes if the group stays idle."""
        if group.newest == NO_CLOCK:
            return start + self._lifetime
        remaining = start + self._lifetime - group.newest
        if remaining <= 0:
            return group.heard + remaining
        return self.context.outages.deadline(group.heard, remaining, self._roots, self.context.now)

    def set_timer(self, group: Group) -> None:
        group.closes_at = NEVER
        if group.starts:
            due = group.closes_at = group.starts[0] + self._lifetime
            if group.newest != NO_CLOCK:
                due += group.heard - group.newest
            if due < group.due:
                group.due = due
                heappush(self.context.timers, (due, self._rank, group.key))

    def _close_first(self, group: Group) -> bool:
        """False if the window has to wait for another stream's rows."""
        start, rule, context = group.starts[0], self.rule, self.context
        if start in self._rows_to_come:
            if group.due != _HELD_BACK:
                group.due = _HELD_BACK
                self._held_back.setdefault(start, []).append(group)
            return False
        window = group.windows.pop(heappop(group.starts))
        group.closed_to = max(group.closed_to, start + rule.interval)
        self.state.close(group, window)
        if fields := window.finish(self.calculation):
            series = group.series = group.series or self._grouping.series(group.key)
            row = Row(
                rule.name, rule.target, start, series, fields, context.now, window.origin, context.position
            )
            context.rows.append(row)
            self.calculation.counts.rows += 1
            for reader in self.readers:
                reader.take(
                    Message(row.topic, row.payload, row.received, start, None, series, row.origin), True
                )
        if window.needs_recompute:
            takes_all = rule.delay is None or len(self._roots) > 1
            self._request_correction(group.key, start, None if takes_all else context.now)
        self._announce(window, -1)
        return True

    def _request_correction(self, key: Key | None, start: int, received_by: int | None = None) -> bool:
        is_new = self.context.request_correction(self.rule.name, start, key, received_by)
        if is_new:
            for reader in self.readers:
                reader.expect_correction(None if key is None else self._grouping.tags(key), start)
        return is_new

    def _announce(self, window: Window, change: int) -> None:
        if not window.ahead:
            for reader in self.readers:
                reader.hold(window.start, change)
