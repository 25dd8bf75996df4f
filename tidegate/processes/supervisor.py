"""Keeps `tidegate` commands running.

Each is forked from here, with Django loaded, so that all share that memory. This process must therefore start no
thread, and keep no connection open across a fork.
"""

import gc
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

from django.core.management import execute_from_command_line
from django.db import Error as DatabaseError
from django.db import connections

from tidegate.processes import parent_watch

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
STEADY_SECONDS = 10.0  # a process that lived this long is restarted at once
MAX_DELAY = 10.0
ASK_EVERY = 0.8
MAX_ASK_SECONDS = 3
_STOPPING = (signal.SIGINT, signal.SIGTERM)


@dataclass(slots=True)
class Process:
    command: str
    options: tuple[str, ...] = ()
    is_wanted: bool = True
    has_work: Callable[[], bool] | None = None  # asked of the database again and again, to set `is_wanted`
    may_finish: bool = False  # it is not restarted after a clean exit
    running: BaseProcess | None = None
    is_dismissed: bool = False
    starts_at: float = 0.0
    delay: float = 0.0

    def signal_group(self, number: int) -> None:
        if self.running and self.running.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.running.pid, number)


class Supervisor:
    def __init__(self, processes: list[Process]) -> None:
        self._children = processes
        self._watched_end, self._held_end = os.pipe()
        self._stop_requests = 0
        self._asked_at = 0.0

    def run(self) -> None:
        """Returns after Ctrl-C or SIGTERM, once everything has stopped."""
        for number in _STOPPING:
            signal.signal(number, self._request_stop)
        signal.signal(signal.SIGALRM, _time_out)
        try:
            while not self._stop_requests:
                if time.monotonic() > self._asked_at + ASK_EVERY:
                    self._ask_for_work()
                for child in self._children:
                    self._tend(child)
                time.sleep(POLL_SECONDS)
        finally:
            self._stop_all()

    def _request_stop(self, *frame: object) -> None:
        self._stop_requests += 1

    def _ask_for_work(self) -> None:
        """While the database gives no answer, what runs goes on running."""
        try:
            signal.alarm(MAX_ASK_SECONDS)
            for child in self._children:
                child.is_wanted = child.has_work() if child.has_work else child.is_wanted
        except (DatabaseError, TimeoutError):
            connections.close_all()
        finally:
            signal.alarm(0)
            self._asked_at = time.monotonic()

    def _tend(self, child: Process) -> None:
        if child.running is None:
            if child.is_wanted and time.monotonic() >= child.starts_at:
                self._start(child)
        elif (status := child.running.exitcode) is not None:
            child.signal_group(signal.SIGKILL)  # whatever it had started
            child.running = None
            if not child.is_dismissed:
                self._plan_restart(child, status)
        elif not (child.is_wanted or child.is_dismissed):
            log.info("Stopping %s, which has nothing to do", child.command)
            child.is_dismissed = True
            child.running.terminate()

    def _start(self, child: Process) -> None:
        child.starts_at, child.is_dismissed = time.monotonic(), False
        connections.close_all()
        gc.freeze()  # or a search for cycles would write to every shared page
        running = multiprocessing.get_context("fork").Process(target=self._become, args=[child])
        # Until the child has dropped this process's handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
        try:
            running.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPPING)
        child.running = running
        log.info("Started %s (process %d)", child.command, running.pid)

    def _become(self, child: Process) -> None:
        os.setpgid(0, 0)  # Ctrl-C then reaches only the supervisor, which stops the rest
        for number in (*_STOPPING, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPPING)
        os.close(self._held_end)
        parent_watch.stop_when_closed(self._watched_end)
        with suppress(OSError):
            Path("/proc/self/comm").write_text(child.command)  # its name in `top`
        execute_from_command_line(["tidegate", child.command, *child.options])

    def _plan_restart(self, child: Process, status: int) -> None:
        if status == 0 and child.may_finish:
            child.starts_at = float("inf")
            return
        now = time.monotonic()
        # Only a process that keeps failing by itself is held back; one that was killed is not at fault.
        failing = status != -signal.SIGKILL and now - child.starts_at < STEADY_SECONDS
        child.delay = min(2 * child.delay or 0.5, MAX_DELAY) if failing else 0
        child.starts_at = now + child.delay
        how = f"signal {-status}" if status < 0 else f"exit status {status}"
        log.warning("%s ended with %s. Restarting it in %g s", child.command, how, child.delay)

    def _stop_all(self) -> None:
        """A second Ctrl-C cuts the wait short."""
        log.info("Stopping")
        running = [child.running for child in self._children if child.running]
        for process in running:
            process.terminate()
        deadline = time.monotonic() + parent_watch.GRACE_SECONDS
        while any(process.is_alive() for process in running):
            if self._stop_requests > 1 or time.monotonic() > deadline:
                break
            time.sleep(0.05)
        for child in self._children:
            child.signal_group(signal.SIGKILL)
        for process in running:
            process.join()


def _time_out(*frame: object) -> NoReturn:
    raise TimeoutError
