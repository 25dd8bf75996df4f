"""What an event's page says of why it fired."""

import time
from dataclasses import replace
from typing import Any

from django.db.models import QuerySet

from cacher.engine import Rules
from data_collection.models import Event
from infrastructure.times import from_datetime, to_datetime
from telemetry.expressions import Unknown
from telemetry.expressions.inputs import ZONES
from workbench.changes.past import settings_at
from workbench.explain.conditions import why
from workbench.explain.parts import Part, parts_of
from workbench.explain.replaying import Replayer, Trace
from workbench.explain.versions import Version
from workbench.explain.waits import unanswered_at
from workbench.replay import wording
from workbench.replay.budget import Budget

MAX_SHOWN_LENGTH = 20  # times the usual stretch; the end of a longer event is left out of its chart


def trace_of(event: Event, version: Version, budget: Budget) -> Trace:
    """The rule that fired is replayed as if it had always been in force."""
    always = version.as_if_always()
    now, fired = time.time_ns(), from_datetime(event.fired_datetime)
    arrived = from_datetime(event.received_datetime)
    replayer = Replayer(event.trigger_key, [always], event.device or None, arrived, now, budget)
    place = replayer.place_of(fired, version.rule)
    place = replace(place, last_arrival=max(place.last_arrival, min(arrived, replayer.now)))
    if event.end_datetime:
        ended = from_datetime(event.end_datetime)
        if ended - fired < MAX_SHOWN_LENGTH * (place.end - place.start):
            last = replayer.place_of(ended, version.rule)
            place = replace(
                place, end=max(place.end, last.end), last_arrival=max(place.last_arrival, last.last_arrival)
            )
    return replayer.trace(place, [always], events_like(event))


def events_like(event: Event) -> QuerySet[Event]:
    return Event.objects.of_trigger(event.trigger.key if event.trigger else event.trigger_key).filter(
        device=event.device
    )


def parts_when_fired(event: Event, version: Version, trace: Trace | None) -> list[Part]:
    """From the recorded values. `prev` and its kin are not recorded, and come from a replay that agrees."""
    rule = version.rule
    if rule.condition is None:
        return []
    unrecorded = Unknown("the values before it are not on record")
    values: dict[str, Any] = {name: unrecorded for name, one in rule.condition.inputs.items() if one.function}
    moment = event.start_datetime if rule.expect else event.fired_datetime
    steps = (
        [step for step in trace.steps if to_datetime(step.time) == moment and step.time >= trace.full_at]
        if trace
        else []
    )
    for step in sorted(steps, key=lambda step: step.fired):
        if all(
            type(step.values.get(name)) is Unknown or step.values.get(name) == value
            for name, value in event.values.items()
            if name in rule.variables and not rule.judges_groups
        ):
            values |= step.values
    values |= {name: value for name, value in event.values.items() if name not in values}
    if ZONES in rule.condition.inputs:
        then = settings_at(from_datetime(event.received_datetime), "").applied_to(Rules())
        values[ZONES] = {zone.name: zone for zone in then.zones}
    return parts_of(rule.condition, values)


def why_it_ended(event: Event, trace: Trace) -> str:
    """Or for a wait, how it went unanswered."""
    if trace.rule.expect:
        return wording.as_html(unanswered_at(trace, event.fired_datetime))
    for step in trace.steps:
        expression = step.rule.clear or step.rule.condition
        if expression and step.was_open and to_datetime(step.time) == event.end_datetime:
            return wording.as_html(f"It ended when {why(expression, step)}.")
    return ""
