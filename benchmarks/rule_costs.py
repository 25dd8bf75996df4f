"""What one more rule costs the engine: rules that are known to be awkward, and the worst of many random ones."""

import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import orjson

from benchmarks import workload
from benchmarks.cost import cost_of
from benchmarks.engine import feed
from cacher.engine import Engine, Rules
from data_collection.trigger_rule import build_trigger
from infrastructure.gc_tuning import expect_batches
from infrastructure.times import SECOND
from streams.rule import parse_stream
from telemetry.devices import DeviceSettings
from telemetry.messages import Batch
from telemetry.zones import ZoneShape

MESSAGES = 40_000
ROUNDS = 5
RANDOM_RULES = 60
VARIABLES = {name: f"{workload.TOPIC}.{name}" for name in (*workload.FIELDS, "seq", "zone", "never")}
VARIABLES |= {"planned": "/robot/plan.seq", "limit": "$DEVICE$.limit", "unset": "$DEVICE$.unset"}
STREAM = f'CREATE STREAM s INTO "/m" ON SELECT mean(temp), max(load) FROM "{workload.TOPIC}" GROUP BY time(1m), device'
# Some are true for every second message, some for all, and some are never known.
NOISY = [
    "temp > 50",
    "load < 40",
    "speed > 1",
    'mode == "driving"',
    "volts > 12",
    "never > 1",
    "temp > unset",
    "age(planned) > 5",
]
RARE = [
    *(
        "temp > 93",
        "volts < 11.1",
        "abs(speed) > 4.2",
        'mode in ["fault", "stop"]',
        'mode != "driving"',
        "temp > limit",
    ),
    *("seq - planned > 500", "changed(zone)", "rate(volts) < -5", "seq < prev(seq)", "volts * load > 1290"),
    *("temp > default(unset, 95)", 'inside(speed, volts, "z0")', "load is None", "hypot(speed, volts) > 20"),
    *('zone.startswith("dock")', "seq & 4096", "max(temp, load) > 96", "not -12 < temp < 94"),
]
SETTINGS: list[dict[str, Any]] = [
    *({}, {"fire": "once"}, {"hold": "3s"}, {"cooldown": "1m"}, {"count": 3, "within": "1m"}),
    *({"fire": "once", "max_age": "1m"}, {"clear": "temp < 80"}, {"clear_hold": "5s"}, {"silence": "20s"}),
]


def base() -> Rules:
    squares = {
        f"z{n}": [[x, y + n] for x, y in ((11, 4), (14, 4), (14, 4.9), (11, 4.9), (11, 4))] for n in range(65)
    }
    return replace(
        workload.rules(),
        devices=tuple(DeviceSettings(f"robot-{n:05d}", {"limit": 92 + n % 5}) for n in range(1000)),
        zones=tuple(
            ZoneShape.from_geojson(name, {"type": "Polygon", "coordinates": [ring]})
            for name, ring in squares.items()
        ),
    )


def plus(rules: Rules, condition: str, **settings: Any) -> Rules:
    words = "".join(
        letter if letter.isalpha() else " " for letter in f"{condition} {settings.get('clear', '')}"
    ).split()
    variables = {name: source for name, source in VARIABLES.items() if name in words}
    added = build_trigger(
        f"t{len(rules.triggers)}", variables, condition=condition, **settings or {"fire": "once"}
    )
    return replace(rules, triggers=(*rules.triggers, added))


def many(rules: Rules, condition: Callable[[int], str], count: int) -> Rules:
    for n in range(count):
        rules = plus(rules, condition(n))
    return rules


def main() -> None:
    warm_up, *bodies = workload.in_batches(list(workload.messages(MESSAGES + 5000)))
    plans = [orjson.loads(body) for body in workload.messages(1000)]
    expect_batches()

    def seconds(rules: Rules) -> float:
        engine = Engine(rules)
        engine.feed(Batch("/robot/plan", plans, (workload.START + 1) * SECOND))
        feed(engine, [warm_up])
        return cost_of(feed, engine, bodies).cpu_seconds

    def keeps(before: Rules, after: Rules, rounds: int = ROUNDS) -> float:
        without, within = map(
            min, zip(*((seconds(before), seconds(after)) for _ in range(rounds)), strict=True)
        )
        return without / within

    ten = base()
    zones = many(ten, lambda n: f'inside(speed, volts, "z{n + 1}")', 64)
    attributes = many(ten, lambda n: f"temp > limit + {n}", 64)
    cases = {
        "a rule that is never true, with a part that often is": (ten, plus(ten, "temp > 50 and volts < 5")),
        "a field that is never sent": (ten, plus(ten, "never > 5")),
        "the same, beside one that is": (ten, plus(ten, "never > 5 or temp > 200")),
        "an attribute that is unset": (ten, plus(ten, "temp > unset")),
        "the 65th rule with a zone": (zones, plus(zones, 'inside(speed, volts, "z0")')),
        "the 65th rule with an attribute": (attributes, plus(attributes, "load > limit")),
        "a difference over two topics": (ten, plus(ten, "seq - planned > 500")),
        "the same with max_age": (ten, plus(ten, "seq - planned > 500", fire="once", max_age="1h")),
        "one stream": (ten, replace(ten, streams=(parse_stream(STREAM),))),
    }
    print(f"The share of its speed that the engine keeps; CPU time, best of {ROUNDS}")
    for name, (before, after) in cases.items():
        print(f"{name}: {keeps(before, after):.2f}", flush=True)

    chance, drawn = random.Random(1), []
    for _ in range(RANDOM_RULES):
        rare, other, noisy = *chance.sample(RARE, 2), chance.choice(NOISY)
        condition = chance.choice(
            [rare, f"{noisy} and {rare}", f"{rare} or {other}", f"{noisy} and ({rare} or {other})"]
        )
        settings = chance.choice(SETTINGS)
        drawn.append((keeps(ten, rules := plus(ten, condition, **settings), 1), condition, settings, rules))
    drawn.sort(key=lambda found: found[0])
    print(
        f"{RANDOM_RULES} random rules: the median keeps {drawn[len(drawn) // 2][0]:.2f}. The worst, measured again:"
    )
    for share, text in sorted(
        (keeps(ten, rules), f"{condition} {settings}") for _, condition, settings, rules in drawn[:5]
    ):
        print(f"{share:.2f}  {text}")


if __name__ == "__main__":
    main()
