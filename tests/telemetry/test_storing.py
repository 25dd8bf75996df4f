import pytest

from data_collection.factories.factories import TopicFactory
from infrastructure.models.counters import RULES_REVISION
from infrastructure.times import NEVER, YEAR_2000
from telemetry.messages import Rejection
from telemetry.models import Counter, RejectedMessage, Topic
from telemetry.models.topics import MAX_EXCERPT_LENGTH, REJECTIONS_KEPT
from telemetry.storing import record_topics
from telemetry.topics import TopicCounts, TopicSettings

pytestmark = pytest.mark.django_db


def test_nothing_to_do_takes_no_query(django_assert_num_queries):
    with django_assert_num_queries(0):
        record_topics({}, {}, [])


def test_a_new_topic_is_stored_with_its_fields_and_counts():
    record_topics(
        {"/a": TopicSettings("/a", "robot", "none")},
        {"/a": TopicCounts(5, 900, 70, {"late": 1, "ahead": 2, "rejected": 3})},
        [],
    )
    record_topics(
        {},
        {
            "/a": TopicCounts(1, 800, 2 * NEVER, {"late": 1, "ahead": 1, "rejected": 1}),
            "/gone": TopicCounts(1),
        },
        [],
    )
    topic = Topic.objects.get()
    assert (topic.to_settings(), topic.retention) == (TopicSettings("/a", "robot", "none"), "30d")
    counted = ("messages", "late", "ahead", "rejected", "last_received", "longest_lag")
    assert [getattr(topic, name) for name in counted] == [6, 2, 3, 4, 900, NEVER]
    assert Counter.read(RULES_REVISION) == 0


def test_what_a_user_set_meanwhile_wins():
    TopicFactory(name="/a", device_field="serial", timezone="Europe/Oslo")
    TopicFactory(name="/b/c")
    record_topics({name: TopicSettings(name, "robot", "ts") for name in ("/a", "/b_c")}, {}, [])
    assert [topic.to_settings() for topic in Topic.objects.all()] == [
        TopicSettings("/a", "serial", "ts", "Europe/Oslo"),
        TopicSettings("/b/c"),
    ]


def test_only_the_latest_rejections_are_listed():
    for numbers in (range(REJECTIONS_KEPT + 5), range(5000, 5003)):
        record_topics({}, {}, [Rejection("/a", YEAR_2000, "no device", number) for number in numbers])
    kept = list(RejectedMessage.objects.values_list("payload", flat=True))
    assert (len(kept), kept[0], kept[-1]) == (REJECTIONS_KEPT, "5002", "8")


@pytest.mark.parametrize(
    ("payload", "shown"),
    [
        (b"\xff\0{", "\\xff\ufffd{"),
        ({"a": "\0"}, '{"a": "\ufffd"}'),
        (b"x" * 5000, "x" * MAX_EXCERPT_LENGTH + "…"),
    ],
    ids=["bytes", "nul", "long"],
)
def test_any_payload_can_be_listed(payload, shown):
    record_topics({}, {}, [Rejection("/a\0" * 200, YEAR_2000, "bad \0", payload)])
    assert RejectedMessage.objects.get().payload == shown
