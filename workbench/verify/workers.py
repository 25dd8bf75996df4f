"""Tasks on every core. Unlike in a pool, a process that dies costs only the task that it had."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

Work = Callable[[int, Callable[[float], None]], Any]  # takes a task, and where to say how far it is


@dataclass(frozen=True, slots=True)
class Died:
    exit_code: int | None


def cores() -> int:
    return len(os.sched_getaffinity(0))


def in_processes(
    work: Work, tasks: list[int], jobs: int, on_share: Callable[[int, float], None]
) -> Iterator[tuple[int, Any]]:
    """Each task with its result or `Died`, as they finish.

    The processes are forked, so they start with all that is imported. The caller must have no threads.
    """
    context = multiprocessing.get_context("fork")
    waiting = tasks[::-1]
    processes: dict[Any, Any] = {}  # by the pipe to each
    busy: dict[Any, int] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                pipe = next((pipe for pipe in processes if pipe not in busy), None)
                if pipe is None:
                    pipe, theirs = context.Pipe()
                    process = context.Process(target=_serve, args=(work, theirs, [pipe, *processes]))
                    process.start()
                    processes[pipe] = process
                    theirs.close()
                busy[pipe] = waiting.pop()
                with suppress(OSError):  # it has died, which the reading finds
                    pipe.send(busy[pipe])
            ready: list[Any] = wait(busy)
            for pipe in ready:
                try:
                    is_done, value = pipe.recv()
                except (EOFError, OSError):
                    (process := processes.pop(pipe)).join()
                    is_done, value = True, Died(process.exitcode)
                if is_done:
                    yield busy.pop(pipe), value
                else:
                    on_share(busy[pipe], value)
    finally:
        for pipe, process in processes.items():
            pipe.close()
            if pipe in busy:
                process.terminate()
        for process in processes.values():
            process.join()


def _serve(work: Work, pipe: Connection, inherited: list[Connection]) -> None:
    for other in inherited:  # so that each process sees its pipe close when the parent goes
        other.close()
    os.dup2(2, 1)  # what a library prints must not get among the results
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends them

    def send(is_done: bool, value: Any) -> None:
        try:
            pipe.send((is_done, value))
        except ConnectionError:
            sys.exit()  # which `work` does not take for a fault of its own

    with suppress(EOFError, ConnectionError):
        while True:
            send(True, work(pipe.recv(), partial(send, False)))
