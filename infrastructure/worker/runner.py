"""Running one job. The embedded loop and Celery's tasks both come through here."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, connections

from infrastructure.declarations import declared
from infrastructure.worker.job import Job

log = logging.getLogger(__name__)

TURN_SECONDS = 5.0  # after which a busy key gives its place up, in case others are waiting
MAX_REST = 15.0


def declared_jobs() -> list[Job]:
    return [job for jobs in declared("jobs", "JOBS") for job in jobs]


class Runner:
    """Keeps a job within its share of one process's threads, which is why it cannot starve another."""

    def __init__(self, job: Job, stopping: threading.Event) -> None:
        self.job = job
        self._stopping = stopping
        self._lock = threading.Lock()
        self._running: set[str | None] = set()
        self._failures: dict[str | None, tuple[float, float]] = {}  # how long a key rests, and until when

    def due_keys(self) -> list[str]:
        """Those that are not running here, shuffled so that none is always last."""
        keys: list[str] = []
        if self.job.due and not self._resting(None):
            with self._surviving(None):
                keys = [key for key in self.job.due() if key not in self._running and not self._resting(key)]
        random.shuffle(keys)
        return keys

    def take_place(self, key: str | None) -> bool:
        with self._lock:
            if key in self._running or len(self._running) >= self.job.concurrency or self._resting(key):
                return False
            self._running.add(key)
            return True

    def take_turn(self, key: str | None) -> bool:
        """Works in the place that was taken, and frees it. Returns whether more work is waiting."""
        ends = time.monotonic() + TURN_SECONDS
        try:
            with self._surviving(key):
                while self.job.run() if key is None else self.job.run(key):
                    if self._stopping.is_set() or time.monotonic() > ends:
                        return True
            return False
        finally:
            self._running.discard(key)

    def _resting(self, key: str | None) -> bool:
        return time.monotonic() < self._failures.get(key, (0, 0))[1]

    @contextmanager
    def _surviving(self, key: str | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, OperationalError | InterfaceError):
                log.warning("%s waits for the database: %s", self.job.name, str(error).partition("\n")[0])
            else:
                log.exception("%s failed, and will be tried again", self.job.name)
            connections.close_all()  # the next query connects afresh
            rest = min(2 * self._failures.get(key, (0.25, 0))[0], MAX_REST)
            self._failures[key] = rest, time.monotonic() + rest
        else:
            self._failures.pop(key, None)
