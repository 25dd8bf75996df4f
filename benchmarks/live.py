"""The live path on the embedded profile, with history on: from HTTP to committed events.

    python -m benchmarks.live [throughput] [devices] [storm] [single] [latency] [idle]

`single` needs `wrk`.
"""

import re
import socket
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import orjson

from benchmarks import workload
from benchmarks.cost import cost_of
from benchmarks.running import PUBLISH, cpu_by_part, megabytes, seconds_to_commit, tidegate
from tests.support.services import wait_until
from tests.support.system import System

ROUNDS = 3
MESSAGES = 500_000


def rounds_of(system: System, devices: int, count: int = MESSAGES) -> list[tuple[float, float]]:
    """The bare loop's time and Tidegate's, once every device has been heard."""
    source = workload.messages(devices + ROUNDS * count, devices)
    seconds_to_commit(system, workload.in_batches(list(islice(source, devices))), devices)
    times = []
    while lines := list(islice(source, count)):
        bare = cost_of(workload.bare_loop, lines).seconds
        times.append((bare, seconds_to_commit(system, workload.in_batches(lines), count)))
    return times


def throughput() -> None:
    with tidegate() as system:
        bare, live = map(min, zip(*rounds_of(system, 1000), strict=True))
        print(f"batches of 5,000: {MESSAGES / live:,.0f} messages/s, {bare / live:.2f} of the bare loop")
    with tidegate() as system:
        source, costs = workload.messages(11 * MESSAGES // 2), []
        for count in (MESSAGES // 2, 10 * MESSAGES // 2):
            seconds = seconds_to_commit(system, workload.in_batches(list(islice(source, count))), count)
            costs.append((seconds, megabytes(system, "message_cacher")))
        (few, small), (many, large) = costs
        print(
            f"ten times the messages: {many / few:.1f} times the time; the cacher has {small:.0f}, then {large:.0f} MB"
        )


def devices() -> None:
    found = []
    for count in (1000, 100_000):
        with tidegate() as system:
            seconds = min(live for _, live in rounds_of(system, count))
            found.append((seconds, megabytes(system, "message_cacher")))
    (few, small), (many, large) = found
    each = (large - small) * 1024 / 99_000
    print(
        f"100,000 devices: {MESSAGES / many:,.0f} messages/s, {few / many:.2f} of 1,000; {each:.1f} KB a device"
    )


def storm() -> None:
    count = 100_000
    rules = f"triggers: [{{key: any, variables: {{temp: {workload.TOPIC}.temp}}, condition: temp > -100}}]"
    bodies, rounds = workload.in_batches(list(workload.messages(count))), []
    for _ in range(ROUNDS):
        with tidegate(rules) as system:
            wait_until(lambda: system.http.get("/readyz").is_success)
            seconds = seconds_to_commit(system, bodies, count)
            system.kill_all()
            inserts = system.run("shell", "--no-imports", "-c", _BULK_INSERTS).stdout.split()
        rounds.append((seconds, *map(float, inserts)))
    live, orm, ready = map(min, zip(*rounds, strict=True))
    print(
        f"every message fires: {count / live:,.0f} events/s, {orm / live:.2f} of Django's bulk_create, "
        f"{ready / live:.2f} of inserting ready-made rows"
    )


# The storm's own rows, put back into the emptied table, 5,000 to a transaction.
_BULK_INSERTS = """
import time
from django.db import connection, transaction
from data_collection.models import Event

table, cursor = Event._meta.db_table, connection.cursor()
events = list(Event.objects.order_by("id"))
columns = ", ".join(f'+"{field.column}"' for field in Event._meta.concrete_fields)
rows = cursor.execute(f"SELECT {columns} FROM {table} ORDER BY id").fetchall()
insert = f"INSERT INTO {table} ({columns.replace('+', '')}) VALUES ({', '.join(['%s'] * len(rows[0]))})"
for items, write in ((events, Event._base_manager.bulk_create), (rows, lambda some: cursor.executemany(insert, some))):
    cursor.execute(f"DELETE FROM {table}")
    started = time.perf_counter()
    for start in range(0, len(items), 5000):
        with transaction.atomic():
            write(items[start : start + 5000])
    print(time.perf_counter() - started)
"""


def single() -> None:
    def rate(path: str, *options: str) -> float:
        command = ["wrk", "-t1", "-c50", "-d5s", *options, system.url + path]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "Non-2xx" not in report, report
        return float(re.findall(r"Requests/sec: *([0-9.]+)", report)[0])

    with tidegate() as system:
        script = system.folder / "publish.lua"
        bodies = ", ".join(f"[[{line.decode()}]]" for line in workload.messages(1000))
        script.write_text(
            f'local bodies, headers, n = {{{bodies}}}, {{Authorization = "Token {system.token}"}}, 0\n'
            'function request() n = n + 1 return wrk.format("POST", nil, headers, bodies[n % 1000 + 1]) end'
        )
        rounds = [(rate("/healthz"), rate(PUBLISH, "-s", str(script))) for _ in range(ROUNDS)]
    empty, publishes = map(max, zip(*rounds, strict=True))
    print(
        f"single messages from 50 connections: {publishes:,.0f}/s, {publishes / empty:.2f} of an empty view"
    )


def latency() -> None:
    """A probe is a message that fires at once. Its event is looked for straight in the database."""
    seconds, senders, rate = 10, 50, 1000
    lines = list(workload.messages(seconds * rate))
    probes = {f"probe-{n}": n for n in range(rate, len(lines), 19)}
    for device, place in probes.items():
        lines[place] = orjson.dumps(orjson.loads(lines[place]) | {"device": device, "temp": 99})
    sent, round_trips, seen = [0.0] * len(lines), [0.0] * len(lines), {}

    def send(first: int) -> None:
        with socket.create_connection(("127.0.0.1", system.port)) as connection:
            for place in range(first, len(lines), senders):
                time.sleep(max(0, started + place / rate - time.perf_counter()))
                sent[place] = time.perf_counter()
                connection.sendall(b"%s%d\r\n\r\n%s" % (head, len(lines[place]), lines[place]))
                while b"accepted" not in (answer := connection.recv(4096)):
                    assert answer.startswith(b"HTTP/1.1 202"), answer
                round_trips[place] = time.perf_counter() - sent[place]

    def watch() -> None:
        last = 0
        with closing(sqlite3.connect(system.home / "tidegate.sqlite3")) as database:
            while not probes.keys() <= seen.keys():
                new = database.execute(
                    "SELECT id, device FROM data_collection_event WHERE id > ?", [last]
                ).fetchall()
                for last, device in new:  # noqa: B007
                    seen.setdefault(device, time.perf_counter())
                time.sleep(0.001)

    with tidegate() as system:
        lead = f"POST {PUBLISH} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Token {system.token}\r\n"
        head = f"{lead}Content-Length: ".encode()
        seconds_to_commit(system, workload.in_batches(lines[:rate]), rate)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        started = time.perf_counter()
        with ThreadPoolExecutor(senders) as pool:
            list(pool.map(send, range(senders)))
        reached = len(lines) / (time.perf_counter() - started)
        watcher.join(30)
    to_event = statistics.quantiles([seen[device] - sent[place] for device, place in probes.items()], n=100)[
        98
    ]
    own = statistics.quantiles(round_trips[rate:], n=100)[98]
    print(
        f"at {reached:,.0f} messages/s, p99 from publish to committed event: {to_event * 1000:.1f} ms, "
        f"{to_event / own:.1f} times the publish's own {own * 1000:.1f} ms"
    )


def idle() -> None:
    with tidegate() as system:
        time.sleep(10)
        before = cpu_by_part(system)
        time.sleep(20)
        used = cpu_by_part(system) - before
    parts = ", ".join(f"{part} {seconds * 5:.1f}%" for part, seconds in used.most_common())
    print(f"idle: {sum(used.values()) * 5:.1f}% of one core ({parts})")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["throughput", "devices", "storm", "single", "latency", "idle"]:
        globals()[name]()
