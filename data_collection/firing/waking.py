"""Triggers that the passing of time evaluates: at the borders of their schedules, and at their windows' moments."""

from data_collection.firing.actions import Cause
from data_collection.firing.conditions import ConditionTrigger
from data_collection.firing.trigger import Context
from data_collection.trigger_rule import ONCE, TriggerRule
from infrastructure.times import EARLIEST, MINUTE, NEVER
from telemetry.schedules import WEEK

# A message from this little before a border that has run counts as after it, or it would repeat an event.
# An older one is from a buffer, whose borders are evaluated again in their turn.
MAX_OVERTAKEN = MINUTE


class WakingTrigger(ConditionTrigger):
    def __init__(self, rule: TriggerRule, order: int, context: Context) -> None:
        super().__init__(rule, order, context)
        self.has_timers = self.has_borders = bool(self.schedules) and rule.fire == ONCE

    def is_during(self, name: str, device: str | None, at: int) -> bool:
        border = self.states.get(self.key, device).border
        return self.schedules[name].contains(
            border[0] if border and 0 < border[0] - at <= MAX_OVERTAKEN else at
        )

    def pass_borders(self, device: str | None, until: int) -> None:
        if self.has_borders and (newest := self.newest(device)):
            self.states.edit(self.key, device).border = [until, newest.time]

    def run_due(self, device: str | None, until: int, now: int) -> None:
        """A message at the very moment comes first, so a device that reports at a window's pace is never overdue."""
        if self.has_borders and self._next_border(device) < until - WEEK:  # its clock was set, as from 1970
            self.pass_borders(device, until)
        while (moment := self.next_moment(device)) < until and moment < NEVER:
            super().run_due(device, moment, now)
            state = self.states.edit(self.key, device)
            state.woke = max(state.woke, moment)
            self.pass_borders(device, moment)
            self.evaluate(device, moment, now, Cause())
        super().run_due(device, until, now)

    def settle(self, device: str | None) -> None:
        super().settle(device)
        if not self.has_timers:
            return
        moment, newest, timers = (
            min(NEVER, self.next_moment(device) + 1),
            self.newest(device),
            self.context.timers,
        )
        # No device's clock is ahead of the arrival clock, so until that passes the moment, a timer at it is never late.
        is_ahead = newest is None or moment > max(newest.received, timers.last_due)
        if moment < NEVER:
            timers.set(self.key, device, moment if is_ahead else self._arrival_due(device))
        # Otherwise each message may move it. So may a delayed one, from before a moment that has run.
        own = self.states.get(self.key, device)
        is_fixed = is_ahead and not (newest and newest.time < max([own.woke, *own.border[:1]]))
        for topic in self.fields:
            if state := topic.states.get(device):
                state.due = min(state.due, moment if is_fixed else EARLIEST)

    def next_due(self, device: str | None) -> int:
        return min(super().next_due(device), self.next_moment(device) + 1)

    def next_moment(self, device: str | None) -> int:
        return self._next_border(device) if self.has_borders else NEVER

    def _next_border(self, device: str | None) -> int:
        if (device is None and not self.serves_no_device) or not (newest := self.newest(device)):
            return NEVER
        passed, newest_then = self.states.get(self.key, device).border or (EARLIEST, EARLIEST)
        is_buffer = newest.time != newest_then and passed - newest.time > MAX_OVERTAKEN
        return self.next_border(newest.time if is_buffer else max(passed, newest.time))
