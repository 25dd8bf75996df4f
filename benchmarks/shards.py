"""One, two and four cachers on the fleet's backlog, on Pulsar and PostgreSQL. It starts both servers itself.

python -m benchmarks.shards [fleet] [across] [producers]

`across` adds rules that need all devices, and `producers` sends straight to the broker.
"""

import http.client
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice, repeat
from pathlib import Path
from statistics import mean
from subprocess import Popen
from typing import Any, NamedTuple

import orjson
import psutil
import psycopg
import pulsar

from benchmarks import fleet_workload as fleet
from benchmarks.cluster import cpu_of_servers
from benchmarks.running import cpu_by_part
from infrastructure.times import MINUTE
from telemetry.topic_names import PULSAR_PREFIX, pulsar_name
from tests.servers.postgres import Postgres
from tests.servers.pulsar import Pulsar
from tests.support.services import wait_until
from tests.support.system import System

CACHERS = (1, 2, 4)
TURNS = 6  # of every truck, in a backlog: one minute of its time
ROUNDS = int(os.getenv("ROUNDS", "2"))
MESSAGES = TURNS * fleet.DEVICES * len(fleet.TOPICS)
_COUNTED = "SELECT coalesce(sum(messages), 0) FROM telemetry_topic WHERE name LIKE '/fleet/%'"
_ALL_HAVE_READ = """SELECT min(convert_from(value, 'UTF8')::bigint) >= (SELECT max(last_received) FROM telemetry_topic
    WHERE name LIKE '/fleet/%') FROM cacher_staterecord WHERE section = 'engine' AND key = 'clock' AND shard > 0"""
_UNWRITTEN = "SELECT count(*) FROM cacher_staterecord WHERE section = 'cacher' AND key = 'behind'"
_IS_HELD = "SELECT NOT EXISTS (SELECT FROM telemetry_counter WHERE name = 'rules' FOR SHARE SKIP LOCKED)"
_WAITING = """SELECT count(*) FILTER (WHERE wait_event_type = 'Lock') FROM pg_stat_activity
    WHERE datname = current_database() AND application_name LIKE 'tidegate cacher%'"""
# One query, since two cachers leave no idle core to watch them from.
_PROGRESS = f"SELECT ({_COUNTED}), ({_ALL_HAVE_READ}), ({_WAITING}), ({_IS_HELD})"


class Drained(NamedTuple):
    seconds: float
    cpu: Counter[str]  # µs a message, by part
    busiest: float  # the same, of one cacher
    waiting: float  # for locks, as a share of the cachers' time
    held: float  # µs a message, of the lock that all commits share


def rules(is_across: bool) -> str:
    found = orjson.loads(fleet.rules_file())
    if is_across:
        low = {
            "variables": {"v": "/fleet/power.battery.volts"},
            "condition": "fleet_count(v < 20) > 50",
            "per": "site",
        }
        found["triggers"].append({"key": "many_low", "fire": "once", **low})
        found["streams"] += [
            'CREATE STREAM fuel INTO "/fuel" ON SELECT sum("fuel.rate") FROM "/fleet/engine" '
            'GROUP BY time(1m), "meta.gateway"',
            'CREATE STREAM alarms INTO "/alarms" ON SELECT count(depth) FROM "/tidegate/events" '
            "GROUP BY time(1m), type",
        ]
    return orjson.dumps(found).decode()


class Load:
    def __init__(self, system: System, is_direct: bool) -> None:
        self.system, self.cachers, self.sent = system, list[Popen](), 0
        self._database = psycopg.connect(system.environment["DATABASE_URL"], autocommit=True)
        self._messages = fleet.messages(1000, (time.time_ns() // MINUTE - 45) * MINUTE)
        quiet = pulsar.ConsoleLogger(pulsar.LoggerLevel.Error)
        self._client = pulsar.Client(system.environment["PULSAR_URL"], logger=quiet)
        options: Any = {"batching_enabled": True, "block_if_queue_full": True}
        topics = fleet.TOPICS if is_direct else []
        self._producers = {
            one: self._client.create_producer(PULSAR_PREFIX + pulsar_name(one), **options) for one in topics
        }

    def close(self) -> None:
        self._client.close()
        self._database.close()

    def ask(self, query: str) -> Any:
        return self._database.execute(query).fetchall()[0][0]

    def make(self, turns: int) -> list[tuple[str, int, bytes]]:
        return list(islice(self._messages, turns * fleet.DEVICES * len(fleet.TOPICS)))

    def send(self, messages: list[tuple[str, int, bytes]]) -> None:
        self.sent += len(messages)
        if self._producers:
            for topic, _, body in messages:
                self._producers[topic].send_async(body, None)
            for producer in self._producers.values():
                producer.flush()
            return
        headers = {"Authorization": f"Token {self.system.token}"}
        with closing(http.client.HTTPConnection("127.0.0.1", self.system.port)) as connection:
            for topic, _, _, body in fleet.in_batches(iter(messages), repeat(1000)):
                connection.request("POST", f"/api/publish{topic}", body, headers)
                assert (answer := connection.getresponse()).read() and answer.status == 202, answer.status

    def wait(self) -> None:
        wait_until(lambda: self.ask(_COUNTED) >= self.sent, "the messages", timeout=150)

    def grow_to(self, count: int) -> None:
        self.cachers += [self.system.start("message_cacher") for _ in range(count - len(self.cachers))]
        working = "FROM cacher_heartbeat WHERE read_up_to > 0 AND holder <> '' AND id"
        query = f"SELECT count(DISTINCT holder) {working} {'> 1' if count > 1 else '= 1'}"
        wait_until(lambda: self.ask(query) == count, f"{count} cachers", timeout=150)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """By a lock that each commit needs first. A signal would make the cachers take each other for dead."""
        with psycopg.connect(self.system.environment["DATABASE_URL"]) as holding:
            holding.execute("SELECT id FROM cacher_lease ORDER BY id FOR UPDATE")
            yield

    def drain(self) -> Drained:
        def used() -> Counter[str]:
            return cpu_by_part(self.system) + cpu_of_servers()

        def each() -> list[float]:
            return [sum(psutil.Process(cacher.pid).cpu_times()[:2]) for cacher in self.cachers]

        messages = self.make(TURNS)
        with self.paused():
            before = used()
            self.send(messages)
            own = each()  # only from here on do the cachers work
        started, waiting, held = time.perf_counter(), [], []
        while True:
            [(counted, have_read, waiters, is_held)] = self._database.execute(_PROGRESS, prepare=True)
            if counted >= self.sent and have_read:
                break
            waiting.append(waiters / len(self.cachers))
            held.append(is_held)
            time.sleep(0.04)
        seconds, scale = time.perf_counter() - started, 1e6 / MESSAGES
        wait_until(lambda: not self.ask(_UNWRITTEN), "the last values to be written")
        cachers = [(now - then) * scale for now, then in zip(each(), own, strict=True)]
        cpu = Counter({part: cpu * scale for part, cpu in (used() - before).items()})
        cpu["message_cacher"] = sum(cachers)  # type: ignore[assignment]
        return Drained(seconds, cpu, max(cachers), mean(waiting), mean(held) * seconds * scale)


def measure(name: str, environment: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        system = System(Path(folder), **environment, PULSAR_SUBSCRIPTION=f"{name}-{os.getpid()}")
        stack.callback(system.kill_all)
        (system.folder / "rules.yaml").write_text(rules(name == "across"))
        system.run("apply", "rules.yaml")
        system.web()
        load, best = stack.enter_context(closing(Load(system, name == "producers"))), {}
        load.grow_to(1)
        load.send(load.make(12))  # until each stream has made rows
        load.wait()
        for count in CACHERS:
            load.grow_to(count)
            load.send(load.make(2 * count))  # so that each has written its fast path for what is usual
            load.wait()
            rounds = [load.drain() for _ in range(ROUNDS)]
            best[count] = one = min(rounds, key=lambda drained: drained.seconds)
            parts = ", ".join(f"{part} {cpu:.1f}" for part, cpu in one.cpu.most_common())
            print(
                f"{name}, {count} cachers: {MESSAGES / one.seconds:,.0f} messages/s; waiting for locks "
                f"{one.waiting:.1%}; CPU µs each: {parts}; the busiest cacher {one.busiest:.1f}",
                flush=True,
            )
        project(best)


def project(best: dict[int, Drained]) -> None:
    """The cachers' CPU is taken as work that divides, and work that each one repeats."""
    one, two, four = (best[count].cpu["message_cacher"] for count in CACHERS)
    print(
        f"  two do {best[1].seconds / best[2].seconds:.2f} times one; four take {four / one:.2f} times its CPU"
    )
    repeated = max(0, four - two) / 2
    divided = four - 4 * repeated
    print(f"  of a message, {divided:.1f} µs divide, and each cacher repeats {repeated:.2f}")
    main = max(0, best[4].busiest - four / 4) * 4 / 3
    print(
        f"  the main shard adds {main:.1f} µs to one cacher, and the shared lock is held for {best[4].held:.1f}"
    )
    for cachers in (8, 16, 32, 64):
        slowest = max((divided - main) / cachers + repeated + main, best[4].held)
        print(f"  {cachers} cachers: at most {1e6 / slowest:,.0f} messages/s")


def main() -> None:
    with ExitStack() as stack:
        postgres, broker = stack.enter_context(Postgres()), stack.enter_context(Pulsar())
        for name in sys.argv[1:] or ["fleet"]:
            measure(name, {"DATABASE_URL": postgres.new_database(), "PULSAR_URL": broker.url})


if __name__ == "__main__":
    main()
