from datetime import UTC, datetime, timedelta

import pytest
from django.core.exceptions import ValidationError

from data_collection.factories.factories import EventFactory, EventTypeFactory
from data_collection.models import Event
from infrastructure.models.counters import LAST_EVENT_ID, Counter

pytestmark = pytest.mark.django_db
NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)


def test_ids_follow_those_that_the_engine_has_used():
    Counter.add(LAST_EVENT_ID, 40)
    first = EventFactory()
    more = Event.objects.bulk_create(Event(event_type=first.event_type) for _ in range(2))
    assert [first.id, *(event.id for event in more), Counter.read(LAST_EVENT_ID)] == [41, 42, 43, 43]


def test_a_given_id_is_never_given_again():
    EventFactory(id=100)
    assert EventFactory().id == 101
    with pytest.raises(ValidationError, match="already exists"):
        EventFactory(id=100)


def test_a_refused_event_takes_no_id():
    event = Event(
        event_type=EventTypeFactory(), fired_datetime=NOON, end_datetime=NOON - timedelta(seconds=1)
    )
    with pytest.raises(ValidationError, match="cannot end before"):
        event.save()
    assert (event.id, Counter.read(LAST_EVENT_ID)) == (None, 0)


def test_adding_a_note_keeps_what_the_cacher_wrote_meanwhile():
    EventFactory(is_open=True, fired_datetime=NOON)
    copy = Event.objects.get()
    Event.objects.update(is_open=False, end_datetime=NOON, metadata={"late": 1})
    copy.note = "On it."
    copy.save()
    stored = Event.objects.get()
    assert (stored.note, stored.is_open, stored.end_datetime, stored.metadata) == (
        "On it.",
        False,
        NOON,
        {"late": 1},
    )


def test_metadata_changed_in_place_is_saved():
    EventFactory(metadata={"a": {"b": 1}})
    event = Event.objects.get()
    event.metadata["a"]["b"] = 2
    event.save()
    assert Event.objects.get().metadata == {"a": {"b": 2}}


def test_a_type_with_events_is_not_deleted():
    with pytest.raises(ValidationError, match="There are events"):
        EventFactory().event_type.delete()
