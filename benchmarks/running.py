"""A real Tidegate with the workload's rules, and ways to load it."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import psutil

from benchmarks import workload
from tests.support.system import System

PUBLISH = f"/api/publish{workload.TOPIC}"


@contextmanager
def tidegate(rules: str = "", **environment: str) -> Iterator[System]:
    with tempfile.TemporaryDirectory() as folder:
        system = System(Path(folder), **environment)
        try:
            (system.folder / "rules.yaml").write_text(rules or workload.rules_file())
            system.run("apply", "rules.yaml")
            system.up()
            yield system
        finally:
            with redirect_stdout(None):
                system.__exit__()


def committed(system: System) -> int:
    topics = system.http.get("/api/topics/").json()["results"]
    return sum(topic["messages"] for topic in topics if topic["name"] == workload.TOPIC)


def seconds_to_commit(system: System, bodies: list[bytes], messages: int) -> float:
    """From the first request until the last message's effects are committed."""
    total = committed(system) + messages
    started = time.perf_counter()
    for body in bodies:
        system.http.post(PUBLISH, content=body).raise_for_status()
    while committed(system) < total:
        time.sleep(0.025)
    return time.perf_counter() - started


def cpu_by_part(system: System) -> Counter[str]:
    """Seconds so far, by the `tidegate` command that each process belongs to."""
    used: Counter[str] = Counter()
    for process in map(psutil.Process, system.pids()):
        words = process.cmdline()
        part = process.name() if "up" in words or len(words) < 3 else words[2]  # `up` names its forks
        used[part] += sum(process.cpu_times()[:2])
    return used


def megabytes(system: System, part: str) -> float:
    return psutil.Process(system.pid_of(part)).memory_info().rss / 2**20
