"""The embedded worker: a thread for each job, and one more for each key that has work."""

import threading
import time
from collections.abc import Callable, Iterable

from django.db import connections

from infrastructure.times import SECOND
from infrastructure.worker.job import Job
from infrastructure.worker.runner import Runner


class Loop:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self._stopping = threading.Event()
        self._watches = [_Watch(Runner(job, self._stopping), self._stopping) for job in jobs]

    def start(self) -> None:
        for watch in self._watches:
            watch.start()

    def stop(self, patience: float = 3.0) -> None:
        """Work that takes longer than `patience` is left, as after a crash, to be claimed again."""
        self._stopping.set()
        for watch in self._watches:
            watch.look_now.set()
        deadline = time.monotonic() + patience
        for watch in self._watches:
            for thread in watch.threads:
                thread.join(max(0, deadline - time.monotonic()))


class _Watch:
    """Looks for one job's work."""

    def __init__(self, runner: Runner, stopping: threading.Event) -> None:
        self.threads: list[threading.Thread] = []
        self.look_now = threading.Event()
        self._runner = runner
        self._stopping = stopping
        self._crowded = False

    def start(self) -> None:
        self._spawn(self._keep_looking)

    def _keep_looking(self) -> None:
        runner = self._runner
        while not self._stopping.is_set():
            if runner.job.due:
                self._start_due_keys()
            elif runner.take_place(None) and runner.take_turn(None):
                continue
            self.look_now.wait(runner.job.every / SECOND)
            self.look_now.clear()

    def _start_due_keys(self) -> None:
        self._crowded = False
        for key in self._runner.due_keys():
            if self._runner.take_place(key):
                self._spawn(self._work_on, key)
            else:
                self._crowded = True

    def _work_on(self, key: str) -> None:
        if self._runner.take_turn(key) or self._crowded:
            self.look_now.set()

    def _spawn(self, work: Callable[..., None], *arguments: str) -> None:
        def run() -> None:
            try:
                work(*arguments)
            finally:
                connections.close_all()

        thread = threading.Thread(target=run, name=self._runner.job.name, daemon=True)
        thread.start()
        self.threads = [other for other in (*self.threads, thread) if other.is_alive()]
