"""Topics that users' own producers write to."""

import random
import subprocess
import sys
import threading
import time
from dataclasses import replace
from unittest.mock import Mock

import pulsar
import pytest

from telemetry.bus.contract import Entry
from telemetry.bus.pulsar import PulsarBus, partition, subscriptions
from telemetry.bus.pulsar.position import Position
from telemetry.topic_names import EVENTS_TOPIC, PULSAR_PREFIX, pulsar_name
from tests.support.services import needs_program, wait_until
from tests.telemetry.bus.reading import bodies_from, flattened, read_all

pytestmark = pytest.mark.cluster


def following(bus, *topics, positions=None):
    reader = bus.reader(positions or {})
    reader.follow(topics)
    return reader


def admin_path(topic, part):
    return f"persistent/public/default/{pulsar_name(topic)}/{part}"


@pytest.fixture
def own_bus(pulsar_bus, own_pulsar):
    bus = PulsarBus(replace(pulsar_bus.broker, url=own_pulsar.url))
    client = bus.broker.connect()
    bus.producer_for = lambda topic: client.create_producer(PULSAR_PREFIX + pulsar_name(topic))
    yield bus
    client.shutdown()
    bus.close()


def test_each_message_keeps_its_own_body_and_publish_time(pulsar_bus, producer_for, topic):
    producer, bodies, times = producer_for(f"{topic}/é x"), [b'{"v": 1},{', b"", b"\xff", b'{"v": 2}'], []
    for body in bodies:
        times.append(time.time_ns())
        producer.send(body)
        time.sleep(0.003)
    times.append(time.time_ns())

    found, _ = read_all(following(pulsar_bus, f"{topic}/é x"))

    assert [message[:2] for message in found] == [(f"{topic}/é x", body) for body in bodies]
    assert all(times[n] - 10**6 <= received < times[n + 1] for n, (*_, received) in enumerate(found))


def test_a_backlog_on_several_topics_is_merged_by_publish_time(pulsar_bus, producer_for, topic, monkeypatch):
    monkeypatch.setattr(subscriptions, "TOPIC_QUEUE", 4)
    busy, quiet = producer_for(f"{topic}/busy"), producer_for(f"{topic}/quiet")
    ways = [busy.send] * 6 + [quiet.send, lambda body: pulsar_bus.publish([Entry("/http", body)])]
    chance, bodies = random.Random(2), [b"%d" % number for number in range(120)]
    for body in bodies:
        chance.choice(ways)(body)
        time.sleep(0.002)

    assert bodies_from(following(pulsar_bus, f"{topic}/busy", f"{topic}/quiet")) == bodies


def test_a_crash_inside_a_producers_batch_loses_and_repeats_nothing(
    pulsar_bus, producer_for, topic, monkeypatch
):
    monkeypatch.setattr(subscriptions, "TOPIC_QUEUE", 20)
    monkeypatch.setattr("telemetry.bus.pulsar.reader.READING_BYTES", 1)
    producer = producer_for(topic, batching_enabled=True, batching_max_messages=97)
    bodies = [b"%d" % number for number in range(400)]
    for body in bodies:
        producer.send_async(body, None)
    producer.flush()
    committed, positions, crashes = [], {}, 0
    while len(committed) < len(bodies):
        reader = following(pulsar_bus, topic, positions=positions)
        reading = wait_until(lambda reader=reader: (some := reader.read(1)).arrivals and some)
        committed += [body for _, body, _ in flattened(reading.arrivals)]
        positions, crashes = reading.positions, crashes + 1
        if crashes % 2:
            reader.acknowledge()
        reader.close()

    assert committed == bodies
    assert crashes > 5


def test_partitions_are_merged_and_new_ones_are_found(own_bus, own_pulsar, topic, monkeypatch):
    monkeypatch.setattr(subscriptions, "REFRESH_SECONDS", 0)
    own_pulsar.admin("PUT", admin_path(topic, "partitions"), json=2).raise_for_status()
    reader = following(own_bus, topic)
    for count in (2, 4):
        if count == 4:
            own_pulsar.admin("POST", admin_path(topic, "partitions"), json=4).raise_for_status()
        producers = [own_bus.producer_for(f"{topic}-partition-{number}") for number in range(count)]
        bodies = [b"%d" % number for number in range(12)]
        for number, body in enumerate(bodies):
            producers[number % count].send(body)
            time.sleep(0.002)

        found, _ = read_all(reader)

        assert [message[:2] for message in found] == [(topic, body) for body in bodies]


@pytest.mark.parametrize("restarted", [False, True])
def test_a_dropped_topic_is_unsubscribed_and_repeats_nothing_later(own_bus, own_pulsar, topic, restarted):
    producer, reader = own_bus.producer_for(topic), following(own_bus, topic)
    producer.send(b"1")
    _, positions = read_all(reader)
    reader.acknowledge()
    assert own_pulsar.admin("GET", admin_path(topic, "subscriptions")).json() == [own_bus.broker.subscription]

    if restarted:
        reader.close()
        reader = own_bus.reader(positions)
    reader.follow([])
    _, positions = read_all(reader)
    reader.close()
    assert own_pulsar.admin("GET", admin_path(topic, "subscriptions")).json() == []

    producer.send(b"2")
    assert bodies_from(following(own_bus, topic, positions=positions)) == [b"2"]


def test_a_topic_that_cannot_be_read_stops_no_other(pulsar_bus, own_bus, own_pulsar, topic, caplog):
    policy = "namespaces/public/default/autoTopicCreation"
    own_bus.producer_for(topic).send(b"1")
    reader = following(own_bus, f"{topic}/missing", topic)
    own_pulsar.admin("POST", policy, json={"allowAutoTopicCreation": False}).raise_for_status()
    try:
        assert bodies_from(reader) == [b"1"]
    finally:
        own_pulsar.admin("DELETE", policy).raise_for_status()
    assert "_missing: a topic is missing" in caplog.text


def test_messages_that_the_broker_will_never_send_do_not_stop_the_clock(
    own_bus, own_pulsar, topic, monkeypatch
):
    monkeypatch.setattr(partition, "SECONDS_UNTIL_GONE", 1)
    reader = following(own_bus, topic)
    _, positions = read_all(reader)
    reader.close()
    own_bus.producer_for(topic).send(b"cleared")
    clear = admin_path(topic, f"subscription/{own_bus.broker.subscription}/skip_all")
    own_pulsar.admin("POST", clear).raise_for_status()

    assert bodies_from(following(own_bus, topic, positions=positions)) == []


def test_a_restored_cacher_reads_the_gap_once_after_its_subscriptions_are_reset(own_bus, own_pulsar, topic):
    """The remedy in docs/backups.md."""
    producer, reader = own_bus.producer_for(topic), following(own_bus, topic)

    def read_after_sending(body):
        producer.send(body)
        own_bus.publish([Entry("/http", body)])
        found, positions = read_all(reader)
        reader.acknowledge()
        return sorted(message[:2] for message in found), positions

    _, in_the_backup = read_after_sending(b"before")
    gap, _ = read_after_sending(b"after")
    reader.close()
    for name in (topic, own_bus.broker.intake_topic.removeprefix(PULSAR_PREFIX)):
        reset = admin_path(name, f"subscription/{own_bus.broker.subscription}/resetcursor")
        own_pulsar.admin("POST", reset, json={"ledgerId": -1, "entryId": -1}).raise_for_status()
    reader = following(own_bus, topic, positions=in_the_backup)

    assert read_after_sending(b"new")[0] == sorted([*gap, (topic, b"new"), ("/http", b"new")])
    assert len(gap) == 2


@pytest.mark.parametrize("batching", [False, True])
def test_an_encrypted_message_is_passed_on_to_be_rejected(
    pulsar_bus, producer_for, topic, tmp_path, batching
):
    for arguments in ("genrsa -out private.pem 1024", "rsa -in private.pem -pubout -out public.pem"):
        subprocess.run([needs_program("openssl"), *arguments.split()], cwd=tmp_path, check=True)
    keys = pulsar.CryptoKeyReader(str(tmp_path / "public.pem"), str(tmp_path / "private.pem"))
    producer_for(topic, encryption_key="key", crypto_key_reader=keys, batching_enabled=batching).send(b"1")
    producer_for(topic).send(b"2")

    unreadable, plain = bodies_from(following(pulsar_bus, topic))

    assert unreadable != b"1"
    assert plain == b"2"


def test_tidegates_own_topics_take_nothing_from_outside(pulsar_bus, producer_for):
    producer_for(EVENTS_TOPIC).send(b"forged")
    producer_for(pulsar_bus.broker.intake_topic.removeprefix(PULSAR_PREFIX)).send(b"stray")
    pulsar_bus.publish([Entry("/t", b"1")])

    assert bodies_from(following(pulsar_bus, EVENTS_TOPIC)) == [b"1"]


SEND_ONE = """
import pulsar, sys
client = pulsar.Client(sys.argv[1])
client.create_producer(sys.argv[2]).send(b"wrong clock")
client.close()
"""


@pytest.mark.parametrize("offset", ["+1d", "-1d"])
def test_a_producers_wrong_clock_moves_no_time_and_reorders_nothing(pulsar_bus, producer_for, topic, offset):
    first, second = producer_for(f"{topic}/a"), producer_for(f"{topic}/b")
    started = time.time_ns()
    first.send(b"1")
    sender = [sys.executable, "-c", SEND_ONE, pulsar_bus.broker.url, first.topic()]
    subprocess.run([needs_program("faketime"), "-f", offset, *sender], check=True, capture_output=True)
    for producer, body in [(first, b"2"), (second, b"3"), (first, b"4")]:
        producer.send(body)
        time.sleep(0.002)

    found, _ = read_all(following(pulsar_bus, f"{topic}/a", f"{topic}/b"))

    assert [body for _, body, _ in found] == [b"1", b"wrong clock", b"2", b"3", b"4"]
    assert all(started - 10**6 <= received <= time.time_ns() for *_, received in found)


def test_no_name_that_a_publisher_gives_a_topic_stops_the_reading(pulsar_bus, topic):
    endings = [
        "",
        "-partition-0",
        "-partition-x",
        "/b-partition-7",
        "/%zz%2F?#",
        "/a:b",
        "/..",
        "/\\*",
        "/" + "漢" * 180,
    ]
    pulsar_bus.publish([Entry(topic, b"{}")])

    reader = following(pulsar_bus, "/_change_events", *(topic + ending for ending in endings))

    assert b"{}" in [body for _, body, _ in read_all(reader, timeout=30)[0]]


@pytest.mark.parametrize("more_follows", [False, True])
def test_a_shard_reaches_a_cut_though_the_messages_before_it_are_gone(
    pulsar_bus, producer_for, topic, monkeypatch, more_follows
):
    """As after a restore: the broker has had their acknowledgement, and the database has not had them."""
    monkeypatch.setattr(partition, "SECONDS_UNTIL_GONE", 1000 if more_follows else 1)
    producer, reader, places = producer_for(topic), following(pulsar_bus, topic), []
    for body in (b"1", b"2"):
        producer.send(body)
        places.append(read_all(reader)[1])
        reader.acknowledge()
    reader.close()
    if more_follows:
        producer.send(b"3")
    restored, cut = places

    reader = pulsar_bus.reader(restored, until=cut)
    reader.follow([topic])
    wait_until(lambda: not pulsar_bus.is_behind(reader.read(0).positions, cut), "the cut", timeout=20)
    reader.close()
    assert bodies_from(following(pulsar_bus, topic, positions=cut)) == [b"3"] * more_follows


def test_a_broker_that_stalls_is_not_taken_to_have_lost_its_messages(monkeypatch):
    def stall(*_):
        time.sleep(0.01)
        raise pulsar.Timeout

    monkeypatch.setattr(partition, "SECONDS_UNTIL_GONE", 1)
    consumer = Mock(**{"_consumer.receive": stall, "get_last_message_id": stall})
    stalled = partition.Partition(consumer, "/t", Position(), threading.Event(), Position((1, 1, 0), "cut"))
    stalled.ask_for_end()

    with pytest.raises(pulsar.Timeout):
        wait_until(lambda: stalled.take() or stalled.settle(), "the cut")
    stalled.stop()
    assert stalled.position == Position()
