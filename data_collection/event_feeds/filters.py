"""Choosing events: the search, and the filters of the API."""

from decimal import Decimal

from django.db.models import Q
from django_filters import rest_framework as filters

from data_collection.api.trial_field import TrialFilter
from data_collection.event_feeds.order import committed_in_order
from data_collection.models import EventType
from data_collection.models.event_types import Level
from data_collection.models.events import EventQuerySet
from infrastructure.api.filters import MomentFilter, YesNoFilter
from infrastructure.models.validated import read_id
from infrastructure.search import holding, words_of
from telemetry.api import WhereFilter

_SEARCHED = ("device", "trigger_key", "note", "acknowledged_by", "values", "metadata")


def search(events: EventQuerySet, text: str) -> EventQuerySet:
    """The events that hold every word, or phrase in quotes. `#12` is the event with that id."""
    return events.filter(*map(_holding, words_of(text)))


def _holding(word: str) -> Q:
    if word[0] == "#" and (event_id := read_id(word[1:])) is not None:
        return Q(id=event_id)
    types = EventType.objects.filter(holding(word, ["name"]))
    return Q(event_type__in=list(types)) | holding(word, _SEARCHED)


def _after(events: EventQuerySet, _: str, last_id: Decimal) -> EventQuerySet:
    return committed_in_order(events.filter(id__gt=last_id))


def _by_method(events: EventQuerySet, method: str, value: object) -> EventQuerySet:
    return getattr(events, method)(value)


class EventFilter(filters.FilterSet):
    trigger = filters.CharFilter("of_trigger", method=_by_method, label="A trigger's key.")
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
