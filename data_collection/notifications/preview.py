"""What the stored notifications would have sent of one trigger's events."""

from collections import Counter

from data_collection.models import EventType
from data_collection.notifications.models import Notification
from data_collection.notifications.queueing import load_routing
from data_collection.notifications.replay import Changes, replay
from data_collection.notifications.routing import Route
from data_collection.trigger_rule import TriggerRule

MAX_MESSAGES = 10_000
MAX_NOTICES = 100_000  # events in all messages together


def count_messages(
    changes: Changes, rule: TriggerRule, level: str, until: int
) -> tuple[list[tuple[str, int]], bool]:
    """By notification, most first, and whether it stopped counting.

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
    routing = load_routing(list(Notification.objects.filter(is_active=True)), own[0].at)
    routing.routes = [Route(one.id, one.name, one.rule, bool(one.pages)) for one in routing.routes]  # at rest
    routing.likes(change.alarm.device for change in own)  # in one query
    counts, notices = Counter[str](), 0
    for number, message in enumerate(replay(routing, own, until), 1):
        counts[message.route.name] += 1
        notices += len(message.notices)
        if number >= MAX_MESSAGES or notices >= MAX_NOTICES:
            return counts.most_common(), True
    return counts.most_common(), False
