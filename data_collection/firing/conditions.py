"""Triggers that fire on a condition: `every`, and `once` with its holds. All on the device's clock."""

from bisect import insort
from functools import partial

from data_collection.effects import EndReason, LevelRaised, level_rank
from data_collection.firing.actions import OVERRIDES, Cause, values_of
from data_collection.firing.states import AT_REST, TriggerState
from data_collection.firing.trigger import BoundTrigger
from data_collection.trigger_rule import EVERY
from infrastructure.times import NEVER
from telemetry.expressions import Unknown


class ConditionTrigger(BoundTrigger):
    has_timers = False  # beside those of its holds

    def on_message(self, device: str | None, time: int, now: int, cause: Cause) -> None:
        if cause.late_row and self.rule.fire != EVERY:
            return
        for each, at in self.concerned(device, time, cause):
            self.evaluate(each, at, now, cause)

    def on_timer(self, device: str | None, now: int) -> None:
        if self._arrival_due(device) <= now:
            self.run_due(device, self.clock(device, now), now)
        self.settle(device)

    def on_change(self, device: str | None, now: int, is_edited: bool) -> None:
        if is_edited and self.heard(device) is None:
            self.on_end(device, now)
        self.settle(device)

    def on_end(self, device: str | None, now: int) -> None:
        if (state := self.states.get(self.key, device)).is_open:
            self._end(device, state, self.clock(device, now), now, None)
        self.states.drop(self.key, device)
        self.settle(device)

    def truth(self, device: str | None, at: int, cause: Cause, is_open: bool) -> bool | Unknown:
        """Whether the condition holds. For an open event with a `clear`, whether that does not."""
        clear = self.rule.clear if is_open else None
        expression = clear or self.rule.condition
        assert expression
        result = expression.truth(self.values(device, at, cause))
        return not result if clear and type(result) is bool else result

    def evaluate(self, device: str | None, at: int, now: int, cause: Cause) -> None:
        before, state = self.before_step(device), self.states.get(self.key, device)
        result = self.truth(device, at, cause, was_open := state.is_open)
        if type(result) is Unknown:
            if cause.topic and self.states is self.context.states:  # a live message
                self.context.actions.count_unknown(self.key, result)
        elif self.rule.fire == EVERY:
            if result and self._is_occurrence(device, cause):
                self._fire_every(device, at, now, cause)
        elif state.is_open:
            self._while_open(device, state, at, now, cause, is_clear=not result)
        elif not result:
            if state.since is not None:
                self._rest(device)
        elif state.since is None and self._counts(device, at):
            self._begin(device, at, now, cause)
        if was_open and self._may_rise(state := self.states.get(self.key, device)):
            self._check_levels(device, state, at, now, cause)
        if self.rule.fire != EVERY or self.has_timers:
            self.settle(device)
        if before:
            self.after_step(before, device, at, at, cause)

    def run_due(self, device: str | None, until: int, now: int) -> None:
        """Runs what is due by `until` on the device's clock."""
        while (due := self._due(device)) <= until and due < NEVER:
            before, state = self.before_step(device), self.states.edit(self.key, device)
            if self._stale_at(device, state) <= due:
                self._check_ages(device, state, due)
            elif state.clearing is not None:
                self._end(device, state, state.clearing, now, Cause())
                self._rest(device)
            else:
                self._open(device, state, due, now, Cause(payload=state.overrides, depth=state.depth))
            self.settle(device)
            if before:
                self.after_step(before, device, due, due, Cause())

    def settle(self, device: str | None) -> None:
        """After any change to its state: says what the next message must be compared with, and sets the timer."""
        state = self.states.get(self.key, device)
        is_timed = state.clearing is not None if state.is_open else state.since is not None
        holds = state.since is not None and state.clearing is None
        self.states.mark(device, self.bit, holds, state.is_open, is_timed or self._may_rise(state))
        if is_timed:
            self._set_timer(device)

    def _set_timer(self, device: str | None) -> None:
        self.context.timers.set(self.key, device, self._arrival_due(device))

    def _is_occurrence(self, device: str | None, cause: Cause) -> bool:
        """A broker's retained copy is none, and nor is a point that is written again."""
        if not cause.is_point:
            return not cause.retained
        assert cause.topic
        row = cause.late_row or cause.topic.state_for(device).row
        carried = [
            (name, row[source.place]) for name, source in self.sources.items() if cause.carries(*source)
        ]
        return self.context.actions.points.is_new((self.key, device, cause.time, sorted(carried)))

    def _fire_every(self, device: str | None, at: int, now: int, cause: Cause) -> None:
        """A backfill has a cooldown of its own, so that it hides no live firing."""
        if not self._counts(device, at):
            return
        if cooldown := self.rule.cooldown:
            state = self.states.get(self.key, device)
            if any(
                last is not None and abs(at - last) < cooldown for last in (state.fired, state.fired_late)
            ):
                return
            setattr(self.states.edit(self.key, device), "fired_late" if cause.late_row else "fired", at)
        self.fire(device, at, at, now, cause)

    def _counts(self, device: str | None, at: int) -> bool:
        """Counts a true evaluation, and says whether it is the one that fires."""
        if not self.rule.count:
            return True
        counted = self.states.edit(self.key, device).counted
        insort(counted, at)
        while counted[0] < counted[-1] - self.rule.within:
            del counted[0]
        if len(counted) < self.rule.count:
            return False
        counted.clear()
        return True

    def _begin(self, device: str | None, at: int, now: int, cause: Cause) -> None:
        state = self.states.edit(self.key, device)
        state.since = state.checked = at
        if self._hold_ends(state) <= at:
            self._open(device, state, at, now, cause)
        else:
            state.overrides = {name: cause.payload[name] for name in OVERRIDES if name in cause.payload}
            state.depth = cause.depth

    def _open(self, device: str | None, state: TriggerState, fired: int, now: int, cause: Cause) -> None:
        state.fired, state.level = fired, self._level(device, fired, cause)
        self.open_event(device, state, fired, now, cause)

    def _may_rise(self, state: TriggerState) -> bool:
        """Such an event sees every message, so the fast path needs to know nothing of levels."""
        levels = self.rule.levels
        return bool(levels and state.is_open and level_rank(levels[0][0]) > level_rank(state.level))

    def _level(self, device: str | None, at: int, cause: Cause) -> str:
        """The highest whose condition holds."""
        values = self.values(device, at, cause) if self.rule.levels else {}
        for level, expression in self.rule.levels:
            if (result := expression.truth(values)) is True:
                return level
            if type(result) is Unknown and result.is_error and self.states is self.context.states:
                self.context.actions.count_unknown(self.key, result)
        return ""

    def _check_levels(self, device: str | None, state: TriggerState, at: int, now: int, cause: Cause) -> None:
        if level_rank(level := self._level(device, at, cause)) <= level_rank(state.level):
            return
        if state.event_id is not None:
            values = values_of(self.rule, partial(self.value_of, device=device, cause=cause))
            rise = LevelRaised(state.event_id, level, state.level, max(at, state.event_fired), now, values)
            self.context.actions.rise(self.rule, rise)
        self.states.edit(self.key, device).level = level

    def _while_open(
        self, device: str | None, state: TriggerState, at: int, now: int, cause: Cause, is_clear: bool
    ) -> None:
        if not is_clear and state.clearing is None:
            return
        self.states.edit(self.key, device)
        retracted = state.fired is not None and at < state.fired
        if not is_clear:
            state.clearing = None
        elif retracted or not self.rule.clear_hold:
            end = at if state.clearing is None else min(at, state.clearing)
            self._end(device, state, end, now, cause, retracted)
            self._rest(device)
        elif state.clearing is None:
            state.clearing = state.checked = at

    def _end(
        self,
        device: str | None,
        state: TriggerState,
        end: int,
        now: int,
        cause: Cause | None,
        retracted: bool = False,
    ) -> None:
        self.end_event(
            device, state, end, now, EndReason.RETRACTED if retracted else EndReason.CLEARED, cause
        )
        self.context.spans.add(
            self.key, device, state.since or 0, max(end, state.event_fired + self.rule.cooldown)
        )

    def _rest(self, device: str | None) -> None:
        """Forgets the episode, but for what the cooldown and the count need."""
        ended = self.states.get(self.key, device)
        self.states.drop(self.key, device)
        if (self.rule.cooldown and ended.fired is not None) or ended.counted or self.has_timers:
            kept = self.states.edit(self.key, device)
            kept.fired, kept.counted, kept.woke = ended.fired, ended.counted, ended.woke
            kept.border = ended.border

    def _hold_ends(self, state: TriggerState) -> int:
        rule = self.rule
        if state.is_open:
            return NEVER if state.clearing is None else min(NEVER, state.clearing + rule.clear_hold)
        if state.since is None:
            return NEVER
        cooled = state.fired + rule.cooldown if rule.cooldown and state.fired is not None else state.since
        return min(NEVER, max(state.since + rule.hold, cooled))

    def _stale_at(self, device: str | None, state: TriggerState) -> int:
        """When the next of its values becomes older than `max_age`."""
        if not self.rule.max_age:
            return NEVER
        stamps = (self.state_of(topic, device, NEVER).stamp(place) for topic, place in self.sources.values())
        moments = [stamp.time + self.rule.max_age + 1 for stamp in stamps if stamp]
        # By the end of a hold, a silent device's window may be empty, and other devices may have dropped out.
        if self.computed and (self.uses_fleet or min(moments, default=NEVER) <= self._hold_ends(state)):
            moments.append(self._hold_ends(state))
        return min((moment for moment in moments if moment > state.checked), default=NEVER)

    def next_due(self, device: str | None) -> int:
        return self._due(device)

    def _due(self, device: str | None) -> int:
        state = self.states.get(self.key, device)
        ends = NEVER if state is AT_REST else self._hold_ends(state)
        return ends if ends == NEVER else min(ends, self._stale_at(device, state))

    def _arrival_due(self, device: str | None) -> int:
        """When the device's clock will reach the next due moment, if it says no more."""
        due = self.next_due(device)
        if due == NEVER or not (newest := self.newest(device)):
            return due
        return newest.anchor + (due - newest.time + self.max_delay if due > newest.time else 0)

    def _check_ages(self, device: str | None, state: TriggerState, at: int) -> None:
        state.checked = at
        if self.truth(device, at, Cause(), state.is_open) is not (not state.is_open):
            if state.is_open:
                state.clearing = None
            else:
                self._rest(device)
