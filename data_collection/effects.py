"""What triggers ask the world to do. The live cacher commits these, and a backtest prints them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from infrastructure.times import to_iso
from telemetry.devices import DeviceSettings
from telemetry.messages import Origin

LEVELS = ("info", "warning", "error", "critical")


def level_rank(level: str) -> int:
    """No level at all is the lowest."""
    return LEVELS.index(level) if level else -1


class EndReason(StrEnum):
    CLEARED = "cleared"
    HEARD = "heard"
    RETRACTED = "retracted"
    TRIGGER_CHANGED = "trigger_changed"
    TRIGGER_OFF = "trigger_off"
    TRIGGER_DELETED = "trigger_deleted"  # for the engine, any that is gone; the database knows which
    DEVICE_CHANGED = "device_changed"
    DEVICE_RETIRED = "device_retired"
    TOPIC_CHANGED = "topic_changed"
    BY_HAND = "by_hand"
    CLOCK_RESET = "clock_reset"


@dataclass(slots=True)
class EventOpened:
    id: int
    trigger: str
    rule_version: int
    event_type: str
    device: str | None
    start: int
    fired: int
    received: int  # the arrival clock when it fired
    stays_open: bool  # false for `fire: every`, whose events have no end
    metadata: dict[str, Any]
    values: dict[str, Any]  # by variable; one with no value yet is left out
    origin: Origin | None
    depth: int = 1  # 2 for an event caused by an event, and so on
    late: bool = False  # an episode that was found in readings that came late
    level: str = ""  # from `levels`, if that is above its type's

    def as_message(self) -> dict[str, Any]:
        """What is published on /tidegate/events."""
        fired = to_iso(self.fired)
        return {
            "provided_pk": self.id,
            "trigger": self.trigger,
            "type": self.event_type,
            "device": self.device,
            "start": fired if self.start == self.fired else to_iso(self.start),
            "fired": fired,
            "depth": self.depth,
        }


@dataclass(slots=True)
class LevelRaised:
    id: int
    level: str
    before: str
    time: int
    received: int
    values: dict[str, Any]


@dataclass(slots=True)
class EventEnded:
    id: int
    end: int
    reason: EndReason = EndReason.CLEARED
    received: int = 0  # the arrival clock when it ended

    @property
    def retracted(self) -> bool:
        return self.reason is EndReason.RETRACTED


@dataclass(slots=True)
class MetadataAdded:
    """For the event in a message's `provided_pk`. Whoever applies it checks that it is that device's."""

    id: int
    trigger: str
    device: str | None
    metadata: dict[str, Any]


@dataclass(slots=True)
class PostRequested:
    """Requested data for a URL, the poses endpoint included."""

    trigger: str
    requested_data: str  # its name, by which the delivery finds its secret headers
    url: str
    payload: dict[str, Any]
    device: str | None
    fired: int
    event_id: int | None
    origin: Origin | None
    method: str = "POST"
    url_texts: dict[str, str] = field(default_factory=dict)  # by the URL's placeholders, escaped
    is_paired: bool = False  # its trigger also acts at an event's end, so the order matters


@dataclass(slots=True)
class TriggerHealth:
    """Counts since the effects were last taken."""

    fired: int = 0
    errors: int = 0
    last_error: str = ""
    unknown: Counter[str] = field(default_factory=Counter)  # evaluations, by the reason
    unknown_event_types: int = 0


@dataclass(slots=True)
class TriggerEffects:
    """Apply these lists in the order in which they stand here."""

    opened: list[EventOpened] = field(default_factory=list)
    raised: list[LevelRaised] = field(default_factory=list)
    ended: list[EventEnded] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)  # devices; their events from elsewhere end too
    metadata: list[MetadataAdded] = field(default_factory=list)
    posts: list[PostRequested] = field(default_factory=list)
    health: dict[str, TriggerHealth] = field(default_factory=dict)  # by trigger key
    # No effect: the listed devices as the engine had them, which spares reading a storm's back.
    devices: Mapping[str, DeviceSettings] = field(default_factory=dict, compare=False, repr=False)
