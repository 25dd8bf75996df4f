"""The live workload through Pulsar, PostgreSQL and Redis, and the CPU that each part spends on a message."""

from collections import Counter
from contextlib import ExitStack, suppress
from itertools import islice

import psutil

from benchmarks import workload
from benchmarks.cost import cost_of
from benchmarks.running import cpu_by_part, seconds_to_commit, tidegate
from tests.servers.postgres import Postgres
from tests.servers.pulsar import Pulsar
from tests.servers.redis import Redis

BATCHED = 500_000
SINGLE = 5000
PROGRAMS = {"java": "Pulsar", "postgres": "PostgreSQL", "redis-server": "Redis"}


def cpu_of_servers() -> Counter[str]:
    used: Counter[str] = Counter()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() in PROGRAMS:
                used[PROGRAMS[process.name()]] += sum(process.cpu_times()[:4])
    return used


def main() -> None:
    with ExitStack() as stack:
        environment = {kind.variable: stack.enter_context(kind()).url for kind in (Postgres, Redis, Pulsar)}
        system = stack.enter_context(tidegate(**environment))
        source = workload.messages(2 * BATCHED + SINGLE)
        for name, count, size in [
            ("", BATCHED, 5000),
            ("batches of 5,000", BATCHED, 5000),
            ("one by one", SINGLE, 1),
        ]:
            lines = list(islice(source, count))
            bare = cost_of(workload.bare_loop, lines).seconds
            before = cpu_by_part(system) + cpu_of_servers()
            seconds = seconds_to_commit(system, workload.in_batches(lines, size), count)
            used = cpu_by_part(system) + cpu_of_servers() - before
            if name:  # the first round warms the broker up
                print(f"{name}: {count / seconds:,.0f} messages/s, {bare / seconds:.2g} of the bare loop")
                print(
                    "  CPU, µs a message:",
                    ", ".join(f"{part} {cpu / count * 1e6:.2f}" for part, cpu in used.most_common()),
                )


if __name__ == "__main__":
    main()
