"""The quick firings equal the engine's, and the quick score equals a count by the definition."""

import random
import re

import numpy as np
import pytest

from cacher.engine import Rules
from data_collection.trigger_rule import build_trigger
from infrastructure.times import EARLIEST, NEVER, SECOND, parse_time
from telemetry.messages import Batch
from telemetry.topics import TopicSettings
from tests.support.effort import EFFORT, scaled
from workbench.tuning.evaluations import Evaluations, is_traceable
from workbench.tuning.scoring import Firings, Label, Score, Scorer
from workbench.tuning.space import Space, Variations
from workbench.tuning.tuning import Replay, Tuner

T0 = parse_time("2026-01-05T10:00:00Z")
VARIABLES = {"x": "/a.x", "y": "/a.y", "z": "/b.z", "shared": "/site.level"}
CONDITIONS = (
    "x > 5",
    "3 >= x",
    "2 < x <= 7",
    "x > 5 and z < 6",
    "x > 7 or not y >= 2",
    "abs(x - 4) > 2",
    "x > z + 1",
    "x - prev(x) > 1",
    "rate(x) < -0.5 or changed(y) and y > 5",
    "x > 4 and shared > 3",
    "default(y, 9) > 5 and age(x) < 3",
    "x / y > 1.5",
    "any(item > 6 for item in [x, y])",
    'mean_over(x, "4s") > 5',
    'max_over(x, "2s") > 7 or count_over(z, "3s") < 1',
    'default(min_over(y, "2s"), 9) > 6',
    "since(x > 7) > 3",
    "x > fleet_mean(x) + 1",
    "fleet_max(y) > 6",
    "y is None or x > 6",
)
ODD_VALUES = (None, "7", "unavailable", "broken", True, 2**60, float("nan"), [1])


def random_rule(choose):
    settings = {"condition": choose.choice(CONDITIONS), "fire": choose.choice(["once", "once", "every"])}
    options = {"cooldown": choose.randint(1, 9), "max_age": choose.randint(1, 5)}
    if settings["fire"] == "once":
        options |= {"clear": choose.choice(CONDITIONS), "clear_hold": choose.randint(1, 5)}
    settings |= {name: value for name, value in options.items() if choose.random() < 0.4}
    if choose.random() < 0.2:
        settings |= {"count": choose.randint(1, 3), "within": choose.randint(1, 8)}
    text = " ".join([settings["condition"], settings.get("clear", "")])
    return build_trigger(
        "k", {name: ref for name, ref in VARIABLES.items() if re.search(rf"\b{name}\b", text)}, **settings
    )


def random_messages(choose):
    """Whole seconds, so that messages, holds and ages often fall on one moment."""
    now, odd = T0, choose.choice([0, 0.1])
    for _ in range(200):
        now += choose.choice([0, 1, 1, 2]) * SECOND
        topic, fields = choose.choice(
            [("/a", "xy"), ("/a", "xy"), ("/a", "x"), ("/b", "z"), ("/site", ["level"])]
        )
        payload = {
            field: choose.choice(ODD_VALUES) if choose.random() < odd else choose.randint(0, 18) / 2
            for field in fields
        }
        device = {} if topic == "/site" else {"device": choose.choice("ppq")}
        yield Batch(topic, [payload | device], [now], [now])


def pairs(firings, devices):
    return sorted((devices[device] or "", time) for device, time in zip(*firings, strict=True))


@pytest.mark.parametrize("seed", range(scaled(3, quick=1)))
def test_the_quick_firings_are_the_engines(seed):
    choose, fired = random.Random(seed), 0
    for _ in range(12):
        delay = choose.choice([0, 0, 2 * SECOND])
        topics = [TopicSettings(name, "device", "none", max_delay=delay) for name in ("/a", "/b")]
        replay = Replay(
            Rules((*topics, TopicSettings("/site", "none", "none"))), list(random_messages(choose))
        )
        start = next(filter(is_traceable, iter(lambda: random_rule(choose), None)))
        evaluations = Evaluations(replay.around, start, replay.items)
        space = Space(Variations(start), evaluations, label_length=10 * SECOND)
        for rule in (start, *(space.rule_at(tuple(map(choose.randrange, space.sizes))) for _ in range(4))):
            devices = list(evaluations.devices)
            expected = pairs(replay.backtest(rule, devices), devices)
            assert pairs(evaluations.firings(rule), devices) == expected, rule
            fired += len(expected)
    assert fired > 100


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_the_score_is_as_defined(seed):
    choose, devices = random.Random(seed), ["p", "q", None]
    for _ in range(200):
        starts = [choose.randrange(40) for _ in range(choose.randint(1, 5))]
        labels = [Label(one, one + choose.randrange(9), choose.choice([*devices, "r"])) for one in starts]
        fired = sorted((choose.randrange(3), choose.randrange(50)) for _ in range(choose.randrange(12)))
        first, end = choose.choice([(EARLIEST, NEVER), (EARLIEST, 20), (20, NEVER)])
        inside = {
            place: [(who, at) for who, at in fired if start <= at <= stop and device in (None, devices[who])]
            for place, (start, stop, device) in enumerate(labels)
        }
        own = [place for place, label in enumerate(labels) if first <= label.start < end]
        waits = [min(at for _, at in inside[place]) - starts[place] for place in own if inside[place]]
        false = sum(
            first <= one[1] < end and not any(one in hits for hits in inside.values()) for one in fired
        )
        score = Scorer(labels, devices, first, end).score(
            Firings(*np.array(fired, np.int64).reshape(-1, 2).T)
        )
        assert score == Score(
            len(waits), len(own) - len(waits), false, sum(waits) // len(waits) if waits else None
        )


def test_a_trigger_that_cannot_be_traced_is_searched_by_the_engine():
    """Only the wait that begins with 7 is both unanswered and inside the label."""
    times = [T0 + second * SECOND for second in range(0, 80, 10)]
    batch = Batch("/a", [{"x": x} for x in (0, 3, 3, 0, 7, 7, 0, 0)], times, times)
    rule = build_trigger("k", {"x": "/a.x"}, condition="x > 9", expect="x == 0", within="15s")
    tuning = Tuner(Replay(Rules(), [batch]), Variations(rule), [Label(times[4], times[6])]).run()
    best = tuning.candidates[0]
    assert (best.score.mistakes, best.settings["condition"], best.rule.hold) == ((0, 0), "x > 5", 0)
