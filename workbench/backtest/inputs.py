"""The topics and fields that rules read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cacher.engine import Rules
from data_collection.trigger_rule import DURATIONS, EVERY, TriggerRule
from infrastructure.errors import InputError
from streams.language import syntax
from telemetry.fields import DEVICE, FieldRef
from telemetry.files.options import Target
from telemetry.reading.formulas import Formulas
from telemetry.topic_names import is_pulsar_spelling, is_reserved, pulsar_name, topic_name
from telemetry.topics import TopicSettings


@dataclass(frozen=True, slots=True)
class Use:
    """A rule's use of a field."""

    source: FieldRef
    noun: str  # "trigger" or "stream"
    rule: str
    path: tuple[str, ...] = ()  # to the setting, within the rule
    needed: bool = True  # requested data does without
    through: str = ""  # the computed field whose formula reads it


def uses(rules: Rules) -> Iterator[Use]:
    """The input need not bring a computed field, but what its formula reads."""
    formulas = {pulsar_name(topic.name): topic.formulas for topic in rules.topics if topic.formulas}
    for use in _direct_uses(rules):
        topic, field = use.source.topic, use.source.field
        behind = formulas.get(use.source.topic_key, Formulas()).fields_behind([field])
        yield use if field in behind else replace(use, needed=False)
        for other in sorted(behind - {field}):
            yield replace(use, source=FieldRef(topic, other), through=field)


def _direct_uses(rules: Rules) -> Iterator[Use]:
    for trigger in rules.triggers:
        for name, source in trigger.variables.items():
            if not source.is_attribute:
                yield Use(source, "trigger", trigger.key, ("variables", name))
        for source in (source for requested in trigger.requested_data for source in requested.fields()):
            if not source.is_attribute:
                yield Use(source, "trigger", trigger.key, needed=False)
    for stream in rules.streams:
        for column in stream.columns:
            yield from (Use(FieldRef(stream.source, name), "stream", stream.name) for name in column.fields)
        for name in _names(stream.condition):
            yield Use(FieldRef(stream.source, name), "stream", stream.name)
        for key in stream.keys:
            yield Use(FieldRef(stream.source, key), "stream", stream.name)


def _names(condition: syntax.Expression | None) -> Iterator[str]:
    match condition:
        case syntax.Name() if not condition.is_time:
            yield condition.name
        case syntax.Arithmetic(left=left, right=right) | syntax.Comparison(left=left, right=right):
            yield from (*_names(left), *_names(right))
        case syntax.Logic(parts=parts) | syntax.Call(arguments=parts):
            yield from (name for part in parts for name in _names(part))


def topics_read(rules: Rules) -> dict[str, str]:
    """Their names by their keys."""
    read = [use.source for use in uses(rules)]
    names = {source.topic_key: topic_name(source.topic) for source in read}
    names |= {source.topic_key: source.topic for source in read if not is_pulsar_spelling(source.topic)}
    names |= {pulsar_name(stream.source): stream.source for stream in rules.streams}
    return names | {key: topic.name for topic in rules.topics if (key := pulsar_name(topic.name)) in names}


def input_topics(rules: Rules) -> dict[str, str]:
    """Those that rules cannot do without, and do not write themselves."""
    needed = {use.source.topic_key for use in uses(rules) if use.needed}
    needed |= {pulsar_name(stream.source) for stream in rules.streams}
    needed -= {pulsar_name(stream.target) for stream in rules.streams}
    return {key: name for key, name in topics_read(rules).items() if key in needed and not is_reserved(name)}


def target_for(rules: Rules, topic: str = "") -> Target:
    """Where a file's rows go: to `topic`, or else to the rules' only input topic."""
    if topic:
        name = topic_name(topic)
        if is_pulsar_spelling(topic):
            name = topics_read(rules).get(pulsar_name(name), name)
    else:
        name = _only_input(rules)
    settings = next((known for known in rules.topics if known.name == name), TopicSettings(name))
    key = pulsar_name(name)
    own = [use for use in uses(rules) if use.source.topic_key == key]
    triggers = [trigger for trigger in rules.triggers if key in _topics_of(trigger)]
    streams = [stream for stream in rules.streams if pulsar_name(stream.source) == key]
    return Target(
        settings,
        frozenset(use.source.field for use in own),
        needs_devices=any(map(_has_state, triggers)) or any(stream.all_tags for stream in streams),
        is_joined=any(len(_topics_of(trigger) - {DEVICE}) > 1 for trigger in triggers),
        compared=frozenset(use.source.field for use in own if use.noun == "trigger" and use.needed),
    )


def targets_for(rules: Rules) -> dict[str, Target]:
    """For what names its own topics, as a log does. One that the rules spell only as Pulsar does is by its key."""
    spelled = {use.source.topic for use in uses(rules)} | {stream.source for stream in rules.streams}
    spelled |= {topic.name for topic in rules.topics}
    return {
        name if name in spelled else key: target_for(rules, name) for key, name in topics_read(rules).items()
    }


def _topics_of(trigger: TriggerRule) -> set[str]:
    return {source.topic_key for source in trigger.variables.values()}


def _has_state(trigger: TriggerRule) -> bool:
    """Whether it needs more than the message in hand, so that it would fire otherwise on mixed devices."""
    inputs = {name for expression in trigger.expressions for name in expression.inputs}
    is_timed = any(getattr(trigger, name) for name in DURATIONS)
    return (
        trigger.fire != EVERY
        or is_timed
        or len(_topics_of(trigger)) > 1
        or not inputs <= set(trigger.variables)
    )


def _only_input(rules: Rules) -> str:
    first, *others = input_topics(rules).values()
    if others:
        raise InputError(
            f"The rules read {', '.join([first, *others])}. Say which topic a file is for, as in "
            f"--topic {first}, or for each file, as in {first}=FILE."
        )
    return first
