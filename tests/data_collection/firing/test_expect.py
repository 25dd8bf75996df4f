import random

import pytest

from data_collection.firing import expect
from data_collection.pitfalls import pitfalls_of
from infrastructure.times import SECOND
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


def test_answers_that_overtake_their_commands_count_once():
    bench = unanswered(match=["sent", "answered"])
    for number in (1, 2):
        bench.send(10, "/n", command=number)
    for second, number in [(10.25, 1), (10.25, 2), (10.25, 3), (10.5, 2), (20, 1)]:
        bench.send(second, command=number)
    bench.wait(100)
    assert [(one.values["sent"], one.start / SECOND) for one in bench.effects.opened] == [
        (3, 10.25),
        (2, 10.5),
        (1, 20),
    ]


def test_a_command_that_is_sent_again_after_its_answer_needs_another():
    bench = unanswered(match=["sent", "answered"])
    for second, topic in [(0, "/m"), (0.25, "/n"), (0.5, "/m")]:
        bench.send(second, topic, command="arm")
    bench.wait(100)
    assert bench.events == [("a", 0.5, 5.5, None)]


def test_a_command_out_of_order_is_waited_for_but_a_copy_of_an_answered_one_is_not():
    bench, start = unanswered(match=["sent", "answered"]), 1_800_000_000
    for topic, sent, number in [("/m", 0, 1), ("/n", 1, 1), ("/m", 3, 3), ("/m", 2, 2), ("/m", 0, 1)]:
        bench.send(start + 3, topic, ts=start + sent, command=number)
    bench.wait(start + 100)
    assert [fired - start for _, _, fired, _ in bench.events] == [7, 8]
