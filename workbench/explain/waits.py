"""Why a trigger with `expect` did what it did, wait by wait."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice

from data_collection.firing.trigger import TraceStep
from infrastructure.times import to_datetime
from workbench.explain.conditions import ConditionReasons, step_at, why
from workbench.explain.findings import Finding, Reason
from workbench.explain.replaying import Trace
from workbench.replay import wording
from workbench.replay.wording import length

MAX_WAITS_TOLD = 3


@dataclass(slots=True)
class Wait:
    name: str
    start: int
    end: int | None = None
    expired: bool = False

    def distance_to(self, at: int) -> int:
        return max(0, self.start - at, 0 if self.end is None else at - self.end)


def waits_in(trace: Trace) -> list[Wait]:
    """Those of the stretch, in order of start."""
    waits, running = list[Wait](), dict[str, Wait]()
    for step in trace.steps:
        for what, name in step.waits:
            if name is None:
                continue
            if what == "began" or (what == "expired" and name not in running):
                running[name] = Wait(name, step.time - step.rule.within * (what == "expired"))
                waits.append(running[name])
            if what in ("answered", "expired") and (wait := running.pop(name, None)):
                wait.end, wait.expired = step.time, what == "expired"
    return waits


def wait_findings(trace: Trace) -> Iterator[Finding]:
    """Of the waits that ran at the moment, the unanswered first. If none did, of the nearest."""
    at, waits = trace.place.at, waits_in(trace)
    running = sorted((wait for wait in waits if not wait.distance_to(at)), key=lambda wait: not wait.expired)
    for wait in running[:MAX_WAITS_TOLD]:
        yield from _of_wait(wait, trace)
    if running:
        return
    yield from _no_wait(trace)
    if waits:
        first, *rest = _of_wait(min(waits, key=lambda wait: wait.distance_to(at)), trace)
        yield first.after("Nearby,")
        yield from rest


def unanswered_at(trace: Trace, fired: datetime) -> str:
    expired = (wait for wait in waits_in(trace) if wait.expired and to_datetime(wait.end or 0) == fired)
    return " ".join(list(_of_wait(wait, trace))[-1].text for wait in islice(expired, MAX_WAITS_TOLD))


def _no_wait(trace: Trace) -> Iterator[Finding]:
    step, rule = step_at(trace), trace.rule
    if step is None or not step.is_true:
        yield ConditionReasons(trace).of_the_moment().after("No wait was running.")
    elif rule.match and ("began", None) in step.waits:
        when = wording.moment(step.time, trace.place.at)
        yield Finding(Reason.NO_WAIT, f"No wait began at {when}, since `{rule.match[0]}` had no value.")
    else:
        yield Finding(
            Reason.NO_WAIT,
            "No wait was running. One begins at a message that carries a variable of the condition and makes it true, "
            "unless the message is late or is a broker's retained copy.",
        )


def _of_wait(wait: Wait, trace: Trace) -> Iterator[Finding]:
    rule, when = trace.rule, partial(wording.moment, near=trace.place.at)
    which = (
        f"The wait for `{rule.match[0]}` = {wait.name[: wording.MAX_VALUE_LENGTH]}"
        if rule.match
        else "A wait"
    )
    began, within = f"{which} began at {when(wait.start)}, and", length(rule.within)
    if wait.end is None:
        had = min(rule.within, trace.place.at - wait.start)
        delay = " Timers also wait for the topic's max_delay." if had == rule.within else ""
        yield Finding(Reason.WAITING, f"{began} had lasted {length(had)} of its {within} by then.{delay}")
    elif not wait.expired:
        took = length(wait.end - wait.start)
        yield Finding(
            Reason.ANSWERED, f"{began} was answered after {took} of its {within}, at {when(wait.end)}."
        )
    else:
        yield Finding(Reason.WOULD_FIRE, f"It fires at {when(wait.end)} in the replay.", fired=wait.end)
        misses = " ".join(_near_misses(wait, trace))
        yield Finding(Reason.UNANSWERED, f"{began} was not answered within {within}. {misses}".strip())


def _near_misses(wait: Wait, trace: Trace) -> Iterator[str]:
    """The first of each kind of message that the user may have taken for its answer."""
    rule, when = trace.rule, partial(wording.moment, near=trace.place.at)
    assert rule.expect and wait.end is not None
    during: dict[tuple[str, bool], TraceStep] = {}
    after: dict[tuple[str, bool], TraceStep] = {}
    for step in (step for step in trace.steps if step.time >= wait.start):
        for what, name in step.waits:
            (during if step.time < wait.end else after).setdefault((what, name == wait.name), step)
    if refusal := during.get(("refusal", True)):
        yield f"The message at {when(refusal.time)} was no answer: {why(rule.expect, refusal)}."
    if other := during.get(("unmatched", False)):
        named = wording.values({rule.match[1]: other.values.get(rule.match[1])})
        yield f"The answer at {when(other.time)} had {named}, for which nothing waited."
    if late := after.get(("unmatched", True)):
        yield f"An answer came {length(late.time - wait.end)} too late, at {when(late.time)}."
