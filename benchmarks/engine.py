"""The engine, from bytes to effects: beside the bare loop and Bytewax, and with many triggers."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import orjson

from benchmarks import workload
from benchmarks.cost import cost_of
from cacher.engine import Engine, Rules
from data_collection.trigger_rule import build_trigger
from infrastructure.gc_tuning import expect_batches
from infrastructure.times import SECOND
from telemetry.messages import Batch
from telemetry.payloads import parse_json

MESSAGES = 500_000
ROUNDS = 5


def feed(engine: Engine, bodies: list[bytes]) -> int:
    events = 0
    for body in bodies:
        payloads = parse_json(body)[0]
        engine.feed(Batch(workload.TOPIC, payloads, int(payloads[-1]["ts"] + 1) * SECOND))
        events += len(engine.take_effects().triggers.opened)
    return events


def many_triggers(count: int) -> Rules:
    """The usual ten, then half with a limit for one device, and half with a threshold of their own."""
    variables = {"device": f"{workload.TOPIC}.device", "temp": f"{workload.TOPIC}.temp"}
    conditions = [
        f"temp > {96 + n / count}"
        if n % 2
        else f'device == "robot-{n // 2 % 1000:05d}" and temp > {96 + n / count}'
        for n in range(count - len(workload.TRIGGERS))
    ]
    more = (
        build_trigger(f"t{n}", variables, condition=text, fire="once") for n, text in enumerate(conditions)
    )
    return replace(workload.rules(), triggers=(*workload.rules().triggers, *more))


def run_bytewax(lines: list[bytes]) -> int:
    """One worker, the ten conditions fused in one function, with state and holds for each device."""
    import bytewax.operators as op
    from bytewax.dataflow import Dataflow
    from bytewax.testing import TestingSink, TestingSource, run_main

    fields = ", ".join(workload.FIELDS)
    fused = eval(f"lambda {fields}: ({', '.join(condition for _, condition, _ in workload.TRIGGERS)})")
    holds = [int(hold.removesuffix("s") or 0) for _, _, hold in workload.TRIGGERS]

    def step(state: Any, message: Any) -> Any:
        results = fused(message["temp"], message["volts"], message["speed"], message["load"], message["mode"])
        before, pending = state or ((False,) * len(holds), {})
        if results == before and not pending:
            return (results, pending), ()
        now = message["ts"]
        fired = [n for n, due in pending.items() if due <= now]
        pending = {n: due for n, due in pending.items() if due > now and results[n]}
        for n, hold in enumerate(holds):
            if results[n] and not before[n]:
                pending.update({n: now + hold}) if hold else fired.append(n)
        return (results, pending), fired

    events: list[Any] = []
    flow = Dataflow("triggers")
    source = op.input("in", flow, TestingSource(lines, batch_size=5000))
    keyed = op.flat_map_batch(
        "parse", source, lambda batch: [(m["device"], m) for m in map(orjson.loads, batch)]
    )
    op.output("out", op.stateful_flat_map("fire", keyed, step), TestingSink(events))
    run_main(flow)
    return len(events)


def cpu_seconds(work: Callable[[], object]) -> float:
    return cost_of(work).cpu_seconds


def running(rules: Rules, warm_up: list[bytes], bodies: list[bytes]) -> float:
    """The time for `bodies`, once the rules are loaded and every device has been heard."""
    engine = Engine(rules)
    feed(engine, warm_up)
    return cpu_seconds(lambda: feed(engine, bodies))


def main() -> None:
    lines = list(workload.messages(MESSAGES))
    bodies, rules, many = workload.in_batches(lines), workload.rules(), many_triggers(10_000)
    expect_batches()
    runs: dict[str, Callable[[], float]] = {
        "bare loop": lambda: cpu_seconds(lambda: workload.bare_loop(lines)),
        "engine": lambda: cpu_seconds(lambda: feed(Engine(rules), bodies)),
        "a tenth": lambda: cpu_seconds(lambda: feed(Engine(rules), bodies[: len(bodies) // 10])),
        "10 triggers": lambda: running(rules, bodies[:1], bodies[1:]),
        "10,000 triggers": lambda: running(many, bodies[:1], bodies[1:]),
        "10,000 triggers, loading included": lambda: cpu_seconds(lambda: feed(Engine(many), bodies)),
    }
    if find_spec("bytewax"):
        runs["Bytewax"] = lambda: cpu_seconds(lambda: run_bytewax(lines))
    rounds = [[run() for run in runs.values()] for _ in range(ROUNDS)]
    best = dict(zip(runs, map(min, zip(*rounds, strict=True)), strict=True))

    size, events = sum(map(len, lines)) // MESSAGES, feed(Engine(rules), bodies)
    print(f"{MESSAGES:,} messages of {size} bytes, {events} events; CPU time, best of {ROUNDS}")
    for name, baseline in [
        ("engine", "bare loop"),
        ("engine", "Bytewax"),
        ("10,000 triggers", "10 triggers"),
        ("10,000 triggers, loading included", "engine"),
    ]:
        if baseline in best:
            rates = f"{MESSAGES / best[name]:,.0f} against {MESSAGES / best[baseline]:,.0f} messages/s"
            print(f"{name}: {best[baseline] / best[name]:.2f} of {baseline} ({rates})")
    print(f"Bytewax finds {run_bytewax(lines)} events" if "Bytewax" in best else "Bytewax is not installed")
    print(f"ten times the messages: {best['engine'] / best['a tenth']:.1f} times the time")


if __name__ == "__main__":
    main()
