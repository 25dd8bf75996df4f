"""Sliding windows against pandas and Reelay, on irregular times with gaps."""

import math
import random
from itertools import accumulate

import numpy as np
import pandas as pd
import pytest
import reelay

from cacher.engine import Engine, Rules
from data_collection.firing import sliding
from data_collection.pitfalls import pitfalls_of
from infrastructure.times import SECOND
from telemetry.expressions import Unknown
from telemetry.messages import Batch
from tests.data_collection.firing.bench import TOPICS, Bench, trigger
from tests.support.effort import EFFORT

START = 1_767_225_600
SEEDS = range(3 * EFFORT)
IN_PANDAS = {
    "mean_over": lambda window: window.mean(),
    "min_over": lambda window: window.min(),
    "max_over": lambda window: window.max(),
    "sum_over": lambda window: window.sum(),
    "median_over": lambda window: window.median(),
    "stddev_over": lambda window: window.apply(lambda one: one.std(ddof=1) if len(one) > 1 else math.nan),
    "count_over": lambda window: window.count(),
    "slope_over": lambda window: window.apply(
        lambda one: (
            np.polyfit((one.index - one.index[0]).total_seconds(), one, 1)[0] if len(one) > 1 else math.nan
        )
    ),
}


def irregular(chance, steps=(0.125, 0.25, 0.5, 1, 1, 2, 3, 10, 25)):
    return list(accumulate(chance.choice(steps) for _ in range(120)))


def values_of(call, seconds, samples):
    """What the call gave at each message. None is unknown."""
    trace, rule = [], trigger(condition=f"{call} == 1")
    engine = Engine(Rules(topics=TOPICS, triggers=(rule,)), trace=trace)
    found = []
    for second, sample in zip(seconds, samples, strict=True):
        engine.feed(Batch("/m", [{"id": "a", "t": sample}], START * SECOND + round(second * SECOND)))
        [name] = (name for name, one in rule.condition.all_inputs.items() if one.function in sliding.WINDOWS)
        found.append(None if isinstance(value := trace[-1].values[name], Unknown) else value)
    return found


@pytest.mark.parametrize("function", IN_PANDAS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_window_equals_pandas(function, seed):
    chance = random.Random(seed)
    seconds, length, offset = irregular(chance), chance.choice([2, 10, 30]), chance.choice([0, 1e6])
    samples = [offset + chance.choice([chance.randint(-3, 3), chance.gauss(0, 50)]) for _ in seconds]
    rolled = IN_PANDAS[function](pd.Series(samples, pd.to_datetime(seconds, unit="s")).rolling(f"{length}s"))
    expected = [
        None
        if second - seconds[0] < length or math.isnan(value)
        else pytest.approx(value, rel=1e-9, abs=1e-6)
        for second, value in zip(seconds, rolled, strict=True)
    ]
    assert values_of(f'{function}(t, "{length}s")', seconds, samples) == expected


@pytest.mark.parametrize(
    ("function", "pattern"), [("ever", "once[0:%d]{yes}"), ("always", "historically[0:%d](not {no})")]
)
@pytest.mark.parametrize("seed", SEEDS)
def test_ever_and_always_equal_reelay(function, pattern, seed):
    chance = random.Random(seed)
    seconds, length = irregular(chance, (1, 1, 1, 2, 3, 12)), chance.choice([2, 5, 10])
    said = {second: (chance.random() < 0.2) == (function == "ever") for second in seconds}
    monitor = reelay.discrete_timed_monitor(pattern=pattern % (length - 1), condense=False)
    ticks = [
        monitor.update({"yes": said.get(second) is True, "no": said.get(second) is False})["value"]
        for second in range(seconds[-1] + 1)
    ]
    expected = [
        ticks[second] if second - seconds[0] >= length or ticks[second] == (function == "ever") else None
        for second in seconds
    ]
    assert values_of(f'{function}(t, "{length}s")', seconds, said.values()) == expected
    assert {True, False} <= set(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_time_true_equals_a_count_of_ticks(seed):
    chance = random.Random(seed)
    seconds = irregular(chance, (1, 1, 2, 3, 12))
    samples = [chance.random() < 0.5 for _ in seconds]
    ticks = pd.Series(samples, seconds).reindex(range(seconds[-1] + 1)).ffill()
    expected = [
        ticks.iloc[second - 10 : second].sum() if second - seconds[0] >= 10 else None for second in seconds
    ]
    assert values_of('time_true(t, "10s")', seconds, samples) == pytest.approx(expected)


def test_an_increase_survives_a_reset_and_ignores_jitter():
    counter = [100, 101, 104, 103.5, 104.5, 2, 5]
    assert values_of('increase_over(t, "5s")', range(7), counter) == [None] * 5 + [6.5, 8.5]


def test_a_sum_keeps_no_trace_of_a_huge_sample():
    assert values_of('sum_over(t, "2s")', range(5), [1, 1e30, 0.25, 0.5, 0.125])[3:] == [0.75, 0.625]


def test_a_door_that_reports_only_changes_starts_and_ends_an_event_by_timer():
    bench = Bench(trigger(condition='time_true(t, "60s") > 20'))
    for second, is_open in [(0, False), (100, True), (130, False)]:
        bench.send(second, t=is_open)
    bench.wait(1000)
    assert bench.events == [("a", 120, 120, 170)]


def test_since_crosses_its_limit_by_timer():
    bench = Bench(trigger(condition="since(t > 0) > 30"))
    for second, value in [(0, 0), (50, 1), (60, 0), (100, 1)]:
        bench.send(second, t=value)
    assert bench.events == [("a", 80, 80, 100)]


@pytest.mark.parametrize("condition", ["since(t < 1) > 120", 'time_true(t > 0, "180s") > 60'])
def test_a_message_at_the_very_crossing_does_not_split_the_event(condition):
    bench = Bench(trigger(condition=condition))
    for second in range(0, 900, 60):
        bench.send(second, t=int(second > 300))
    assert bench.events == [("a", 420, 420, None)]


def test_a_rate_that_drops_to_nothing_fires_without_a_message():
    bench = Bench(trigger(condition='count_over(t, "5s") < 3'))
    for second in range(10):
        bench.send(second, t="text")
    bench.wait(100)
    assert bench.events == [("a", 14, 14, None)]


def test_a_window_past_its_limit_is_an_error_and_no_event(monkeypatch):
    monkeypatch.setattr(sliding, "MAX_SAMPLES", 5)
    bench = Bench(trigger(condition='mean_over(t, "10s") > 90'))
    for second in range(30):
        bench.send(second, t=95)
    assert bench.events == []
    assert any("samples. Shorten it" in reason for reason in bench.effects.health["hot"].unknown)


@pytest.mark.parametrize(
    "condition", ["since(t > 0) > 60", 'count_over(t, "1m") < 1', 'increase_over(t, "1m") == 0']
)
def test_a_device_that_reports_at_exactly_the_limit_is_overdue_only_when_it_stops(condition):
    bench = Bench(trigger(condition=condition))
    for second in range(60, 660, 60):
        bench.send(second, t=second)
    bench.wait(1000)
    assert bench.events == [("a", 660, 660, None)]


def test_a_door_that_shuts_at_exactly_the_limit_makes_no_event():
    bench = Bench(trigger(condition='time_true(t, "60s") > 20'))
    for second, is_open in [(0, False), (100, True), (120, False)]:
        bench.send(second, t=is_open)
    bench.wait(1000)
    assert bench.events == []


@pytest.mark.parametrize(("length", "seconds", "events"), [(5, 10, []), (1, 40, [("a", 1, 31, None)])])
def test_max_age_cancels_a_hold_whose_window_has_emptied(length, seconds, events):
    bench = Bench(trigger(condition=f'mean_over(t, "{length}s") > 90', hold="30s", max_age="2s"))
    for second in range(seconds):
        bench.send(second, t=95)
    bench.wait(1000)
    assert bench.events == events


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ('count_over(t > 90, "1m") > 3', "write sum_over()"),
        ('time_true(t, "1h") > "10m"', "Write 600."),
        ('"90s" < age(t)', "Write 90."),
        ('max(t, "10s") > 90', "write max_over()"),
    ],
)
def test_a_rule_that_does_not_mean_what_it_seems_to_is_a_pitfall(condition, advice):
    [pitfall] = pitfalls_of(trigger(condition=condition))
    assert advice in pitfall.message


def test_a_delayed_sample_sets_the_timer_of_a_window_that_had_emptied():
    bench = Bench(trigger(condition='count_over(t, "2s") < 2', fire="every"))
    for received, sent in [(0, 0), (1, 1), (2, 2), (6, 3)]:
        bench.send(START + received, ts=START + sent, t=1)
    bench.wait(START + 100)
    assert [fired - START for _, _, fired, _ in bench.events] == [4, 5]
