import pytest
from django.core.exceptions import ValidationError

from data_collection.factories.factories import (
    ConditionVariableFactory,
    DeviceFactory,
    TopicFactory,
    TriggerFactory,
    ZoneFactory,
)
from infrastructure.models.counters import RULES_REVISION
from infrastructure.times import DAY, HOUR, MINUTE, SECOND
from telemetry.devices import DeviceSettings
from telemetry.models import Counter, Device, Topic
from telemetry.topics import TopicSettings

pytestmark = pytest.mark.django_db

CHANGES = {
    "save": lambda device: device.save(),
    "delete": lambda device: device.delete(),
    "update": lambda device: Device.objects.update(retired=True),
    "delete in bulk": lambda device: Device.objects.all().delete(),
    "delete past the manager": lambda device: Device._base_manager.all().delete(),
    "bulk_create": lambda device: Device.objects.bulk_create([Device(name="new")]),
    "bulk_update": lambda device: Device.objects.bulk_update([device], ["retired"]),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_every_change_raises_the_rules_revision(change):
    device = DeviceFactory()
    before = Counter.read(RULES_REVISION)
    change(device)
    assert Counter.read(RULES_REVISION) > before


def test_changing_a_list_raises_the_rules_revision():
    trigger, variable = TriggerFactory(), ConditionVariableFactory()
    before = Counter.read(RULES_REVISION)
    trigger.condition_variables.add(variable)
    assert Counter.read(RULES_REVISION) > before


def test_counters_neither_raise_the_revision_nor_are_overwritten():
    topic = TopicFactory()
    before = Counter.read(RULES_REVISION)
    Topic.objects.update(messages=5)
    assert Counter.read(RULES_REVISION) == before
    topic.save()
    assert Topic.objects.filter(late=0).update(late=2, max_delay="1h") == 1
    assert list(Topic.objects.values_list("messages", "late", "max_delay")) == [(5, 2, "1h")]


@pytest.mark.parametrize("name", ["node/status", "/node/status/", "persistent://public/default/_node_status"])
def test_a_topic_is_stored_in_one_spelling(name):
    topic = TopicFactory(name=name, device_field="None", max_delay="1h")
    assert topic.to_settings() == TopicSettings("/node/status", "none", "", "", HOUR)
    assert (topic.pulsar_name, topic.kept_for) == ("_node_status", 30 * DAY)


def test_two_topics_with_one_pulsar_name_are_refused():
    TopicFactory(name="/a/b")
    other = TopicFactory(name="/c")
    other.name = "/c/d"
    other.save(update_fields=["name"])
    for name in ("/a_b", "/c_d"):
        with pytest.raises(ValidationError, match="would both be"):
            TopicFactory(name=name)
    with pytest.raises(ValidationError, match="would both be"):
        Topic.objects.filter(pk=other.pk).update(name="/a_b")


@pytest.mark.parametrize(
    ("lag", "max_delay", "suggested"),
    [
        (2 * SECOND, "", ""),
        (45 * SECOND, "", "50s"),
        (HOUR, "5m", "1h6m"),
        (20 * HOUR + MINUTE, "", "23h"),
        (HOUR, "2h", ""),
    ],
)
def test_a_topic_suggests_a_max_delay_that_covers_its_lag(lag, max_delay, suggested):
    assert Topic(longest_lag=lag, max_delay=max_delay).suggested_max_delay == suggested


def test_a_device_turns_into_its_settings():
    device = DeviceFactory(name=7, attributes={"max_temp": 4}, expected_on=["temp", "/temp"])
    assert device.to_settings() == DeviceSettings("7", {"max_temp": 4}, ("/temp",))


@pytest.mark.parametrize(
    ("make", "field", "value", "words"),
    [
        (TopicFactory, "timezone", "Europe/Olso", 'Did you mean "Europe/Oslo"?'),
        (TopicFactory, "retention", "a month", "not a duration"),
        (TopicFactory, "name", "/", "not a topic"),
        (DeviceFactory, "name", "two\nlines", "cannot name a device"),
        (DeviceFactory, "attributes", [4], "an object"),
        (DeviceFactory, "attributes", {"a\0": 4}, "NUL"),
        (DeviceFactory, "expected_on", [4], "list of topics"),
        (ZoneFactory, "geojson", {"type": "Point", "coordinates": [1, 2]}, "Polygon"),
    ],
)
def test_a_mistake_is_refused_at_its_field(make, field, value, words):
    with pytest.raises(ValidationError) as refusal:
        make(**{field: value})
    assert words in refusal.value.message_dict[field][0]
