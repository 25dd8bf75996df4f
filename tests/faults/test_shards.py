"""Several cachers on Pulsar and PostgreSQL, with faults. FAULT_SEED picks other messages."""

import re
import signal
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress

import httpx
import orjson
import psycopg
import pytest

from tests.faults import traffic
from tests.faults.test_cluster import SEED, deduplicated_producer
from tests.support.services import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.faults, pytest.mark.timeout(900)]
BATCH = 100
BEATING = [f"b{number}" for number in range(12)]


class Cachers:
    """Each has a data folder of its own, as on another machine. So a death is noticed only by its silence."""

    def __init__(self, cluster):
        self.cluster, self.started = cluster, {}

    def add(self):
        environment = self.cluster.environment
        home, environment["TIDEGATE_HOME"] = (
            environment["TIDEGATE_HOME"],
            f"{self.cluster.home}{len(self.started)}",
        )
        process = self.cluster.start("message_cacher")
        environment["TIDEGATE_HOME"], self.started[process.pid] = home, process
        return process

    def ask(self, query):
        with (
            suppress(psycopg.OperationalError),
            closing(psycopg.connect(self.cluster.environment["DATABASE_URL"])) as database,
        ):
            return database.execute(query).fetchall()
        return []

    def owners(self):
        """By shard, of those that have read."""
        rows = self.ask("SELECT id, owner FROM cacher_heartbeat WHERE holder <> '' AND read_up_to > 0")
        return {shard: self.started[int(owner.rpartition(":")[2])] for shard, owner in rows}

    def wait_until_all_is_read(self):
        query = f"SELECT min(read_up_to) > {time.time_ns()} FROM cacher_heartbeat"
        wait_until(lambda: self.ask(query) == [(True,)], "every shard to read on", timeout=120)

    def wait_for_sharing(self, count):
        def have_one_each():
            of_devices = [process for shard, process in self.owners().items() if shard > 1]
            return len(of_devices) == len(set(of_devices)) == count

        wait_until(have_one_each, f"{count} cachers to share the work", timeout=120)


@contextmanager
def repeating(action, pause):
    is_over = threading.Event()

    def repeat():
        while not is_over.wait(pause):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def across_devices(topic):
    """For the main shard and the event shard."""
    name = topic.rpartition("/")[2]
    crowd = {
        "variables": {"temp": f"{topic}.temp"},
        "condition": "fleet_count(temp > 90) > 24",
        "fire": "once",
    }
    echo = {"variables": {"source": "/tidegate/events.trigger"}, "condition": f"source == '{name}_spike'"}
    return [{"key": "crowd", **crowd}, {"key": "echo", **echo}]


def test_three_cachers_lose_and_repeat_nothing(cluster, own_postgres, own_pulsar, topic):
    sent, direct, beats = traffic.messages(40_000, SEED), f"{topic}direct", f"{topic}beats"
    producer, beater = (deduplicated_producer(cluster, own_pulsar, name) for name in (direct, beats))
    silence = {"key": "lost", "variables": {"n": f"{beats}.n"}, "silence": "7s"}  # shorter than a move
    triggers = traffic.triggers_on(topic) + across_devices(topic)
    rules = {"topics": {beats: {"device_field": "device", "time_field": "none"}}}
    # A time that is years old is found for good only when a look meets a device again, which is left to chance.
    rules["topics"] |= {name: {"time_field": "ts"} for name in (topic, direct)}
    traffic.apply(cluster, rules | {"triggers": [*triggers, *traffic.triggers_on(direct), silence]})
    cluster.web()
    cachers, starts, done, followed = Cachers(cluster), iter(range(0, len(sent), BATCH)), [0], []

    def send():
        if (start := next(starts, None)) is not None:
            for message in sent[start : start + BATCH]:
                producer.send_async(orjson.dumps(message), None)
            traffic.publish_until_accepted(cluster, topic, sent[start : start + BATCH], str(start))
            done[0] = start + BATCH

    def beat():
        for device in BEATING:
            beater.send_async(orjson.dumps({"device": device, "n": 1}), None)

    def follow():
        with suppress(httpx.HTTPError):
            after = followed[-1] if followed else 0
            followed.extend(event["id"] for event in traffic.events_of(cluster, ordering="id", after=after))

    def wait_until_resumed(fault):
        began = time.monotonic()
        cachers.wait_until_all_is_read()
        print(f"After {fault}, all shards were seen to work within {time.monotonic() - began:.0f} s.")
        assert done[0] < len(sent), "The load ended too soon."

    # As at an upgrade: one cacher has worked alone, and messages are waiting when several start.
    first = cachers.add()
    send()
    traffic.wait_for_count(cluster, direct, BATCH)
    first.terminate()
    first.wait()
    for _ in range(20):
        send()
    for _ in range(3):
        cachers.add()
    with repeating(beat, 0.5), repeating(follow, 0.3):
        with repeating(send, 0.6):
            cachers.wait_for_sharing(3)
            assert set(cachers.owners()) >= {2, 3, 4}
            beater.send(orjson.dumps({"device": "gone", "n": 1}))

            cachers.owners()[3].kill()
            # A new rule for the main shard, while one shard is down and has yet to reach the cut.
            never = across_devices(topic)[0] | {"key": "never", "condition": "fleet_count(temp > 90) < 0"}
            traffic.apply(cluster, {"triggers": [never]})
            wait_until_resumed("a kill")
            cachers.add()
            cachers.wait_for_sharing(3)

            frozen = cachers.owners()[1]
            frozen.send_signal(signal.SIGSTOP)
            wait_until_resumed("a freeze")
            frozen.send_signal(signal.SIGCONT)
            cachers.add()
            cachers.wait_for_sharing(4)

            own_postgres.restart()
            wait_until_resumed("PostgreSQL's restart")
            own_pulsar.restart()
            wait_until_resumed("the broker's restart")
        while done[0] < len(sent):
            send()
        for name in (topic, direct):
            traffic.wait_for_count(cluster, name, len(sent))
        cachers.wait_until_all_is_read()
        recorded, ids = (
            traffic.recorded_events(cluster),
            sorted(one["id"] for one in traffic.events_of(cluster)),
        )
    follow()

    expected = traffic.undisturbed_events(cluster, topic, sent, triggers) + traffic.undisturbed_events(
        cluster, direct, sent
    )
    assert {key[0] for key in expected} >= {"crowd", "echo"} and expected.total() > 3000
    assert [key[1] for key in recorded.elements() if key[0] == "lost"] == ["gone"]
    assert Counter({key: count for key, count in recorded.items() if key[0] != "lost"}) == expected
    assert [traffic.messages_counted(cluster, name) for name in (topic, direct)] == [len(sent)] * 2
    assert followed[: len(ids)] == ids
    assert cachers.ask("SELECT plan FROM cacher_lease WHERE id = 1")[0][0]["split"].keys() == {
        topic,
        direct,
        beats,
    }
    assert "never" in cachers.ask("SELECT plan FROM cacher_lease WHERE id = 1")[0][0]["triggers"]
    shown = re.findall(
        r'tidegate_shard_lag_seconds\{owner="(.+?)",shard="(\d)"', cluster.http.get("/metrics").text
    )
    assert [shard for _, shard in shown] == list("012345") and len({owner for owner, _ in shown}) == 4
