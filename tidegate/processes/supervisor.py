"""Keeps `tidegate` commands running."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from tidegate.processes import parent_watch

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
STEADY_SECONDS = 10.0  # a process that lived this long is restarted at once
MAX_DELAY = 10.0


@dataclass(frozen=True, slots=True)
class Process:
    command: str
    options: tuple[str, ...] = ()
    wanted: bool = True
    may_finish: bool = False  # it is not restarted after a clean exit


@dataclass(slots=True)
class _Child:
    process: Process
    running: subprocess.Popen[bytes] | None = None
    starts_at: float = 0.0
    delay: float = 0.0

    def signal_group(self, number: int) -> None:
        if self.running:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.running.pid, number)


class Supervisor:
    def __init__(self, processes: list[Process], inherited: int) -> None:
        self._children = [_Child(process) for process in processes if process.wanted]
        self._inherited = inherited
        self._watched_end, self._held_end = os.pipe()
        self._stop_requests = 0

    def run(self) -> None:
        """Returns after Ctrl-C or SIGTERM, once everything has stopped."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._request_stop)
        try:
            while not self._stop_requests:
                for child in self._children:
                    self._tend(child)
                time.sleep(POLL_SECONDS)
        finally:
            self._stop_all()

    def _request_stop(self, *frame: object) -> None:
        self._stop_requests += 1

    def _tend(self, child: _Child) -> None:
        if child.running is None:
            if time.monotonic() >= child.starts_at:
                self._start(child)
        elif (status := child.running.poll()) is not None:
            child.signal_group(signal.SIGKILL)  # whatever it had started
            child.running = None
            self._plan_restart(child, status)

    def _start(self, child: _Child) -> None:
        child.starts_at = time.monotonic()
        child.running = subprocess.Popen(
            [sys.executable, sys.argv[0], child.process.command, *child.process.options],
            env=os.environ | {parent_watch.VARIABLE: str(self._watched_end)},
            stdin=subprocess.DEVNULL,
            pass_fds=(self._watched_end, self._inherited),
            process_group=0,  # Ctrl-C then reaches only the supervisor, which stops the rest
        )
        log.info("Started %s (process %d)", child.process.command, child.running.pid)

    def _plan_restart(self, child: _Child, status: int) -> None:
        if status == 0 and child.process.may_finish:
            child.starts_at = float("inf")
            return
        now = time.monotonic()
        # Only a process that keeps failing by itself is held back; one that was killed is not at fault.
        failing = status != -signal.SIGKILL and now - child.starts_at < STEADY_SECONDS
        child.delay = min(2 * child.delay or 0.5, MAX_DELAY) if failing else 0
        child.starts_at = now + child.delay
        how = f"signal {-status}" if status < 0 else f"exit status {status}"
        log.warning("%s ended with %s. Restarting it in %g s", child.process.command, how, child.delay)

    def _stop_all(self) -> None:
        """A second Ctrl-C cuts the wait short."""
        log.info("Stopping")
        running = [child.running for child in self._children if child.running]
        for process in running:
            process.terminate()
        deadline = time.monotonic() + parent_watch.GRACE_SECONDS
        while any(process.poll() is None for process in running):
            if self._stop_requests > 1 or time.monotonic() > deadline:
                break
            time.sleep(0.05)
        for child in self._children:
            child.signal_group(signal.SIGKILL)
        for process in running:
            process.wait()
