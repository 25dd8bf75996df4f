"""Celery's worker and beat as real processes, on a real Redis."""

import signal
import ssl
import threading
from datetime import timedelta

import pytest
import redis

from telemetry.times import SECOND
from telemetry.worker import tasks
from telemetry.worker.job import Job
from tests.support.services import wait_until

pytestmark = pytest.mark.cluster


def owe(system, url, numbers):
    system.run(
        "shell",
        "--command=from telemetry.outbox.queue import Delivery, enqueue\n"
        f"enqueue(Delivery(kind='webhook', destination={url!r}, payload=n) for n in {numbers})",
    )


@pytest.mark.faults
def test_work_outlives_lost_messages_a_slow_destination_and_a_redis_restart(system, own_redis, receiver):
    system.environment["REDIS_URL"] = own_redis.url
    queue = redis.Redis.from_url(own_redis.url)
    release = threading.Event()
    receiver.answer = lambda post: 200 if post.path == "/fast" or release.wait() else 500

    def arrived(path):
        return sorted({post.json for post in receiver.posts if post.path == path})

    owe(system, f"{receiver.url}/slow", [0, 1])
    owe(system, f"{receiver.url}/fast", [0, 1, 2])
    beat = system.start("beat")
    wait_until(lambda: queue.llen(tasks.QUEUE) > 5, "beat's messages")
    queue.delete(tasks.QUEUE)
    worker = system.start("worker")
    wait_until(lambda: arrived("/fast") == [0, 1, 2] and arrived("/slow"))
    assert arrived("/slow") == [0]
    release.set()

    own_redis.stop()
    owe(system, f"{receiver.url}/fast", [3])
    own_redis.start()
    wait_until(lambda: arrived("/fast") == [0, 1, 2, 3] and arrived("/slow") == [0, 1])

    for process in (beat, worker):
        process.send_signal(signal.SIGTERM)
    assert [beat.wait(30), worker.wait(30)] == [0, 0]


def test_beat_does_not_fill_redis_while_no_worker_runs(own_redis, monkeypatch):
    monkeypatch.setattr(tasks, "LONGEST_QUEUE", 5)
    queue = redis.Redis.from_url(own_redis.url)
    queue.delete(tasks.QUEUE)
    with tasks.make_app([Job("idle", lambda: None, every=SECOND)], own_redis.url) as app:
        scheduler = tasks.BoundedScheduler(app)
        for _ in range(20):
            scheduler.apply_entry(scheduler.schedule["idle"])
    assert queue.llen(tasks.QUEUE) == 5
    queue.delete(tasks.QUEUE)


def test_beat_goes_on_when_the_clock_is_set_back(own_redis, monkeypatch):
    queue = redis.Redis.from_url(own_redis.url)
    queue.delete(tasks.QUEUE)
    with tasks.make_app([Job("idle", lambda: None, every=1)], own_redis.url) as app:
        scheduler = tasks.BoundedScheduler(app)
        assert 0 <= scheduler.tick() <= tasks.SHORTEST_INTERVAL
        monkeypatch.setattr(app, "now", lambda now=app.now: now() - timedelta(hours=1))
        wait_until(lambda: scheduler.tick() >= 0 and queue.llen(tasks.QUEUE) == 2, timeout=10)
    queue.delete(tasks.QUEUE)


@pytest.mark.parametrize("options", ["", "?ssl_ca_certs=authority.pem"])
def test_celery_checks_the_certificate_of_redis(options):
    with tasks.make_app([], f"rediss://localhost:6380/0{options}") as app:
        assert app.connection_for_write().ssl.get("ssl_cert_reqs", ssl.CERT_REQUIRED) == ssl.CERT_REQUIRED
