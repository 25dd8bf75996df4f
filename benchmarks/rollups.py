"""Telegraf-like lines through one stream, from HTTP to committed rows, beside InfluxDB taking the same writes.

It needs `influxd`. CPU time is given too, since it says more than the rate does on a busy machine.
"""

import random
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import httpx
import psutil

from tests.streams.influx.influxd import running_influxd
from tests.support.system import System

START = 1_700_000_000
SERIES = 1_000
LINES_IN_A_REQUEST = 5_000
STATES = ("user", "system", "idle", "nice", "iowait", "irq", "softirq", "steal", "guest", "guest_nice")
SELECTS = {
    "one call": 'sum("usage_user")',
    "ten calls": ", ".join(f"mean(usage_{state})" for state in STATES),
}
STREAM = "CREATE STREAM {db} INTO {db}..cpu_1m ON SELECT {select} FROM {db}..cpu GROUP BY time(1m), cpu, host DELAY 20s"


def requests(lines: int, connections: int) -> list[list[bytes]]:
    """For each connection, which has hosts of its own as an agent has. Readings are ten seconds apart."""
    chance = random.Random(1)
    readings = [",".join(f"usage_{state}={chance.random() * 100}" for state in STATES) for _ in range(9973)]
    bodies = []
    for connection in range(connections):
        own = [
            f"cpu,cpu=cpu{series % 4},host=host{series // 4} {chance.choice(readings)} {second}000000000"
            for second in range(START, START + 10 * lines // SERIES, 10)
            for series in range(connection, SERIES, connections)
        ]
        starts = range(0, len(own), LINES_IN_A_REQUEST)
        bodies.append(["\n".join(own[start : start + LINES_IN_A_REQUEST]).encode() for start in starts])
    return bodies


def write(client: httpx.Client, database: str, bodies: list[list[bytes]]) -> None:
    def send(own: list[bytes]) -> None:
        for body in own:
            while (answer := client.post("/write", params={"db": database}, content=body)).status_code == 503:
                time.sleep(0.05)
            answer.raise_for_status()

    with ThreadPoolExecutor(len(bodies)) as pool:
        list(pool.map(send, bodies))


def through_stream(system: System, database: str, bodies: list[list[bytes]], lines: int) -> None:
    write(system.http, database, bodies)
    while system.http.get("/api/streams/", params={"name": database}).json()["results"][0]["points"] < lines:
        time.sleep(0.03)


def measure(pids: set[int], work: Callable[..., None], *arguments: object) -> tuple[float, dict[int, float]]:
    """Seconds in all, and of CPU by process."""

    def used() -> dict[int, float]:
        return {pid: sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids}

    before, started = used(), time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started, {pid: after - before[pid] for pid, after in used().items()}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=600_000)
    lines = parser.parse_args().lines // SERIES * SERIES
    report = [f"{lines:,} lines, {SERIES:,} series, {len(STATES)} fields, {LINES_IN_A_REQUEST:,} a request"]
    with (
        tempfile.TemporaryDirectory() as folder,
        running_influxd(Path(folder)) as influxd,
        redirect_stdout(None),
        System(Path(folder) / "tidegate") as system,
    ):
        system.up()
        write(influxd.http, influxd.new_database(), requests(20_000, 4))
        write(system.http, "warm", requests(20_000, 4))
        for connections in (1, 4):
            bodies = requests(lines, connections)
            base, cpu = measure({influxd.pid}, write, influxd.http, influxd.new_database(), bodies)
            report += [
                f"connections: {connections}",
                f"  InfluxDB   {lines / base:>8,.0f} lines/s  CPU {cpu[influxd.pid] / lines * 1e6:4.1f} µs a line",
            ]
            for number, (name, select) in enumerate(SELECTS.items()):
                database = f"run{connections}x{number}"
                statement = STREAM.format(db=database, select=select)
                system.http.post("/api/streams/", json={"statement": statement}).raise_for_status()
                seconds, cpu = measure(system.pids(), through_stream, system, database, bodies, lines)
                total, cacher = (
                    used / lines * 1e6 for used in (sum(cpu.values()), cpu[system.pid_of("message_cacher")])
                )
                report.append(
                    f"  {name:<10} {lines / seconds:>8,.0f} lines/s  CPU {total:4.1f} µs a line, {cacher:4.1f} in the "
                    f"cacher  {base / seconds:.2f} of InfluxDB's rate"
                )
                system.http.post("/query", params={"q": f"DROP STREAM {database}"}).raise_for_status()
    print("\n".join(report))


if __name__ == "__main__":
    main()
