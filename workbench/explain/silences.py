"""Why a silence trigger did what it did. All its times are arrival times."""

from collections.abc import Iterator
from functools import partial

from telemetry.outages import GRACE
from telemetry.topic_names import pulsar_name
from workbench.explain.conditions import why
from workbench.explain.findings import Finding, Reason
from workbench.explain.replaying import Trace
from workbench.replay import wording
from workbench.replay.wording import length


def silence_findings(trace: Trace) -> Iterator[Finding]:
    at, rule = trace.place.at, trace.rule
    when = partial(wording.moment, near=at)
    heard = [one.received for one in trace.messages if one.device == trace.device and trace.carries(one)]
    since = max((time for time in heard if time <= at), default=None)
    again = min((time for time in heard if time > at), default=None)
    until = trace.run.engine.clock if again is None else again
    step = next((one for one in trace.steps if (since or one.time) <= one.time <= until), None)
    keys = {ref.topic_key for ref in rule.variables.values()}
    delay = max(
        (one.max_delay for one in trace.run.around.topics if pulsar_name(one.name) in keys), default=0
    )
    if step and step.fired:
        yield Finding(
            Reason.WOULD_FIRE,
            f"It fires at {when(step.time - delay)} in the replay.",
            fired=step.time - delay,
        )
    elif step and rule.condition:
        yield Finding(
            Reason.FALSE,
            f"The silence was long enough at {when(step.time)}, but {why(rule.condition, step)}.",
        )
    elif since is None:
        yield Finding(
            Reason.NO_MESSAGES,
            "The device had not been heard by then, as far as history shows, and a silence is counted from a "
            "device's last message. To count from the start, list the topic in the device's `expected_on`.",
        )
    else:
        stretch = f"since {when(since)}" if again is None else f"from {when(since)} to {when(again)}"
        silent = f"The device was silent for {length(until - since)}"
        outages = [one for one in trace.outages if one.start < until and (one.end or until) + GRACE > since]
        if until - since <= rule.silence:
            yield Finding(
                Reason.NOT_SILENT, f"{silent} of the {length(rule.silence)} that it takes, {stretch}."
            )
        elif until - since <= rule.silence + delay or not outages:
            yield Finding(
                Reason.MAX_DELAY,
                f"{silent}, {stretch}, but the topic's max_delay makes it wait {length(delay)} longer.",
            )
        else:
            ended = f"to {when(outages[0].end)}" if outages[0].end else "on"
            yield Finding(
                Reason.OUTAGE,
                f"{silent}, {stretch}, but Tidegate could not receive from {when(outages[0].start)} {ended}. "
                f"An outage, and {length(GRACE)} after it, does not count as silence.",
            )
