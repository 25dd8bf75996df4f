"""Why a trigger with a condition did what it did, read from the steps of a replay."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from data_collection.firing.trigger import TraceStep
from data_collection.trigger_rule import EVERY
from telemetry.expressions import Expression, Unknown
from telemetry.values import number_in
from workbench.backtest.text_table import counted
from workbench.explain.computed import amount_of, filling, why_unknown
from workbench.explain.findings import Finding, Reason
from workbench.explain.parts import Part, deciding_parts
from workbench.explain.replaying import Trace
from workbench.replay import wording
from workbench.replay.readings import Comparison, comparisons
from workbench.replay.wording import length, name_of

MAX_PARTS_NAMED = 3
ONE_EACH = "It fires once for each episode."


def step_at(trace: Trace) -> TraceStep | None:
    """The last one at or before the moment. Of several at one time, a firing counts."""
    passed = [step for step in trace.steps if step.time <= trace.place.at]
    step = max(reversed(passed), key=lambda step: (step.time, step.fired), default=None)
    is_of_an_older_rule = step and step.rule.version != trace.rule.version and trace.rule.fire == EVERY
    return None if is_of_an_older_rule else step


class ConditionReasons:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.at = trace.place.at
        self.when = partial(wording.moment, near=self.at)

    def findings(self) -> Iterator[Finding]:
        trace, step = self.trace, step_at(self.trace)
        late = [
            one
            for one in trace.late
            if trace.carries(one) and trace.place.start <= one.time <= trace.place.end
        ]
        nearer = [one for one in late if one.time <= self.at and (step is None or one.time > step.time)]
        if nearer and trace.rule.fire != EVERY and not (step and step.is_open):
            message = max(nearer, key=lambda one: one.time)
            yield Finding(
                Reason.LATE,
                f"The message for {self.when(message.time)} was late: it arrived at {self.when(message.received)}, "
                "behind a newer one. Late messages are stored, but only a trigger with `fire: every` sees them.",
            )
            late = []
        yield self.of_the_moment()
        if not (step and (step.fired or step.is_open or step.is_waiting or step.is_true)):
            yield from list(self._nearest_miss(step)) or self._closest()
        if step and step.time < trace.place.start:
            quiet = length(self.at - step.time)
            yield Finding(
                Reason.NO_MESSAGES, f"Nothing had come for it since {self.when(step.time)}, {quiet} before."
            )
        if late and trace.rule.fire != EVERY:
            yield Finding(
                Reason.LATE, f"{counted(len(late), 'message')} around then came late, and went unseen."
            )

    def of_the_moment(self) -> Finding:
        step = step_at(self.trace)
        return self._of_step(step) if step else self._no_step()

    def _no_step(self) -> Finding:
        text = "No message with its fields had come by then"
        if self.trace.version.since > self.trace.began and any(
            self.trace.carries(one) and one.time <= self.at for one in self.trace.messages
        ):
            text = f"No message with its fields had come since it was saved, at {self.when(self.trace.version.since)}"
        following = "".join(f" The first was at {self.when(step.time)}." for step in self.trace.steps[:1])
        return Finding(Reason.NO_MESSAGES, f"{text}, as far as history shows.{following}")

    def _of_step(self, step: TraceStep) -> Finding:
        rule, result = step.rule, step.result
        assert rule.condition
        if step.fired and (step.time == self.at or not step.is_open):
            return self._firing(step)
        if step.is_open:
            assert step.since is not None
            return Finding(
                Reason.ALREADY_OPEN,
                f"An episode that began at {self.when(step.since)} was still going on. {ONE_EACH}",
            )
        if step.is_waiting:
            return self._of_waiting(step)
        if type(result) is Unknown:
            if "max_age" in result.reason:
                return self._stale(step, result)
            return Finding(
                Reason.FILLING if filling(rule.condition, result) else Reason.UNKNOWN,
                f"The condition was unknown at {self.when(step.time)}: "
                f"{why_unknown(rule.condition, result, step.values)}.",
            )
        if not result:
            return Finding(
                Reason.FALSE,
                f"At {self.when(step.time)} the condition did not hold: {why(rule.condition, step)}.",
            )
        true = f"The condition was true at {self.when(step.time)}"
        if step.was_open:
            return Finding(
                Reason.JUST_ENDED,
                f"{true}, but that ended the event before. The next message can start another.",
            )
        if step.counted:
            return Finding(
                Reason.COUNT,
                f"{true}, but that was only {step.counted:,} of the {rule.count:,} times that it needs "
                f"within {length(rule.within)}.",
            )
        if step.cooled_at and step.cooled_at > step.time:
            return Finding(
                Reason.COOLDOWN, f"{true}, but it was in cooldown until {self.when(step.cooled_at)}."
            )
        cause = self.trace.run.health.last_error or "It was in the cooldown of a later firing."
        return Finding(
            Reason.UNKNOWN if self.trace.run.health.last_error else Reason.COOLDOWN, f"{true}. {cause}"
        )

    def _firing(self, step: TraceStep) -> Finding:
        return Finding(
            Reason.WOULD_FIRE, f"It fires at {self.when(step.time)} in the replay.", fired=step.time
        )

    def _stale(self, step: TraceStep, result: Unknown) -> Finding:
        name = result.reason.split()[0]
        return Finding(
            Reason.MAX_AGE,
            f"The condition was unknown at {self.when(step.time)}: "
            f"`{name}` was older than the max_age of {length(step.rule.max_age)}.",
        )

    def _of_waiting(self, step: TraceStep) -> Finding:
        rule, since = step.rule, step.since
        assert since is not None and rule.condition
        later = self.trace.steps[_index(self.trace.steps, step) :]
        outcome = next((one for one in later if one.fired or not one.is_waiting), None)
        ended = outcome.time if outcome else max(self.at, later[-1].time)
        if step.cooled_at and step.cooled_at > since + rule.hold and ended - since >= rule.hold:
            text = f"It was in cooldown until {self.when(step.cooled_at)}."
            text += f" The condition was true from {self.when(since)}"
            if outcome and outcome.fired:
                return Finding(Reason.COOLDOWN, f"{text}, so it fires when the cooldown is over.")
            return Finding(Reason.COOLDOWN, f"{text} to {self.when(ended)}." if outcome else f"{text}.")
        lasted = ended if outcome and not outcome.fired else max(self.at, step.time)
        text = f"The condition was true for {length(lasted - since)} of the {length(rule.hold)} hold"
        if outcome is None:
            waits = " Timers also wait for the topic's max_delay." if lasted - since >= rule.hold else ""
            return Finding(Reason.HOLD, f"{text} by then, from {self.when(since)}.{waits}")
        if outcome.fired:
            return Finding(
                Reason.HOLD, f"{text} by then. It fires when the hold is over, at {self.when(ended)}."
            )
        text += f", from {self.when(since)} to {self.when(ended)}."
        if type(result := outcome.result) is Unknown and "max_age" in result.reason:
            name = result.reason.split()[0]
            return Finding(
                Reason.MAX_AGE,
                f"{text} Then `{name}` became older than the max_age of {length(rule.max_age)}.",
            )
        assert outcome.rule.condition
        return Finding(Reason.HOLD, f"{text} Then {why(outcome.rule.condition, outcome)}.")

    def _nearest_miss(self, explained: TraceStep | None) -> Iterator[Finding]:
        """People seldom know the very second."""
        place = self.trace.place
        near = [step for step in self.trace.steps if step is not explained and step.time >= place.start]
        true = [
            step for step in near if step.fired or not step.was_open and (step.is_waiting or step.is_true)
        ]
        nearest = min(true, key=lambda step: abs(step.time - self.at), default=None)
        if nearest is None:
            return
        later = self.trace.steps[_index(self.trace.steps, nearest) :]
        outcome = next((one for one in later if one.fired or not one.is_waiting), nearest)
        yield (self._firing(outcome) if outcome.fired else self._of_step(nearest)).after("Nearby,")

    def _closest(self) -> Iterator[Finding]:
        """How near each computed value came to its limit, where it never got there."""
        rule, start = self.trace.rule, max(self.trace.place.start, self.trace.full_at)
        steps = [
            step for step in self.trace.steps if step.time >= start and step.rule.version == rule.version
        ]
        for one in islice(comparisons(rule.condition, self.trace.readings.is_computed), MAX_PARTS_NAMED):
            if one.sign and not any(one.whole.truth(step.values) is one.is_wanted for step in steps):
                yield from self._closest_of(one, steps)

    def _closest_of(self, one: Comparison, steps: list[TraceStep]) -> Iterator[Finding]:
        known = [
            (value, limit, step)
            for step in steps
            if (value := number_in(one.side.evaluate(step.values))) is not None
            and (limit := number_in(one.other.evaluate(step.values))) is not None
        ]
        if not known:
            return
        value, limit, step = max(known, key=lambda found: one.sign * (found[0] - found[1]))
        amount = amount_of(one.side.tree, value, step.values, limit)
        came = f"{'reached' if one.sign > 0 else 'came down to'} {amount}"
        if one.other.inputs:
            against = amount_of(one.other.tree, limit, step.values, value)
            came = f"came closest to {name_of(one.other.tree)} with {amount} against {against}"
        stretch = f"From {self.when(known[0][2].time)} to {self.when(known[-1][2].time)}"
        yield Finding(
            Reason.CLOSEST, f"{stretch}, {name_of(one.side.tree)} {came}, at {self.when(step.time)}."
        )


def why(expression: Expression, step: TraceStep) -> str:
    return " and ".join(map(_part_in_words, deciding_parts(expression, step.values)[:MAX_PARTS_NAMED]))


def _part_in_words(part: Part) -> str:
    if part.result is None:
        return f"`{part.text}` was unknown ({part.reason})"
    if list(part.values) == [part.text] and not part.facts:
        return f"`{part.text}` was {wording.value(part.values[part.text])}"
    facts = f", as {' and '.join(part.facts)}" if part.facts else ""
    inputs = f", with {part.shown_values}" if part.shown_values else ""
    return f"`{part.text}` was {part.shown_result}{facts}{inputs}"


def _index(steps: list[TraceStep], wanted: TraceStep) -> int:
    return next(place for place, step in enumerate(steps) if step is wanted)
