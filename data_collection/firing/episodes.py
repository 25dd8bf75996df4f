"""What a trigger remembers of one device."""

from dataclasses import dataclass, field, fields
from typing import Any

from telemetry.times import EARLIEST


@dataclass(slots=True)
class Episode:
    """Times are on the device's clock, but for a silence, where they are on the arrival clock.

    It is pending while it has `since` and is not open.
    """

    since: int | None = None  # when the condition turned true
    is_open: bool = False
    event_id: int | None = None
    event_fired: int = 0  # as the event has it, even after the device's clock is set back
    clearing: int | None = None  # since when an open event has been clear
    fired: int | None = None  # the last firing, for the cooldown
    fired_late: int | None = None  # the last one for a late message
    counted: list[int] = field(default_factory=list)  # true evaluations, towards `count`
    overrides: dict[str, Any] = field(default_factory=dict)  # from the message that began a hold
    depth: int = 0
    checked: int = EARLIEST  # up to when values have been checked against `max_age`

    def shift(self, jump: int) -> None:
        for name in ("since", "clearing", "fired", "fired_late", "checked"):
            if (moment := getattr(self, name)) is not None:
                setattr(self, name, max(EARLIEST, moment + jump))
        self.counted = [max(EARLIEST, moment + jump) for moment in self.counted]

    def saved(self) -> dict[str, Any]:
        return {name: value for name in _NAMES if (value := getattr(self, name)) != getattr(_BLANK, name)}


_BLANK = Episode()
_NAMES = [field.name for field in fields(Episode)]
_NONE: dict[str, Episode] = {}


class Episodes:
    def __init__(self) -> None:
        self.by_device: dict[str | None, dict[str, Episode]] = {}
        self.changed: set[tuple[str, str | None]] = set()

    def of(self, device: str | None) -> dict[str, Episode]:
        """By trigger key."""
        return self.by_device.get(device, _NONE)

    def edit(self, key: str, device: str | None) -> Episode:
        self.changed.add((key, device))
        episodes = self.by_device.setdefault(device, {})
        return episodes.get(key) or episodes.setdefault(key, Episode())

    def drop(self, key: str, device: str | None) -> None:
        self.changed.add((key, device))
        del self.by_device[device][key]
        if not self.by_device[device]:
            del self.by_device[device]

    def take_changes(self) -> dict[str, dict[str, Any] | None]:
        changed, self.changed = self.changed, set()
        return {
            f"{key} {device or ''}": episode.saved() if (episode := self.of(device).get(key)) else None
            for key, device in changed
        }

    def restore(self, saved: dict[str, dict[str, Any]]) -> None:
        for name, episode in saved.items():
            key, _, device = name.partition(" ")
            self.by_device.setdefault(device or None, {})[key] = Episode(**episode)

    def everything(self) -> list[tuple[str, str | None, Episode]]:
        """In a fixed order."""
        found = [(key, device, one) for device, some in self.by_device.items() for key, one in some.items()]
        return sorted(found, key=lambda entry: (entry[0], entry[1] or ""))
