"""Episodes in readings that come late, such as a buffer that follows the live reading.

Late readings in ascending order go through the same steps as live ones, with states of their own. An episode is
recorded once its end is known, unless an event of that trigger and device overlaps it.
"""

from typing import Any

from data_collection.effects import EndReason
from data_collection.firing.actions import OVERRIDES, Cause
from data_collection.firing.conditions import ConditionTrigger
from data_collection.firing.last_values import DeviceState, TopicState
from data_collection.firing.states import TriggerState
from data_collection.firing.trigger import Context
from data_collection.trigger_rule import TriggerRule
from infrastructure.times import NEVER
from telemetry.fields import ABSENT, FieldRef


class LateTrigger(ConditionTrigger):
    def __init__(self, rule: TriggerRule, order: int, context: Context) -> None:
        super().__init__(rule, order, context)
        self.states = context.late_states

    def on_message(self, device: str | None, time: int, now: int, cause: Cause) -> None:
        if device is not None or not self.fans_out:
            self.evaluate(device, time, now, cause)

    def finish(self, device: str | None, until: int, now: int) -> None:
        """No more late readings follow. What the last one showed lasts until the next reading already held."""
        self.run_due(device, until, now)
        if (state := self.states.get(self.key, device)).is_open:
            self._end(device, state, until if state.clearing is None else state.clearing, now, None)
        self.on_end(device, now)

    def on_end(self, device: str | None, now: int) -> None:
        self.states.edit(self.key, device)
        self.states.drop(self.key, device)
        self.settle(device)

    def moment(self, device: str | None, time: int, cause: Cause) -> int:
        return time

    def state_of(self, topic: TopicState, device: str | None, at: int) -> DeviceState:
        return topic.state_at(device, at)

    def value_of(self, ref: FieldRef, device: str | None, cause: Cause) -> Any:
        if ref.is_attribute:
            return super().value_of(ref, device, cause)
        return self.states.get(self.key, device).values.get(str(ref), ABSENT)

    def before_step(self, device: str | None) -> None:
        return None

    def _set_timer(self, device: str | None) -> None:
        """Its clock moves only with the readings."""

    def _stale_at(self, device: str | None, state: TriggerState) -> int:
        held = (topic.state_for(device).late for topic in self.fields)
        times = [run.state.time + self.rule.max_age + 1 for run in held if run and self.rule.max_age]
        return min((time for time in times if time > state.checked), default=NEVER)

    def _open(self, device: str | None, state: TriggerState, fired: int, now: int, cause: Cause) -> None:
        state.is_open, state.fired, state.event_fired = True, fired, fired
        state.level = self._level(device, fired, cause)
        state.overrides = {name: cause.payload[name] for name in OVERRIDES if name in cause.payload}
        for ref in self.rule.fields:
            topic, place = self._source(ref)
            if (value := topic.state_at(device, fired).value(place)) is not ABSENT:
                state.values[str(ref)] = value

    def _end(
        self,
        device: str | None,
        state: TriggerState,
        end: int,
        now: int,
        cause: Cause | None,
        retracted: bool = False,
    ) -> None:
        start, end, spans = state.since or 0, max(end, state.event_fired), self.context.spans
        live = self.context.states.get(self.key, device)
        overlaps_open = live.is_open and live.since is not None and (live.since < end or live.since <= start)
        if not (overlaps_open or spans.overlap(self.key, device, start, max(end, start + 1))):
            runs = (topic.state_for(device).late for topic in self.fields)
            origin = next((run.state.origin for run in runs if run), None)
            cause = Cause(payload=state.overrides, origin=origin, late_end=end)
            self.open_event(device, state, state.event_fired, now, cause)
            self.end_event(device, state, end, now, EndReason.CLEARED, cause)
        # A little wider, so that a buffer that is sent newest first makes one event and not one for each reading.
        spans.add(self.key, device, start - 1, max(end, state.event_fired + self.rule.cooldown))
