"""What a piece of work costs, in this process or as a `tidegate` command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.support.system import PROGRAM


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def cost_of(work: Callable[..., object], *arguments: object) -> Cost:
    started, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    return Cost(time.perf_counter() - started, time.process_time() - cpu)


def cost_of_command(*arguments: object) -> tuple[Cost, float, str]:
    """Also its peak memory in megabytes, and what it wrote to standard error."""
    started = time.perf_counter()
    command = [*PROGRAM, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(said)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime), megabytes, said
