"""A replayed stretch as a file that `tidegate test` runs."""

from collections import defaultdict
from math import ceil
from typing import Any

import orjson

from data_collection.firing.actions import OVERRIDES
from data_collection.models import Trigger
from data_collection.models.triggers import SETTINGS
from data_collection.requested_data import EVENT
from infrastructure.errors import InputError
from infrastructure.times import MICROSECOND, format_duration, to_iso
from telemetry.fields import ABSENT, path_steps, read_field
from telemetry.messages import Message
from telemetry.reading.names import time_rank
from telemetry.topic_names import pulsar_name
from workbench.backtest.inputs import uses
from workbench.backtest.running import run_backtest
from workbench.explain.replaying import Trace
from workbench.replay.scope import memory_of, with_triggers
from workbench.rule_tests.reading import read_tests
from workbench.rule_tests.writing import as_test_file
from workbench.rules.yaml_reader import parse_yaml

MAX_MESSAGES = 10_000
_HEADER = """\
# Run this with: tidegate test FILE
# "expect" is what these rules do now. If they should do something else, write that there, and mend them.
"""


def rule_test_of(trace: Trace) -> str:
    if trace.stopped_by:
        raise InputError(f"The replay stopped after {trace.stopped_by}, so the test would lack messages.")
    messages = _stretch(trace)
    if len(messages) > MAX_MESSAGES:
        raise InputError(
            f"This stretch has {len(messages):,} messages, and a saved test holds up to {MAX_MESSAGES:,}. "
            "Use `tidegate export_history` and `tidegate backtest` instead."
        )
    if not messages:
        raise InputError("This stretch has no messages to save.")
    where = f" on {trace.device}" if trace.device else ""
    first, until = messages[0].received, _until(trace, messages)
    outages = [
        [to_iso(max(first, one.start)), to_iso(min(until, one.end or until))]
        for one in trace.outages
        if one.start < until and (one.end is None or one.end > first)
    ]
    kept = _fields_kept(trace)
    for key, _ in _never_sent(trace):  # the mended rule may read any of its fields
        kept[key] = {name for one in messages if pulsar_name(one.topic) == key for name in one.payload}
    test: dict[str, Any] = {
        "name": f"{trace.rule.key}{where}, around {to_iso(trace.place.at)}",
        "rules": _rules(trace),
        "messages": [_message(message, kept[pulsar_name(message.topic)]) for message in messages],
        **({"outages": outages} if outages else {}),
        "until": to_iso(until),
        "expect": [],
    }
    (written,) = read_tests(parse_yaml(as_test_file(test), "the rule test"))
    for event in run_backtest(written.rules, written.messages, written.until).records.events():
        record = event.as_json()
        test["expect"].append({key: record[key] for key in ("trigger", "device", "start", "fired", "end")})
    return _HEADER + as_test_file(test)


def _stretch(trace: Trace) -> list[Message]:
    """Those of the stretch, from where its first episode, cooldown or window began, after each field's last value."""
    rule, place = trace.rule, trace.place
    start = place.start
    for step in trace.steps[:1]:
        cooling_from = (
            step.cooled_at - rule.cooldown - rule.hold if step.cooled_at and step.cooled_at > start else start
        )
        start = min(start, cooling_from, start if step.since is None else step.since)
    start -= memory_of(rule)
    for step in trace.steps:
        ages = (
            value for name, value in step.values.items() if name.startswith("since(") and type(value) is float
        )
        start = min([start, *(step.time - ceil(age * 1e6 + 1) * MICROSECOND for age in ages)])

    def clock(message: Message) -> int:
        return message.received if rule.silence else message.time

    inside = [index for index, one in enumerate(trace.messages) if start <= clock(one) <= place.end]
    first = inside[0] if inside else sum(clock(one) < start for one in trace.messages)
    wanted, misspelt = _fields_read(trace), _never_sent(trace)
    if rule.match:  # an old command would wait for an answer that is left out
        wanted.discard((rule.variables[rule.match[0]].topic_key, rule.variables[rule.match[0]].field))
    earlier, lacking = [], defaultdict[str | None, set[tuple[str, str]]](wanted.copy)
    for message in reversed(trace.messages[:first]):
        key = pulsar_name(message.topic)
        carried = {
            (topic, field)
            for topic, field in lacking[message.device]
            if topic == key
            and ((topic, field) in misspelt or read_field(message.payload, field) is not ABSENT)
        }
        earlier += [message] if carried else []
        lacking[message.device] -= carried
    return earlier[::-1] + (trace.messages[first : inside[-1] + 1] if inside else [])


def _fields_read(trace: Trace) -> set[tuple[str, str]]:
    """Each with the key of its topic."""
    rules = with_triggers(trace.run.around, trace.rule)
    return {(use.source.topic_key, use.source.field) for use in uses(rules)}


def _never_sent(trace: Trace) -> set[tuple[str, str]]:
    """The trigger's own fields that no message has, which are likely misspelt."""
    fields = {(ref.topic_key, ref.field) for ref in trace.rule.variables.values()} & _fields_read(trace)
    for message in trace.messages:
        key = pulsar_name(message.topic)
        fields -= {
            one for one in fields if one[0] == key and read_field(message.payload, one[1]) is not ABSENT
        }
    return fields


def _until(trace: Trace, messages: list[Message]) -> int:
    """Timers run on, but not past the next message, which the test leaves out."""
    last = next(index for index, message in enumerate(trace.messages) if message is messages[-1])
    following = [message.received for message in trace.messages[last + 1 : last + 2]]
    return max(messages[-1].received, min([trace.run.engine.clock, *following]))


def _fields_kept(trace: Trace) -> dict[str, set[str]]:
    """By topic: the top-level keys that the rules can read. Computed ones are worked out again."""
    kept: dict[str, set[str]] = {}
    for key, topic in trace.run.engine.topics.by_key.items():
        paths = [topic.settings.device_field, topic.settings.time_field, *OVERRIDES]
        paths += [
            use.source.field
            for use in uses(with_triggers(trace.run.around, trace.rule))
            if use.source.topic_key == key
        ]
        paths = list(topic.settings.formulas.fields_behind(paths))
        kept[key] = {*paths, *(str(path_steps(path)[0]) for path in paths)}
    return kept


def _message(message: Message, kept: set[str]) -> list[Any]:
    payload = orjson.loads(
        orjson.dumps({key: value for key, value in message.payload.items() if key in kept or time_rank(key)})
    )
    row: list[Any] = [to_iso(message.received), message.topic, payload]
    if message.series:
        row.append(
            {"time": to_iso(message.time), "tags": message.series.tags, "device": message.series.device}
        )
    return row


def _rules(trace: Trace) -> dict[str, Any]:
    around, senders = trace.run.around, {trace.device, *(message.device for message in trace.messages)}
    upstream = Trigger.with_parts().filter(key__in=[rule.key for rule in around.triggers]).order_by("id")
    then = trace.settings
    schedules = {name for rule in (*around.triggers, trace.rule) for name in rule.schedules}
    reads_zones = any(
        "inside" in one.text for rule in (*around.triggers, trace.rule) for one in rule.expressions
    )
    rules = {
        "topics": {
            topic.name: _set(
                device_field=topic.device_field,
                time_field=topic.time_field,
                time_unit=topic.time_unit,
                timezone=topic.timezone,
                max_delay=topic.max_delay and format_duration(topic.max_delay),
                fields=topic.formulas.texts,
            )
            for topic in around.topics
            if topic.device_field or topic.time_field or topic.max_delay or topic.formulas
        },
        "schedules": {name: own for name, own in then.schedules.items() if name in schedules},
        "zones": {name: own["geojson"] for name, own in then.zones.items() if reads_zones},
        "devices": {
            name: _set(**own) for name, own in then.devices.items() if name in senders and any(own.values())
        },
        "triggers": [*(_trigger(one.definition()) for one in upstream), _trigger(trace.version.definition)],
    }
    return _set(**rules)


def _trigger(definition: dict[str, Any]) -> dict[str, Any]:
    """Without its URLs, which a test does not call and which may hold a key."""
    return _set(
        key=definition["key"],
        variables=definition["variables"],
        **{name: definition.get(name) for name in SETTINGS},
        event_type=definition["event_type"] != definition["key"] and definition["event_type"],
        requested_data=[data for data in definition["requested_data"] if data["destination_url"] == EVENT],
    ) | ({} if definition["creates_event"] else {"creates_event": False})


def _set(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value}
