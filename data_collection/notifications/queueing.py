"""Puts notifications in the outbox, in the transaction that records their events."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from data_collection.effects import EventOpened, TriggerEffects
from data_collection.models import Event, EventType, Trigger
from data_collection.models.events import EVENT_LEVEL
from data_collection.notifications.deliveries import NOTIFICATION
from data_collection.notifications.models import Notification
from data_collection.notifications.muting import lapsed_mute, past_mutes, take_held
from data_collection.notifications.rule import (
    ENDED,
    FIRED,
    LEVELS,
    MAX_LISTED,
    Notice,
    NotificationRule,
    Pace,
    gravity,
)
from data_collection.notifications.wording import event_payload, tally_payload
from infrastructure.models.counters import RULES_REVISION
from infrastructure.models.counters import Counter as StoredCounter
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.outbox.queue import enqueue
from infrastructure.storable import storable_json
from infrastructure.times import DAY, from_datetime, parse_duration, to_datetime

MAX_LATENESS = DAY
_IDS_IN_A_QUERY = 10_000


def queue_notifications(effects: TriggerEffects, **signal: Any) -> None:
    if not (effects.opened or effects.ended) or not (notifications := _active()):
        return
    stale = _long_over(effects)
    fired = _fired([event for event in effects.opened if event.id not in stale])
    ended = _notices(ENDED, [end.id for end in effects.ended if end.id not in stale])
    _queue(notifications, past_mutes(fired, ended))


def release_held() -> bool:
    """Sends what a mute held back, once that has run out or was deleted or changed."""
    if not (mute := lapsed_mute()):
        return False
    with transaction.atomic():
        StoredCounter.lock(RULES_REVISION)  # as the cacher does, so no end is queued meanwhile
        ids = list(take_held(mute).values_list("id", flat=True))
        _queue(_active(), past_mutes(_notices(FIRED, ids), []))
    return True


def resolve_ended_by_hand(instance: Event, update_fields: Any, **signal: Any) -> None:
    if "is_open" in (update_fields or ()) and not instance.is_open and instance.trigger_key:
        _queue(_active(), [notice._replace(only_resolves=True) for notice in _notices(ENDED, [instance.id])])


def _active() -> list[Notification]:
    return list(Notification.objects.filter(is_active=True).prefetch_related("event_types"))


def _long_over(effects: TriggerEffects) -> set[int]:
    """Events that late readings showed, and that are no news any more."""
    late = [event for event in effects.opened if event.late]
    ends = {end.id: end.end for end in effects.ended} if late else {}
    return {
        event.id
        for event in late
        if event.received - ends.get(event.id, event.received if event.stays_open else event.fired)
        > MAX_LATENESS
    }


def _fired(events: list[EventOpened]) -> list[Notice]:
    """As `_notices`, without reading a storm's events back, which would slow its commits by half."""
    triggers = Trigger.objects.filter(key__in={event.trigger for event in events})
    own_types = dict(triggers.values_list("key", "event_type__name"))
    names = {event.event_type for event in events} | set(own_types.values())
    levels = dict(EventType.objects.filter(name__in=names).values_list("name", "level"))

    @cache
    def about(event_type: str, trigger: str) -> tuple[str, str | None, str, str]:
        own = own_types.get(trigger)
        level = max((levels[name] for name in (event_type, own) if name), key=LEVELS.index)
        return event_type, own, level, trigger

    return [
        Notice(FIRED, event.id, *about(event.event_type, event.trigger), event.device or "", event.stays_open)
        for event in events
        if not event.origin or not event.origin.simulated or event.origin.deliver
    ]


def _notices(state: str, ids: list[int]) -> list[Notice]:
    columns = (
        "id",
        "event_type__name",
        "trigger__event_type__name",
        EVENT_LEVEL,
        "trigger_key",
        "device",
        "is_open",
    )
    real = Event.objects.exclude(simulated=True, origin_deliver=False).order_by()
    return [
        Notice(state, *row)
        for first in range(0, len(ids), _IDS_IN_A_QUERY)
        for row in real.filter(id__in=ids[first : first + _IDS_IN_A_QUERY]).values_list(*columns)
    ]


def _queue(notifications: list[Notification], notices: list[Notice]) -> None:
    # The sort is stable, so each event's end follows its firing and precedes the next event.
    notices.sort(key=lambda notice: notice.event_id)
    now = from_datetime(timezone.now())
    enqueue(
        delivery for notification in notifications for delivery in _deliveries(notification, notices, now)
    )


def _deliveries(notification: Notification, notices: list[Notice], now: int) -> Iterator[Delivery]:
    """One for each event that is spelled out, and one that counts the rest."""
    rule = notification.to_rule()
    gathers = notification.pages is False  # while that is unknown, the worker needs each event, and can merge
    wants = cache(rule.wants)
    wanted = [
        notice
        for notice in notices
        if wants(notice.state, notice.level, notice.event_type, notice.trigger_type)
        and not (gathers and notice.only_resolves)
    ]
    if not wanted:
        return
    old, pace, listed, counted = Pace(**notification.pace), Pace(), wanted, wanted[:0]
    if gathers:
        ranks = [gravity(notice.state, notice.level) for notice in wanted]
        pace = old.with_more(now, parse_duration(rule.group_for), max(ranks))
        listed, counted = _gravest(wanted, ranks, MAX_LISTED - pace.listed)
        pace = pace.listing(len(listed))
    if pace != old:
        notification.keep_pace(pace)
    due, address = to_datetime(pace.due or now), f"notification {notification.pk}"
    if old.due > max(now, pace.due):  # what has gathered must not be overtaken
        lane = Lane.id_for(NOTIFICATION, address)
        Delivery.objects.filter(state=Delivery.State.PENDING, lane=lane, setbacks=0).update(due=due)
    route = {
        "kind": NOTIFICATION,
        "destination": f"{notification.name} ({address})",
        "address": address,
        "options": {"notification": notification.pk},
        "due": due,
    }
    for notice, payload in _spelled_out(rule, listed):
        about = {"source": notice.trigger, "device": notice.device or None, "event_id": notice.event_id}
        yield Delivery(body=storable_json(payload), **about, **route)
    if others := Counter((each.state, each.event_type, each.level) for each in counted):
        yield Delivery(body=storable_json(tally_payload(others)), **route)


def _gravest(notices: list[Notice], ranks: list[int], count: int) -> tuple[list[Notice], list[Notice]]:
    """So many of the gravest, in their order, and the rest."""
    places = sorted(range(len(notices)), key=ranks.__getitem__, reverse=True)
    return [notices[place] for place in sorted(places[:count])], [notices[place] for place in places[count:]]


def _spelled_out(rule: NotificationRule, notices: list[Notice]) -> Iterable[tuple[Notice, dict[str, Any]]]:
    events = Event.objects.select_related("event_type", "trigger").in_bulk(
        [each.event_id for each in notices]
    )
    for notice in notices:
        if event := events.get(notice.event_id):  # unless it was deleted this instant
            link = f"{settings.TIDEGATE_URL}/admin/data_collection/event/{notice.event_id}/change/"
            payload = event_payload(rule, event, notice.state, link)
            yield notice, payload | {"only_resolves": True} if notice.only_resolves else payload
