"""What a piece of work costs, in this process or as a `tidegate` command."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.support.system import PROGRAM

# A process's peak memory starts at that of its parent, so a small one starts the command.
_MEASURE = """
import os, sys, time
started = time.perf_counter()
silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silent), 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def cost_of(work: Callable[..., object], *arguments: object) -> Cost:
    started, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    return Cost(time.perf_counter() - started, time.process_time() - cpu)


def cost_of_command(*arguments: object) -> tuple[Cost, float, str]:
    """Also its peak memory in megabytes, and what it wrote to standard error."""
    command = [sys.executable, "-S", "-c", _MEASURE, *PROGRAM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, cpu_seconds, memory = map(float, done.stdout.split())
    return Cost(seconds, cpu_seconds), memory / (2**20 if sys.platform == "darwin" else 2**10), done.stderr
