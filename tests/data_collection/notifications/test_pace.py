from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from data_collection.notifications.pace import AT_ONCE, Pace

INTERVAL = 60


def dues(moments):
    paces = accumulate(moments, lambda pace, now: pace.with_more(now, INTERVAL), initial=Pace())
    return [pace.due for pace in paces][1:]


def test_three_go_at_once_then_one_for_each_interval_until_it_is_quiet():
    assert dues([0, 1, 2, 3, 59, 61, 500, 501]) == [0, 1, 2, 60, 60, 120, 500, 501]


def test_a_clock_that_is_set_back_holds_nothing_for_long():
    assert dues([9000, 9000, 9000, 9000, 100])[-1] == 100 + INTERVAL


@given(st.lists(st.integers(1, 100), min_size=1))
def test_no_event_waits_longer_than_the_interval_and_messages_stay_few(gaps):
    moments = list(accumulate(gaps))
    found = dues(moments)
    assert all(now <= due <= now + INTERVAL for now, due in zip(moments, found, strict=True))
    assert len(set(found)) <= AT_ONCE + (found[-1] - found[0]) // INTERVAL


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 3)), min_size=1))
def test_grave_events_that_go_at_once_do_not_undo_the_pace(steps):
    pace, now, waiting, sent = Pace(), 0, None, 0
    for gap, gravest in steps:
        now += gap
        sent += waiting is not None and waiting <= now
        pace = pace.with_more(now, INTERVAL, gravest)
        assert now <= pace.due <= now + INTERVAL
        waiting = pace.due
    assert sent <= AT_ONCE + 4 * (1 + now // INTERVAL)
