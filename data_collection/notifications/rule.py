"""The settings of a notification and of a mute."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from data_collection.effects import LEVELS
from data_collection.notifications.template import check_template
from infrastructure.errors import InputError
from infrastructure.time_zones import read_time_zone
from infrastructure.times import DAY, SECOND, parse_duration, to_iso
from telemetry.where import Where

DEFAULT_TITLE = "{event}: {state}"
DEFAULT_BODY = "{time}, {level}\n{values}\n{link}"
DEFAULT_GROUP_FOR = "1m"
MAX_ATTRIBUTES = 10


def attribute_names(given: object) -> tuple[str, ...]:
    """From a list, or from text with commas."""
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError("This takes the names of devices' attributes, such as [site].")
    found = dict.fromkeys(filter(None, map(str.strip, ",".join(names).split(","))))
    if len(found) > MAX_ATTRIBUTES:
        raise InputError(f"This takes at most {MAX_ATTRIBUTES} attributes.")
    if with_value := next((name for name in found if ":" in name), None):
        raise InputError(f'This takes only the name of an attribute: "{with_value.partition(":")[0]}".')
    return tuple(found)


@dataclass(frozen=True, slots=True)
class UnlessOpen:
    trigger: str
    same: tuple[str, ...] = ()  # with none, an open event on any device holds all back

    @classmethod
    def parse(cls, given: object) -> "UnlessOpen | None":
        if not given:
            return None
        if not (
            isinstance(given, Mapping)
            and isinstance(given.get("trigger"), str)
            and given.keys() <= {"trigger", "same"}
        ):
            raise InputError("Write unless_open as {trigger: power_down, same: site}.")
        return cls(given["trigger"], attribute_names(given.get("same")))

    def as_mapping(self) -> dict[str, Any]:
        same = self.same[0] if len(self.same) == 1 else list(self.same)
        return {"trigger": self.trigger, "same": same} if same else {"trigger": self.trigger}


@dataclass(frozen=True, slots=True)
class NotificationRule:
    on_fire: bool = True
    on_end: bool = True
    event_types: frozenset[str] = frozenset()
    level: str = ""
    where: Where = Where()
    schedule: str = ""
    after: str = ""
    repeat: str = ""
    unless_open: UnlessOpen | None = None
    group_by: tuple[str, ...] = ()
    group_for: str = DEFAULT_GROUP_FOR
    title: str = DEFAULT_TITLE
    body: str = DEFAULT_BODY
    timezone: str = "UTC"

    def check(self) -> None:
        if not (self.on_fire or self.on_end):
            raise InputError("With neither on_fire nor on_end it would never send. Choose one.", "on_fire")
        if (self.after or self.repeat) and not self.on_fire:
            raise InputError("after and repeat tell of open events, so they need on_fire.", "on_fire")
        checks: dict[str, Callable[[str], object]] = {
            "title": check_template,
            "body": check_template,
            "group_for": _check_group_for,
            "after": _check_wait,
            "repeat": _check_wait,
        }
        for setting, check in checks.items():
            try:
                check(getattr(self, setting))
            except InputError as mistake:
                raise mistake.under(setting) from None
        read_time_zone(self.timezone)

    def wants(self, level: str, *types: str | None) -> bool:
        if not (self.event_types or self.level):
            return True
        is_high_enough = bool(self.level) and LEVELS.index(level) >= LEVELS.index(self.level)
        return is_high_enough or not self.event_types.isdisjoint(types)


def _check_group_for(text: str) -> None:
    if parse_duration(text) > DAY:
        raise InputError("A burst is grouped for at most 1d.")


def _check_wait(text: str) -> None:
    if text and parse_duration(text) < SECOND:
        raise InputError("This is at least 1s. For none, leave it out.")


@dataclass(frozen=True, slots=True)
class MuteRule:
    trigger: str = ""
    device: str = ""
    where: Where = Where()
    schedule: str = ""
    start: int | None = None  # `from`
    until: int | None = None
    reason: str = ""

    def __str__(self) -> str:
        """A mute is known by this, so one with the same text replaces it."""
        devices = " with ".join(filter(None, (self.device, str(self.where))))
        parts = {"on": devices, "during": self.schedule, "from": self.start and to_iso(self.start)}
        return " ".join([self.trigger or "every trigger", *(f"{k} {v}" for k, v in parts.items() if v)])

    def check(self) -> None:
        if not (self.trigger or self.device or self.where or self.schedule):
            raise InputError(
                "A mute needs a trigger, a device, where or a schedule. "
                "To stop all messages, switch the notification off."
            )
        if self.until is None and not self.schedule:
            raise InputError('A mute needs "until", or a schedule.', "until")
        if self.start is not None and self.until is not None and self.until <= self.start:
            raise InputError('"until" must be after "from".', "until")

    def is_current(self, now: int) -> bool:
        """Leaving its schedule aside."""
        return (self.start is None or self.start <= now) and (self.until is None or now < self.until)
