"""Deleting events in bulk, in steps so short that the cacher's commits go on.

An open event is never deleted: the cacher has yet to end it, and to tell of that. A delivery holds all that it
sends, so it goes out whether or not its event is left. An event's id is never given again.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import Count, Max, Min, Q
from django.utils import timezone

from data_collection.event_feeds.filters import EventFilter
from data_collection.event_feeds.records import newest_event_id
from data_collection.models import DeletedTrigger, Event, EventDeletion, EventType
from data_collection.models.events import EventQuerySet, still_open
from infrastructure.api.filters import MomentFilter
from infrastructure.errors import InputError, suggestion
from infrastructure.models.validated import MAX_AUTHOR_LENGTH
from infrastructure.times import EARLIEST, to_datetime

EVENTS_A_STEP = 2_000
IDS_A_STEP = 100_000  # that are looked through, with no lock
MAX_TRIGGERS_SHOWN = 20


class _DeletionFilter(EventFilter):
    # The list's own first look for the ids' range, which would read all of it again at every step.
    since = MomentFilter("fired_datetime", "gte")
    until = MomentFilter("fired_datetime", "lt")


@dataclass(frozen=True, slots=True)
class DeletionPreview:
    """What a deletion would take."""

    count: int
    open_kept: int
    first_fired: datetime | None
    last_fired: datetime | None
    by_trigger: dict[str, int]  # the largest; those entered by hand are under ""
    through: int


def preview(filters: Mapping[str, str]) -> DeletionPreview:
    through = newest_event_id()
    events = _selected(filters).filter(id__lte=through)
    rows = events.filter(is_open=False).order_by().values_list("trigger_key")
    groups = list(rows.annotate(n=Count("id"), first=Min("fired_datetime"), last=Max("fired_datetime")))
    groups.sort(key=lambda group: -group[1])
    return DeletionPreview(
        sum(group[1] for group in groups),
        still_open(events).count(),
        min((group[2] for group in groups), default=None),
        max((group[3] for group in groups), default=None),
        {key: count for key, count, *_ in groups[:MAX_TRIGGERS_SHOWN]},
        through,
    )


def request_deletion(filters: Mapping[str, str], by: object, through: int | None = None) -> EventDeletion:
    """With a preview's `through`, it takes no event that was recorded after that preview."""
    newest = newest_event_id()
    through = newest if through is None else min(through, newest)
    found = (
        _selected(filters).filter(id__lte=through, is_open=False).aggregate(n=Count("id"), first=Min("id"))
    )
    return EventDeletion.objects.create(
        filters=dict(filters),
        through=through,
        expected=found["n"],
        position=found["first"] - 1 if found["n"] else through,
        requested_by=str(by)[:MAX_AUTHOR_LENGTH],
    )


def _selected(filters: Mapping[str, str]) -> EventQuerySet:
    """A filter that was ignored would widen the deletion, so each must be known and have a value."""
    known = _DeletionFilter.base_filters
    for name, value in filters.items():
        if name not in known:
            raise InputError(f'There is no filter "{name[:100]}".{suggestion(name[:100], known)}', "filters")
        if not (value.strip('" \t\r\n') if name == "search" else value.strip()):
            raise InputError(f'The filter "{name}" has no value.', "filters")
    chosen = _DeletionFilter(filters, Event.objects.all())
    for name, mistakes in chosen.errors.items():
        raise InputError(f"{name}: {mistakes[0]}", "filters")
    return chosen.qs


def delete_requested() -> bool:
    """One step of the oldest request. Like the others below, it returns whether more may be waiting."""
    running = EventDeletion.objects.filter(state=EventDeletion.State.RUNNING)
    if (deletion := running.order_by("id").first()) is None:
        return False
    events = _selected(deletion.filters).filter(is_open=False)
    ahead = events.filter(id__gt=deletion.position).order_by("id").values_list("id", flat=True)
    position = min(deletion.position + IDS_A_STEP, deletion.through)
    ids = list(ahead.filter(id__lte=position)[:EVENTS_A_STEP])
    if len(ids) == EVENTS_A_STEP:
        position = ids[-1]
    elif not ids:  # ids may have long gaps
        later = Event.objects.filter(id__gt=position, id__lte=deletion.through).aggregate(next=Min("id"))[
            "next"
        ]
        position = deletion.through if later is None else later - 1
    with _short_write():
        # Unless it was cancelled, or another worker has taken this step.
        if running.filter(pk=deletion.pk, position=deletion.position).update(position=position):
            deletion.deleted += _delete(ids)
            if position == deletion.through:
                deletion.state, deletion.finished_at = EventDeletion.State.DONE, timezone.now()
            deletion.save(update_fields=["deleted", "state", "finished_at"])
    return True


def delete_expired(now: int) -> bool:
    more = False
    for event_type in EventType.objects.exclude(retention=""):
        if (kept_for := event_type.kept_for) and now - kept_for > EARLIEST:
            ids = _expired(event_type, to_datetime(now - kept_for))
            if ids:
                with _short_write():
                    _delete(ids)
                more = True
    return more


def _expired(event_type: EventType, before: datetime) -> list[int]:
    """Ids go by arrival, so it reads from the oldest event only as far as a page that all arrived since."""
    events = Event.objects.filter(event_type=event_type).order_by("id")
    rest = Q()
    while page := list(
        events.filter(rest).values_list("id", "received_datetime", "end_datetime", "is_open")[:EVENTS_A_STEP]
    ):
        old = [(key, end, is_open) for key, received, end, is_open in page if received < before]
        ids = [key for key, end, is_open in old if not is_open and (end is None or end < before)]
        if ids or not old:
            return ids
        rest = Q(id__gt=page[-1][0])
    return []


def unlink_deleted_triggers() -> bool:
    if (trigger := DeletedTrigger.objects.first()) is None:
        return False
    linked = Event.objects.filter(trigger_id=trigger.pk).order_by()
    ids = list(linked.values_list("id", flat=True)[:EVENTS_A_STEP])
    with _short_write():
        if ids:
            linked.filter(id__in=ids).update(trigger=None)
        else:
            trigger.delete()
    return True


def _delete(ids: list[int]) -> int:
    return Event.objects.filter(id__in=ids, is_open=False).delete()[0]


@contextmanager
def _short_write() -> Iterator[None]:
    """It then rests for as long, since SQLite keeps no queue: a writer that waits only tries now and then."""
    with transaction.atomic():
        began = time.monotonic()
        yield
    time.sleep(time.monotonic() - began)
