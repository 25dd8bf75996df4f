"""Which topics are split by device, and which rules need all devices in one place."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cacher.engine import Rules
from data_collection.trigger_rule import TriggerRule
from streams.rule import StreamRule
from streams.windows.grouping import Grouping, groupings
from telemetry.bus.contract import MAIN_SHARD
from telemetry.bus.parts import part_of
from telemetry.expressions import Kind
from telemetry.reading.reader import SERIES
from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from telemetry.topics import NO_FIELD, TopicSettings

EVENT_SHARD = 0
FIRST_DEVICE_SHARD = MAIN_SHARD + 1  # it also owns what has no device
BY_DEVICE = -1  # in place of a shard's number: on every device shard
_EVENTS_KEY = pulsar_name(EVENTS_TOPIC)


@dataclass(frozen=True, slots=True)
class Plan:
    """With no device shards, the main shard is one plain engine. It is stored as JSON, so it holds no tuples."""

    device_shards: int = 0
    split: dict[str, list[str]] = field(default_factory=dict)  # by topic: `keyed_by`, `each` and `time_field`
    # Of those topics, the fields that the main shard keeps.
    copied: dict[str, list[str]] = field(default_factory=dict)
    triggers: dict[str, list[Any]] = field(default_factory=dict)  # not by device: the shard, and `topics_of`
    streams: dict[str, list[Any]] = field(default_factory=dict)  # the shard, and `shape_of`
    of_events: list[str] = field(default_factory=list)  # the event shard's topics, if there is one
    rows_only: list[str] = field(default_factory=list)  # targets on which nobody else may publish
    mixed: list[str] = field(default_factory=list)  # targets on which somebody has
    followed: list[str] = field(default_factory=list)  # see `Reader.follow`
    if_used: list[str] = field(default_factory=list)

    @property
    def shards(self) -> range:
        return range(EVENT_SHARD if self.of_events else MAIN_SHARD, FIRST_DEVICE_SHARD + self.device_shards)

    def owner(self, topic: str, device: str | None) -> int:
        """The shard that stores the device's messages on that topic."""
        if topic not in self.split:
            return EVENT_SHARD if topic in self.of_events else MAIN_SHARD
        return self.shard_of(device)

    def shard_of(self, device: str | None) -> int:
        return FIRST_DEVICE_SHARD + part_of(device, self.device_shards)

    def fits(self, rules: Rules, followed: Collection[str]) -> bool:
        """Whether it has a place for each of these rules."""
        if not self.device_shards:
            return True
        keyed_by = {name: way[0] for name, way in self.split.items()}
        same = make_plan(rules, self.device_shards, keyed_by, self.mixed, among=self.split)
        return replace(same, followed=sorted(followed), if_used=self.if_used) == self

    def needs_cut(self, before: Rules, after: Rules, followed: Collection[str]) -> bool:
        """Whether all shards must take up a change at one place on the bus.

        Not if each device meets it on just one shard. The event shard's events may have been made before it.
        """
        if not self.fits(after, followed):
            return True
        triggers = _differing(*({one.key: one for one in rules.triggers} for rules in (before, after)))
        streams = _differing(*({one.name: one for one in rules.streams} for rules in (before, after)))
        places = {self.triggers.get(key, [BY_DEVICE])[0] for key in triggers}
        places |= {self.streams.get(name, [BY_DEVICE])[0] for name in streams}
        return len(places) > 1 or EVENT_SHARD in places


def _differing(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return [name for name in {*before, *after} if before.get(name) != after.get(name)]


def make_plan(
    rules: Rules,
    device_shards: int,
    keyed_by: Mapping[str, str],
    mixed: Collection[str] = (),
    among: Collection[str] | None = None,
) -> Plan:
    """`keyed_by` is that of each topic's stored state. Only topics `among` those given are split."""
    topics = {topic.name: topic for topic in rules.topics if topic.name != EVENTS_TOPIC}
    split = {
        name: [way, topic.each, topic.time_field]
        for name, topic in topics.items()
        if (among is None or name in among) and (way := settled_key(topic, keyed_by.get(name, "")))
    }
    if not device_shards or not split:
        return Plan(mixed=sorted(mixed))
    grouping_of, device_keys = groupings(rules.streams, topics), defaultdict(set)
    for stream in rules.streams:
        device_keys[stream.target].add(grouping_of[stream.name].device_key)
    # A stream takes the rows of another by the device in their tags, which other messages there may lack.
    chained = {one.source for one in rules.streams if device_keys.get(one.source, {""}) != {""}}
    for name in chained:
        if name in mixed or len(device_keys[name]) > 1:
            split.pop(name, None)

    readers = [rule for rule in rules.triggers if _EVENTS_KEY in topics_of(rule)]
    of_events, by_events = [], any(one.source == EVENTS_TOPIC for one in rules.streams) or bool(readers)
    main = _settle(
        rules, local := split | {EVENTS_TOPIC: [SERIES, "", ""]} if by_events else split, grouping_of
    )
    if by_events and EVENTS_TOPIC not in local and (of_events := _topics_of_events(rules, mixed)):
        rest = _without(rules, of_events)
        main = _settle(
            rest, local := {name: split[name] for name in split.keys() - set(of_events)}, grouping_of
        )
    if all(way[0] == NO_FIELD for name, way in local.items() if name != EVENTS_TOPIC):
        return Plan(mixed=sorted(mixed))

    names, event_keys = {pulsar_name(name): name for name in local}, set(map(pulsar_name, of_events))
    copied: dict[str, set[str]] = {one.source: set() for one in main.streams if one.source in local}
    for ref in (ref for rule in main.triggers for ref in rule.fields if ref.topic_key in names):
        copied.setdefault(names[ref.topic_key], set()).add(ref.field)
    shards = {one.name: EVENT_SHARD if one.source in of_events else BY_DEVICE for one in rules.streams}
    shards |= {one.name: MAIN_SHARD for one in main.streams}
    triggers = {one.key: [MAIN_SHARD, topics_of(one)] for one in main.triggers}
    triggers |= {
        one.key: [EVENT_SHARD, topics_of(one)] for one in rules.triggers if event_keys & {*topics_of(one)}
    }
    return Plan(
        device_shards,
        local,
        {name: sorted(fields) for name, fields in copied.items()},
        triggers,
        {one.name: [shards[one.name], shape_of(one)] for one in rules.streams},
        of_events,
        sorted((chained & local.keys()) | set(of_events) - {EVENTS_TOPIC}),
        sorted(mixed),
    )


def settled_key(topic: TopicSettings, stored: str) -> str:
    """What tells its devices apart, once no message can change how it is read. Until then, ""."""
    if topic.unconfirmed:
        return ""
    if not topic.device_field:
        return SERIES if stored == SERIES else ""
    return topic.device_field if topic.time_field and stored in ("", topic.device_field) else ""


def topics_of(rule: TriggerRule) -> list[str]:
    return sorted({ref.topic_key for ref in rule.fields})


def shape_of(rule: StreamRule) -> list[Any]:
    return [rule.source, rule.target, list(rule.keys), rule.all_tags, bool(rule.interval)]


def by_device(triggers: Iterable[TriggerRule], split: Mapping[str, list[str]]) -> set[str]:
    """The keys of those for which a device's own messages, and those that name no device, are enough."""
    ways = {pulsar_name(name): way[0] for name, way in split.items()}
    return {
        rule.key
        for rule in triggers
        if ways.keys() >= set(topics_of(rule))
        and any(ways[key] != NO_FIELD for key in rule.topic_keys)
        and not rule.uses(Kind.FLEET)
        and not _passes_on_ids(rule)
    }


def _passes_on_ids(rule: TriggerRule) -> bool:
    """An event with no device is worked out on each shard, but has its true id on only one."""
    is_joined = _EVENTS_KEY in topics_of(rule) and len(topics_of(rule)) > 1
    return is_joined and bool(rule.requested_data or any(ref.field == "provided_pk" for ref in rule.fields))


def _keeps_device(stream: StreamRule, grouping: Grouping, split: Mapping[str, list[str]]) -> bool:
    """Whether each of its groups has one device's messages, and gives that device's rows."""
    if (
        stream.source == EVENTS_TOPIC
        or stream.source not in split
        or split.get(stream.target, [""])[0] != SERIES
    ):
        return False
    if (way := split[stream.source][0]) != SERIES:  # a point's `*` would leave out a device that is no tag
        return way != NO_FIELD and way in stream.keys
    return grouping.keeps_device if grouping.device_key else grouping.all_tags and not stream.keys


def _settle(rules: Rules, split: dict[str, list[str]], grouping_of: Mapping[str, Grouping]) -> Rules:
    """Gives the main shard's rules, and takes out of `split` the rows and events that those make or read.

    No shard passes rows to another, so whatever makes the rows or events that the main shard reads runs there too.
    """
    has_events = EVENTS_TOPIC in split
    while True:
        local, needs_events = by_device(rules.triggers, split), has_events and EVENTS_TOPIC not in split
        triggers = [
            one for one in rules.triggers if one.key not in local or (needs_events and one.creates_event)
        ]
        streams = [one for one in rules.streams if not _keeps_device(one, grouping_of[one.name], split)]
        read = {key for one in triggers for key in topics_of(one)} | {
            pulsar_name(one.source) for one in streams
        }
        whole = {one.target for one in streams}
        whole |= {one.target for one in rules.streams if pulsar_name(one.target) in read}
        if _EVENTS_KEY in read or any(one.creates_event for one in triggers):
            whole.add(EVENTS_TOPIC)
        if whole.isdisjoint(split):
            return Rules(triggers=tuple(triggers), streams=tuple(streams))
        for name in whole:
            split.pop(name, None)


def _topics_of_events(rules: Rules, mixed: Collection[str]) -> list[str]:
    """The events and the rows that are made of them, if no rule reads or writes those together with other topics."""
    names = {EVENTS_TOPIC}
    while more := {one.target for one in rules.streams if one.source in names} - names:
        names |= more
    keys = set(map(pulsar_name, names))
    is_joined = any(keys & (read := set(topics_of(one))) and read - keys for one in rules.triggers)
    is_shared = any(one.target in names and one.source not in names for one in rules.streams)
    return [] if is_joined or is_shared or names.intersection(mixed) else sorted(names)


def _without(rules: Rules, topics: Collection[str]) -> Rules:
    keys = set(map(pulsar_name, topics))
    triggers = tuple(one for one in rules.triggers if keys.isdisjoint(topics_of(one)))
    return Rules(triggers=triggers, streams=tuple(one for one in rules.streams if one.source not in topics))
