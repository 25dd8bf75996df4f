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
from celery.beat import ScheduleEntry, Scheduler, SchedulingError
from django.db import connections

from infrastructure.times import SECOND
from infrastructure.worker.job import Job
from infrastructure.worker.runner import Runner

log = logging.getLogger(__name__)

QUEUE = f"{os.getenv('REDIS_PREFIX') or 'tidegate'}:jobs"  # or installations would take each other's messages
MAX_QUEUE = 200
MIN_INTERVAL = 0.5  # seconds; a look costs a round trip through Redis here


def make_app(jobs: list[Job], redis_url: str) -> Celery:
    broker = redis_url.replace(";", "%3B")  # Celery would take a semicolon for the start of a second URL
    app = Celery("tidegate", fixups=[])  # Django's fixup would reconnect for every task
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
    # Celery then keeps Django's logging, which hides credentials.
    signals.setup_logging.connect(lambda **signal: None, weak=False)
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        result_expires=None,  # or beat would add a task of its own to clear results
        # Unlike broker_url, these do not yield to a CELERY_BROKER_URL that is meant for another program.
        broker_read_url=broker,
        broker_write_url=broker,
        # A Redis that refuses writes ends the worker, to be restarted. Each retry would leak two connections.
        broker_channel_error_retry=False,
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
                "schedule": max(job.every / SECOND, MIN_INTERVAL),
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
        return redis.Redis.from_url(
            self.app.conf.broker_write_url, socket_timeout=5, socket_connect_timeout=5
        )

    @cached_property
    def _turns(self) -> dict[str, float]:
        return dict.fromkeys(self.schedule, -math.inf)

    def tick(self, *unused: Any) -> float:
        """Celery's own goes by the wall clock, and would send nothing for as long as that is set back."""
        for name, entry in self.schedule.items():
            if self._turns[name] <= time.monotonic():
                wait = entry.schedule.seconds if self._try_to_send(entry) else MIN_INTERVAL
                self._turns[name] = time.monotonic() + wait
        return max(0, min(self._turns.values()) - time.monotonic())

    def _try_to_send(self, entry: ScheduleEntry) -> bool:
        try:
            waiting: Any = self._redis.llen(QUEUE)
            if waiting < MAX_QUEUE:
                self.apply_async(entry, self.producer, advance=False)
        except (redis.RedisError, SchedulingError) as error:
            if not self._away:
                log.warning("Background work waits for Redis: %s", error)
            self._away = True
            return False
        self._away = False
        return waiting < MAX_QUEUE
