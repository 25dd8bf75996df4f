import random

import pytest

from data_collection.firing import expect
from data_collection.pitfalls import pitfalls_of
from tests.data_collection.firing.bench import Bench, trigger
from tests.support.effort import EFFORT


def unanswered(**settings):
    variables = {"sent": "/m.command", "answered": "/n.command"}
    rule = {"condition": "sent is not None", "expect": "answered is not None", "within": "5s"}
    return Bench(trigger(variables=variables, **rule | settings))


@pytest.mark.parametrize("seed", range(5 * EFFORT))
def test_exactly_the_commands_without_a_timely_answer_fire(seed):
    chance, bench = random.Random(seed), unanswered(match=["sent", "answered"])
    commands = [(n / 2, chance.choice("ab"), chance.choice([0.25, 3.25, 4.75, 5.25, 40])) for n in range(80)]
    messages = [(at, "/m", device, n) for n, (at, device, _) in enumerate(commands)]
    messages += [(at + delay, "/n", device, str(n)) for n, (at, device, delay) in enumerate(commands)]
    for at, topic, device, number in sorted(messages, key=lambda message: message[0]):
        bench.send(at, topic, id=device, command=number)
    bench.wait(1000)
    assert bench.events == [(device, at, at + 5, None) for at, device, delay in commands if delay > 5]


def test_an_event_has_the_values_from_when_its_wait_began():
    bench = unanswered(match=["sent", "answered"])
    bench.send(0, command="first")
    bench.send(1, command="second")
    bench.send(2, "/n", command="second")
    bench.wait(100)
    assert [event.values["sent"] for event in bench.effects.opened] == ["first"]


def test_without_match_there_is_one_wait_at_a_time():
    bench = unanswered()
    for second in (0, 1, 2, 6):
        bench.send(second, command=second)
    bench.send(7, "/n", command="any")
    bench.wait(100)
    assert bench.events == [("a", 0, 5, None)]


def test_waits_past_the_limit_are_counted_as_errors(monkeypatch):
    monkeypatch.setattr(expect, "MAX_WAITS", 2)
    bench = unanswered(match=["sent", "answered"])
    for number in range(5):
        bench.send(0, command=number)
    bench.wait(100)
    assert len(bench.events) == 2
    assert bench.effects.health["hot"].unknown[expect.TOO_MANY_WAITS.reason] == 3


def test_bits_between_comparisons_are_a_pitfall_in_expect_too():
    rule = trigger(expect="t > 1 & t < 5", within="5s")
    assert [pitfall.path[0] for pitfall in pitfalls_of(rule)] == ["expect"]
