import json
import threading
from collections import Counter
from dataclasses import replace

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from data_collection.deliveries import KINDS, webhook_target
from data_collection.effects import (
    EndReason,
    EventEnded,
    EventOpened,
    MetadataAdded,
    PostRequested,
    TriggerEffects,
    TriggerHealth,
)
from data_collection.factories.factories import PoseSourceFactory, RequestedDataFactory, TriggerFactory
from data_collection.models import Event, EventType, Pose, RequestedData, Trigger
from data_collection.storing import effects_recorded, record
from infrastructure.outbox.kind import Refused
from infrastructure.outbox.models import Delivery
from infrastructure.times import EARLIEST, MICROSECOND, NEVER, SECOND, parse_time, to_datetime
from telemetry.messages import Origin

pytestmark = pytest.mark.django_db
NOON = parse_time("2026-01-05T12:00:00Z")
HOOK = "https://example.org/hook"
OPENED = EventOpened(
    1, "hot", 1, "hot", "r1", NOON, NOON + SECOND, NOON + 2 * SECOND, True, {}, {"t": 9}, None
)
POST = PostRequested("hot", "hook", HOOK, {"t": 9}, "r1", NOON, 1, None)
POSE = replace(POST, url="/api/poses/", payload={"lat": 59.9, "lon": 10.7})


@pytest.fixture(autouse=True)
def hot(db):
    return TriggerFactory(key="hot")


def commit(**effects):
    with transaction.atomic():
        record(TriggerEffects(**effects))
        connection.check_constraints()


def test_nothing_to_do_takes_no_query(django_assert_num_queries):
    with django_assert_num_queries(0):
        record(TriggerEffects())


def test_an_event_is_stored_as_the_orm_would_store_it(hot):
    commit(
        opened=[
            replace(
                OPENED,
                start=NOON + MICROSECOND,
                metadata={"é": "a\tb\\"},
                origin=Origin("g", 2, 3, deliver=True),
            )
        ]
    )
    expected = {
        "id": 1,
        "event_type": hot.event_type,
        "trigger": hot,
        "trigger_key": "hot",
        "rule_version": 1,
        "device": "r1",
        "start_datetime": to_datetime(NOON + MICROSECOND),
        "fired_datetime": to_datetime(NOON + SECOND),
        "received_datetime": to_datetime(NOON + 2 * SECOND),
        "end_datetime": None,
        "is_open": True,
        "simulated": True,
        "origin_generator": "g",
        "origin_version": 2,
        "origin_run": 3,
        "origin_deliver": True,
    }
    event = Event.objects.get(**expected)
    assert (event.metadata, event.values) == ({"é": "a\tb\\"}, {"t": 9})


def test_an_end_closes_its_event_even_in_the_same_batch():
    commit(
        opened=[OPENED, replace(OPENED, id=2)],
        ended=[EventEnded(1, NOON + SECOND, EndReason.RETRACTED), EventEnded(99, NOON)],
    )
    assert list(Event.objects.order_by("id").values_list("is_open", "end_datetime", "retracted")) == [
        (False, to_datetime(NOON + SECOND), True),
        (True, None, False),
    ]


def test_the_queries_of_a_storm_do_not_grow_with_it(django_assert_max_num_queries):
    with CaptureQueriesContext(connection) as one:
        record(TriggerEffects([OPENED]))
    with django_assert_max_num_queries(len(one) + 1):  # whole blocks of rows, and the rest
        record(TriggerEffects([replace(OPENED, id=number) for number in range(2, 3001)]))
    assert Event.objects.count() == 3000


def test_an_event_outlives_a_trigger_and_type_deleted_a_moment_ago(hot):
    hot.delete()
    EventType.objects.all().delete()
    commit(opened=[OPENED], posts=[POST], health={"hot": TriggerHealth(fired=1)})
    event = Event.objects.get()
    assert (event.trigger, event.trigger_key, event.event_type.name) == (None, "hot", "hot")


@pytest.mark.django_db(transaction=True)
def test_deleting_a_trigger_during_the_commit_fails_neither(hot):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer")

    def delete():
        hot.delete()
        connection.close()

    deleter = threading.Thread(target=delete)
    with transaction.atomic():
        record(TriggerEffects([OPENED]))
        deleter.start()
        deleter.join(0.3)
    deleter.join()
    assert (Trigger.objects.count(), Event.objects.get().trigger) == (0, None)


def test_metadata_merges_into_the_provided_event():
    additions = [MetadataAdded(1, "hot", "r1", data) for data in ({"b": 2, "c": 2}, {"c": 3})]
    commit(opened=[replace(OPENED, metadata={"a": 1, "b": 1})], metadata=additions)
    assert Event.objects.get().metadata == {"a": 1, "b": 2, "c": 3}


@pytest.mark.parametrize(("provided", "device"), [(1, "r2"), (1, None), (2, "r1"), (10**18 - 1, "r1")])
def test_a_provided_pk_that_is_not_that_devices_event_is_the_triggers_error(hot, provided, device):
    commit(opened=[OPENED], metadata=[MetadataAdded(provided, "hot", device, {"b": 2})])
    hot.refresh_from_db()
    assert (Event.objects.get().metadata, hot.error_count) == ({}, 1)
    assert "is not an event" in hot.last_error


def test_health_adds_up_and_keeps_the_last_error(hot):
    commit(health={"hot": TriggerHealth(2, 1, "division by zero", Counter({"no t yet": 3, "null": 1}), 5)})
    commit(health={"hot": TriggerHealth(fired=1)})
    hot.refresh_from_db()
    assert (hot.fired_count, hot.error_count, hot.unknown_count, hot.unknown_event_type_count) == (3, 1, 4, 5)
    assert (hot.last_error, hot.last_unknown, hot.version) == ("division by zero", "no t yet", 1)
    assert hot.last_error_at


@pytest.mark.parametrize("url", ["/api/poses/", "/api/poses", "https://gate.example.org/api/poses/"])
def test_a_pose_is_written_in_process(settings, url):
    settings.TIDEGATE_URL = "https://gate.example.org"
    source = PoseSourceFactory()
    payload = POSE.payload | {"pose_source": f"http://localhost:8000/api/pose_sources/{source.pk}/"}
    commit(posts=[replace(POSE, url=url, payload=payload, origin=Origin("g", 1, 1))])
    assert list(Pose.objects.values_list("lat", "entity", "pose_source", "timestamp", "simulated")) == [
        (59.9, "r1", source.pk, to_datetime(NOON), True)
    ]
    assert not Delivery.objects.exists()


@pytest.mark.parametrize(
    "fault",
    [
        {"lat": 91},
        {"lat": "nan"},
        {"speed": "inf"},
        {"speed": 10**300 * 10**300, "lon": None},
        {"timestamp": "soon"},
        {"entity": "x" * 501},
        {"elevaton": 3},
        {"pose_source": "/api/pose_sources/99999999999999999999/"},
        {"pose_source": "/api/topics/1/"},
        {"pose_source": "http://["},
        {"pose_source": {"id": 1}},
    ],
)
def test_a_bad_pose_is_a_failed_delivery_and_the_batch_goes_on(fault):
    commit(opened=[OPENED], posts=[replace(POSE, payload=POSE.payload | fault), POSE])
    failure = Delivery.objects.get(state="failed", kind="pose", source="hot", event_id=1)
    assert failure.last_error.split(":")[0] in fault
    assert (Pose.objects.count(), Event.objects.count()) == (1, 1)


def test_a_failed_pose_can_be_sent_again_once_its_source_exists():
    commit(posts=[replace(POSE, payload=POSE.payload | {"pose_source": "/api/pose_sources/77/"})])
    [kind] = KINDS
    with pytest.raises(Refused, match="pose_source"):
        kind.send([Delivery.objects.get()])
    PoseSourceFactory(id=77)
    kind.send([Delivery.objects.get()])
    assert Pose.objects.get().timestamp == to_datetime(NOON)


@pytest.mark.parametrize(
    ("origin", "count"),
    [
        (None, 1),
        (Origin("g", 1, 1), 0),
        (Origin("g", 1, 1, deliver=True), 1),
        (Origin("g", 1, 1, simulated=False), 1),
    ],
)
def test_simulated_messages_call_no_webhook_unless_asked(origin, count):
    commit(posts=[replace(POST, origin=origin)])
    assert Delivery.objects.filter(kind="webhook", address=HOOK, state="pending").count() == count


def test_secret_headers_go_only_to_the_url_that_they_were_given_for(hot):
    RequestedDataFactory(name="hook", destination_url=HOOK, secret_headers={"X-Key": "a namesake's"})
    data = RequestedDataFactory(name="hook", destination_url=HOOK, secret_headers={"X-Key": "hush"})
    hot.requested_dataset.add(data)
    commit(posts=[POST])
    delivery = Delivery.objects.get()
    assert (delivery.payload, webhook_target(delivery)) == ({"t": 9}, (HOOK, {"X-Key": "hush"}, "POST"))
    assert "hush" not in str(Delivery.objects.values().get())

    RequestedData.objects.filter(pk=data.pk).update(
        destination_url=HOOK + "2", secret_headers={"X-Key": "new"}
    )
    assert webhook_target(delivery) == (HOOK + "2", {"X-Key": "new"}, "POST")


def test_listeners_hear_of_effects_once_they_are_stored():
    heard = []

    def listen(effects, **_):
        heard.append((effects.opened, Event.objects.count()))

    effects_recorded.connect(listen)
    try:
        commit(opened=[OPENED])
    finally:
        effects_recorded.disconnect(listen)
    assert heard == [([OPENED], 1)]


texts = st.text(st.sampled_from('a1\0\ud800\\"\n\té/'), max_size=6) | st.just("\\u0000")
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from([2**64, 10**400]) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
pose_fields = st.sampled_from(["lat", "speed", "entity", "timestamp", "pose_source"]) | texts


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(value=values, text=texts, field=pose_fields, moment=st.sampled_from([EARLIEST, -1, 0, NEVER]))
def test_no_value_in_a_message_stops_the_commit(value, text, field, moment):
    with transaction.atomic():
        data = {text: value}
        commit(
            opened=[replace(OPENED, device=text, start=moment, metadata=data, values=data)],
            metadata=[MetadataAdded(1, "hot", text, data)],
            posts=[
                replace(POST, payload=data, device=text),
                replace(POSE, payload=POSE.payload | {field: value}),
            ],
            health={"hot": TriggerHealth(errors=1, last_error=text, unknown=Counter([text]))},
        )
        json.dumps(Event.objects.get().values, allow_nan=False)
        assert Delivery.objects.count() + Pose.objects.count() == 2
        transaction.set_rollback(True)


def test_a_value_nested_as_deep_as_a_message_can_be_is_cut_short():
    deep = []
    for _ in range(1024):
        deep = [deep]
    commit(opened=[replace(OPENED, values={"t": deep})], posts=[replace(POST, payload={"t": deep})])
    assert "nested too deep" in json.dumps(Event.objects.get().values)
