"""Bad clocks and bad values that are no fault of what is watched."""

import pytest

from cacher.engine import Rules
from data_collection.pitfalls import pitfalls_of
from infrastructure.times import HOUR, SECOND
from tests.cacher.test_equivalence import Run
from tests.data_collection.firing.bench import TOPICS, Bench, trigger
from tests.data_collection.firing.test_expect import unanswered

START = 1_800_000_000
STEADY = [
    'count_over(t, "5s") < 4',
    'count_over(t, "2m") < 100',
    'increase_over(t, "10s") < 5',
    "since(t > 0) > 5",
]


@pytest.mark.parametrize("condition", [*STEADY, 'default(mean_over(t, "5s"), 0) == 0 and t > 9'])
@pytest.mark.parametrize("back", [3600, START])
def test_a_clock_that_is_set_back_leaves_no_hole_in_a_window(condition, back):
    run = Run(Rules(topics=TOPICS, triggers=(trigger(condition=condition),)))
    for second in range(400):
        now = START + second
        run.feed([(now * SECOND, "/m", {"id": "a", "ts": now - back * (second >= 150), "t": second + 1})])
        if second in (170, 220):
            run.restart()
    run.commit()
    assert run.lists["opened"] == []
    run.engine.advance((START + 1000) * SECOND)
    assert len(run.outcome()["opened"]) == 1


@pytest.mark.parametrize("given", [{"condition": STEADY[0]}, {"condition": "t > 290", "hold": "5m"}])
def test_a_boot_on_an_old_time_that_is_then_set_right_fires_nothing(given):
    bench = Bench(trigger(**given))
    for second in range(400):
        bench.send(START + second, ts=START + second - 3600 * (150 <= second < 300), t=second)
    assert bench.events == []


def test_a_late_message_only_puts_off_the_finding_of_a_stop_and_is_no_sample():
    bench = Bench(trigger(condition='count_over(t, "5s") < 4'))
    for second in range(100, 110):
        bench.send(second, ts=second, t=1)
    bench.send(111, ts=50, t=1)
    bench.wait(200)
    assert bench.events == [("a", 116, 116, None)]


@pytest.mark.parametrize("lag", [-60, -6, 6, 60, 7200])
@pytest.mark.parametrize("given", [{}, {"match": ["sent", "answered"]}])
def test_only_the_unanswered_command_fires_however_far_the_clocks_are_apart(lag, given):
    bench = unanswered(**given)
    for number, delay in enumerate([0.5, 4.5, 4.5, 5.5, 3, *[-0.5] * bool(given)]):
        sent = START + 8 * number
        both = [(sent, "/m", max(lag, 0)), (sent + delay, "/n", max(-lag, 0))]
        for now, topic, behind in sorted(both):
            bench.send(now, topic, ts=now - behind, command=number)
    bench.wait(START + 1000)
    assert [event.values["sent"] for event in bench.effects.opened] == [3]


def test_in_a_buffer_the_times_decide_whether_an_answer_was_slow():
    bench = unanswered(match=["sent", "answered"])
    for number, delay in enumerate([1, 6, 4, 9]):
        for topic, time in [("/m", 0), ("/n", delay)]:
            bench.send(START + 1000, topic, ts=START + 20 * number + time, command=number)
    assert [event.values["sent"] for event in bench.effects.opened] == [1, 3]


@pytest.mark.parametrize("condition", ["fleet_count(t > 90) >= 2", "fleet_max(t) > 96", "fleet_mean(t) > 96"])
@pytest.mark.parametrize("null", [None, "unavailable"])
def test_a_null_splits_no_event_of_the_fleet(condition, null):
    run = Run(Rules(topics=TOPICS, triggers=(trigger(condition=condition, fire="once"),)))
    for second, (device, value) in enumerate(
        [("a", 95), ("b", 99), ("b", null), ("b", null), ("a", 95), ("b", 5)]
    ):
        run.feed([(second * SECOND, "/m", {"id": device, "t": value})])
        run.restart()
    outcome = run.outcome()
    assert (len(outcome["opened"]), [end["end"] for end in outcome["ended"]]) == (1, [5 * SECOND])


def test_with_no_max_age_a_value_stands_for_a_day_of_nulls():
    run = Run(Rules(topics=TOPICS, triggers=(trigger(condition="fleet_count(t > 90) >= 1", fire="once"),)))
    for hour in range(0, 40, 5):
        run.feed([(hour * HOUR, "/m", {"id": "a", "t": None if hour else 95})])
    assert [end["end"] for end in run.outcome()["ended"]] == [25 * HOUR]


def test_a_device_that_sends_only_nulls_drops_out_after_max_age():
    bench = Bench(trigger(condition="fleet_count(t > 90) >= 1", fire="once", max_age="10s"))
    for second in range(0, 30, 3):
        bench.send(second, t=None if second else 95)
    assert bench.events == [(None, 0, 0, pytest.approx(10))]


@pytest.mark.parametrize(
    "condition", ['mean_over(t, "2s") > 1', 'max_over(t * 2, "2s") > 1', 'ever(t > 1, "2s")']
)
def test_a_window_over_words_says_that_it_needs_numbers(condition):
    bench = Bench(trigger(condition=condition))
    for second in range(5):
        bench.send(second, t="warm")
        bench.send(second, id="b", t=None)
    health = bench.effects.health["hot"]
    assert (health.errors, health.last_error.endswith("it needs numbers")) == (5, True)
    for second in range(5, 10):
        bench.send(second, t="7")
    assert len(bench.events) == 1


@pytest.mark.parametrize(
    ("comparison", "is_refused"),
    [
        *((one, True) for one in ("{} > 600", "{} > 60", "600 < {}", "{} == 61", "{} < 61", "{} <= 60")),
        *((one, False) for one in ("{} >= 60", "{} < 60", "60 > {}", "{} == 60", "{} > 59")),
    ],
)
def test_a_time_true_that_cannot_cross_its_limit_is_refused(comparison, is_refused):
    found = pitfalls_of(trigger(condition=comparison.format('time_true(t > 1, "1m")')))
    assert ["at most its length, 60 s" in one.message for one in found] == [True] * is_refused
