import html
import json
import random
import re
from itertools import accumulate

import pytest

from infrastructure.times import HOUR, MINUTE, SECOND, parse_time
from workbench.charts import Chart, Lane, Marker, Panel, Shade, Signal, Threshold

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
    (sent,) = re.findall('data-panel="([^"]*)"', str(Chart([Panel([Signal("x", points)])])))
    (line,) = json.loads(html.unescape(sent))["signals"]
    assert line["values"] == [*range(20), None, *range(21, 61), None, *range(61, 100), None]
    assert line["times"][:2] == [0, 1000]


def test_a_device_that_logs_only_on_change_has_one_line():
    times = accumulate([SECOND, SECOND, SECOND, SECOND, 30 * SECOND] * 20, initial=T0)
    assert len(Signal("x", ((time, 1) for time in times)).stretches()) == 1


def test_markup_stays_text():
    evil = '"><img src=x>'
    signals = [Signal(evil, [(T0, 1), (T0 + HOUR, 2)]), Signal(evil, [(T0, evil), (T0 + HOUR, evil)])]
    shades, markers = [Shade(T0, None, evil, url=evil)], [Marker(T0, evil)]
    lanes = [Lane(evil, shades, markers, evil)]
    page = str(Chart([Panel(signals, [Threshold(1, evil)], evil)], None, None, shades, markers, lanes))
    assert "<img" not in page
    assert "&lt;img src=x&gt;" in page


def test_nothing_to_draw_is_said_in_words():
    assert "No values in this time." in str(Chart([Panel([Signal("x")])], T0, T0 + HOUR))


def test_points_that_were_thinned_have_no_gaps_of_that_making():
    offsets = (0, 1, 2, 59)
    points = [(T0 + n * MINUTE + at * SECOND + HOUR * (n > 9), at) for n in range(20) for at in offsets]
    assert len(Signal("x", points, thinned_to=MINUTE).stretches()) == 2
