"""The fleet, live and durable on the embedded profile: from HTTP to committed events, rows and history.

python -m benchmarks.fleet [throughput] [changes] [large] [topics]
"""

import http.client
import random
import sqlite3
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count, islice, repeat

import orjson

from benchmarks import fleet_workload as fleet
from benchmarks.cost import cost_of
from benchmarks.running import cpu_by_part, megabytes, tidegate
from cacher.engine import Engine, Rules
from infrastructure.gc_tuning import expect_batches
from infrastructure.times import MINUTE, SECOND
from streams.rule import parse_stream
from telemetry.messages import Batch
from tests.support.services import wait_until
from tests.support.system import System

ROUNDS = 3
TURNS = 6  # of every truck, in a round: one minute of its time
Batches = list[tuple[str, int, int, bytes]]


class Fleet:
    def __init__(self, system: System, devices: int = fleet.DEVICES) -> None:
        self.system, self.devices, self.sent = system, devices, 0
        self._messages = fleet.messages(1000, (time.time_ns() // MINUTE - 60) * MINUTE, devices)
        wait_until(lambda: system.http.get("/readyz").is_success, timeout=300)

    def batches(self, turns: int, sizes: Iterator[int]) -> Batches:
        return fleet.in_batches(islice(self._messages, turns * self.devices * len(fleet.TOPICS)), sizes)

    def ask(self, query: str) -> int:
        with closing(sqlite3.connect(self.system.home / "tidegate.sqlite3", timeout=60)) as database:
            return database.execute(query).fetchone()[0] or 0

    @property
    def committed(self) -> int:
        return self.ask("SELECT sum(messages) FROM telemetry_topic WHERE name LIKE '/fleet/%'")

    def send(self, batches: Batches) -> float:
        """On a connection for each topic. Gives the seconds until all is committed."""

        def send_topic(topic: str) -> None:
            with closing(http.client.HTTPConnection("127.0.0.1", self.system.port)) as connection:
                for body in (body for name, _, _, body in batches if name == topic):
                    connection.request("POST", f"/api/publish{topic}", body, headers)
                    assert (answer := connection.getresponse()).read() and answer.status == 202, answer.status

        headers, started = {"Authorization": f"Token {self.system.token}"}, time.perf_counter()
        self.sent += sum(size for _, _, size, _ in batches)
        with ThreadPoolExecutor(len(fleet.TOPICS)) as pool:
            list(pool.map(send_topic, fleet.TOPICS))
        while self.committed < self.sent:
            time.sleep(0.02)
        return time.perf_counter() - started

    @contextmanager
    def gaps_between_commits(self) -> Iterator[list[float]]:
        """Of those that add to history, while the block runs."""
        gaps, is_over = list[float](), threading.Event()

        def watch() -> None:
            last, since = -1, time.perf_counter()
            while not is_over.wait(0.005):
                position = self.ask("SELECT max(value) FROM telemetry_counter WHERE name = 'history'")
                if position != last:
                    gaps.append(time.perf_counter() - since)
                    last, since = position, time.perf_counter()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield gaps
        finally:
            is_over.set()
            watcher.join()


def parse_only(batches: Batches) -> None:
    for *_, body in batches:
        orjson.loads(body)


def rate(running: Fleet, name: str, sizes: Iterator[int], turns: int = TURNS) -> float:
    """Prints the best round, and gives its share of the speed of parsing."""
    rounds = []
    for _ in range(ROUNDS):
        batches, before = running.batches(turns, sizes), cpu_by_part(running.system)
        parsing, seconds = cost_of(parse_only, batches).seconds, running.send(batches)
        rounds.append((seconds, parsing, cpu_by_part(running.system) - before))
    messages = sum(size for _, _, size, _ in batches)
    (seconds, _, used), parsing = min(rounds, key=lambda one: one[0]), min(one[1] for one in rounds)
    parts = ", ".join(f"{part} {cpu / messages * 1e6:.0f}" for part, cpu in used.most_common(2))
    print(
        f"{name}: {messages / seconds:,.0f} messages/s, {parsing / seconds:.3f} of parsing; CPU µs each: {parts}"
    )
    return parsing / seconds


def throughput() -> None:
    chance, shares = random.Random(1), []
    for triggers in (200, 2000):
        with tidegate(fleet.rules_file(triggers)) as system:
            running = Fleet(system)
            running.send(batches := running.batches(3, repeat(1000)))
            shares.append(rate(running, f"{triggers:,} rules, batches of 1,000", repeat(1000)))
            if triggers == 200:
                small = (chance.randint(1, 50) for _ in count())
                rate(running, "200 rules, batches of 1 to 50", small, turns=2)
                events = running.ask("SELECT count(*) FROM data_collection_event")
                size, memory = len(batches[0][3]) // 1000, megabytes(system, "message_cacher")
                print(f"{size} bytes a message; {events:,} events; the cacher has {memory:.0f} MB")
    print(f"2,000 rules keep {shares[1] / shares[0]:.2f} of the speed of 200")


def changes() -> None:
    def apply(rules: str) -> None:
        (system.folder / "rules.yaml").write_text(rules)
        system.run("apply", "rules.yaml")

    def cacher_seconds(rules: str) -> float:
        before = cpu_by_part(system)["message_cacher"]
        apply(rules)
        time.sleep(3)
        return cpu_by_part(system)["message_cacher"] - before

    with tidegate(fleet.rules_file(1)) as system:
        running = Fleet(system)
        running.send(batches := running.batches(2, repeat(1000)))
        parsing = min(cost_of(parse_only, batches).seconds for _ in range(3)) / running.sent
        rules = orjson.loads(fleet.rules_file(299))
        now = {"key": "now", "condition": "d == 'truck-00007'", "fire": "once"}
        rules["triggers"].append(now | {"variables": {"d": "/fleet/power.device_id"}})
        started = time.perf_counter()
        apply(orjson.dumps(rules).decode())
        while not running.ask("SELECT count(*) FROM data_collection_event WHERE trigger_key = 'now'"):
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        millions = seconds / parsing / 1e6
        print(f"300 rules, to their first event: {seconds:.1f} s, as parsing {millions:.1f} million messages")

        steady, is_over = running.batches(8, repeat(300)), threading.Event()

        def keep_sending() -> None:
            for topic, _, _, body in steady:
                if is_over.wait(0.05):
                    return
                system.http.post(f"/api/publish{topic}", content=body).raise_for_status()

        sender = threading.Thread(target=keep_sending)
        with running.gaps_between_commits() as gaps:
            sender.start()
            time.sleep(2)
            ordinary = statistics.median(gaps)
            apply(many := fleet.rules_file(2000))
            time.sleep(5)
        is_over.set()
        sender.join()
        usual = f"{max(gaps) / ordinary:.0f} times the usual {ordinary * 1000:.0f} ms"
        print(f"applying 2,000 rules: commits pause for {max(gaps):.1f} s, {usual}")

        rules = orjson.loads(many)
        rules["triggers"][0]["description"] = "Edited."
        print(
            f"editing a description costs the cacher {cacher_seconds(orjson.dumps(rules).decode()):.1f} CPU s"
        )
        rules["zones"]["unrelated"] = rules["zones"]["keep-out-0"]
        print(f"adding a zone costs it {cacher_seconds(orjson.dumps(rules).decode()):.1f} CPU s")


def large() -> None:
    with tidegate(fleet.rules_file(devices=50_000)) as system:
        running, seconds, sizes = Fleet(system, 50_000), [], []
        longest = 0.0
        for _ in range(TURNS + 4):
            batches = running.batches(1, repeat(1000))
            with running.gaps_between_commits() as gaps:
                seconds.append(running.send(batches))
            longest = max(longest, *gaps)
            sizes.append(megabytes(system, "message_cacher"))
        rows = running.ask("SELECT sum(messages) FROM telemetry_topic WHERE name LIKE '/minutes/%'")
        rate = 300_000 / statistics.median(seconds)
        print(f"50,000 devices: {rate:,.0f} messages/s; the cacher has at most {max(sizes):.0f} MB")
        print(f"with {rows:,} windows closed, the longest pause between commits is {longest:.1f} s")
        system.kill_all()
        started = time.perf_counter()
        system.up()
        wait_until(lambda: system.http.get("/readyz").is_success, timeout=300)
        print(f"after kill -9 it is ready in {time.perf_counter() - started:.0f} s")


def topics() -> None:
    def learn(topics: int) -> None:
        stream = parse_stream('CREATE STREAM s INTO "/s" ON SELECT mean(v) FROM "/m" GROUP BY time(1m)')
        engine = Engine(Rules(streams=(stream,)))
        for n in range(topics):
            engine.feed(Batch(f"/t{n}", [{"device": "a", "v": 1}], n * SECOND))

    few, many = (cost_of(learn, topics).cpu_seconds for topics in (400, 4000))
    print(f"4,000 new topics beside a stream: {many:.1f} s, {many / few:.1f} times what 400 take")


if __name__ == "__main__":
    expect_batches()  # as the cacher does; parsing alone would otherwise pay for collections
    for name in sys.argv[1:] or ["throughput", "changes", "large", "topics"]:
        globals()[name]()
