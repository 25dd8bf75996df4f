"""Choosing events by the API's filters, for lists and deletions alike."""

from django_filters import rest_framework as filters

from data_collection.event_feeds.search import search
from data_collection.models.event_types import Level
from data_collection.models.events import EventQuerySet
from infrastructure.api.filters import MomentFilter, YesNoFilter


def _by_method(events: EventQuerySet, method: str, value: object) -> EventQuerySet:
    return getattr(events, method)(value)


class EventFilter(filters.FilterSet):
    trigger = filters.CharFilter("trigger_key", label="A trigger's key.")
    device = filters.CharFilter(strip=False)
    event_type = filters.CharFilter("event_type__name", label="A type's name.")
    level = filters.ChoiceFilter("of_level", method=_by_method, choices=Level.choices)
    since = MomentFilter("fired_since", method=_by_method, label="Fired at or after this time.")
    until = MomentFilter("fired_before", method=_by_method, label="Fired before this time.")
    after = filters.NumberFilter("id", "gt", label="Recorded after the event with this id.")
    open = YesNoFilter("is_open")
    late = YesNoFilter(label="Found in readings that came late.")
    simulated = YesNoFilter()
    acknowledged = YesNoFilter("acknowledged_at", "isnull", exclude=True)
    search = filters.CharFilter(
        method=lambda events, _, text: search(events, text),
        label="Words that are all in its device, trigger, type, note, values or metadata.",
    )
