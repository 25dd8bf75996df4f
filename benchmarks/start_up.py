"""The CPU that commands take to start, beside Python's own start, and the CPU and memory of an idle system."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import psutil

from tests.servers.mosquitto import Mosquitto
from tests.support.system import System

ROUNDS = 3
IDLE_SECONDS = 20
RULES = "triggers: [{key: hot, variables: {t: /room.t}, condition: t > 30}]"


def least_cpu(run: Callable[[], object]) -> float:
    def once() -> float:
        before = sum(os.times()[2:4])
        run()
        return sum(os.times()[2:4]) - before

    return min(once() for _ in range(ROUNDS))


def starts(system: System) -> None:
    (system.folder / "rules.yaml").write_text(RULES)
    (system.folder / "room.csv").write_text("time,t\n2026-01-05T10:00:00Z,31\n")
    bare = least_cpu(
        lambda: subprocess.run([sys.executable, "-c", "import django.core.management"], check=True)
    )
    print(f"{'importing Django':40}{bare:5.2f} s")
    for command in ("--help", "backtest rules.yaml room.csv", "token"):
        cpu = least_cpu(lambda command=command: system.run(*command.split()))
        print(f"tidegate {command:31}{cpu:5.2f} s  {cpu / bare:.1f} times that")


def idling(system: System) -> None:
    def used(name: str) -> float:
        process = psutil.Process(system.pid_of(name))
        return sum(sum(each.cpu_times()[:2]) for each in [process, *process.children()])

    def megabytes() -> float:
        return sum(psutil.Process(pid).memory_full_info().pss for pid in system.pids()) / 2**20

    system.up()
    time.sleep(10)
    before = {name: used(name) for name in ("web", "message_cacher", "worker")}
    time.sleep(IDLE_SECONDS)
    for name, cpu in before.items():
        print(f"idle {name:35}{(used(name) - cpu) / IDLE_SECONDS:5.1%} of a core")
    print(f"{'idle memory (PSS)':40}{megabytes():5.0f} MB")
    with Mosquitto() as mosquitto:
        broker = {"name": "Depot", "address": mosquitto.address}
        system.http.post("/api/mqtt_brokers/", json=broker).raise_for_status()
        time.sleep(5)
        print(f"{'the same with an MQTT broker':40}{megabytes():5.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        system = System(folder)
        try:
            starts(system)
            idling(system)
        finally:
            system.kill_all()


if __name__ == "__main__":
    main()
