"""Triggers that fire when a device is not heard. All on the arrival clock."""

from data_collection.effects import EndReason
from data_collection.firing.actions import Cause
from data_collection.firing.states import AT_REST
from data_collection.firing.trigger import BoundTrigger, Context
from data_collection.trigger_rule import TriggerRule
from infrastructure.times import EARLIEST, NEVER
from telemetry.expressions import Unknown
from telemetry.fields import ABSENT


class SilenceTrigger(BoundTrigger):
    """A device has a state from when its time is up until it is heard: open, or spared by the condition.

    One that is spared is checked again at each border of the condition's schedules.
    """

    def __init__(self, rule: TriggerRule, order: int, context: Context) -> None:
        super().__init__(rule, order, context)
        self.topic_keys = rule.topic_keys
        self.timer = f"~silence {' '.join(self.topic_keys)}"  # those on the same topics share one
        self._checked_at = EARLIEST

    def on_message(self, device: str | None, time: int, now: int, cause: Cause) -> None:
        if self.states.get(self.key, device) is not AT_REST:
            self._end(device, now, cause)
        # The earliest that it can be due. Later messages need not move the timer, which is checked when due.
        self.context.timers.set(self.timer, device, now + self.rule.silence + 1)

    def on_timer(self, device: str | None, now: int) -> None:
        since, state = self._quiet_since(device), self.states.get(self.key, device)
        is_at_border = bool(state.border) and state.border[0] <= now
        if since is None or not (state is AT_REST or is_at_border):
            self._await_border(device)
            return
        if (due := self._deadline(since, self.max_delay, now)) > now:
            self.context.timers.set(self.timer, device, due)
            return
        before, state = self.before_step(device), self.states.edit(self.key, device)
        state.since, state.border = since, []
        if self._condition_allows(device, now):
            self.open_event(
                device, state, now if is_at_border else self._deadline(since, 0, now) - 1, now, Cause()
            )
        elif self.schedules:
            state.border = [self.next_border(now)]
            self._await_border(device)
        self.states.mark(device, self.bit, False, False, timed=True)
        if before:  # its timer runs just past the silence's length
            self.after_step(before, device, now - (not is_at_border), self.clock(device, now - 1), Cause())

    def on_change(self, device: str | None, now: int, is_edited: bool) -> None:
        since, state = self._quiet_since(device), self.states.get(self.key, device)
        if since is not None and (
            not is_edited
            or (state.is_open and now - since > self.rule.silence and self._condition_allows(device, now))
        ):
            self.states.mark(device, self.bit, False, False, timed=True)
            self._await_border(device)
        else:
            self.on_end(device, now)
            self.context.timers.set(self.timer, device, now)

    def on_end(self, device: str | None, now: int) -> None:
        self._end(device, now, None)

    def is_during(self, name: str, device: str | None, at: int) -> bool:
        return super().is_during(name, device, self._checked_at)

    def _await_border(self, device: str | None) -> None:
        if border := self.states.get(self.key, device).border:
            self.context.timers.set(self.key, device, border[0])

    def _end(self, device: str | None, now: int, cause: Cause | None) -> None:
        self.end_event(device, self.states.get(self.key, device), now, now, EndReason.HEARD, cause)
        self.states.drop(self.key, device)
        self.states.mark(device, self.bit, False, False, False)

    def _quiet_since(self, device: str | None) -> int | None:
        if (heard := self.heard(device)) is not None:
            return heard
        expected = self.context.expected.get(device or "", {})
        return min((expected[key] for key in self.topic_keys if key in expected), default=None)

    def _deadline(self, since: int, delay: int, now: int) -> int:
        names = [topic.settings.name for topic in self.fields]
        return self.context.outages.deadline(since, self.rule.silence + delay + 1, names, now)

    def _condition_allows(self, device: str | None, now: int) -> bool:
        if self.rule.condition is None:
            return True
        self._checked_at = now
        result = self.rule.condition.truth(self.values(device, self.clock(device, now), Cause()))
        if type(result) is Unknown:
            self.context.actions.count_unknown(self.key, result)
        return result is not False


class Silences:
    """The silence triggers that read the same topics. They share one timer for each device."""

    def __init__(self, triggers: list[SilenceTrigger]) -> None:
        self.triggers = sorted(triggers, key=lambda trigger: trigger.rule.silence)
        first = triggers[0]
        self.context, self.timer, self.topics = first.context, first.timer, list(first.fields)
        self._sources = {source for trigger in triggers for source in trigger.sources.values()}

    def on_timer(self, device: str | None, now: int) -> None:
        heard = self._all_heard_since(device)
        for trigger in self.triggers:
            if (soonest := heard + trigger.rule.silence + 1) > now:
                self.context.timers.set(self.timer, device, soonest)
                return
            trigger.on_timer(device, now)

    def set_timers(self, now: int) -> None:
        """For each device that was heard or is expected."""
        shortest = self.triggers[0].rule.silence
        for device in set(self.context.expected).union(*(topic.states for topic in self.topics)):
            self.context.timers.set(
                self.timer, device, max(now, self._all_heard_since(device) + shortest + 1)
            )

    def _all_heard_since(self, device: str | None) -> int:
        """No silence of these triggers began before this."""
        oldest = NEVER
        for topic in self.topics:
            state = topic.states.get(device, topic.blank)
            if not state.absent:
                oldest = min(oldest, state.received)
                continue
            for place in (source.place for source in self._sources if source.topic is topic):
                if state.row[place] is not ABSENT or state.heard_late:
                    oldest = min(oldest, state.heard(place))
                elif device in self.context.expected:
                    return EARLIEST
        return oldest
