"""All that the engine is configured with."""

from dataclasses import dataclass

from data_collection.trigger_rule import TriggerRule
from streams.rule import StreamRule
from telemetry.devices import DeviceSettings
from telemetry.topics import TopicSettings
from telemetry.zones import ZoneShape


@dataclass(frozen=True, slots=True)
class Rules:
    topics: tuple[TopicSettings, ...] = ()
    triggers: tuple[TriggerRule, ...] = ()  # the active ones
    event_types: frozenset[str] = frozenset()  # names that a message's `event_type` may choose
    devices: tuple[DeviceSettings, ...] = ()
    zones: tuple[ZoneShape, ...] = ()
    streams: tuple[StreamRule, ...] = ()
