"""Events as routing sees them, read in bulk."""

from collections.abc import Iterable
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.utils import timezone

from data_collection.effects import EventOpened, level_rank
from data_collection.loading import raw_rows
from data_collection.models import Event, EventType, Trigger
from data_collection.models.events import still_open
from data_collection.notifications.routing import COUNTS_AS_OPEN, MAX_LATENESS, Alarm, describer
from data_collection.trigger_rule import EVERY
from infrastructure.times import from_datetime, to_datetime

FEW_EVENTS = 5000


def notifying(events: QuerySet[Event]) -> QuerySet[Event]:
    return events.exclude(simulated=True, origin_deliver=False).order_by()


def read_alarms(events: QuerySet[Event]) -> list[Alarm]:
    states = (counts_as_open(), Q(end_datetime__isnull=False), Q(acknowledged_at__isnull=False))
    rows = raw_rows(
        notifying(events).values_list(
            *("id", "device", "trigger_key", "event_type_id", "min_level", "trigger_id"),
            *(ExpressionWrapper(state, BooleanField()) for state in states),
        )
    )
    kinds = {row[2:] for row in rows}  # a storm has few, so they are looked up apart from it
    types = EventType.objects.in_bulk({kind[1] for kind in kinds})
    own = dict(
        Trigger.objects.filter(id__in={kind[3] for kind in kinds}).values_list("id", "event_type__name")
    )

    def described(
        key: str, type_id: int, level: str | None, trigger_id: int, *states: object
    ) -> tuple[Any, ...]:
        highest = max(types[type_id].level, level or "", key=level_rank)
        return key, types[type_id].name, own.get(trigger_id), highest, *map(bool, states)

    rest = {kind: described(*kind) for kind in kinds}
    return [Alarm._make(row[:2] + rest[row[2:]]) for row in rows]


def fired_alarms(events: list[EventOpened]) -> list[Alarm]:
    """As `read_alarms`, without reading a storm's events back, which would slow its commits by half."""
    if not events:
        return []
    triggers = Trigger.objects.filter(key__in={event.trigger for event in events})
    own_types = dict(triggers.values_list("key", "event_type__name"))
    names = {event.event_type for event in events} | set(own_types.values())
    describe = describer(
        dict(EventType.objects.filter(name__in=names).values_list("name", "level")), own_types
    )
    return [
        Alarm(event.id, event.device or "", *describe(event.trigger, event.event_type, event.level))
        for event in events
        if not event.origin or not event.origin.simulated or event.origin.deliver
    ]


def open_on(triggers: Iterable[str]) -> set[tuple[str, str]]:
    """Each of these triggers, with each device on which it has an event that counts as open."""
    if not (keys := set(triggers)):
        return set()
    events: QuerySet[Event] = Event.objects.filter(trigger_key__in=keys).order_by()
    # By the index on triggers if they seldom fire, since a storm makes that on open events long.
    are_few = not events[FEW_EVENTS:].exists()
    events = notifying(events)
    found = set(
        (events.filter(is_open=True) if are_few else still_open(events)).values_list("trigger_key", "device")
    )
    if Trigger.objects.filter(key__in=keys, fire=EVERY).exists():
        since = to_datetime(
            from_datetime(timezone.now()) - COUNTS_AS_OPEN - MAX_LATENESS
        )  # for the index on time
        recent = events.filter(counts_as_open(), fired_datetime__gt=since)
        found.update(recent.values_list("trigger_key", "device").distinct())
    return found


def counts_as_open() -> Q:
    since = to_datetime(from_datetime(timezone.now()) - COUNTS_AS_OPEN)
    return Q(is_open=True) | Q(end_datetime=None, acknowledged_at=None, received_datetime__gt=since)
