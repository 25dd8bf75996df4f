"""Faults on Pulsar, PostgreSQL, Redis and Celery. FAULT_SEED picks other moments."""

import os
import random
import time
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import httpx
import orjson
import pulsar
import pytest
import redis

from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from tests.faults import traffic
from tests.support.receiver import Receiver
from tests.support.services import free_port, wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.faults, pytest.mark.timeout(900)]
SEED = int(os.getenv("FAULT_SEED", "1"))


def deduplicated_producer(cluster, broker, topic):
    """A user's own producer. Only the broker can drop what that sends twice."""
    policy = f"persistent/public/default/{pulsar_name(topic)}/deduplicationEnabled"
    producer = cluster.producer(topic, batching_enabled=True, send_timeout_millis=0, block_if_queue_full=True)
    broker.admin("POST", policy, json=True).raise_for_status()
    wait_until(lambda: broker.admin("GET", policy).text == "true")
    return producer


def test_no_event_is_lost_or_repeated(cluster, own_postgres, own_redis, own_pulsar, topic):
    """50,000 messages go over HTTP, and the same 50,000 straight to another topic on the broker."""
    chance, sent, direct = random.Random(SEED), traffic.messages(50_000, SEED), f"{topic}direct"
    producer, consumer = deduplicated_producer(cluster, own_pulsar, direct), cluster.consumer(EVENTS_TOPIC)
    faults = [partial(cluster.kill_and_start, name) for name in ("message_cacher",) * 3 + ("worker",) * 2]
    faults += [own_redis.restart, own_postgres.restart, own_pulsar.restart]
    chance.shuffle(faults)

    def send(batch, key):
        for message in batch:
            producer.send_async(orjson.dumps(message), None)
        traffic.publish_until_accepted(cluster, topic, batch, key)

    with Receiver() as receiver:
        triggers = traffic.triggers_on(topic, receiver) + traffic.triggers_on(direct)
        traffic.apply(cluster, {"triggers": triggers})
        cluster.start_all()
        for count in traffic.publish_through(faults, sent, send, chance):
            traffic.wait_for_count(cluster, topic, count)
        traffic.wait_for_count(cluster, direct, len(sent))
        traffic.wait_for_spikes(receiver, sent)

    expected = traffic.undisturbed_events(cluster, topic, sent) + traffic.undisturbed_events(
        cluster, direct, sent
    )
    assert expected.total() > 3000
    assert traffic.recorded_events(cluster) == expected
    assert [traffic.messages_counted(cluster, name) for name in (topic, direct)] == [len(sent)] * 2
    ids = {event["id"] for event in traffic.events_of(cluster)}
    assert published_ids(consumer, len(ids)) == ids
    cluster.wait_until_ready()
    cached = redis.Redis.from_url(own_redis.url).hget(f"tidegate:last1:{topic}", sent[-1]["device"])
    assert orjson.loads(cached.split(b" ", 3)[3]) == sent[-1]


def test_services_that_start_before_the_database_and_redis_wait_for_them(cluster, own_postgres, own_redis):
    assert cluster.token
    own_postgres.stop()
    own_redis.stop()
    cluster.start_services()
    waiting = len(cluster.services) - 1  # beat has no database
    wait_until(lambda: cluster.exited() or cluster.output.count("Waiting for the database") >= waiting)
    own_postgres.start()
    own_redis.start()
    cluster.wait_until_ready()


def published_ids(consumer, count):
    ids, deadline = set(), time.monotonic() + 180
    while len(ids) < count and time.monotonic() < deadline:
        with suppress(pulsar.Timeout):
            ids.add(orjson.loads(consumer.receive(1000).data())["provided_pk"])
    return ids


def test_a_broker_that_is_down_refuses_and_one_that_was_wiped_has_nothing_skipped(cluster, own_pulsar, topic):
    send = partial(traffic.publish_until_accepted, cluster, topic)
    traffic.apply(
        cluster, {"triggers": [{"key": "each", "variables": {"n": f"{topic}.n"}, "condition": "n >= 0"}]}
    )
    cluster.start_all()
    for number in range(30):
        send({"n": number}, str(number))
    traffic.wait_for_count(cluster, topic, 30)

    own_pulsar.stop()
    for _ in range(3):
        refused = cluster.http.post(f"/api/publish{topic}", json={"n": -1})
        assert (refused.status_code, refused.headers["Retry-After"].isdecimal()) == (503, True)
    wait_until(lambda: "bus" in cluster.faulty_parts(), "/readyz to name the bus")

    own_pulsar.wipe()
    for number in range(30, 100):
        send({"n": number}, str(number))
    # The cacher goes on if all the new ids happen to lie past its position, and otherwise stops.
    wait_until(lambda: cluster.exited() or traffic.messages_counted(cluster, topic) > 30, "the cacher", 180)
    if cluster.exited():
        assert "--new-bus" in cluster.run("doctor", "cacher", check=False).stdout
        cluster.run("message_cacher", "--new-bus")
        cluster.start_service("message_cacher")
    traffic.wait_for_count(cluster, topic, 100)

    assert sorted(event["values"]["n"] for event in traffic.events_of(cluster)) == list(range(100))
    cluster.wait_until_ready()


def test_a_second_web_server_and_a_second_worker_share_the_load(cluster, topic):
    sent, port = traffic.messages(30_000, SEED), free_port()
    with Receiver() as receiver:
        triggers = traffic.triggers_on(topic, receiver)
        triggers[0]["requested_data"][0]["secret_headers"] = {"Worker": "${TIDEGATE_SECRET_WORKER}"}
        traffic.apply(cluster, {"triggers": triggers})
        cluster.environment["TIDEGATE_SECRET_WORKER"] = "second"
        cluster.start("web", "--port", port)
        cluster.start("worker")
        cluster.environment["TIDEGATE_SECRET_WORKER"] = "first"
        cluster.start_all()
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=cluster.http.headers, trust_env=False
        ) as http:
            for number, start in enumerate(range(0, len(sent), 500)):
                server = SimpleNamespace(http=http) if number % 2 else cluster
                traffic.publish_until_accepted(server, topic, sent[start : start + 500], str(start))
                time.sleep(0.2)  # so that the deliveries are many tasks, not one
        traffic.wait_for_count(cluster, topic, len(sent))
        traffic.wait_for_spikes(receiver, sent)
        assert len(receiver.posts) == len({post.json["n"] for post in receiver.posts})

    assert traffic.recorded_events(cluster) == traffic.undisturbed_events(cluster, topic, sent)
    assert {post.headers["Worker"] for post in receiver.posts} == {"first", "second"}
