"""Triggers that fire when what must follow does not: a command with no acknowledgement. On the device's clock."""

from functools import cached_property
from typing import Any

import orjson

from data_collection.firing.actions import OVERRIDES, Cause
from data_collection.firing.conditions import ConditionTrigger
from data_collection.firing.last_values import TopicState
from data_collection.firing.trigger import Source
from infrastructure.times import EARLIEST, NEVER, SECOND
from telemetry.devices import device_name
from telemetry.expressions import Expression, Unknown
from telemetry.fields import ABSENT, FieldRef

MAX_WAITS = 1000  # of one device
MAX_OVERTAKING = SECOND  # by which an answer on another topic may seem to come before its command
TOO_MANY_WAITS = Unknown(
    f"Not waited for: a device has at most {MAX_WAITS:,} waits. Check `match`.", is_error=True
)


def wait_name(value: Any) -> str:
    """7 and "7" are one."""
    return device_name(value) or orjson.dumps(value).decode()


class ExpectTrigger(ConditionTrigger):
    """A wait is its start, the values then, the message's overrides and depth, and the arrival before which
    only the command's own clock ends it. They are kept in order of start.
    """

    _due_values: dict[str, Any] = {}  # of the wait that is firing

    def evaluate(self, device: str | None, at: int, now: int, cause: Cause) -> None:
        if self._command_sources and not cause.late_row:
            self.run_due(device, at, now)  # now that the command's clock has moved
        rule, before, values = self.rule, self.before_step(device), self.values(device, at, cause)
        sent, answered = rule.match or ("", "")
        waits, traced = self.states.get(self.key, device).waits, []
        is_kept = self.keeps_answers_on(cause.topic)
        if (waits or before or is_kept) and (answers := self._truth(rule.expect, values, cause)) is not None:
            name = self._name_in(answered, device, cause)
            if is_answered := answers and name in waits and not (cause.late_row and at < waits[name][0]):
                self._remove(device, name)
            if answers and is_kept and name is not None and not cause.retained:
                self._keep_answer(device, name, at if is_answered else at + MAX_OVERTAKING)
                if not (is_answered or cause.late_row):
                    self._keep_unclaimed(device, name, now)
            traced.append(("answered" if is_answered else "unmatched" if answers else "refusal", name))
        if self._truth(rule.condition, values, cause) and self._is_new(device, at, cause):
            name = self._name_in(sent, device, cause)
            traced.append(("running" if name in waits else "began", name))
            is_live = self._is_live(device, now, cause)
            if name not in waits and self._was_answered(device, name, min(at, cause.time), now, is_live):
                traced.append(("answered", name))
            else:
                self._start(device, name, at, now + rule.within if is_live else EARLIEST, cause)
        self.settle(device)
        if before:
            self.after_step(before, device, at, at, cause, *traced)

    def keeps_answers_on(self, topic: TopicState | None) -> bool:
        """Two topics have no order between them, so an answer that `match` names may overtake its command."""
        return topic is self._answer_topic is not None

    @cached_property
    def _answer_topic(self) -> TopicState | None:
        topics = [self.sources[name].topic for name in self.rule.match if name in self.sources]
        return topics[1] if len(set(topics)) == 2 else None

    @cached_property
    def _command_sources(self) -> list[Source]:
        """None if the answer is on the same topic, and so on the same clock."""
        assert self.rule.condition and self.rule.expect
        asked, answered = (
            [self.sources[name] for name in one.variables if name in self.sources]
            for one in (self.rule.condition, self.rule.expect)
        )
        return asked if {one.topic for one in answered} - {one.topic for one in asked} else []

    def _is_live(self, device: str | None, now: int, cause: Cause) -> bool:
        """Whether arrivals say when a command was sent. Those from a buffer come faster than their clock runs."""
        if not self._command_sources or cause.late_row:
            return False
        state = self.states.edit(self.key, device)
        (time, arrival), state.commanded = state.commanded or (cause.time, now), [cause.time, now]
        return cause.time - time <= 2 * (now - arrival) + MAX_OVERTAKING

    def _not_before(self, device: str | None) -> int:
        first = next(iter(self.states.get(self.key, device).waits.values()), [])
        return first[4] if first[4:] else EARLIEST

    def _arrival_due(self, device: str | None) -> int:
        return max(super()._arrival_due(device), self._not_before(device))

    def run_due(self, device: str | None, until: int, now: int) -> None:
        """The answer's clock may be ahead of the command's, so it alone ends no wait."""
        while (due := self.next_due(device)) <= until and due < NEVER:
            stamps = (topic.state_for(device).stamp(place) for topic, place in self._command_sources)
            if now < self._not_before(device) and not any(stamp and stamp.time >= due for stamp in stamps):
                return
            before, name = self.before_step(device), next(iter(self.states.get(self.key, device).waits))
            start, self._due_values, overrides, depth, *_ = self._remove(device, name)
            self.fire(device, start, due, now, Cause(payload=overrides, depth=depth))
            self.settle(device)
            if before:
                self.after_step(before, device, due, due, Cause(), ("expired", name))

    def next_due(self, device: str | None) -> int:
        first = next(iter(self.states.get(self.key, device).waits.values()), None)
        return min(NEVER, first[0] + self.rule.within) if first else NEVER

    def settle(self, device: str | None) -> None:
        is_waiting = bool(self.states.get(self.key, device).waits)
        self.states.mark(device, self.bit, False, False, is_waiting)
        if is_waiting:
            self._set_timer(device)

    def on_change(self, device: str | None, now: int, is_edited: bool) -> None:
        self.settle(device)

    def value_of(self, ref: FieldRef, device: str | None, cause: Cause) -> Any:
        return (
            self._due_values.get(str(ref), ABSENT)
            if not ref.is_attribute
            else super().value_of(ref, device, cause)
        )

    def _truth(self, expression: Expression | None, values: dict[str, Any], cause: Cause) -> bool | None:
        """None for a message that carries none of its variables."""
        assert expression
        sources = (self.sources[name] for name in expression.variables if name in self.sources)
        return expression.truth(values) is True if any(cause.carries(*one) for one in sources) else None

    def _name_in(self, variable: str, device: str | None, cause: Cause) -> str | None:
        """Of a wait. Without `match` there is one wait."""
        value = super().value_of(self.rule.variables[variable], device, cause) if variable else ""
        return None if value is ABSENT or value is None else wait_name(value)

    def _is_new(self, device: str | None, at: int, cause: Cause) -> bool:
        """A late command counts if its answer would still be kept."""
        if cause.late_row and self._answer_topic and (newest := self.newest(device)):
            return newest.time - at < self.rule.within - MAX_OVERTAKING
        return not (cause.late_row or cause.retained)

    def _keep_answer(self, device: str | None, name: str, until: int) -> None:
        answers = self.states.edit(self.key, device).answers
        answers[name] = max(until, answers.pop(name, until))
        while len(answers) > MAX_WAITS or answers[next(iter(answers))] < until - self.rule.within:
            del answers[next(iter(answers))]

    def _keep_unclaimed(self, device: str | None, name: str, now: int) -> None:
        unclaimed = self.states.edit(self.key, device).unclaimed
        unclaimed.pop(name, None)
        unclaimed[name] = now
        while len(unclaimed) > MAX_WAITS or unclaimed[next(iter(unclaimed))] < now - MAX_OVERTAKING:
            del unclaimed[next(iter(unclaimed))]

    def _was_answered(self, device: str | None, name: Any, sent: int, now: int, is_live: bool) -> bool:
        """By an answer that overtook it: by their times or, as their clocks may differ, by their arrivals."""
        state = self.states.get(self.key, device)
        has_just_come = is_live and now <= state.unclaimed.get(name, EARLIEST) + MAX_OVERTAKING
        if has_just_come or sent <= state.answers.get(name, NEVER) < sent + self.rule.within + MAX_OVERTAKING:
            self.states.edit(self.key, device).answers[name] = sent  # it serves no later command
            state.unclaimed.pop(name, None)
            return True
        return False

    def _start(self, device: str | None, name: str | None, at: int, not_before: int, cause: Cause) -> None:
        waits = self.states.get(self.key, device).waits
        if name is None or name in waits:
            return
        if len(waits) >= MAX_WAITS:
            self.context.actions.count_unknown(self.key, TOO_MANY_WAITS)
            return
        found = ((ref, ConditionTrigger.value_of(self, ref, device, cause)) for ref in self.rule.fields)
        values = {str(ref): value for ref, value in found if value is not ABSENT}
        overrides = {key: cause.payload[key] for key in OVERRIDES if key in cause.payload}
        state = self.states.edit(self.key, device)
        state.waits[name] = [at, values, overrides, cause.depth, min(NEVER, not_before)]
        if cause.late_row:
            state.waits = dict(sorted(state.waits.items(), key=lambda wait: wait[1][0]))

    def _remove(self, device: str | None, name: Any) -> list[Any]:
        state = self.states.edit(self.key, device)
        wait = state.waits.pop(name)
        if not (state.waits or state.answers or state.commanded):
            self.states.drop(self.key, device)
        return wait
