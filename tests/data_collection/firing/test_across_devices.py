import math
import random
from statistics import fmean

import pytest

from cacher.engine import Engine, Rules
from data_collection.firing.fleet import FLEET
from infrastructure.times import SECOND
from telemetry.devices import DeviceSettings
from telemetry.expressions import Unknown
from telemetry.messages import Batch
from telemetry.zones import EARTH_RADIUS
from tests.data_collection.firing.bench import TOPICS, Bench, trigger
from tests.support.effort import scaled

PLACE = {"x": "/m.x", "y": "/m.y"}


def haversine(one, other):
    (a, b), (c, d) = map(math.radians, one), map(math.radians, other)
    half = math.sin((c - a) / 2) ** 2 + math.cos(a) * math.cos(c) * math.sin((d - b) / 2) ** 2
    return 2 * EARTH_RADIUS * math.asin(math.sqrt(half))


BY_HAND = {
    "fleet_count(x > 0)": lambda own, others: sum(x > 0 for x, _ in [own, *others]),
    "fleet_mean(x)": lambda own, others: fmean(x for x, _ in [own, *others]),
    "fleet_min(x)": lambda own, others: min(x for x, _ in [own, *others]),
    "fleet_max(x)": lambda own, others: max(x for x, _ in [own, *others]),
    "nearest(x, y)": lambda own, others: min((math.dist(own, one) for one in others), default=None),
    "nearest_on_earth(x, y)": lambda own, others: min((haversine(own, one) for one in others), default=None),
}


@pytest.mark.parametrize("call", BY_HAND)
@pytest.mark.parametrize("seed", range(scaled(2, quick=1)))
def test_a_function_equals_a_look_at_every_fresh_device(call, seed):
    chance, trace, last = random.Random(seed), [], {}
    rule = trigger(condition=f"{call} > x + y", variables=PLACE, max_age="40s")
    [name] = (name for name, one in rule.condition.all_inputs.items() if one.function in FLEET)
    engine = Engine(Rules(topics=TOPICS, triggers=(rule,)), trace=trace)
    for second in range(1, 300):
        device = f"r{chance.randrange(60)}"
        own = chance.choice([(chance.uniform(-89, 89), chance.uniform(-180, 180)), (chance.randrange(3), 0)])
        last[device] = second, own
        engine.feed(Batch("/m", [{"id": device, "x": own[0], "y": own[1]}], second * SECOND))
        others = [place for other, (at, place) in last.items() if other != device and second - at <= 40]
        found = trace[-1].values[name]
        assert (None if isinstance(found, Unknown) else found) == pytest.approx(BY_HAND[call](own, others))


def test_an_event_names_the_nearest_device():
    bench = Bench(trigger(condition="nearest(x, y) < 2", variables=PLACE, fire="once"))
    for second, (device, x) in enumerate([("a", 0), ("b", 10), ("c", 9)]):
        bench.send(second, id=device, x=x, y=0)
    [event] = bench.effects.opened
    assert (event.device, event.values["nearest"]) == ("c", "b")


def test_each_group_has_one_event_under_its_own_name():
    sites = {"a": "north", "b": "north", "c": "south", "d": "north"}
    devices = tuple(DeviceSettings(name, {"site": site}) for name, site in sites.items())
    bench = Bench(trigger(condition="fleet_count(t > 90) >= 2", per="site", fire="once"), devices=devices)
    for second, (device, value) in enumerate(
        [("a", 95), ("c", 95), ("b", 95), ("d", 95), ("a", 5), ("b", 5)]
    ):
        bench.send(second, id=device, t=value)
    assert bench.events == [("north", 2, 2, 5)]


START = 1_800_000_000


def two_hot(**settings):
    return Bench(trigger(condition="fleet_count(t > 90) >= 2", fire="once", **settings))


def test_a_device_whose_clock_is_hours_behind_counts_until_it_falls_silent():
    bench = two_hot(max_age="60s")
    for now in range(START, START + 300, 10):
        bench.send(now, id="a", ts=now, t=95)
        if now <= START + 100:
            bench.send(now, id="b", ts=now - 7200, t=95)
    assert bench.events == [(None, START, START, pytest.approx(START + 160, abs=1e-3))]


def test_a_count_falls_by_timer_when_all_are_silent_but_a_mean_is_not_judged_then():
    few, hot = "fleet_count(t > 0) < 1", "fleet_mean(t) > 90"
    bench = Bench(*(trigger(text[6:10], text, fire="once", max_age="60s") for text in (few, hot)))
    bench.send(0, id="a", t=5)
    bench.send(10, id="b", t=95)
    bench.wait(1000)
    assert bench.events == [(None, pytest.approx(70), pytest.approx(70), None)]


@pytest.mark.parametrize("condition", ["nearest(x, y) < 2", "fleet_max(x) - fleet_min(x) > 0.5"])
def test_a_hold_that_rests_on_a_silent_device_is_cancelled(condition):
    bench = Bench(trigger(condition=condition, variables=PLACE, hold="70s", max_age="60s"))
    for second, device, x in [(0, "a", 0), (1, "b", 1), (50, "b", 1)]:
        bench.send(second, id=device, x=x, y=0)
    bench.wait(1000)
    assert bench.events == []


def test_the_fleets_clock_runs_on_when_every_device_is_set_back():
    bench = two_hot(hold="30s")
    for second in range(0, 300, 10):
        for device in "ab":
            sent = START + second - 3600 * (second > 100)
            bench.send(START + second, id=device, ts=sent, t=95 * (second >= 200))
    assert bench.events == [(None, START + 200, START + 230, None)]


def test_a_fleet_in_which_no_device_has_the_attribute_says_so():
    bench = Bench(trigger(condition="t > fleet_mean(t)", per="site"))
    bench.send(0, t=1)
    assert "lacks the attribute" in str(bench.effects.health["hot"].unknown)
