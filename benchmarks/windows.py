"""What sliding windows and functions across devices cost, beside thresholds and RTAMT's online monitor."""

import random
from collections.abc import Callable
from functools import partial

import orjson

from benchmarks import workload
from benchmarks.cost import cost_of
from benchmarks.engine import feed
from cacher.engine import Engine, Rules
from data_collection.trigger_rule import build_trigger
from infrastructure.gc_tuning import expect_batches
from infrastructure.times import SECOND
from telemetry.messages import Batch

ROUNDS = 3
TEN_WINDOWS = [
    'mean_over(temp, "10s") > 80',
    'max_over(temp, "30s") > 110',
    'min_over(volts, "10s") < 11.2',
    'mean_over(volts * load, "30s") > 1100',
    'stddev_over(speed, "10s") > 1.5',
    'slope_over(temp, "30s") > 2',
    'count_over(temp, "10s") < 5',
    'always(speed > 4, "5s")',
    'ever(mode == "fault", "10s")',
    'time_true(load > 95, "30s") > 4',
]
# RTAMT has no means or counts, so it is compared on rules that both can say: ten of `ever` and `always`.
LIMITS = [("temp", 90), ("temp", 110), ("volts", 14.8), ("speed", 4), ("load", 95)]
BOTH = [(f'ever({name} > {limit}, "10s")', f"once[0:9]({name} > {limit})") for name, limit in LIMITS]
BOTH += [(f'always({name} > {n}, "5s")', f"historically[0:4]({name} > {n})") for name, n in LIMITS]


def rules_of(*conditions: str) -> Rules:
    triggers = [
        build_trigger(
            f"t{n}",
            {
                name: f"{workload.TOPIC}.{name}"
                for name in (*workload.FIELDS, "east", "north")
                if name in text
            },
            condition=text,
            fire="once",
        )
        for n, text in enumerate(conditions)
    ]
    return Rules(triggers=tuple(triggers))


def best(*runs: Callable[[], float]) -> list[float]:
    return [min(seconds) for seconds in zip(*([run() for run in runs] for _ in range(ROUNDS)), strict=True)]


def in_engine(rules: Rules, warm_up: list[bytes], bodies: list[bytes]) -> float:
    feed(engine := Engine(rules), warm_up)
    return cost_of(feed, engine, bodies).cpu_seconds


def in_rtamt(lines: list[bytes]) -> float:
    """One monitor for each device and rule. Making them is not timed."""
    import rtamt

    def monitor(formula: str) -> tuple[str, rtamt.StlDiscreteTimeSpecification]:
        spec, name = rtamt.StlDiscreteTimeSpecification(), formula.partition("(")[2].split()[0]
        spec.declare_var(name, "float")
        spec.spec = formula
        spec.parse()
        return name, spec

    def run() -> None:
        for message in map(orjson.loads, lines):
            for name, spec in monitors[message["device"]]:
                spec.update(message["seq"], [(name, message[name])])

    devices = {orjson.loads(line)["device"] for line in lines}
    monitors = {device: [monitor(formula) for _, formula in BOTH] for device in devices}
    return cost_of(run).cpu_seconds


def long_window(function: str, samples: int) -> tuple[float, float]:
    """One device at 1 kHz, with a commit every 1,000 messages: the seconds in messages, and in commits."""
    chance, engine = random.Random(1), Engine(rules_of(f'{function}(temp, "{samples}ms") > 1000'))
    messages = commits = 0.0
    for second in range(-101, 420):  # long enough to hold a whole snapshot
        times = [(workload.START + second) * SECOND + n * SECOND // 1000 for n in range(1000)]
        batch = Batch(workload.TOPIC, [{"device": "a", "temp": chance.uniform(30, 70)} for _ in times], times)
        messages += cost_of(engine.feed, batch).cpu_seconds * (second >= 0)
        engine.take_effects()
        commits += cost_of(lambda: orjson.dumps(engine.take_changes().records)).cpu_seconds * (second >= 0)
    return messages, commits


def moving_fleet(devices: int) -> tuple[list[bytes], list[bytes]]:
    """As dense however many they are."""
    chance, side = random.Random(1), 50 * devices**0.5
    places = [[chance.uniform(0, side), chance.uniform(0, side)] for _ in range(devices)]
    lines = []
    for number, line in enumerate(workload.messages(50_000, devices)):
        east, north = places[number % devices] = [
            way + chance.gauss(0, 1) for way in places[number % devices]
        ]
        lines.append(orjson.dumps(orjson.loads(line) | {"east": east, "north": north}))
    return workload.in_batches(lines[:20_000]), workload.in_batches(lines[20_000:])


def main() -> None:
    expect_batches()
    print(f"CPU time, best of {ROUNDS}")
    lines = list(workload.messages(90_000))
    run = partial(
        in_engine, warm_up=workload.in_batches(lines[:40_000]), bodies=workload.in_batches(lines[40_000:])
    )
    thresholds, windows = best(partial(run, workload.rules()), partial(run, rules_of(*TEN_WINDOWS)))
    print(
        f"ten window rules: {50_000 / windows:,.0f} messages/s, {thresholds / windows:.2f} of ten thresholds"
    )

    lines = list(workload.messages(10_000, devices=20))
    both = rules_of(*(ours for ours, _ in BOTH))
    ours, theirs = best(partial(in_engine, both, [], workload.in_batches(lines)), partial(in_rtamt, lines))
    print(f"ten of ever and always: {theirs / ours:.1f} times as fast as RTAMT")

    for function in ("mean_over", "max_over", "median_over"):
        short, long = long_window(function, 100), long_window(function, 100_000)
        each_message, each_commit = (more / less for less, more in zip(short, long, strict=True))
        print(
            f"{function}, 100,000 samples against 100: a message {each_message:.2f}, a commit {each_commit:.2f}"
        )

    fleets = moving_fleet(100), moving_fleet(10_000)
    for condition in ("fleet_count(temp > 90) > 500", "nearest(east, north) < 1"):
        few, many = best(*(partial(in_engine, rules_of(condition), *fleet) for fleet in fleets))
        print(
            f"{condition}, 10,000 devices against 100: {many / few:.2f}; {many / 30_000 * 1e6:.0f} µs a message"
        )


if __name__ == "__main__":
    main()
