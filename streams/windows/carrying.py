"""What `increase` and `time_mean` carry from one of a group's windows to the next.

Each series has a tail: the time of its last value in a closed window, its level, and a rival level if a late value
may have set another. Where tails cannot be trusted, the row is given from them, and then checked against history.
"""

from infrastructure.times import EARLIEST
from streams.windows.calculation import Calculation, Point
from streams.windows.open_groups import MAX_SERIES, Group, OpenGroups, Window
from telemetry.messages import Payload


class Carrying:
    def __init__(self, calculation: Calculation, state: OpenGroups) -> None:
        self._calculation, self._state = calculation, state
        self.has_past = False  # history may hold values that this stream never took

    def finish(self, group: Group, window: Window) -> Payload:
        """The row's fields. It moves the tails on, and says in the window whether to check the row."""
        calculation = self._calculation

        def level_before(slot: int, series: str) -> float | None:
            tail = group.tails.get(f"{slot} {series}")
            return tail[1] if tail else None

        for slot, call, series, _ in calculation.runs(window.summaries):
            if window.summaries and (level := level_before(slot, series)) is not None:
                window.needs_recompute |= not call.join(window.summaries[slot], series, window.start, level)
        fields = window.finish(calculation, level_before)
        lacks_values = window.needs_recompute
        for slot, call, series, run in calculation.runs(window.summaries):
            time, _, rival = group.tails.get(f"{slot} {series}") or (None, None, None)
            is_unsure = self._may_be_lost(group) if time is None else time < group.unseen_to
            if is_unsure or rival is not None:
                window.needs_recompute = True
                rivals = [level for level in (rival, run.level) if level is not None]
                rival = max((level for level in rivals if call.outlasts(level, run.last)), default=None)
            self._keep(group, f"{slot} {series}", run.time, run.level, rival)
        if lacks_values:
            self.distrust(group, window.end)
        return fields

    def take_late(self, group: Group, point: Point | None, time: int, end: int, may_merge: bool) -> int:
        """For a closed window. Returns the time before which later rows may change with it.

        With no point, it is not known what has changed. One that `may_merge` adds to an earlier one of its time.
        """
        if point is None or (group.windows and group.windows[0].start < time):
            return self.distrust(group, group.closed_to)
        reach = group.unseen_to
        for slot, call, [value] in self._calculation.steps([point]):
            name = f"{slot} {point[-1]}"
            last_time, level, rival = group.tails.get(name) or (EARLIEST, value or 0, None)
            if value is None and not (may_merge and self._calculation.merges):
                continue
            if name not in group.tails and self._may_be_lost(group):
                reach = self.distrust(group, group.closed_to)
            if value is not None and time > last_time:
                self._keep(group, name, time, call.step(level, value, 0)[0], rival)
                continue
            reach = self.distrust(group, max(end, last_time + 1))
            if value is not None and call.outlasts(value, level):
                self._keep(group, name, last_time, level, value if rival is None else max(rival, value))
        return reach

    def distrust(self, group: Group, until: int) -> int:
        group.unseen_to = max(group.unseen_to, until)
        self._state.changed_groups[group] = None
        return group.unseen_to

    def _may_be_lost(self, group: Group) -> bool:
        """Whether a series with no tail may have had values."""
        state = self._state
        is_forgotten = max(group.unseen_to, state.forgotten_to) > EARLIEST
        return self.has_past or is_forgotten or state.tail_count >= MAX_SERIES

    def _keep(self, group: Group, name: str, time: int, level: float, rival: float | None) -> None:
        if name not in group.tails:
            if self._state.tail_count >= MAX_SERIES:
                return
            self._state.tail_count += 1
            group.tails = group.tails or {}
        group.tails[name] = time, level, rival
