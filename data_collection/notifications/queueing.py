"""Puts notifications in the outbox, in the transaction that records their events."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from django.conf import settings
from django.utils import timezone

from data_collection.effects import TriggerEffects
from data_collection.models import Event, EventType
from data_collection.notifications.deliveries import NOTIFICATION
from data_collection.notifications.models import Mute, Notification
from data_collection.notifications.pace import Pace
from data_collection.notifications.rule import ENDED, FIRED, Notice
from data_collection.notifications.wording import event_payload, tally_payload
from telemetry.outbox.models import Delivery
from telemetry.outbox.queue import enqueue
from telemetry.storable import storable_json
from telemetry.times import from_datetime, parse_duration, to_datetime

_IDS_IN_A_QUERY = 10_000


def queue_notifications(effects: TriggerEffects, **signal: Any) -> None:
    if not (effects.opened or effects.ended):
        return
    notifications = list(Notification.objects.filter(is_active=True).prefetch_related("event_types"))
    if not notifications:
        return
    now = timezone.now()
    muted = {
        (key or "", device)
        for key, device in Mute.objects.filter(until__gt=now).values_list("trigger__key", "device")
    }
    # The sort is stable, so each event's end follows its firing and precedes the next event.
    notices = [
        notice
        for notice in sorted((*_fired(effects), *_ended(effects)), key=lambda notice: notice.event_id)
        if not muted
        or muted.isdisjoint([(notice.trigger, ""), ("", notice.device), (notice.trigger, notice.device)])
    ]
    types = EventType.objects.filter(name__in={notice.event_type for notice in notices})
    levels = dict(types.values_list("name", "level"))
    enqueue(
        delivery
        for notification in notifications
        for delivery in _deliveries(notification, notices, levels, from_datetime(now))
    )


def _fired(effects: TriggerEffects) -> Iterator[Notice]:
    for event in effects.opened:
        if not event.origin or not event.origin.simulated or event.origin.deliver:
            yield Notice(event.id, FIRED, event.event_type, event.trigger, event.device or "")


def _ended(effects: TriggerEffects) -> Iterator[Notice]:
    ids = [end.id for end in effects.ended]
    for first in range(0, len(ids), _IDS_IN_A_QUERY):
        events = Event.objects.filter(id__in=ids[first : first + _IDS_IN_A_QUERY])
        rows = events.exclude(simulated=True, origin_deliver=False)
        for event_id, *about in rows.values_list("id", "event_type__name", "trigger_key", "device"):
            yield Notice(event_id, ENDED, *about)


def _deliveries(
    notification: Notification, notices: list[Notice], levels: dict[str, str], now: int
) -> Iterator[Delivery]:
    """One for each event that the message will spell out, and one that counts the rest."""
    rule = notification.to_rule()
    wants = cache(lambda state, event_type: rule.wants(state, event_type, levels[event_type]))
    wanted = [notice for notice in notices if wants(notice.state, notice.event_type)]
    if not wanted:
        return
    before = Pace(**notification.pace).with_more(now, parse_duration(rule.group_for))
    pace = before.listing(len(wanted))
    notification.keep_pace(pace)
    room = pace.listed - before.listed
    address = {
        "kind": NOTIFICATION,
        "destination": f"{notification.name} (notification {notification.pk})",
        "address": f"notification {notification.pk}",
        "options": {"notification": notification.pk},
        "due": to_datetime(pace.due),
    }
    events = Event.objects.select_related("event_type", "trigger").in_bulk(
        [each.event_id for each in wanted[:room]]
    )
    for notice in wanted[:room]:
        link = f"{settings.TIDEGATE_URL}/admin/data_collection/event/{notice.event_id}/change/"
        payload = event_payload(rule, events[notice.event_id], notice.state, link)
        about = {"source": notice.trigger, "device": notice.device or None, "event_id": notice.event_id}
        yield Delivery(body=storable_json(payload), **about, **address)
    if others := Counter((each.state, each.event_type, levels[each.event_type]) for each in wanted[room:]):
        yield Delivery(body=storable_json(tally_payload(others)), **address)
