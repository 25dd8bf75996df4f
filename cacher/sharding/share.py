"""One shard's share of the rules and messages, and the engine that works on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import orjson

from cacher.engine import Effects, Engine, Rules
from cacher.engine.contract import SavedDevice, SavedState, StateChanges
from cacher.engine.engine import Steps
from cacher.sharding.plan import (
    BY_DEVICE,
    EVENT_SHARD,
    FIRST_DEVICE_SHARD,
    Plan,
    by_device,
    shape_of,
    topics_of,
)
from data_collection.effects import EventOpened, TriggerEffects
from data_collection.firing.actions import Actions
from data_collection.firing.last_values import TopicState
from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError
from infrastructure.times import NEVER
from telemetry.bus.contract import MAIN_SHARD, Entry
from telemetry.bus.parts import one_part
from telemetry.messages import Batch, Origin, OutageMark, Rejection
from telemetry.reading.each import split_message
from telemetry.reading.reader import SERIES, read_devices
from telemetry.topic_names import EVENTS_TOPIC
from telemetry.topics import NO_FIELD, TopicSettings

# Every device shard works out the events that have no device, but only the first records them.
SHADOW_ID = -1
SAVED_AT = 5  # its place in `TopicState.saved`
COPIES = "copy"  # a section of the state: last values that a shard needs, and another one owns


@dataclass(frozen=True, slots=True)
class HandedEvent:
    """Another shard's event, with what the engine reads of an EventOpened."""

    received: int
    fired: int
    depth: int
    origin: Origin | None
    message: dict[str, Any]

    @property
    def device(self) -> str | None:
        return self.message["device"]

    def as_message(self) -> dict[str, Any]:
        return self.message


class OwnBatch(Batch):
    """One that is known to hold only the shard's own devices."""


class SetAside(Rejection):
    """The shard that could not commit the message lists it, whoever owns its device."""


class Share:
    def __init__(self, plan: Plan, number: int) -> None:
        self.plan, self.number = plan, number
        self.is_alone = not plan.device_shards
        self.is_by_device = number >= FIRST_DEVICE_SHARD
        self.place = BY_DEVICE if self.is_by_device else number

    def rules(self, rules: Rules) -> Rules:
        if self.is_alone:
            return rules
        plan, topics = self.plan, {topic.name: topic for topic in rules.topics}
        for name, (way, _, time_field) in plan.split.items():
            given, device_field = topics.get(name) or TopicSettings(name), "" if way == SERIES else way
            topics[name] = replace(
                given, device_field=device_field, time_field=time_field, each="", unconfirmed=()
            )
        local = by_device(rules.triggers, plan.split) - plan.triggers.keys() if self.is_by_device else set()
        triggers = (
            rule
            for rule in rules.triggers
            if rule.key in local or plan.triggers.get(rule.key) == [self.place, topics_of(rule)]
        )
        return replace(
            rules,
            topics=tuple(
                topic for name, topic in topics.items() if name != EVENTS_TOPIC and self.knows(name)
            ),
            triggers=tuple(triggers),
            event_types=rules.event_levels,
            streams=tuple(
                one for one in rules.streams if plan.streams.get(one.name) == [self.place, shape_of(one)]
            ),
            devices=tuple(one for one in rules.devices if self.has_device(one.name)),
        )

    def knows(self, topic: str) -> bool:
        """The main shard knows every topic, since it refuses new ones whose names clash."""
        return self.number == MAIN_SHARD or topic in (
            self.plan.split if self.is_by_device else self.plan.of_events
        )

    def has_device(self, device: str | None) -> bool:
        return not self.is_by_device or not device or self.plan.shard_of(device) == self.number

    def skips(self, topic: str) -> bool:
        if self.is_by_device:
            return topic not in self.plan.split or topic == EVENTS_TOPIC
        return topic in self.plan.split and topic not in self.plan.copied and topic != EVENTS_TOPIC

    def own_part(self, entry: Entry) -> bytes | None:
        """Of an entry that is in parts, if one of those is just this shard's."""
        if not self.is_by_device or (way := self.plan.split[entry.topic])[1]:
            return None
        return one_part(entry, way[0], self.number - FIRST_DEVICE_SHARD, self.plan.device_shards)

    def parts(self, batch: Batch) -> Iterator[Batch | Rejection]:
        """A message that rightly names no device is for every shard. One that will be rejected is for one."""
        if batch.topic not in self.plan.split or isinstance(batch, OwnBatch):
            yield batch
            return
        keyed_by, each, _ = self.plan.split[batch.topic]
        if each and batch.series is None:
            payloads, places = list[Any](), list[int]()
            settings = TopicSettings(batch.topic, "" if keyed_by == SERIES else keyed_by, each=each)
            for place, payload in enumerate(batch.payloads):
                try:
                    payloads += split_message(payload, settings)
                except InputError as mistake:
                    yield Rejection(batch.topic, batch.received_at(place), mistake.message, payload)
                places += [place] * (len(payloads) - len(places))
            batch = replace(batch.only(places), payloads=payloads)
        if not self.is_by_device or keyed_by == NO_FIELD or not batch.payloads:
            yield batch
            return
        objects = batch.payloads
        if set(map(type, objects)) != {dict}:
            objects = [payload if type(payload) is dict else {} for payload in objects]
        devices = read_devices(Batch("", objects, 0, series=batch.series), keyed_by)
        own = {device for device in set(devices) if self.plan.shard_of(device) == self.number}
        if keyed_by == SERIES:
            own.add(None)
        places = [place for place, device in enumerate(devices) if device in own]
        yield batch if len(places) == len(devices) else batch.only(places)


class _ShardActions(Actions):
    def __init__(self, base_url: str, share: Share, new_event_id: Callable[[], int]) -> None:
        super().__init__(base_url, 0)
        self._has_shadows, self._is_shadow = share.number > FIRST_DEVICE_SHARD, False
        self._new_id = new_event_id

    def fire(self, rule: TriggerRule, device: str | None, *rest: Any, **named: Any) -> EventOpened | None:
        self._is_shadow = self._has_shadows and device is None
        event = super().fire(rule, device, *rest, **named)
        self.health(rule.key).fired -= bool(event and self._is_shadow)
        return event

    def new_event_id(self) -> int:
        return SHADOW_ID if self._is_shadow else self._new_id()


class ShardEngine(Engine):
    """It is given all messages. Together, the shards' effects are those of one engine, each once."""

    def __init__(
        self, share: Share, rules: Rules, base_url: str, new_event_id: Callable[[], int], saved: SavedState
    ) -> None:
        self.share, self._new_event_id = share, new_event_id
        self._handed_over: list[HandedEvent | OutageMark] = []
        copies = [_copy_from(key, *copy) for key, copy in saved.records.get(COPIES, {}).items()]
        saved.devices = (one for some in (saved.devices, copies) for one in some)
        super().__init__(rules, base_url, saved=saved)
        for topic in self.topics.by_key.values():
            topic.keeps_values = share.number != MAIN_SHARD or topic.settings.name not in share.plan.split

    def steps(self, item: Batch | OutageMark | Rejection | HandedEvent | int) -> Steps:
        share = self.share
        if isinstance(item, HandedEvent):
            yield from super().steps(item.received)
            self.actions.unpublished.append(item)  # type: ignore[arg-type]
            yield from self._publish_events()
        elif isinstance(item, Batch):
            yield from super().steps(item.received_at(0))
            for part in () if share.skips(item.topic) else share.parts(item):
                yield from super().steps(part)
            yield from super().steps(item.received_at(-1))
        else:
            yield from super().steps(item)

    def take_firings(self) -> tuple[TriggerEffects, list[Batch]]:
        if self.share.number > FIRST_DEVICE_SHARD:
            _drop_shadows(self.actions.effects)
        firings, events = super().take_firings()
        if self.share.plan.of_events and self.share.number != EVENT_SHARD:
            self._handed_over += [
                HandedEvent(event.received, event.fired, event.depth, event.origin, message)
                for batch in events
                for event, message in zip(firings.opened, batch.payloads, strict=True)
            ]
        return firings, events

    def take_effects(self) -> Effects:
        effects, number, plan = super().take_effects(), self.share.number, self.share.plan
        accepted, effects.accepted = effects.accepted, []
        for item in accepted:
            if isinstance(item, OutageMark):
                if number == MAIN_SHARD:
                    effects.accepted.append(item)
                    self._handed_over += [item] if plan.of_events else []
            elif item.topic == EVENTS_TOPIC or (owner := plan.owner(item.topic, None)) == number:
                effects.accepted.append(item)
            elif self.share.is_by_device and owner == FIRST_DEVICE_SHARD and item.devices:
                named = [place for place, device in enumerate(item.devices) if device is not None]
                effects.counts[item.topic].messages -= len(item.devices) - len(named)
                effects.accepted += (
                    [item if len(named) == len(item.devices) else item.only(named)] if named else []
                )
        if number > FIRST_DEVICE_SHARD:
            effects.streams.rows = [row for row in effects.streams.rows if row.series.device is not None]
        for name in effects.counts.keys() & plan.split.keys() - {EVENTS_TOPIC}:
            if number == MAIN_SHARD or (number > FIRST_DEVICE_SHARD and plan.split[name][0] == NO_FIELD):
                del effects.counts[name]
        return effects

    def take_handed_over(self) -> list[HandedEvent | OutageMark]:
        """For the event shard, after `take_effects`."""
        handed_over, self._handed_over = self._handed_over, []
        return handed_over

    def take_changes(self) -> StateChanges:
        changes, plan, number = super().take_changes(), self.share.plan, self.share.number
        dropped, changes.dropped = changes.dropped, []
        copies = changes.records[COPIES] = {}
        for name, device in dropped:
            if plan.owner(name, device) == number:
                changes.dropped.append((name, device))
            else:
                copies[copy_key(name, device)] = None
        for topic, states in changes.devices.items():
            name = topic.settings.name
            if plan.owner(name, None) != number:
                others = {state for state in states if number == MAIN_SHARD or state.device is None}
                changes.devices[topic] = states - others
                for state in others:
                    values = orjson.dumps(state.all_values()).decode() if topic.keeps_values else "{}"
                    copies[copy_key(name, state.device)] = values, topic.saved(state)
        return changes

    def _restore(self, saved: SavedState, rules: Rules) -> None:
        self.actions = self._context.actions = _ShardActions(
            self.actions.base_url, self.share, self._new_event_id
        )
        super()._restore(saved, rules)

    def _evaluate(self, topic: TopicState, batch: Batch, start: int, stop: int, depth: int = 0) -> Steps:
        # Or else it is copied for streams alone, which need no last values.
        if topic.places or topic.keeps_values:
            yield from super()._evaluate(topic, batch, start, stop, depth)

    def _reject(self, rejection: Rejection) -> None:
        plan, number = self.share.plan, self.share.number
        is_split = rejection.topic in plan.split and rejection.topic != EVENTS_TOPIC
        owner = plan.shard_of(rejection.device) if is_split else MAIN_SHARD
        if number in (owner, EVENT_SHARD) or isinstance(rejection, SetAside):
            super()._reject(rejection)


def copy_key(topic: str, device: str | None) -> str:
    return f"{topic}\n{device or ''}"


def _copy_from(key: str, values: str, saved: list[Any]) -> SavedDevice:
    topic, _, device = key.partition("\n")
    saved[SAVED_AT] = NEVER  # a copy never waits to be written, so history has nothing to add to it
    return SavedDevice(topic, device or None, values, saved)


def _drop_shadows(effects: TriggerEffects) -> None:
    for name in (one.name for one in fields(effects) if type(getattr(effects, one.name)) is list):
        kept = (item for item in getattr(effects, name) if getattr(item, "device", "") is not None)
        setattr(effects, name, [item for item in kept if getattr(item, "id", None) != SHADOW_ID])
