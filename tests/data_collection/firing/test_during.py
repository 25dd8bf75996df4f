import random

import pytest

from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.schedules import ScheduleTimes
from tests.data_collection.firing.bench import Bench, trigger
from tests.support.effort import EFFORT

MONDAY, HOUR, DAY = 1_767_571_200, 3600, 86400
OFFICE = (ScheduleTimes("office", "UTC", ("Mon-Fri 08:00-17:00",)),)
HOT = 't > 90 and during("office")'


def office(condition=HOT, **settings):
    return Bench(trigger(condition=condition, **settings), schedules=OFFICE)


def hours(bench):
    return [(one[0], *(time and (time - MONDAY) / HOUR for time in one[2:])) for one in bench.events]


def test_an_event_starts_and_ends_at_the_borders_with_no_message():
    bench = office()
    bench.send(MONDAY, t=95)
    bench.send(MONDAY, id="cool", t=5)
    bench.wait(MONDAY + DAY + 9 * HOUR)
    assert hours(bench) == [("a", 8, 17), ("a", 32, None)]


@pytest.mark.parametrize("seed", range(4 * EFFORT))
def test_the_events_are_where_the_value_and_the_schedule_overlap(seed):
    chance, bench, expected, is_hot = random.Random(seed), office(), [], False
    for hour in range(200):
        if chance.random() < 0.2:
            is_hot = chance.random() < 0.6
            bench.send(MONDAY + hour * HOUR + seed % 2 * 3 * HOUR, ts=MONDAY + hour * HOUR, t=95 * is_hot)
        holds, is_open = (
            is_hot and hour // 24 % 7 < 5 and 8 <= hour % 24 < 17,
            expected and not expected[-1][2],
        )
        if holds and not is_open:
            expected.append(("a", hour, None))
        elif is_open and not holds:
            expected[-1] = *expected[-1][:2], hour
    bench.wait(MONDAY + 199 * HOUR + seed % 2 * 3 * HOUR + 1)
    assert hours(bench) == expected


def test_a_message_that_a_border_overtook_repeats_nothing():
    bench = office()
    bench.send(MONDAY + 7 * HOUR, ts=MONDAY + 7 * HOUR, t=95)
    for border in (8 * HOUR, 17 * HOUR):
        bench.send(MONDAY + border - 9, ts=MONDAY + border - 9, t=95)
        bench.send(MONDAY + border + 2, ts=MONDAY + border - 1, t=95)
    bench.wait(MONDAY + DAY)
    assert hours(bench) == [("a", 8, 17)]


def test_a_buffer_is_judged_by_its_own_times():
    bench = office()
    bench.send(MONDAY, ts=MONDAY, t=5)
    for hour, value in [(3, 95), (10, 5), (20, 95), (21, 5)]:
        bench.send(MONDAY + 36 * HOUR, ts=MONDAY + hour * HOUR, t=value)
    assert hours(bench) == [("a", 8, 10)]


def test_neither_a_new_trigger_nor_a_clock_that_is_set_replays_the_past():
    bench = Bench(trigger(condition="t < 0"))
    bench.send(MONDAY, t=95)
    bench.send(MONDAY + 2 * DAY, id="b", ts=5, t=5)
    bench.configure(trigger(condition=HOT), schedules=OFFICE)
    bench.send(MONDAY + 2 * DAY + 1, id="b", ts=6, t=95)
    bench.send(MONDAY + 2 * DAY + 2, id="b", ts=MONDAY + 2 * DAY + 2, t=95)
    bench.wait(MONDAY + 3 * DAY)
    assert hours(bench) == [("a", 56, 65), ("b", 56, 65)]


def test_an_edited_schedule_applies_at_once():
    bench = office()
    bench.send(MONDAY + 9 * HOUR, t=95)
    bench.wait(MONDAY + 10 * HOUR)
    bench.configure(trigger(condition=HOT), schedules=(ScheduleTimes("office", "UTC", ("12:00-13:00",)),))
    bench.wait(MONDAY + DAY)
    assert hours(bench) == [("a", 9, 10), ("a", 12, 13)]
    assert [end.reason for end in bench.effects.ended] == ["trigger_changed", "cleared"]


def test_every_fires_only_at_messages():
    bench = office(fire="every")
    for hour in (7, 9, 18):
        bench.send(MONDAY + hour * HOUR, t=95)
    bench.wait(MONDAY + 3 * DAY)
    assert hours(bench) == [("a", 9, None)]


def test_a_device_that_fell_silent_at_night_is_reported_in_the_morning():
    bench = office('during("office")', silence="10m")
    bench.send(MONDAY + HOUR, t=1)
    bench.send(MONDAY + 18 * HOUR, t=1)
    assert hours(bench) == [("a", 8, 18)]
    assert bench.effects.opened[0].start == (MONDAY + HOUR) * SECOND


def test_a_fleet_is_judged_at_the_borders():
    bench = office('fleet_count(t > 90) >= 2 and during("office")')
    for device in "ab":
        bench.send(MONDAY, id=device, t=95)
    bench.wait(MONDAY + DAY)
    assert hours(bench) == [(None, 8, 17)]


@pytest.mark.parametrize(
    ("condition", "said"),
    [("during(t)", "name in quotes"), ('fleet_count(t and during("a")) > 1', "Put it outside")],
)
def test_mistakes(condition, said):
    with pytest.raises(InputError, match=said):
        trigger(condition=condition)
