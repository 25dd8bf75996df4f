"""Choosing events: the search, and the filters of the API."""

import json
from decimal import Decimal
from functools import reduce
from operator import or_

from django.db.models import Q
from django.utils.text import smart_split
from django_filters import rest_framework as filters

from data_collection.api.trial_field import TrialFilter
from data_collection.event_feeds.order import committed_in_order
from data_collection.models import EventType
from data_collection.models.event_types import Level
from data_collection.models.events import EventQuerySet
from infrastructure.api.filters import MomentFilter, YesNoFilter
from infrastructure.errors import InputError
from infrastructure.models.validated import read_id
from infrastructure.storable import storable_text
from telemetry.api import WhereFilter

MAX_SEARCH_LENGTH = 200
MAX_WORDS = 10
_TEXTS = ("device", "trigger_key", "note", "acknowledged_by")
_JSON = ("values", "metadata")


def search(events: EventQuerySet, text: str) -> EventQuerySet:
    """The events that hold every word, or phrase in quotes. `#12` is the event with that id."""
    words = [word.strip('"') for word in smart_split(storable_text(text[: MAX_SEARCH_LENGTH + 1]))]
    if len(text) > MAX_SEARCH_LENGTH or len(words) > MAX_WORDS:
        raise InputError(f"A search has at most {MAX_WORDS} words and {MAX_SEARCH_LENGTH} characters.")
    return events.filter(*map(_holding, filter(None, words)))


def _holding(word: str) -> Q:
    if word[0] == "#" and (event_id := read_id(word[1:])) is not None:
        return Q(id=event_id)
    # SQLite keeps JSON as it was written, and the ORM writes "é" as an escape.
    in_json = {json.dumps(word, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    places = [
        Q(event_type__in=list(EventType.objects.filter(name__icontains=word))),
        *(Q((f"{column}__icontains", word)) for column in _TEXTS),
        *(Q((f"{column}__icontains", spelling)) for column in _JSON for spelling in in_json),
    ]
    return reduce(or_, places)


def _after(events: EventQuerySet, _: str, last_id: Decimal) -> EventQuerySet:
    return committed_in_order(events.filter(id__gt=last_id))


def _by_method(events: EventQuerySet, method: str, value: object) -> EventQuerySet:
    return getattr(events, method)(value)


class EventFilter(filters.FilterSet):
    trigger = filters.CharFilter("trigger_key", label="A trigger's key.")
    device = filters.CharFilter(strip=False)
    where = WhereFilter("device")
    event_type = filters.CharFilter("event_type__name", label="A type's name.")
    level = filters.ChoiceFilter("of_level", method=_by_method, choices=Level.choices)
    since = MomentFilter("fired_since", method=_by_method, label="Fired at or after this time.")
    until = MomentFilter("fired_before", method=_by_method, label="Fired before this time.")
    trial = TrialFilter("fired_datetime")
    after = filters.NumberFilter(method=_after, label="Recorded after the event with this id.")
    open = YesNoFilter("is_open")
    late = YesNoFilter(label="Found in readings that came late.")
    simulated = YesNoFilter()
    acknowledged = YesNoFilter("acknowledged_at", "isnull", exclude=True)
    search = filters.CharFilter(
        method=lambda events, _, text: search(events, text),
        label="Words that are all in its device, trigger, type, note, values or metadata.",
    )
