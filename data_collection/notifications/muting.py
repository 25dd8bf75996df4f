"""What mutes hold back, and for how long."""

import json
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from data_collection.models import Event
from data_collection.notifications.models import HeldNotice, Mute
from data_collection.notifications.rule import FIRED, Notice
from infrastructure.bulk import insert_rows
from infrastructure.times import from_datetime

ROWS_AT_ONCE = 5_000
COUNTS_AS_OPEN = timedelta(days=1)  # for an event that has no end


def past_mutes(fired: list[Notice], ended: list[Notice]) -> list[Notice]:
    """The notices that go out now. Firings that a mute covers are kept as rows."""
    in_force = _in_force()

    def mute_of(notice: Notice) -> str | None:
        covering = (notice.trigger, ""), ("", notice.device), (notice.trigger, notice.device)
        return next((in_force[scope] for scope in covering if scope in in_force), None)

    passing, held = [], []
    expires = from_datetime(timezone.now() + COUNTS_AS_OPEN)
    for notice in fired:
        if in_force and (mute := mute_of(notice)):
            held.append((notice.event_id, mute, None if notice.is_open else expires))
        else:
            passing.append(notice)
    insert_rows(HeldNotice, ("event_id", "mute", "expires"), held)
    untold = _forget([notice.event_id for notice in ended])
    for notice in ended:
        if not (in_force and mute_of(notice)):
            if notice.event_id in untold:  # it outlasted the mute, and the worker has yet to say so
                passing.append(notice._replace(state=FIRED))
            passing.append(notice)
        elif notice.event_id not in untold:
            passing.append(notice._replace(only_resolves=True))
    return passing


def lapsed_mute() -> str | None:
    """One that holds notices and is no longer in force. It steps along the index, past their rows."""
    mutes = HeldNotice.objects.order_by("mute").values_list("mute", flat=True)
    mute = mutes.first()
    in_force = set(_in_force().values()) if mute else set()
    while mute in in_force:
        mute = mutes.filter(mute__gt=mute).first()
    return mute


def take_held(mute: str) -> QuerySet[Event]:
    """Deletes some of its rows, and returns those of their events that are still going on."""
    rows = HeldNotice.objects.filter(mute=mute).order_by("event_id")
    ids = list(rows.values_list("event_id", flat=True)[:ROWS_AT_ONCE])
    _forget(ids)
    unanswered = Q(
        end_datetime=None, acknowledged_at=None, received_datetime__gt=timezone.now() - COUNTS_AS_OPEN
    )
    return Event.objects.filter(Q(is_open=True) | unanswered, id__in=ids)


def drop_expired() -> bool:
    expired = HeldNotice.objects.filter(expires__lt=from_datetime(timezone.now()))
    return len(_forget(list(expired.values_list("event_id", flat=True)[:ROWS_AT_ONCE]))) == ROWS_AT_ONCE


def _in_force() -> dict[tuple[str, str], str]:
    """By trigger and device. A mute is known by those, since a new one replaces it and an edit may move it."""
    scopes = Mute.objects.filter(until__gt=timezone.now()).values_list("trigger__key", "device")
    return {(key or "", device): json.dumps([key, device]) for key, device in scopes}


def _forget(event_ids: list[int]) -> set[int]:
    found: set[int] = set()
    for first in range(0, len(event_ids), ROWS_AT_ONCE):
        rows = HeldNotice.objects.filter(event_id__in=event_ids[first : first + ROWS_AT_ONCE])
        if some := set(rows.values_list("event_id", flat=True)):
            rows.delete()
            found |= some
    return found
