"""Who is told of an event, and when. It has no clock and no I/O, so the live system and backtests share it.

Each event has a `Progress` with each notification that is for it. A `Router` moves those on at one moment,
because events fired, rose or ended, or because a wait is over, and gives the messages that result.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

from data_collection.effects import LEVELS, TriggerEffects, level_rank
from data_collection.notifications.pace import MAX_LISTED, Pace
from data_collection.notifications.rule import MuteRule, NotificationRule, UnlessOpen
from infrastructure.times import DAY, MINUTE, NEVER, parse_duration
from telemetry.schedules import ScheduleTimes
from telemetry.where import attribute_values

COUNTS_AS_OPEN = DAY  # for an event that has no end, unless it is acknowledged
MAX_LATENESS = DAY  # from its end, for an event that is found in late readings
RECHECK = 10 * MINUTE  # what is held back is looked at this often, since its device's attributes may change
MAX_GROUP_LENGTH = 200
MAX_HISTORY = 40  # lines; those in the middle go

# What a message says of an event. RESOLVED is an end that only a paging service hears, to close its alert.
FIRED, RAISED, REPEATED, ENDED, RESOLVED = "fired", "raised", "still open", "ended", "resolved"
# What else a history says.
HELD_BACK, NOT_SENT = "held back", "not sent"
# What a Progress waits for.
AFTER = "after"  # the notification's `after` to pass
GATHERING, ENDING = "gathering", "ending"  # its group's next message, to tell that it fired or that it ended
MUTED = "muted"  # a mute to end, or the schedule to begin
BLOCKED, RECOVERING = "blocked", "recovering"  # the event of `unless_open` to end, and then `group_for`
REPEAT = "repeat"
_DUE = "due"
_TEXT = {str}


class Alarm(NamedTuple):
    """An event, as routing sees it."""

    id: int
    device: str
    trigger: str
    event_type: str
    trigger_type: str | None  # the trigger's own type, which differs if a message named another
    level: str
    is_open: bool = True  # or it has no end, and counts as open
    has_ended: bool = False
    is_acknowledged: bool = False


def describer(
    levels: Mapping[str, str], own_types: Mapping[str, str | None]
) -> Callable[[str, str, str], tuple[str, str, str | None, str]]:
    """From a new event's trigger, type and own level to those fields of its Alarm. `own_types` is by trigger."""

    @cache
    def describe(trigger: str, event_type: str, level: str) -> tuple[str, str, str | None, str]:
        own = own_types.get(trigger)
        highest = max(levels.get(event_type, LEVELS[0]), levels.get(own or "", ""), level, key=level_rank)
        return trigger, event_type, own, highest

    return describe


def long_over(effects: TriggerEffects) -> set[int]:
    """Events that late readings showed, and that are no news any more."""
    late = [event for event in effects.opened if event.late]
    ends = {end.id: end.end for end in effects.ended} if late else {}
    return {
        event.id
        for event in late
        if event.received - ends.get(event.id, event.received if event.stays_open else event.fired)
        > MAX_LATENESS
    }


class Progress(NamedTuple):
    """How far one notification has got with one event."""

    waits: str = ""
    due: int | None = None
    held: str | None = None  # why, in words; it waits for as long as `Router.holds` them
    group: str = ""
    told: str = ""  # the level that was last told
    history: str = ""  # lines of time, what and why. As text, so that a storm's events share one.

    def entries(self) -> Iterator[tuple[int, str, str]]:
        for line in filter(None, self.history.split("\n")):
            at, what, why = line.split("\t")
            yield int(at), what, why


@dataclass(eq=False)
class Route:
    """A notification at work. The router changes `pace` and `groups`, which the caller keeps."""

    id: int
    name: str
    rule: NotificationRule
    pages: bool | None = False  # None while its service is unknown
    pace: Pace = Pace()
    groups: dict[str, list[int]] = field(
        default_factory=dict
    )  # when each one's next message and repeat are due

    def __post_init__(self) -> None:
        rule = self.rule
        self.after, self.repeat = parse_duration(rule.after or 0), parse_duration(rule.repeat or 0)
        self.group_for = parse_duration(rule.group_for)
        self.group_by = () if self.pages else rule.group_by


@dataclass(slots=True)
class Message:
    """For a paging service, each notice is an alert of its own."""

    route: Route
    group: str
    due: int
    notices: list[tuple[str, Alarm]] = field(default_factory=list)  # each with its state
    room: int = MAX_LISTED  # how many of them may be spelled out
    hurries: bool = False  # what had gathered for later goes with it


@dataclass
class Routing:
    """The rules. `attributes` is by device, and `read_attributes` gives those that it lacks."""

    routes: Sequence[Route]
    mutes: Sequence[MuteRule] = ()
    schedules: Mapping[str, ScheduleTimes] = field(default_factory=dict)
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    read_attributes: Callable[[list[str]], dict[str, dict[str, Any]]] = lambda devices: {}

    def __post_init__(self) -> None:
        rules = [route.rule for route in self.routes]
        self.blocking = {rule.unless_open for rule in rules if rule.unless_open}
        self.names_used = sorted(
            {name for rule in (*rules, *self.mutes) for name, _ in rule.where.choices}  # type: ignore[attr-defined]
            | {name for rule in rules for name in rule.group_by}
            | {name for unless in self.blocking for name in unless.same}
        )
        self._named = {mute.device for mute in self.mutes}
        self._likes: dict[str, str] = {}
        self._first_with: dict[object, str] = {}

    def likes(self, devices: Iterable[str]) -> Mapping[str, str]:
        """For each, a device that no rule tells apart from it, so that a storm is decided once a site.

        It reads their attributes, so it comes before any other question about them.
        """
        likes, names = self._likes, self.names_used
        new = [device for device in dict.fromkeys(devices) if device not in likes]
        if new and (names or any(route.pages is not False for route in self.routes)):
            self.attributes |= self.read_attributes(new)
        for device in new:
            own = self.attributes.get(device, {})
            values = tuple(map(own.get, names))
            if not _TEXT.issuperset(map(type, values)):  # text, as is usual, needs no reading
                values = tuple(tuple(attribute_values(own, name)) for name in names)
            likes[device] = device if device in self._named else self._first_with.setdefault(values, device)
        return likes

    def why_not_for(self, route: Route, alarm: Alarm) -> str:
        if not route.rule.wants(alarm.level, alarm.event_type, alarm.trigger_type):
            return "it is for other levels or types"
        if not route.rule.where.matches(self.attributes.get(alarm.device, {})):
            return f"it is for devices with {route.rule.where}"
        return ""

    def group_of(self, route: Route, device: str) -> str:
        texts = (self._value(device, name) or f"no {name}" for name in route.group_by)
        return _one_line(", ".join(texts))[:MAX_GROUP_LENGTH]

    def blocks(self, trigger: str, device: str) -> set[str]:
        """The holds that an open event causes."""
        holds = (self.block_on(device, trigger, one.same) for one in self.blocking if one.trigger == trigger)
        return set(filter(None, holds))

    def block_on(self, device: str, trigger: str, same: tuple[str, ...]) -> str:
        """A device that lacks the attribute shares it with no other."""
        values = {name: self._value(device, name) for name in same}
        place = ", ".join(f"{name} {value}" for name, value in values.items()).casefold()
        return _hold(f"{trigger} is open{' at ' * bool(same)}{place}") if all(values.values()) else ""

    def next_border(self, now: int) -> int:
        """The next moment at which a mute or a schedule may stop holding."""
        ends = (mute.until for mute in self.mutes if mute.until is not None and mute.until > now)
        return min((*ends, *(one.next_border(now) for one in self.schedules.values())), default=NEVER)

    def _value(self, device: str, name: str) -> str:
        return " ".join(attribute_values(self.attributes.get(device, {}), name))


Step = tuple[Progress | None, tuple[str, ...]]  # what it is now, and the states that are told
Key = tuple[int, int]  # an event's id and a route's


class Router:
    """`progress` holds what is known of the events that it is given. `blocked` holds what `blocks` gave.

    With `causes_may_follow`, an event that `unless_open` names may be recorded after one that it should hold back.
    """

    def __init__(
        self,
        routing: Routing,
        now: int,
        progress: dict[Key, Progress],
        blocked: Container[str] = (),
        causes_may_follow: bool = False,
    ) -> None:
        self.routing, self.now, self.progress, self.blocked = routing, now, progress, blocked
        self._causes_may_follow = causes_may_follow
        self.changed: dict[Key, Progress] = {}
        self._messages: dict[tuple[int, str], Message] = {}

    def take(
        self, fired: Sequence[Alarm] = (), raised: Sequence[Alarm] = (), ended: Sequence[Alarm] = ()
    ) -> None:
        risen = {alarm.id: alarm for alarm in raised}
        if risen:  # what fires and rises at once is told once
            fired = [risen.pop(alarm.id, alarm) for alarm in fired]
        kinds = {(alarm.level, alarm.event_type, alarm.trigger_type) for alarm in fired}
        for route in self.routing.routes:
            if any(
                route.rule.wants(*kind) for kind in kinds
            ):  # a storm is free for those whom it does not concern
                self._move(route, FIRED, fired)
            self._move(route, FIRED, list(risen.values()))
            self._move(route, ENDED, ended)

    def resolve(self, ended: Sequence[Alarm]) -> None:
        """For events that a person ended, which is no news."""
        for route in self.routing.routes:
            self._move(route, RESOLVED, ended)

    def wake(self, route_id: int, alarms: Sequence[Alarm]) -> None:
        """For events whose wait is over, or whose hold may be."""
        if route := next((route for route in self.routing.routes if route.id == route_id), None):
            self._move(route, _DUE, self._tell_gathered(route, sorted(alarms)))
            return
        for alarm in alarms:
            key = alarm.id, route_id
            self.progress[key] = self.changed[key] = self._stop(self.progress[key], "it was switched off")

    def holds(self, route_id: int, held: str) -> bool:
        if held in self.blocked or held in self._mute_holds:
            return True
        return any(route.id == route_id and self._outside(route) == held for route in self.routing.routes)

    def messages(self) -> list[Message]:
        """Call it once, last."""
        for message in self._messages.values():
            # The sort is stable, so each event's end follows its firing and precedes the next event.
            message.notices.sort(key=lambda notice: notice[1].id)
            if (
                message.route.pages is not False
            ):  # while that is unknown, the worker needs each, and can merge
                message.room = len(message.notices)
            elif not message.group:
                self._pace(message)
            elif len(message.notices) > MAX_LISTED:
                message.room = 1
        return [self._messages[key] for key in sorted(self._messages)]

    def _tell_gathered(self, route: Route, alarms: Sequence[Alarm]) -> list[Alarm]:
        """Moves each group on as one, and returns the events that need a look at their own device.

        They joined it a moment ago. Unless a hold may tell them apart, one device can speak for the rest.
        """
        may_differ = self.blocked or any(
            one.device or one.where for some in self._mutes.values() for one in some
        )
        if may_differ or not route.group_by or route.pages is not False:
            return list(alarms)
        alike: dict[tuple[Progress, object], list[Alarm]] = defaultdict(list)
        for alarm in alarms:
            alike[self.progress[alarm.id, route.id], alarm[2:]].append(alarm)
        self.routing.likes(first.device for first, *_ in alike.values())
        others = []
        for (was, _), events in alike.items():
            first = events[0]
            has_stayed = self.routing.group_of(route, first.device).casefold() == was.group
            if (
                was.waits not in (GATHERING, ENDING)
                or not has_stayed
                or self.routing.why_not_for(route, first)
            ):
                others += events
                continue
            new, states = self._due(route, first, was)
            moved = dict.fromkeys([(alarm.id, route.id) for alarm in events], new or was)
            self.progress |= moved
            self.changed |= moved
            if states:
                self._message(route, first).notices += [
                    (state, alarm) for alarm in events for state in states
                ]
        return others

    def _move(self, route: Route, cause: str, alarms: Sequence[Alarm]) -> None:
        decide = {FIRED: self._fired, _DUE: self._due}.get(cause)
        decided: dict[object, tuple[Progress | None, tuple[str, ...], list[tuple[str, Alarm]]]] = {}
        likes = self.routing.likes(alarm.device for alarm in alarms)
        for alarm in sorted(alarms):  # a group's name is spelled as its first event's device has it
            key = alarm.id, route.id
            was = self.progress.get(key)
            alike = likes[alarm.device], alarm[2:], was
            if not (found := decided.get(alike)):
                new, states = decide(route, alarm, was) if decide else self._ended(route, alarm, was, cause)
                notices = self._message(route, alarm).notices if states else []
                found = decided[alike] = None if new == was else new, states, notices
            new, states, notices = found
            if new:
                self.progress[key] = self.changed[key] = new
            for state in states:
                notices.append((state, alarm))

    # An event's life with one notification.

    def _fired(self, route: Route, alarm: Alarm, was: Progress | None) -> Step:
        """Or its level rose."""
        if not route.rule.on_fire or (not (was and was.told) and self.routing.why_not_for(route, alarm)):
            return was, ()
        if was and was.waits not in ("", REPEAT):
            return was, ()  # it will be told at its new level
        progress = (was or Progress())._replace(group=self.routing.group_of(route, alarm.device).casefold())
        if route.after:
            return progress._replace(waits=AFTER, due=self.now + route.after), ()
        awaits_cause = self._causes_may_follow and not progress.told and bool(_block_for(route, alarm))
        return self._hold_back(route, alarm, progress) or self._gather(route, alarm, progress, awaits_cause)

    def _due(self, route: Route, alarm: Alarm, was: Progress | None) -> Step:
        assert was
        if was.waits == ENDING:
            return self._tell(route, alarm, was, ENDED)
        state = _news(alarm, was)
        if not was.told and (why := self.routing.why_not_for(route, alarm)):
            return self._stop(was, why), ()
        if not route.rule.on_fire or (state == REPEATED and not route.repeat):
            return self._stop(was), ()
        if alarm.is_acknowledged and (route.after or state == REPEATED):
            return self._stop(was, "it was acknowledged"), ()
        if not alarm.is_open and (was.waits != GATHERING or route.after):
            return self._stop(was, "it was no longer open"), ()
        if was.waits == BLOCKED and route.group_for and not self._blocked(route, alarm):
            return was._replace(waits=RECOVERING, due=self.now + route.group_for, held=None), ()
        if held := self._hold_back(route, alarm, was):
            return held if alarm.is_open else (self._stop(was, held[0].held or ""), ())
        if was.waits == AFTER:
            return self._gather(route, alarm, was)
        return self._tell(route, alarm, was, state, *[ENDED] * (alarm.has_ended and route.rule.on_end))

    def _ended(self, route: Route, alarm: Alarm, was: Progress | None, cause: str) -> Step:
        rule = route.rule
        if was is None:  # it hears only of ends, or has no record of the firing
            if route.after or not rule.on_end or self.routing.why_not_for(route, alarm):
                return None, ()
            was = Progress(group=self.routing.group_of(route, alarm.device).casefold(), told=alarm.level)
        if was.waits == GATHERING and not route.after:
            return was, ()  # its group's message tells both
        quiet = "it was ended by hand" if cause == RESOLVED else self._muted(route, alarm)
        quiet = quiet or ("" if rule.on_fire else self._blocked(route, alarm))
        if not was.told:
            if was.waits == MUTED and not (quiet or route.after or self._blocked(route, alarm)):
                # It outlasted the mute, and the worker has yet to say so.
                return self._tell(route, alarm, was, FIRED, *[ENDED] * rule.on_end)
            return self._stop(was, "it ended first" if was.waits else ""), ()
        if not rule.on_end:
            return self._stop(was), ()
        if quiet and route.pages is not False:
            return self._tell(route, alarm, was, RESOLVED)
        if quiet:
            return self._stop(was, f"its end: {quiet}"), ()
        if route.group_by and route.group_for:
            return was._replace(waits=ENDING, due=self._group_due(route, was.group, 0), held=None), ()
        return self._tell(route, alarm, was, ENDED)

    def _gather(self, route: Route, alarm: Alarm, was: Progress, awaits_cause: bool = False) -> Step:
        if route.group_by and route.group_for:
            return was._replace(waits=GATHERING, due=self._group_due(route, was.group, 0)), ()
        if awaits_cause:  # no wait is over before all that came by then is recorded
            return was._replace(waits=GATHERING, due=self.now), ()
        return self._tell(route, alarm, was, _news(alarm, was))

    def _tell(self, route: Route, alarm: Alarm, was: Progress, *states: str) -> Step:
        group = self.routing.group_of(route, alarm.device).casefold()
        history = was.history
        for state in states:
            history = self._noted(history, state, alarm.level)
        told = Progress(group=group, told=alarm.level, history=history)
        if route.repeat and alarm.is_open and not alarm.has_ended:
            due = self._group_due(route, group, 1) if group else self.now + route.repeat
            told = told._replace(waits=REPEAT, due=due)
        return told, states

    def _hold_back(self, route: Route, alarm: Alarm, was: Progress) -> tuple[Progress, tuple[()]] | None:
        block = self._blocked(route, alarm)
        if not (held := block or self._muted(route, alarm)):
            return None
        history = was.history if held == was.held else self._noted(was.history, HELD_BACK, held)
        return Progress(
            BLOCKED if block else MUTED, self.now + RECHECK, held, was.group, was.told, history
        ), ()

    def _stop(self, was: Progress, why: str = "") -> Progress:
        history = self._noted(was.history, NOT_SENT, why) if why else was.history
        return Progress(group=was.group, told=was.told, history=history)

    def _noted(self, history: str, what: str, why: str) -> str:
        if history.count("\n") >= MAX_HISTORY:
            lines = history.split("\n")
            history = "\n".join(lines[: MAX_HISTORY // 2] + lines[MAX_HISTORY // 2 + 1 :])
        return f"{history}{self.now}\t{what}\t{_one_line(why)}\n"

    # What holds a message back.

    def _blocked(self, route: Route, alarm: Alarm) -> str:
        if not (unless := _block_for(route, alarm)):
            return ""
        hold = self.routing.block_on(alarm.device, unless.trigger, unless.same)
        return hold if hold in self.blocked else ""

    def _muted(self, route: Route, alarm: Alarm) -> str:
        attributes = self.routing.attributes.get(alarm.device, {})
        for device in {"": None, alarm.device: None}:
            for mute in self._mutes.get(device, ()):
                if mute.trigger in ("", alarm.trigger) and mute.where.matches(attributes):
                    return _hold(f"muted: {mute}")
        return self._outside(route)

    def _outside(self, route: Route) -> str:
        name = route.rule.schedule
        return "" if self._is_inside(name) else _hold(f'outside the schedule "{name}"')

    def _is_inside(self, schedule: str) -> bool:
        return not schedule or self.routing.schedules[schedule].contains(self.now)

    @cached_property
    def _mutes(self) -> dict[str, list[MuteRule]]:
        """Those in force, by device."""
        mutes = defaultdict(list)
        for mute in self.routing.mutes:
            if mute.is_current(self.now) and self._is_inside(mute.schedule):
                mutes[mute.device].append(mute)
        return mutes

    @cached_property
    def _mute_holds(self) -> set[str]:
        return {_hold(f"muted: {mute}") for mutes in self._mutes.values() for mute in mutes}

    # When a message goes.

    def _group_due(self, route: Route, group: str, which: int) -> int:
        """Of the group's next message (0) or repeat (1). If none is coming, the wait for it starts now."""
        dues, wait = route.groups.setdefault(group, [0, 0]), (route.group_for, route.repeat)[which]
        if not self.now < dues[which] <= self.now + wait:  # the clock or the setting may have changed
            dues[which] = self.now + wait
        return dues[which]

    def _message(self, route: Route, alarm: Alarm) -> Message:
        group = self.routing.group_of(route, alarm.device)
        return self._messages.setdefault((route.id, group.casefold()), Message(route, group, self.now))

    def _pace(self, message: Message) -> None:
        route, old = message.route, message.route.pace
        gravest = max(gravity(*kind) for kind in {(state, alarm.level) for state, alarm in message.notices})
        pace = old.with_more(self.now, route.group_for, gravest)
        message.due, message.room = pace.due or self.now, MAX_LISTED - pace.listed
        message.hurries = old.due > max(self.now, pace.due)
        route.pace = pace.listing(len(message.notices))


@cache
def gravity(state: str, level: str) -> int:
    return 0 if state in (ENDED, RESOLVED) else LEVELS.index(level)


def _block_for(route: Route, alarm: Alarm) -> UnlessOpen | None:
    unless = route.rule.unless_open
    return unless if unless and unless.trigger != alarm.trigger else None


def _news(alarm: Alarm, was: Progress) -> str:
    if not was.told:
        return FIRED
    return RAISED if LEVELS.index(alarm.level) > LEVELS.index(was.told) else REPEATED


def _hold(words: str) -> str:
    return _one_line(words)[:500]  # it is indexed


def _one_line(text: str) -> str:
    return " ".join(text.split())
