"""The messages that events would have caused, had nobody acknowledged any. For backtests and previews."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from heapq import heappop, heappush
from itertools import groupby
from typing import NamedTuple

from data_collection.effects import TriggerEffects
from data_collection.notifications.routing import (
    COUNTS_AS_OPEN,
    ENDED,
    ENDING,
    FIRED,
    GATHERING,
    RAISED,
    Alarm,
    Key,
    Message,
    Progress,
    Router,
    Routing,
    describer,
    long_over,
)
from infrastructure.times import EARLIEST, NEVER

_NO_ROUTE = -1  # in a timer: the event, which has no end, stops counting as open


class Change(NamedTuple):
    at: int  # by the arrival clock
    state: str  # FIRED, RAISED or ENDED
    alarm: Alarm  # as it is afterwards
    has_no_end: bool = False


class Changes:
    """Keeps of an engine's effects what routing needs."""

    def __init__(self) -> None:
        self._opened: dict[int, tuple[str, str, str, bool]] = {}
        self._changes: list[tuple[int, str, int, str]] = []  # time, state, id and level

    def add(self, effects: TriggerEffects) -> None:
        stale = long_over(effects)
        for one in effects.opened:
            if one.id not in stale:
                self._opened[one.id] = one.device or "", one.trigger, one.event_type, not one.stays_open
        self._changes += [(one.received, FIRED, one.id, one.level) for one in effects.opened]
        self._changes += [(one.received, RAISED, one.id, one.level) for one in effects.raised]
        self._changes += [(one.received, ENDED, one.id, "") for one in effects.ended]

    def in_order(self, levels: Mapping[str, str], own_types: Mapping[str, str]) -> Iterator[Change]:
        """`levels` is by event type, and `own_types` by trigger."""
        describe, reached = describer(levels, own_types), dict[int, str]()
        for at, state, event, level in sorted(self._changes, key=lambda change: change[0]):
            if event in self._opened:
                device, trigger, event_type, has_no_end = self._opened[event]
                reached[event] = level or reached.get(event, "")
                about = describe(trigger, event_type, reached[event])
                yield Change(
                    at, state, Alarm(event, device, *about, state != ENDED, state == ENDED), has_no_end
                )


def replay(routing: Routing, changes: Iterable[Change], until: int) -> Iterator[Message]:
    """`changes` are in order of time. The clock stops at `until`, but what is being gathered then still goes."""
    clock = _Replay(routing)
    for at, together in groupby(changes, lambda change: change.at):
        yield from clock.run_to(at)
        yield from clock.take(max(at, clock.now), list(together))
    yield from clock.run_to(until)
    clock.timers = sorted(timer for timer in clock.timers if clock.is_gathering(timer[1]))
    clock.held.clear()
    last = max((due for due, _ in (*clock.timers, *clock.paced.values())), default=until)
    clock.is_finishing = True
    yield from clock.run_to(last)


class _Replay:
    """Stands in for the database and the worker."""

    def __init__(self, routing: Routing) -> None:
        self.routing, self.now, self.is_finishing = routing, EARLIEST, False
        self.alarms: dict[int, Alarm] = {}
        self.progress: dict[Key, Progress] = {}
        self.timers: list[tuple[int, Key]] = []
        self.held: dict[tuple[int, str], set[int]] = defaultdict(set)  # events, by route and hold
        self.blocked: Counter[str] = Counter()
        self.paced: dict[int, tuple[int, Message]] = {}  # by route: what waits in the outbox, and until when

    def is_gathering(self, key: Key) -> bool:
        return self.progress.get(key, Progress()).waits in (GATHERING, ENDING)

    def run_to(self, end: int) -> Iterator[Message]:
        while True:
            border = self.routing.next_border(self.now) if self.held else NEVER
            now = min((border, *(due for due, _ in (*self.timers[:1], *self.paced.values()))))
            if now > end or now == NEVER:
                return
            router = self._router(now)
            yield from (self.paced.pop(key)[1] for key, (due, _) in list(self.paced.items()) if due <= now)
            woken, may_release = defaultdict(set), now == border
            while self.timers and self.timers[0][0] <= now:
                due, (event, route) = heappop(self.timers)
                if route == _NO_ROUTE:
                    may_release |= self._update(self.alarms[event]._replace(is_open=False))
                elif (progress := self.progress.get((event, route))) and progress.due == due:
                    woken[route].add(event)
            yield from self._finish(router, woken, may_release)

    def take(self, now: int, changes: list[Change]) -> Iterator[Message]:
        router, may_release = self._router(now), False
        self.routing.likes(change.alarm.device for change in changes)
        for change in changes:
            may_release |= self._update(change.alarm)
            if change.has_no_end:
                heappush(self.timers, (now + COUNTS_AS_OPEN, (change.alarm.id, _NO_ROUTE)))
        router.take(
            *([one.alarm for one in changes if one.state == state] for state in (FIRED, RAISED, ENDED))
        )
        return self._finish(router, defaultdict(set), may_release)

    def _router(self, now: int) -> Router:
        self.now = now
        return Router(self.routing, now, self.progress, self.blocked)

    def _update(self, alarm: Alarm) -> bool:
        """Returns whether that may have ended a hold."""
        was_open = alarm.id in self.alarms and self.alarms[alarm.id].is_open
        self.alarms[alarm.id] = alarm
        blocks = self.routing.blocks(alarm.trigger, alarm.device)
        for block in blocks:
            self.blocked[block] += alarm.is_open - was_open
            if not self.blocked[block]:
                del self.blocked[block]
        return bool(blocks) and not alarm.is_open

    def _finish(self, router: Router, woken: dict[int, set[int]], may_release: bool) -> Iterator[Message]:
        for route, hold in list(self.held) if may_release else ():
            if not router.holds(route, hold):
                events = self.held.pop((route, hold))
                woken[route].update(one for one in events if self.progress[one, route].held == hold)
        for route, events in woken.items():
            router.wake(route, [self.alarms[event] for event in events])
        for (event, route), progress in () if self.is_finishing else router.changed.items():
            if progress.held:
                self.held[route, progress.held].add(event)
            elif progress.due is not None:
                heappush(self.timers, (progress.due, (event, route)))
        for message in router.messages():
            if not message.group and message.route.id in self.paced:
                gathered = self.paced.pop(message.route.id)[1].notices
                gathered += message.notices
                message.notices = gathered
            if message.due > self.now:
                self.paced[message.route.id] = message.due, message
            elif message.route.pages:
                yield from (replace(message, notices=[notice]) for notice in message.notices)
            else:
                yield message
