"""The engine, from bytes to effects, beside the bare loop."""

import gc
import time
from collections.abc import Callable

from benchmarks import workload
from cacher.engine import Engine
from cacher.rules import Rules
from telemetry.messages import Batch
from telemetry.payloads import parse_json
from telemetry.times import SECOND

MESSAGES = 500_000
ROUNDS = 5


def run_engine(rules: Rules, bodies: list[bytes]) -> int:
    engine, events = Engine(rules), 0
    for body in bodies:
        payloads = parse_json(body)[0]
        engine.feed(Batch(workload.TOPIC, payloads, int(payloads[-1]["ts"] + 1) * SECOND))
        events += len(engine.take_effects().triggers.opened)
    return events


def cpu_seconds(work: Callable[[], object]) -> float:
    before = time.process_time()
    work()
    return time.process_time() - before


def main() -> None:
    lines = list(workload.messages(MESSAGES))
    bodies, rules = workload.in_batches(lines), workload.rules()
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)  # as the cacher does
    rounds = [
        (cpu_seconds(lambda: workload.bare_loop(lines)), cpu_seconds(lambda: run_engine(rules, bodies)))
        for _ in range(ROUNDS)
    ]
    bare, engine = map(min, zip(*rounds, strict=True))
    print(
        f"{MESSAGES:,} messages of {sum(map(len, lines)) // MESSAGES} bytes, {run_engine(rules, bodies)} events"
    )
    print(f"bare loop  {MESSAGES / bare:>10,.0f} messages/s")
    print(f"engine     {MESSAGES / engine:>10,.0f} messages/s  {bare / engine:.2f} of the bare loop")


if __name__ == "__main__":
    main()
