"""Celery's worker and beat as real processes, on a real Redis."""

import signal
import ssl
import threading
from datetime import timedelta

import pytest
import redis

from infrastructure.times import HOUR, SECOND
from infrastructure.worker import tasks
from infrastructure.worker.job import Job
from tests.support.services import wait_until

pytestmark = pytest.mark.cluster


@pytest.fixture
def queue(own_redis):
    with redis.Redis.from_url(own_redis.url) as client:
        client.delete(tasks.QUEUE)
        yield client
        refuse_writes(client, False)
        client.delete(tasks.QUEUE)


def refuse_writes(client, refusing):
    """As a Redis does that is full, or has become a replica."""
    client.config_set("min-replicas-to-write", int(refusing))


def owe(system, url, numbers):
    system.run(
        "shell",
        "--command=from infrastructure.outbox.queue import Delivery, enqueue\n"
        f"enqueue(Delivery(kind='webhook', destination={url!r}, payload=n) for n in {numbers})",
    )


@pytest.mark.faults
def test_work_outlives_lost_messages_a_slow_destination_and_a_redis_restart(
    system, own_redis, queue, receiver
):
    system.environment["REDIS_URL"] = own_redis.url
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


def test_a_worker_that_redis_refuses_exits_with_a_failure(system, own_redis, queue):
    system.environment["REDIS_URL"] = own_redis.url
    refuse_writes(queue, True)

    assert system.start("worker").wait(60) == 1
    assert "NOREPLICAS" in system.output


def test_beat_does_not_fill_redis_while_no_worker_runs(own_redis, queue, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_QUEUE", 5)
    jobs = [Job(f"idle {number}", lambda: None, every=SECOND) for number in range(20)]
    with tasks.make_app(jobs, own_redis.url) as app:
        tasks.BoundedScheduler(app).tick()
    assert queue.llen(tasks.QUEUE) == 5


@pytest.mark.parametrize("obstacle", ["a long queue", "a refusal"])
def test_a_rare_job_does_not_lose_its_turn(own_redis, queue, monkeypatch, obstacle):
    monkeypatch.setattr(tasks, "MIN_INTERVAL", 0)
    with tasks.make_app([Job("rare", lambda: None, every=HOUR)], own_redis.url) as app:
        scheduler = tasks.BoundedScheduler(app)
        if obstacle == "a long queue":
            queue.lpush(tasks.QUEUE, *range(tasks.MAX_QUEUE))
        else:
            refuse_writes(queue, True)
        scheduler.tick()
        refuse_writes(queue, False)
        queue.delete(tasks.QUEUE)

        scheduler.tick()
        scheduler.tick()

    assert queue.llen(tasks.QUEUE) == 1


def test_beat_goes_on_when_the_clock_is_set_back(own_redis, queue, monkeypatch):
    with tasks.make_app([Job("idle", lambda: None, every=1)], own_redis.url) as app:
        scheduler = tasks.BoundedScheduler(app)
        assert 0 <= scheduler.tick() <= tasks.MIN_INTERVAL
        monkeypatch.setattr(app, "now", lambda now=app.now: now() - timedelta(hours=1))
        wait_until(lambda: scheduler.tick() >= 0 and queue.llen(tasks.QUEUE) == 2, timeout=10)


def test_the_broker_of_another_program_in_the_environment_is_not_used(own_redis, queue, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", own_redis.url.removesuffix("/0") + "/1")
    with tasks.make_app([Job("idle", lambda: None, every=SECOND)], own_redis.url) as app:
        tasks.BoundedScheduler(app).tick()
        assert app.connection_for_read().virtual_host == "0"
    assert queue.llen(tasks.QUEUE) == 1


def test_a_password_may_hold_a_semicolon(own_redis, queue):
    queue.execute_command("ACL", "SETUSER", "other", "on", ">one;two", "~*", "+@all")
    url = own_redis.url.replace(f":{own_redis.password}", "other:one;two")
    with tasks.make_app([Job("idle", lambda: None, every=SECOND)], url) as app:
        tasks.BoundedScheduler(app).tick()
    assert queue.llen(tasks.QUEUE) == 1


@pytest.mark.parametrize("options", ["", "?ssl_ca_certs=authority.pem"])
def test_celery_checks_the_certificate_of_redis(options):
    with tasks.make_app([], f"rediss://localhost:6380/0{options}") as app:
        assert app.connection_for_write().ssl.get("ssl_cert_reqs", ssl.CERT_REQUIRED) == ssl.CERT_REQUIRED
