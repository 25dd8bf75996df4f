import pytest

from data_collection.factories.factories import EventTypeFactory, RequestedDataFactory, TriggerFactory
from data_collection.loading import load_event_types, load_triggers
from data_collection.models import Trigger
from infrastructure.models.counters import RULES_REVISION, Counter

pytestmark = pytest.mark.django_db


def test_active_triggers_load_in_six_queries(django_assert_num_queries):
    shared = RequestedDataFactory()
    active = TriggerFactory.create_batch(5, requested_dataset=[shared], hold="5s")
    TriggerFactory(is_active=False)
    with django_assert_num_queries(6):
        rules = load_triggers()
    assert list(rules) == [trigger.to_rule() for trigger in active]


def test_a_trigger_that_no_longer_validates_shows_why_and_stops_no_other():
    broken, sound = TriggerFactory.create_batch(2)
    Trigger._base_manager.filter(pk=broken.pk).update(condition="valeu > 1")
    revision = Counter.read(RULES_REVISION)

    assert [rule.key for rule in load_triggers()] == [sound.key]
    broken.refresh_from_db()
    assert 'Did you mean "value"?' in broken.load_error
    assert Counter.read(RULES_REVISION) == revision

    broken.condition = "value > 1"
    broken.save()
    assert Trigger.objects.get(pk=broken.pk).load_error == ""
    assert len(load_triggers()) == 2


def test_every_event_type_may_be_chosen_by_a_message():
    EventTypeFactory(name="Spare")
    TriggerFactory(key="hot")
    assert load_event_types() == {"Spare": "info", "hot": "info"}


def test_only_what_changed_is_built_again():
    data = RequestedDataFactory(payload={"n": 1})
    TriggerFactory(), TriggerFactory(requested_dataset=[data])
    before = load_triggers()
    type(data)._base_manager.update(payload={"n": True})
    after = load_triggers()
    assert after[0] is before[0]
    assert after[1].requested_data[0].payload["n"] is True
