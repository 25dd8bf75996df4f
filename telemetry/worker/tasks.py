"""The jobs on Celery. A task's message only says "look now", so a lost one costs the wait for the next."""

import logging
import math
import os
import ssl
import threading
import time
from functools import cached_property
from typing import Any

import redis
from celery import Celery, signals
from celery.beat import Scheduler
from django.db import connections

from telemetry.times import SECOND
from telemetry.worker.job import Job
from telemetry.worker.runner import Runner

log = logging.getLogger(__name__)

QUEUE = f"{os.getenv('REDIS_PREFIX') or 'tidegate'}:jobs"  # or installations would take each other's messages
LONGEST_QUEUE = 200
SHORTEST_INTERVAL = 0.5  # seconds; a look costs a round trip through Redis here


def make_app(jobs: list[Job], redis_url: str) -> Celery:
    app = Celery("tidegate", broker=redis_url, fixups=[])  # Django's fixup would reconnect for every task
    stopping = threading.Event()
    runners = {job.name: Runner(job, stopping) for job in jobs}

    @app.task(name="tidegate.look", shared=False)
    def look(name: str) -> None:
        for key in runners[name].due_keys():
            work.delay(name, key)

    @app.task(name="tidegate.work", shared=False)
    def work(name: str, key: str | None = None) -> None:
        if runners[name].take_place(key) and runners[name].take_turn(key) and not stopping.is_set():
            work.delay(name, key)
        if key is not None:
            connections.close_all()  # or a burst of keys would leave every thread holding one

    signals.worker_shutting_down.connect(lambda **signal: stopping.set(), weak=False)
    signals.setup_logging.connect(
        lambda **signal: None, weak=False
    )  # keeps Django's, which hides credentials
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        result_expires=None,  # or beat would add a task of its own to clear results
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={"socket_connect_timeout": 5, "socket_timeout": 10},
        # Left to itself, Celery takes any certificate.
        broker_use_ssl=redis_url.lower().startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # affects no task here; False only warns
        # The work mostly waits on networks. There is a thread for every place of every job, and for its look.
        worker_pool="threads",
        worker_concurrency=sum(job.concurrency + 1 for job in jobs),
        beat_scheduler=f"{__name__}:BoundedScheduler",
        beat_schedule={
            job.name: {
                "task": look.name if job.due else work.name,
                "args": [job.name],
                "schedule": max(job.every / SECOND, SHORTEST_INTERVAL),
            }
            for job in jobs
        },
    )
    return app


class BoundedScheduler(Scheduler):
    """Sends nothing while no worker is taking messages, which would otherwise fill Redis."""

    _away = False

    @cached_property
    def _redis(self) -> redis.Redis:
        return redis.Redis.from_url(self.app.conf.broker_url, socket_timeout=5, socket_connect_timeout=5)

    @cached_property
    def _turns(self) -> dict[str, float]:
        return dict.fromkeys(self.schedule, -math.inf)

    def tick(self, *unused: Any) -> float:
        """Celery's own goes by the wall clock, and would send nothing for as long as that is set back."""
        for name, entry in self.schedule.items():
            if self._turns[name] <= time.monotonic():
                self._turns[name] = time.monotonic() + entry.schedule.seconds
                self.apply_entry(entry, self.producer)
        return max(0, min(self._turns.values()) - time.monotonic())

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        try:
            waiting: Any = self._redis.llen(QUEUE)
        except redis.RedisError as error:
            if not self._away:
                log.warning("Background work waits for Redis: %s", error)
            self._away = True
            return
        self._away = False
        if waiting < LONGEST_QUEUE:
            super().apply_entry(entry, producer)
