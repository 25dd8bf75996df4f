"""What triggers ask the world to do. The live cacher commits these, and a backtest prints them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from infrastructure.times import to_iso
from telemetry.messages import Origin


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
class EventEnded:
    id: int
    end: int
    retracted: bool = False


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
    ended: list[EventEnded] = field(default_factory=list)
    metadata: list[MetadataAdded] = field(default_factory=list)
    posts: list[PostRequested] = field(default_factory=list)
    health: dict[str, TriggerHealth] = field(default_factory=dict)  # by trigger key
