"""Drives the router on the database: in the transaction that records events, and in the worker when a wait is over.

Progress and the outbox's rows commit together, so a crash neither loses a message nor makes a second.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, partial
from itertools import takewhile
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from data_collection.effects import TriggerEffects
from data_collection.loading import raw_rows
from data_collection.models import Event
from data_collection.notifications.deliveries import NOTIFICATION, address_of, lane_of
from data_collection.notifications.events import fired_alarms, open_on, read_alarms
from data_collection.notifications.models import EventProgress, Mute, Notification
from data_collection.notifications.routing import (
    ENDED,
    RESOLVED,
    Alarm,
    Key,
    Message,
    Progress,
    Router,
    Routing,
    gravity,
    long_over,
)
from data_collection.notifications.wording import event_payload, group_payload, tally_payload
from infrastructure.bulk import any_of, insert_rows
from infrastructure.models.counters import RULES_REVISION
from infrastructure.models.counters import Counter as StoredCounter
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import enqueue
from infrastructure.storable import storable_json
from infrastructure.times import SECOND, from_datetime, to_datetime
from telemetry.bus.shards import events_complete_before, is_split
from telemetry.devices import DeviceSettings
from telemetry.models.devices import attributes_of

ROWS_AT_ONCE = 25_000
MAX_WAIT_FOR_SHARDS = 30 * SECOND  # longer than a move takes. One that is stuck must not silence the others.
_LOCK = "notifications"  # one router at a time, however many cachers and workers there are
_KEY = ("event_id", "notification_id")
_UPSERT = f"ON CONFLICT ({', '.join(_KEY)}) DO UPDATE SET " + ", ".join(
    f'"{name}" = excluded."{name}"' for name in Progress._fields
)

Notice = tuple[str, Alarm]


def queue_notifications(effects: TriggerEffects, **signal: Any) -> None:
    has_news = effects.opened or effects.raised or effects.ended
    if not has_news or not Notification.objects.filter(is_active=True).exists():
        return
    stale = long_over(effects)
    fired = fired_alarms([event for event in effects.opened if event.id not in stale])
    raised = _alarms(rise.id for rise in effects.raised if rise.id not in stale)
    ended = _alarms(end.id for end in effects.ended if end.id not in stale)
    StoredCounter.lock(_LOCK)
    with _router(_progress_of([*raised, *ended])) as router:
        router.routing.read_attributes = partial(_attributes, effects.devices)
        router.take(fired, raised, ended)


def resolve_ended_by_hand(instance: Event, update_fields: Any, **signal: Any) -> None:
    if "is_open" in (update_fields or ()) and not instance.is_open and instance.trigger_key:
        ended = _alarms([instance.id])
        StoredCounter.lock(_LOCK)
        with _router(_progress_of(ended)) as router:
            router.resolve(ended)


def send_waiting() -> bool:
    """Moves on what has waited long enough: escalations, repeats, groups, and what was held back."""
    now = _now()
    due = EventProgress.objects.filter(due__isnull=False, due__lte=now)
    if (first := due.order_by("due").values_list("due", flat=True).first()) is None:
        return False
    # A shard that is behind may have yet to record the event's end, its cause, or the rest of its group.
    if first >= (complete := max(events_complete_before(), now - MAX_WAIT_FOR_SHARDS)):
        return False
    due = due.filter(due__lt=complete)
    with transaction.atomic():
        _lock_as_a_cacher_does()
        progress = _read(due.order_by("due", "notification_id", "group")[:ROWS_AT_ONCE])
        if has_more := len(progress) == ROWS_AT_ONCE:
            _drop_last_group(progress)
        events = {event for event, _ in progress}
        alarms = {alarm.id: alarm for alarm in _alarms(events)}
        by_route: dict[int, list[Alarm]] = defaultdict(list)
        for event, route in progress:
            if event in alarms:
                by_route[route].append(alarms[event])
        if deleted := events - alarms.keys():
            EventProgress.objects.filter(event_id__in=any_of(deleted)).delete()
        with _router(progress) as router:
            for route, woken in by_route.items():
                router.wake(route, woken)
    return has_more


def release_held() -> bool:
    """Makes due what a mute, a schedule or an open event no longer holds back, and sends it."""
    rows = EventProgress.objects.filter(held__isnull=False)
    if holds := list(rows.values_list("notification_id", "held").distinct()):
        router = _load({}, _active())
        if lapsed := [(route, held) for route, held in holds if not router.holds(route, held or "")]:
            with transaction.atomic():
                _lock_as_a_cacher_does()
                for route, held in lapsed:
                    rows.filter(notification_id=route, held=held, due__gt=router.now).update(due=router.now)
    return send_waiting()


def forget_deleted_events() -> bool:
    orphans = EventProgress.objects.exclude(Exists(Event.objects.filter(id=OuterRef("event_id"))))
    if ids := list(orphans.values_list("id", flat=True)[:ROWS_AT_ONCE]):
        EventProgress.objects.filter(id__in=any_of(ids)).delete()
    return len(ids) == ROWS_AT_ONCE


def load_routing(notifications: Sequence[Notification], since: int) -> Routing:
    """With the mutes that had not run out at `since`."""
    mutes = list(Mute.objects.exclude(until__lte=to_datetime(since)).select_related("trigger", "schedule"))
    rows: list[Any] = [*notifications, *mutes]
    schedules = {row.schedule.name: row.schedule.to_times() for row in rows if row.schedule}
    routes, rules = [row.to_route() for row in notifications], [mute.to_rule() for mute in mutes]
    return Routing(routes, rules, schedules, read_attributes=attributes_of)


def _now() -> int:
    return from_datetime(timezone.now())


def _lock_as_a_cacher_does() -> None:
    StoredCounter.lock(RULES_REVISION)
    StoredCounter.lock(_LOCK)


def _active() -> list[Notification]:
    return list(Notification.objects.filter(is_active=True).prefetch_related("event_types"))


def _alarms(ids: Iterable[int]) -> list[Alarm]:
    return read_alarms(Event.objects.filter(id__in=any_of(listed))) if (listed := list(ids)) else []


def _attributes(known: Mapping[str, DeviceSettings], names: list[str]) -> dict[str, dict[str, Any]]:
    found = {name: known[name].attributes for name in names if name in known}
    return found if len(found) == len(names) else found | attributes_of(set(names) - found.keys())


def _progress_of(alarms: Sequence[Alarm]) -> dict[Key, Progress]:
    return (
        _read(EventProgress.objects.filter(event_id__in=any_of(one.id for one in alarms))) if alarms else {}
    )


def _read(rows: QuerySet[EventProgress]) -> dict[Key, Progress]:
    make = cache(Progress._make)
    return {row[:2]: make(row[2:]) for row in raw_rows(rows.values_list(*_KEY, *Progress._fields))}


def _drop_last_group(progress: dict[Key, Progress]) -> None:
    """There may be more of it, so it is left for the next time. Unless it is the only one."""
    (_, route), last = next(reversed(progress.items()))
    group = route, last.due, last.group
    ending = list(
        takewhile(lambda key: (key[1], progress[key].due, progress[key].group) == group, reversed(progress))
    )
    for key in ending if len(ending) < len(progress) else ():
        del progress[key]


def _load(progress: dict[Key, Progress], rows: Sequence[Notification]) -> Router:
    now = _now()
    routing = load_routing(rows, now)
    blockers = open_on(unless.trigger for unless in routing.blocking)
    routing.likes(device for _, device in blockers)
    blocked = {hold for blocker in blockers for hold in routing.blocks(*blocker)}
    return Router(routing, now, progress, blocked, causes_may_follow=bool(routing.blocking) and is_split())


@contextmanager
def _router(progress: dict[Key, Progress]) -> Iterator[Router]:
    """It saves what the router did. The caller has the lock, since before it read `progress`."""
    rows = _active()
    router = _load(progress, rows)
    yield router
    messages = router.messages()
    changed = [key + router.changed[key] for key in sorted(router.changed)]  # as they lie in the table
    insert_rows(EventProgress, (*_KEY, *Progress._fields), changed, _UPSERT)
    for row, route in zip(rows, router.routing.routes, strict=True):
        if (asdict(route.pace), route.groups) != (row.pace, row.groups):
            groups = {group: dues for group, dues in route.groups.items() if max(dues) > router.now}
            Notification.objects.filter(pk=row.pk).update(pace=asdict(route.pace), groups=groups)
    enqueue(_deliveries(messages, router))


def _deliveries(messages: list[Message], router: Router) -> Iterator[Delivery]:
    """For each message, one for each event that is spelled out, and one that counts the rest."""
    parts = [_gravest(message.notices, message.room) for message in messages]
    events = Event.objects.prefetch_related("event_type", "trigger")
    spelled = events.in_bulk({alarm.id for listed, _ in parts for _, alarm in listed})
    now = to_datetime(router.now)
    for message, (listed, counted) in zip(messages, parts, strict=True):
        route, due = message.route, to_datetime(message.due)
        if message.hurries:  # what has gathered must not be overtaken
            gathered = Delivery.objects.filter(
                state=Delivery.State.PENDING, lane=lane_of(route.id), setbacks=0
            )
            gathered.update(due=due)
        envelope = {
            "kind": NOTIFICATION,
            "destination": f"{route.name} ({address_of(route.id)})",
            "address": address_of(route.id),
            "options": {"notification": route.id}
            | ({"group": message.group.casefold()} if message.group else {}),
            "created": now,  # as in the history, by which an event's page finds it
            "queued": now,
            "due": due,
        }
        group = group_payload(message.group, message.notices) if message.group else {}
        for state, alarm in listed:
            if event := spelled.get(alarm.id):  # unless it was deleted this instant
                link = f"{settings.TIDEGATE_URL}/admin/events/{alarm.id}/acknowledge/?to={route.id}"
                payload = (
                    event_payload(route.rule, event, ENDED if state == RESOLVED else state, link) | group
                )
                if state == RESOLVED:
                    payload["only_resolves"] = True
                if route.pages is not False:
                    payload["alert"]["attributes"] = router.routing.attributes.get(alarm.device, {})
                about = {"source": alarm.trigger, "device": alarm.device or None, "event_id": alarm.id}
                yield Delivery(body=storable_json(payload), **about, **envelope)
                group = {} if state != RESOLVED else group
        if others := Counter((state, alarm.event_type, alarm.level) for state, alarm in counted):
            yield Delivery(body=storable_json(tally_payload(others) | group), **envelope)


def _gravest(notices: list[Notice], count: int) -> tuple[list[Notice], list[Notice]]:
    """So many of the gravest, in their order, and the rest."""
    if count >= len(notices):
        return notices, []
    ranks = [gravity(state, alarm.level) for state, alarm in notices]
    places = sorted(range(len(notices)), key=ranks.__getitem__, reverse=True)
    return [notices[place] for place in sorted(places[:count])], [notices[place] for place in places[count:]]
