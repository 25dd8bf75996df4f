import threading
import time
from contextlib import contextmanager

import pytest

from infrastructure.outbox.jobs import JOBS
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import enqueue
from infrastructure.times import HOUR, MILLISECOND
from infrastructure.worker import runner
from infrastructure.worker.job import Job
from infrastructure.worker.loop import Loop
from tests.support.services import wait_until


@contextmanager
def running(*jobs):
    loop = Loop(jobs)
    loop.start()
    try:
        yield
    finally:
        loop.stop(patience=30)


def test_every_apps_jobs_are_found_and_have_their_own_names():
    names = [job.name for job in runner.declared_jobs()]
    assert "outbox.send" in names and len(names) == len(set(names))


def test_a_job_runs_at_the_start_and_again_at_once_while_it_has_more():
    work = [1, 2, 3]
    with running(Job("drain", lambda: work.pop() > 1, every=HOUR)):
        wait_until(lambda: not work)


def test_a_stuck_job_and_a_busy_job_starve_no_other():
    release, ticks = threading.Event(), []
    stuck = Job("stuck", lambda: release.wait() and None, every=MILLISECOND)
    busy = Job("busy", lambda: not time.sleep(0.001), every=HOUR)
    with running(stuck, busy, Job("tick", lambda: ticks.append(1), every=MILLISECOND)):
        wait_until(lambda: len(ticks) > 5)
        release.set()


def test_a_job_that_raises_is_logged_and_tried_again_after_a_rest(caplog):
    calls = []
    with running(
        Job("flaky", lambda: calls.append(time.monotonic()) or 1 / (len(calls) - 1) < 0, every=MILLISECOND)
    ):
        wait_until(lambda: len(calls) > 1)
    assert "flaky failed" in caplog.text and calls[1] - calls[0] >= 0.5


def test_keys_that_are_always_busy_take_turns_within_the_limit(monkeypatch):
    monkeypatch.setattr(runner, "TURN_SECONDS", 0.01)
    active, seen, crowds = [], set(), []

    def work(key):
        active.append(key)
        crowds.append(list(active))
        seen.add(key)
        time.sleep(0.002)
        active.remove(key)
        return True

    with running(Job("keyed", work, every=HOUR, due=lambda: "abcdef", concurrency=2)):
        wait_until(lambda: len(seen) == 6)
    assert max(map(len, crowds)) == 2 and all(len(set(crowd)) == len(crowd) for crowd in crowds)


@pytest.mark.django_db(transaction=True)
def test_two_workers_send_each_delivery_once_and_a_slow_destination_holds_up_no_other(receiver):
    release = threading.Event()
    receiver.answer = lambda post: 200 if post.path == "/fast" or release.wait() else 500
    enqueue(
        Delivery(kind="webhook", destination=f"{receiver.url}/{speed}", payload=number)
        for speed in ("slow", "fast")
        for number in range(40)
    )

    def numbers(path):
        return [post.json for post in receiver.posts if post.path == path]

    with running(*JOBS), running(*JOBS):
        wait_until(lambda: len(numbers("/fast")) >= 40 and numbers("/slow"))
        assert numbers("/slow") == [0]
        release.set()
        wait_until(lambda: not Delivery.objects.filter(state="pending").exists())
    assert numbers("/slow") == numbers("/fast") == list(range(40))
