"""Why didn't it fire? What was recorded has the first word, and a replay tells the rest."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from django.db.models import QuerySet
from django.utils.timezone import get_current_timezone_name

from data_collection.models import Event, Trigger
from data_collection.trigger_rule import EVERY, TriggerRule
from infrastructure.errors import InputError, suggestion
from infrastructure.search import name_meant
from infrastructure.times import (
    EARLIEST,
    MICROSECOND,
    MINUTE,
    from_datetime,
    to_datetime,
)
from infrastructure.user_zone import parse_moment
from telemetry.devices import device_name
from telemetry.expressions import Unknown
from telemetry.models import LastValues
from workbench.explain import circumstances
from workbench.explain.conditions import ONE_EACH, ConditionReasons, step_at, why
from workbench.explain.findings import Finding, Reason
from workbench.explain.parts import Part, deciding_parts, parts_of
from workbench.explain.replaying import Replayer, Trace
from workbench.explain.silences import silence_findings
from workbench.explain.versions import Version, version_of, versions_of
from workbench.explain.waits import wait_findings
from workbench.replay import wording
from workbench.replay.budget import Budget

MAX_KEYS_SUGGESTED_FROM = 2000


@dataclass(slots=True)
class Answer:
    trigger: Trigger
    device: str | None
    at: int
    findings: list[Finding] = field(default_factory=list)  # the first is the answer
    trace: Trace | None = None

    @property
    def parts(self) -> list[Part]:
        """Of the condition, as last evaluated by the moment."""
        step = self.trace and step_at(self.trace)
        if not (step and step.rule.condition) or (self.trace and step.time < self.trace.full_at):
            return []
        return parts_of(step.rule.condition, step.values)


def explain(key: str, device: str, at: str, budget: Budget) -> Answer:
    """Takes what the user typed. Raises InputError, whose path names the faulty one."""
    trigger, now = _trigger(key), time.time_ns()
    try:
        today = replace(version_of(trigger.definition(), trigger.version, EARLIEST), rule=trigger.to_rule())
    except InputError as mistake:
        raise InputError(f"It is not running: {mistake.message}", "trigger") from None
    if device and device_name(device) is None:
        raise InputError(f"{device!r} cannot name a device.", "device")
    meant = circumstances.device_meant(today.rule, name_meant(device, LastValues.objects.all(), "device"))
    answer = Answer(trigger, meant, _moment(at, today.rule, meant, now))
    recorded = Event.objects.filter(trigger=trigger, device=meant or "")
    if absent := circumstances.about_the_device(today.rule, meant, answer.at):
        answer.findings = [*_on_record(recorded, answer.at, answer.at), absent]
        return answer

    versions = versions_of(trigger) or [today]
    replayer = Replayer(trigger.key, [*versions, today], meant, answer.at, now, budget)
    place = replayer.place_of(answer.at, today.rule)
    in_force = next((one for one in versions[::-1] if one.since <= place.arrival), None)
    if in_force and in_force.rule.logic != today.rule.logic:
        place = replayer.place_of(answer.at, in_force.rule)
        in_force = next((one for one in versions[::-1] if one.since <= place.arrival), None)
    if in_force and in_force.is_active:
        answer.trace = replayer.trace(place, versions, recorded)
        answer.findings = list(_while_running(answer.trace, recorded, today))
    else:
        answer.trace = replayer.trace(place, [today.as_if_always()], None)
        first, *rest = _from_replay(answer.trace)
        answer.findings = [
            _not_running(in_force, versions, place.at, place.arrival),
            first.after("Had today's rule been running:"),
            *rest,
        ]
    answer.findings += circumstances.computed_fields(answer.trace, answer.at)
    answer.findings += circumstances.around_the_moment(answer.trace)
    return answer


def _trigger(key: str) -> Trigger:
    trigger = Trigger.with_parts().filter(key=key).first() if key.isprintable() else None
    if trigger is None:
        keys = Trigger.objects.values_list("key", flat=True)[:MAX_KEYS_SUGGESTED_FROM]
        raise InputError(f'There is no trigger "{key}".{suggestion(key[:200], keys)}', "trigger")
    return trigger


def _moment(text: str, rule: TriggerRule, device: str | None, now: int) -> int:
    """With no text, it is now on the device's clock."""
    text = text.strip()
    if text.lower() in ("", "now"):
        rows = circumstances.last_values(rule).order_by("-time")
        own = (rows if rule.judges_groups else rows.filter(device=device or "")).first()
        return now if rule.silence or own is None else own.time + max(0, now - own.received)
    try:
        at = parse_moment(text)
    except InputError as mistake:
        raise mistake.under("at") from None
    if at > now + MINUTE:
        there = f"Times are in {get_current_timezone_name()}, where it is {wording.moment(now)[:19]}."
        raise InputError(f"That is in the future. {there}", "at")
    if at < 0:
        raise InputError("Give a time after 1970.", "at")
    return min(at, now)


def _not_running(in_force: Version | None, versions: list[Version], at: int, arrival: int) -> Finding:
    when = partial(wording.moment, near=at)
    if in_force is None:
        came = f"that moment's messages had arrived, at {when(arrival)}" if arrival - at > MINUTE else "that"
        return Finding(
            Reason.MADE_LATER,
            f"The trigger did not exist yet. It was made at {when(versions[0].since)}, after {came}.",
        )
    place = versions.index(in_force)
    while place and not versions[place - 1].is_active:
        place -= 1
    again = next((one for one in versions[place:] if one.is_active), None)
    until = f" to {when(again.since)}" if again else ", and still is"
    return Finding(
        Reason.INACTIVE, f"The trigger was switched off from {when(versions[place].since)}{until}."
    )


def _while_running(trace: Trace, recorded: QuerySet[Event], today: Version) -> Iterator[Finding]:
    step, at = step_at(trace), trace.place.at
    is_last_word = step and trace.rule.fire == EVERY and not trace.rule.expect
    on_record = list(_on_record(recorded, step.time if step and is_last_word else at, at))
    if on_record and trace.rule.expect:
        yield from on_record
        yield from (one for one in _from_replay(trace) if one.reason == Reason.UNANSWERED)
    elif on_record:
        yield from on_record
        yield from _why_still_open(trace, on_record[0])
        yield from _worked_out(trace)
    else:
        for place, finding in enumerate(_from_replay(trace)):
            yield _against_record(finding, trace, recorded, is_first=not place)
    if trace.rule.logic != today.rule.logic:
        yield Finding(
            Reason.CHANGED,
            f"This is version {trace.version.number} of the rule, which was in force then. It has changed since.",
        )


def _on_record(recorded: QuerySet[Event], evaluated: int, at: int) -> Iterator[Finding]:
    """An event that the evaluation at `evaluated` made, or whose episode covers `at`."""
    when, moment = partial(wording.moment, near=at), to_datetime(at)
    event = recorded.filter(fired_datetime=to_datetime(evaluated)).first()
    if event is None:
        event = recorded.filter(start_datetime__lte=moment).order_by("-fired_datetime").first()
        if event is None or not (event.is_open or event.end_datetime and event.end_datetime > moment):
            return
    fired = from_datetime(event.fired_datetime)
    if fired + MICROSECOND > evaluated:
        waited = (
            f" The condition had to wait from {when(from_datetime(event.start_datetime))}."
            if fired > at
            else ""
        )
        yield Finding(Reason.FIRED, f"It did fire, at {when(fired)}.{waited}", event.pk)
    else:
        until = f"until {when(from_datetime(event.end_datetime))}" if event.end_datetime else "and still is"
        text = f"Its event was already open, from {when(fired)} {until}. {ONE_EACH}"
        yield Finding(Reason.ALREADY_OPEN, text, event.pk)


def _why_still_open(trace: Trace, finding: Finding) -> Iterator[Finding]:
    step = step_at(trace)
    if finding.reason == Reason.ALREADY_OPEN and step and step.is_open and step.rule.clear:
        result = step.rule.clear.truth(step.values)
        if type(result) is Unknown or not result:
            yield Finding(Reason.ALREADY_OPEN, f"It had not cleared: {why(step.rule.clear, step)}.")
            yield from circumstances.never_received(trace)


def _worked_out(trace: Trace) -> Iterator[Finding]:
    """The record of an event has its variables, but not what was made of them."""
    step = step_at(trace)
    if step and step.rule.condition and step.is_true and step.time >= trace.full_at:
        when = wording.moment(step.time, trace.place.at)
        if any(part.facts for part in deciding_parts(step.rule.condition, step.values)):
            yield Finding(Reason.COMPUTED, f"At {when}, {why(step.rule.condition, step)}.")


def _against_record(finding: Finding, trace: Trace, recorded: QuerySet[Event], is_first: bool) -> Finding:
    """A firing in the replay is a real one only if its event was recorded."""
    if finding.fired is None:
        return finding
    at = wording.moment(finding.fired, trace.place.at)
    did = f"It did fire, at {at}." if is_first else f"Nearby, it did fire, at {at}."
    if not trace.rule.creates_event:
        return Finding(Reason.FIRED, f"{did} The trigger records no events.")
    if event := recorded.filter(fired_datetime=to_datetime(finding.fired)).first():
        return Finding(Reason.FIRED, did, event.pk)
    return replace(
        finding,
        text=f"{finding.text} No such event is on record: it was deleted, the message cacher has yet to get there, "
        "or a topic has changed since.",
    )


def _from_replay(trace: Trace) -> list[Finding]:
    clock = trace.run.engine.clock
    passed = trace.steps and trace.steps[-1].time > trace.place.at or clock > trace.place.arrival
    cut = f"The replay stopped after {trace.stopped_by}"
    if trace.stopped_by and not passed:
        return [
            Finding(
                Reason.CUT_SHORT,
                f"{cut}, before it reached that moment. Try again when the server is less busy.",
            )
        ]
    began = wording.moment(trace.began, trace.place.at) if trace.began > EARLIEST else ""
    if trace.full_at > trace.place.at and trace.messages[-1].received >= trace.began:
        text = (
            f"Its windows hold more messages than a replay takes, which could begin no earlier than {began}."
        )
        return [Finding(Reason.CUT_SHORT, text)]
    if trace.rule.silence or trace.rule.expect:
        findings = list((silence_findings if trace.rule.silence else wait_findings)(trace))
    else:
        findings = list(ConditionReasons(trace).findings())
    values = step.values if began and (step := step_at(trace)) else {}
    if any(name.startswith("since(") and type(one) is Unknown for name, one in values.items()):
        text = f"The replay began at {began}, and `since` may have been counting from before that."
        findings.insert(0, Finding(Reason.CUT_SHORT, text))
    missing = list(circumstances.never_received(trace))
    is_the_cause = findings[0].reason in (Reason.UNKNOWN, Reason.FILLING, Reason.NO_MESSAGES)
    findings = [*missing, *findings] if is_the_cause else [*findings, *missing]
    if trace.stopped_by:
        findings.append(Finding(Reason.CUT_SHORT, f"{cut}, so the end of this stretch is missing."))
    return findings
