"""What the stored notifications would have sent of one trigger's events."""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import NamedTuple

from data_collection.loading import load_triggers
from data_collection.models import EventType
from data_collection.notifications.models import Notification
from data_collection.notifications.queueing import load_routing
from data_collection.notifications.replay import Changes, replay
from data_collection.notifications.routing import Route
from data_collection.trigger_rule import TriggerRule

MAX_MESSAGES = 10_000
MAX_NOTICES = 100_000  # events in all messages together


class Blockers(NamedTuple):
    """The triggers that `unless_open` names, and their events in a replay of their own."""

    rules: Sequence[TriggerRule]
    changes: Changes
    until: int  # where its clock stopped


def blocking_triggers(besides: Collection[str]) -> list[TriggerRule]:
    keys = set(Notification.objects.filter(is_active=True).values_list("unless_trigger__key", flat=True))
    keys -= {None, *besides}
    return [one for one in load_triggers() if one.key in keys and one.creates_event] if keys else []


def count_messages(
    changes: Changes, rule: TriggerRule, level: str, until: int, blockers: Blockers
) -> tuple[list[tuple[str, int]], bool]:
    """Those that tell of its events: by notification, most first, and whether it stopped counting.

    `level` is that of the trigger's type, if it is not to be the stored one.
    """
    levels = dict(EventType.objects.values_list("name", "level")) | (
        {rule.event_type: level} if level else {}
    )
    own = [
        one for one in changes.in_order(levels, {rule.key: rule.event_type}) if one.alarm.trigger == rule.key
    ]
    if not (own and rule.creates_event):
        return [], False
    types = {one.key: one.event_type for one in blockers.rules}
    blocking = (
        one._replace(alarm=one.alarm._replace(id=-1 - one.alarm.id))  # both replays give out the same ids
        for one in blockers.changes.in_order(levels, types)
        if one.alarm.trigger in types
    )
    together = list(heapq.merge(blocking, own, key=attrgetter("at")))
    routing = load_routing(list(Notification.objects.filter(is_active=True)), together[0].at)
    routing.routes = [Route(one.id, one.name, one.rule, bool(one.pages)) for one in routing.routes]  # at rest
    routing.likes(change.alarm.device for change in together)  # in one query
    counts, notices = Counter[str](), 0
    for number, message in enumerate(replay(routing, together, max(until, blockers.until)), 1):
        if any(alarm.trigger == rule.key for _, alarm in message.notices):
            counts[message.route.name] += 1
        notices += len(message.notices)
        if number >= MAX_MESSAGES or notices >= MAX_NOTICES:
            return counts.most_common(), True
    return counts.most_common(), False
