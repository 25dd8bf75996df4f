"""Which events a notification is for, and how it words them."""

from dataclasses import dataclass, replace
from typing import NamedTuple
from zoneinfo import available_timezones

from data_collection.notifications.template import check_template
from infrastructure.errors import InputError, suggestion
from infrastructure.times import DAY, parse_duration

LEVELS = ("info", "warning", "error", "critical")  # rising


AT_ONCE = 3
MAX_LISTED = 10  # events that one message spells out; the rest it counts


@dataclass(frozen=True, slots=True)
class Pace:
    due: int = 0  # of the newest message
    rested: int = 0  # from then on, AT_ONCE messages may go at once again
    listed: int = 0  # events in the newest message
    gravest: int = 0  # the rank of the highest level in the newest message
    gravest_before: int = 0  # and in the one before it

    def with_more(self, now: int, interval: int, gravest: int = 0) -> "Pace":
        """The pace once more events have come. They join the newest message if that is still waiting.

        An event that is graver than those around it goes at once, so that small ones never delay it.
        """
        if now < self.due <= now + interval:
            if gravest > max(self.gravest, self.gravest_before):
                return replace(self, due=now, listed=0, gravest=gravest)
            return replace(self, gravest=max(self.gravest, gravest))
        rested = min(max(self.rested, now), now + AT_ONCE * interval)  # the clock or the interval may change
        due = now if gravest > self.gravest else max(now, rested - (AT_ONCE - 1) * interval)
        return Pace(due, rested + interval, gravest=gravest, gravest_before=self.gravest)

    def listing(self, count: int) -> "Pace":
        return replace(self, listed=min(MAX_LISTED, self.listed + count))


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
