"""Which events a notification is for, and how it words them."""

from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import available_timezones

from data_collection.notifications.levels import LEVELS
from data_collection.notifications.template import check_template
from infrastructure.errors import InputError, suggestion
from infrastructure.times import DAY, parse_duration

FIRED, ENDED = "fired", "ended"
DEFAULT_TITLE = "{event}: {state}"
DEFAULT_BODY = "{time}, {level}\n{values}\n{link}"
DEFAULT_GROUP_FOR = "1m"


class Notice(NamedTuple):
    """An event fired or ended."""

    state: str
    event_id: int
    event_type: str
    trigger_type: str | None  # the trigger's own type, which differs if a message named another
    level: str
    trigger: str
    device: str
    is_open: bool
    only_resolves: bool = False  # an end that nobody is told of, though a paging service closes its alert


def gravity(state: str, level: str) -> int:
    return LEVELS.index(level) if state == FIRED else 0


@dataclass(frozen=True, slots=True)
class NotificationRule:
    on_fire: bool = True
    on_end: bool = True
    event_types: frozenset[str] = frozenset()
    level: str = ""
    title: str = DEFAULT_TITLE
    body: str = DEFAULT_BODY
    timezone: str = "UTC"
    group_for: str = DEFAULT_GROUP_FOR

    def check(self) -> None:
        if not (self.on_fire or self.on_end):
            raise InputError("With neither on_fire nor on_end it would never send. Choose one.", "on_fire")
        for setting, check in (
            ("title", check_template),
            ("body", check_template),
            ("group_for", _check_wait),
        ):
            try:
                check(getattr(self, setting))
            except InputError as mistake:
                raise mistake.under(setting) from None
        if self.timezone != "UTC" and self.timezone not in (zones := available_timezones()):
            hint = suggestion(self.timezone, zones)
            raise InputError(f'"{self.timezone}" is not a time zone.{hint}', "timezone")

    def wants(self, state: str, level: str, *types: str | None) -> bool:
        if not (self.on_fire if state == FIRED else self.on_end):
            return False
        if not (self.event_types or self.level):
            return True
        is_high_enough = bool(self.level) and LEVELS.index(level) >= LEVELS.index(self.level)
        return is_high_enough or not self.event_types.isdisjoint(types)


def _check_wait(text: str) -> None:
    if parse_duration(text) > DAY:
        raise InputError("A burst is grouped for at most 1d.")


def mute_name(trigger: str, device: str) -> str:
    return f"{trigger or 'every trigger'} on {device}" if device else trigger
