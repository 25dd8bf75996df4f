"""What the engine is given, what it returns, and its state as it is stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from data_collection.effects import LEVELS, TriggerEffects
from data_collection.firing.last_values import DeviceState, TopicState
from data_collection.trigger_rule import TriggerRule
from streams.effects import StreamEffects
from streams.rule import StreamRule
from telemetry.devices import DeviceSettings
from telemetry.messages import Batch, OutageMark, Rejection
from telemetry.schedules import ScheduleTimes
from telemetry.topics import TopicCounts, TopicSettings
from telemetry.zones import ZoneShape

FORMAT = 2

# By section and key. The values are what JSON can hold; in changes, None removes one.
Records = dict[str, dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Rules:
    topics: tuple[TopicSettings, ...] = ()
    triggers: tuple[TriggerRule, ...] = ()  # the active ones
    event_types: dict[str, str] = field(
        default_factory=dict
    )  # their levels, by the names that a message may choose
    devices: tuple[DeviceSettings, ...] = ()
    zones: tuple[ZoneShape, ...] = ()
    streams: tuple[StreamRule, ...] = ()
    schedules: tuple[ScheduleTimes, ...] = ()

    @property
    def event_levels(self) -> dict[str, str]:
        """With the types that only a trigger names."""
        return {rule.event_type: LEVELS[0] for rule in self.triggers} | self.event_types


@dataclass(slots=True)
class Effects:
    triggers: TriggerEffects = field(default_factory=TriggerEffects)
    streams: StreamEffects = field(default_factory=StreamEffects)
    rejections: list[Rejection] = field(default_factory=list)
    counts: dict[str, TopicCounts] = field(default_factory=dict)  # by topic name
    learned: dict[str, TopicSettings] = field(default_factory=dict)  # new topics, and fields that were found
    # For history, in order: what was fed and not rejected, as it was read.
    accepted: list[Batch | OutageMark] = field(default_factory=list)


class SavedDevice(NamedTuple):
    topic: str
    device: str | None
    values: str
    saved: list[Any]  # from `TopicState.saved`
    simulated: bool = True


@dataclass(slots=True)
class SavedState:
    records: Records = field(default_factory=dict)
    devices: Iterable[SavedDevice] = ()
    # History that some of those devices lack, each batch with the position of its last message.
    unsaved: Iterable[tuple[int, Batch]] = ()


@dataclass(slots=True)
class StateChanges:
    """Store these before the engine goes on: they share its objects."""

    records: Records
    dropped: list[tuple[str, str | None]]  # topic and device; apply these first
    devices: dict[TopicState, set[DeviceState]]
    census: dict[str, str | int] | None = None  # the numbers of topics and devices, if they have changed
