import random
import re

import pytest

from infrastructure.times import HOUR, MINUTE, SECOND, parse_time
from workbench.charts import Chart, Lane, Marker, Panel, Shade, Signal, Threshold
from workbench.charts.axes import TimeAxis, ValueAxis

T0 = parse_time("2026-01-05T10:00:00Z")


def kept(signal):
    return [point for stretch in signal.stretches() for point in stretch]


@pytest.mark.parametrize("seed", range(3))
def test_thinning_keeps_the_spikes_in_whatever_order_they_come(seed):
    chance = random.Random(seed)
    points = [(T0 + n * SECOND, chance.random()) for n in range(8000)]
    spikes = {(T0 + 1234 * SECOND + 1, 50), (T0 + 6001 * SECOND + 1, -50)}
    points += spikes
    chance.shuffle(points)
    signal = Signal("x", points)
    assert spikes <= set(kept(signal))
    assert len(kept(signal)) <= 2400
    assert len(signal.stretches()) == 1


def test_thinning_keeps_a_brief_state():
    signal = Signal("mode", [(T0 + n * SECOND, "fault" if n == 3003 else "ok") for n in range(8000)])
    assert (T0 + 3003 * SECOND, "fault") in kept(signal)


def test_a_pause_and_a_null_each_break_the_line():
    points = [(T0 + n * SECOND + (HOUR if n > 60 else 0), None if n == 20 else n) for n in range(100)]
    (path,) = re.findall(r'tg-line tg-c0" d="([^"]*)"', str(Chart([Panel([Signal("x", points)])])))
    assert path.count("M") == 3


def test_markup_stays_text():
    evil = '"><img src=x>'
    signals = [Signal(evil, [(T0, 1), (T0 + HOUR, 2)]), Signal(evil, [(T0, evil), (T0 + HOUR, evil)])]
    shades, markers = [Shade(T0, None, evil, url=evil)], [Marker(T0, evil)]
    lanes = [Lane(evil, shades, markers, evil)]
    html = str(Chart([Panel(signals, [Threshold(1, evil)])], shades=shades, markers=markers, lanes=lanes))
    assert "<img" not in html
    assert "&lt;img src=x&gt;" in html


@pytest.mark.parametrize(
    "values", [[0], [5, 5], [1e-320, 0], [1e299, -1e299], [10**400, 1], [2**64, 2**64 + 1]]
)
def test_any_numbers_can_be_drawn(values):
    html = str(Chart([Panel([Signal("x", [(T0 + n, value) for n, value in enumerate(values)])])]))
    assert "tg-line" in html
    assert not re.search(r"\b(nan|inf)\b", html)


def test_nothing_to_draw_is_said_in_words():
    assert "No values in this time." in str(Chart([Panel([Signal("x")])], T0, T0 + HOUR))


def test_ticks_are_round():
    assert [label for _, label in ValueAxis(412.7, 2028.5).ticks()] == ["500", "1000", "1500", "2000"]
    assert [label for _, label in ValueAxis(0, 31_000).ticks()] == ["0", "10k", "20k", "30k"]
    ticks = TimeAxis(T0 + MINUTE, T0 + 44 * MINUTE).ticks()
    assert [label for _, label in ticks] == ["10:10", "10:20", "10:30", "10:40"]
