"""What bears on an answer but is not in a replay: devices, fields that never came, and refused messages."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import orjson
from django.db.models import QuerySet

from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError, suggestion
from infrastructure.times import to_datetime
from telemetry.devices import device_name
from telemetry.expressions import Unknown
from telemetry.fields import ABSENT, FieldRef, path_steps, read_field
from telemetry.history.catalog import fields_seen
from telemetry.models import Device, LastValues, RejectedMessage, Topic
from telemetry.models.last_values import LastHeard
from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from workbench.backtest.text_table import counted
from workbench.changes.past import settings_at
from workbench.explain.findings import Finding, Reason
from workbench.explain.replaying import Trace
from workbench.replay import wording

MAX_SUGGESTED_FROM = 2000
_EVENTS_KEY = pulsar_name(EVENTS_TOPIC)


def topic_names(rule: TriggerRule) -> dict[str, str]:
    """By key, as they are stored."""
    names = {ref.topic_key: ref.topic for ref in rule.variables.values() if not ref.is_attribute}
    return names | dict(Topic.objects.filter(pulsar_name__in=names).values_list("pulsar_name", "name"))


def last_values(rule: TriggerRule) -> QuerySet[LastValues]:
    return LastValues.objects.filter(topic__in=topic_names(rule).values())


def devices_of(rule: TriggerRule, most: int = MAX_SUGGESTED_FROM) -> list[str]:
    """What it is evaluated for: devices, or the groups of `per`."""
    if rule.judges_groups:
        return sorted(set(_groups(rule).values()))[:most]
    heard = last_values(rule).exclude(device="").order_by("device").values_list("device", flat=True)
    return list(dict.fromkeys(heard[:most]))


def _groups(rule: TriggerRule) -> dict[str, str]:
    """By device."""
    listed = Device.objects.values_list("name", "attributes") if rule.per else ()
    return {name: group for name, own in listed if (group := device_name(read_field(own, rule.per)))}


def device_meant(rule: TriggerRule, given: str) -> str | None:
    """None where all the trigger's topics are shared. The only device need not be named.

    For a trigger that judges groups, it is the group, which a device of it names too.
    """
    if rule.judges_groups:
        groups = _groups(rule)
        names = sorted(set(groups.values()))
        if len(names) > 1 and not given:
            raise InputError(f'Say which {rule.per}, such as "{names[0]}".', "device")
        if not (rule.per and given):
            return next(iter(names), None)
        return given if given in names else groups.get(given, given)
    heard = devices_of(rule, most=len(rule.variables) + 1)
    if given:
        is_shared = not heard and last_values(rule).count() == len(topic_names(rule))
        return None if is_shared and _EVENTS_KEY not in topic_names(rule) else given
    if len(heard) > 1:
        raise InputError(f'Say which device, such as "{heard[0]}".', "device")
    return next(iter(heard), None)


def about_the_device(rule: TriggerRule, device: str | None, at: int) -> Finding | None:
    if rule.judges_groups and rule.per:
        named = (read_field(own["attributes"], rule.per) for own in settings_at(at, None).devices.values())
        if device in (groups := sorted(set(filter(None, map(device_name, named))))):
            return None
        which = f'"{device}" as its' if device else "the attribute"
        hint = suggestion(device or "", groups[:MAX_SUGGESTED_FROM])
        return Finding(Reason.UNKNOWN_DEVICE, f"No device has {which} `{rule.per}`.{hint}")
    if device is None:
        return None
    listed = settings_at(at, device).devices.get(device)
    if listed and listed["retired"]:
        return Finding(Reason.RETIRED, f'The device "{device}" was retired then, so triggers ignored it.')
    topics = topic_names(rule)
    is_expected = (
        listed and rule.silence and not topics.keys().isdisjoint(map(pulsar_name, listed["expected_on"]))
    )
    others = devices_of(rule)
    heard = last_values(rule), LastHeard.objects.filter(topic_key__in=topics)
    if (
        is_expected
        or not others
        or _EVENTS_KEY in topics
        or any(rows.filter(device=device).exists() for rows in heard)
    ):
        return None
    return Finding(
        Reason.UNKNOWN_DEVICE,
        f'No device "{device}" has been heard on {" or ".join(topics.values())}.{suggestion(device, others)}',
    )


def computed_fields(trace: Trace, at: int) -> Iterator[Finding]:
    """How each came about, in the device's last message by then that has one of its formula's fields."""
    for name, formula in trace.readings.formulas.items():
        ref = trace.rule.variables[name]
        own = [one for one in trace.messages if one.time <= at and one.device in trace.own]
        own = [one for one in own if pulsar_name(one.topic) == ref.topic_key]
        is_read = any(name in expression.variables for expression in trace.rule.expressions)
        if not (own and is_read) or trace.rule.judges_groups:
            continue
        reads = ({path: read_field(one.payload, path) for path in formula.inputs} for one in own[::-1])
        known = ({path: value for path, value in one.items() if value is not ABSENT} for one in reads)
        values = next(filter(None, known), {})
        text = f"`{name}` is computed as `{formula.text}`"
        if type(result := formula.evaluate(values)) is Unknown:
            reason = result.reason.replace("has no value yet", "was not in the message")
            yield Finding(Reason.COMPUTED, f"{text}, which had no result: {reason}.")
        else:
            yield Finding(
                Reason.COMPUTED, f"{text}, which gave {wording.value(result)}, with {wording.values(values)}."
            )


def never_received(trace: Trace) -> Iterator[Finding]:
    """The variables that the device has never given a value. Those of a fleet function may come from others."""
    rule, device = trace.rule, trace.device
    topics = topic_names(rule)
    inputs = {name for expression in rule.expressions for name in expression.variables}
    own = {name for expression in rule.expressions for name in expression.own_variables}
    inputs -= {name for name in inputs - own if rule.variables[name].is_attribute}
    inputs -= {
        name
        for name in inputs - own
        if rule.variables[name].field in fields_seen(topics[rule.variables[name].topic_key])
    }
    inputs -= trace.readings.formulas.keys() if trace.messages else set()
    for name, ref in rule.variables.items():
        if (name in inputs or rule.silence) and ref.topic_key != _EVENTS_KEY and not _came(trace, ref):
            text = (
                _no_attribute(name, ref, trace.attributes)
                if ref.is_attribute
                else _no_field(name, ref, topics[ref.topic_key], device)
            )
            if text:
                yield Finding(Reason.NEVER_RECEIVED, text)


def _came(trace: Trace, ref: FieldRef) -> bool:
    """In the replay. A device that was retired since has no last values to show it."""
    own = (
        one for one in trace.messages if one.device in trace.own and pulsar_name(one.topic) == ref.topic_key
    )
    return any(read_field(one.payload, ref.field) is not ABSENT for one in own)


def _no_attribute(name: str, ref: FieldRef, attributes: dict[str, Any]) -> str:
    if read_field(attributes, ref.field) is not ABSENT:
        return ""
    return f"`{name}` has no value: the device has no attribute `{ref.field}`.{_meant(ref.field, attributes)}"


def _no_field(name: str, ref: FieldRef, topic: str, device: str | None) -> str:
    rows = LastValues.objects.filter(topic=topic)
    own = rows.filter(device__in=[device or "", ""]).values_list("values", flat=True)
    said = {field: value for text in own for field, value in orjson.loads(text).items()}
    if read_field(said, ref.field) is not ABSENT:
        return ""
    fields = fields_seen(topic)
    if not fields and not rows.exists():
        others = Topic.objects.exclude(name=topic).values_list("name", flat=True)[:MAX_SUGGESTED_FROM]
        return f"`{name}` was never received: nothing has come on {topic}.{_meant(topic, others)}"
    if ref.field not in fields:
        which = "" if name == ref.field else f" (`{ref.field}`)"
        return f"`{name}`{which} was never received on {topic}.{_meant(ref.field, fields)}"
    if path_steps(ref.field)[0] in said:  # last values keep only the newest form of a nested object
        return ""
    return f"`{name}` was never received from this device, though others send it on {topic}."


def _meant(word: str, known: Iterable[str]) -> str:
    return suggestion(word, known).replace('"', "`")


def around_the_moment(trace: Trace) -> Iterator[Finding]:
    place, when = trace.place, partial(wording.moment, near=trace.place.at)
    start, end = max(place.first_arrival, place.arrival - (place.at - place.start)), place.last_arrival
    for outage in trace.outages[::-1] if not trace.rule.silence else ():
        if outage.start <= place.arrival and (outage.end is None or outage.end >= start):
            ended = f"to {when(outage.end)}" if outage.end else "on"
            yield Finding(Reason.OUTAGE, f"Tidegate could not receive from {when(outage.start)} {ended}.")
            break
    refused = RejectedMessage.objects.filter(
        topic__in=topic_names(trace.rule).values(), received__range=(to_datetime(start), to_datetime(end))
    )
    if last := refused.first():
        yield Finding(
            Reason.REJECTED,
            f"Tidegate rejected {counted(refused.count(), 'message')} on its topics around then. {last.reason}",
        )
