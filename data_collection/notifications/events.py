"""Events as routing sees them, read in bulk."""

from collections.abc import Iterable

from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.utils import timezone

from data_collection.effects import EventOpened
from data_collection.models import Event, EventType, Trigger
from data_collection.models.events import EVENT_LEVEL, still_open
from data_collection.notifications.routing import COUNTS_AS_OPEN, Alarm, describer
from data_collection.trigger_rule import EVERY
from infrastructure.times import from_datetime, to_datetime

FEW_EVENTS = 5000


def notifying(events: QuerySet[Event]) -> QuerySet[Event]:
    return events.exclude(simulated=True, origin_deliver=False).order_by()


def read_alarms(events: QuerySet[Event]) -> list[Alarm]:
    states = (counts_as_open(), Q(end_datetime__isnull=False), Q(acknowledged_at__isnull=False))
    rows = notifying(events).values_list(
        *("id", "device", "trigger_key", "event_type__name", "trigger__event_type__name", EVENT_LEVEL),
        *(ExpressionWrapper(state, BooleanField()) for state in states),
    )
    return list(map(Alarm._make, rows))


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
    events = Event.objects.filter(trigger_key__in=keys).order_by()
    # By the index on triggers if they seldom fire, since a storm makes that on open events long.
    are_few = not events[FEW_EVENTS:].exists()
    events = notifying(events)
    found = set(
        (events.filter(is_open=True) if are_few else still_open(events)).values_list("trigger_key", "device")
    )
    if Trigger.objects.filter(key__in=keys, fire=EVERY).exists():
        recent = events.filter(counts_as_open(), id__gte=_first_of_the_day())
        found.update(recent.values_list("trigger_key", "device").distinct())
    return found


def counts_as_open() -> Q:
    since = to_datetime(from_datetime(timezone.now()) - COUNTS_AS_OPEN)
    return Q(is_open=True) | Q(end_datetime=None, acknowledged_at=None, received_datetime__gt=since)


def _first_of_the_day() -> int:
    """An id below those of all recent events, by the index on time, so that no query reads the whole table."""
    before = to_datetime(from_datetime(timezone.now()) - 2 * COUNTS_AS_OPEN)
    fired = Event.objects.filter(fired_datetime__lt=before, received_datetime__lt=before)
    return fired.order_by("-fired_datetime").values_list("id", flat=True).first() or 0
