from dataclasses import replace

import pytest

from infrastructure.errors import InputError
from infrastructure.times import HOUR, SECOND
from streams.effects import Correction
from streams.windows import calculation, open_groups
from telemetry.messages import Origin, OutageMark
from tests.streams.windows.driver import Driver, batches, brief, message, point, stream

A, B = {"host": "a"}, {"host": "b"}
SUM = 'sum(v) AS v FROM "/m" GROUP BY time(1m)'
BY_HOST = f"{SUM}, host"


def test_an_idle_group_closes_on_its_own_clock():
    run = Driver(stream(f"{BY_HOST} DELAY 20s"))
    run.feed(point(1000, 10, A, v=1), point(1000, 50, B, v=2))
    assert run.advance(1029.9) == []
    assert run.advance(1030) == [(0, "b", {"v": 2})]
    assert run.advance(1069.9) == []
    assert run.advance(1070) == [(0, "a", {"v": 1})]


def test_a_window_that_falls_due_within_a_batch_closes_in_its_place():
    windows = Driver(stream(f"{SUM} DELAY 0s")).windows
    stop, [row] = windows.take(*batches(message(10, 10, v=1), message(59, 20, v=2), message(120, 21, v=4)), 0)
    assert (stop, row.position, row.received, row.fields) == (3, 2, 99 * SECOND, {"v": 3})


def test_with_a_stream_on_events_each_moment_is_taken_by_itself():
    on_events = stream('count(id) FROM "/tidegate/events" GROUP BY time(1m)', "events", "/events")
    windows = Driver(stream(SUM), on_events).windows
    [batch] = batches(*(message(received, 1, v=1) for received in (1, 1, 2, 3)))
    assert [windows.take(batch, start)[0] for start in (0, 2, 3)] == [2, 3, 4]


def test_a_row_names_the_point_that_closed_its_window():
    windows = Driver(stream(f"{SUM} DELAY 0s")).windows
    stop, rows = windows.take(*batches(*(message(500, time, v=1) for time in (10, 20, 70, 80, 130))), 0)
    assert (stop, [row.position for row in rows]) == (5, [2, 4])


def test_under_delay_a_late_point_is_counted_and_left_out():
    run = Driver(stream(f"{SUM} DELAY 5s"))
    run.feed(message(10, 10, v=1), message(65, 20, v=2), message(66, 66, v=4), message(9000, 30, v=8))
    assert (run.counts["late"], run.corrections) == (2, [])
    assert brief(run.final_rows()) == [(0, {"v": 1}), (60, {"v": 4})]


def test_without_delay_a_late_point_corrects_its_row():
    run = Driver(stream(BY_HOST))
    run.feed(point(10, 10, A, v=1), point(10, 10, B, v=16), point(89, 5, A, v=2), point(90, 6, A, v=4))
    assert brief(run.rows) == [(0, "a", {"v": 3}), (0, "b", {"v": 16})]
    assert run.corrections == [Correction("s", 0, {("a",)})]
    assert brief(run.final_rows()) == [(0, "a", {"v": 7}), (0, "b", {"v": 16})]


def test_a_backlog_after_a_silence_is_aggregated():
    run = Driver(stream(f"{SUM} DELAY 0s"))
    run.feed(message(10, 10, v=1), *(message(4000, time, v=2) for time in (70, 80, 130)))
    assert brief(run.final_rows()) == [(0, {"v": 1}), (60, {"v": 4}), (120, {"v": 2})]


def test_a_point_from_the_future_moves_no_clock_and_closes_when_its_time_comes():
    run = Driver(stream(f"{BY_HOST} DELAY 0s"))
    run.feed(point(1000, 2000, A, v=1), point(1000, 2000, B, v=1), point(1001, 10, A, v=2))
    assert run.advance(2039) == [(0, "a", {"v": 2})]
    assert run.advance(2040) == [(1980, "b", {"v": 1})]


def test_a_clock_a_little_ahead_closes_nothing_early():
    run = Driver(stream(f"{SUM} DELAY 0s"))
    assert run.feed(message(10, 10, v=1), message(11, 200, v=2), message(12, 12, v=4)) == []
    assert run.advance(60) == [(0, {"v": 5})]


def test_an_outage_and_a_minute_after_it_close_nothing():
    run = Driver(stream(f"{SUM} DELAY 0s"))
    run.feed(message(50, 50, v=1))
    run.outages.mark(OutageMark(52 * SECOND, "web"))
    assert run.advance(1000) == []
    run.outages.mark(OutageMark(1000 * SECOND, "web", ended=True))
    assert run.feed(message(1059, 40, v=2)) == []
    assert run.advance(1067.9) == []
    assert run.advance(1068) == [(0, {"v": 3})]


def test_a_topics_max_delay_makes_windows_wait_longer():
    run = Driver(stream(f"{SUM} DELAY 0s"), max_delay=HOUR)
    assert run.feed(message(10, 10, v=1), message(3000, 3000, v=2), message(3659, 20, v=4)) == []
    assert run.advance(3660) == [(0, {"v": 5})]


def test_values_that_are_no_numbers_are_skipped_and_counted():
    run = Driver(stream('sum(v), max(v), count(v) FROM "/m" GROUP BY time(1m)'))
    run.feed(*(message(1, 1, v=value) for value in (1, "E2", True, None)))
    assert run.finish() == [(0, {"sum_v": 1, "max_v": 1, "count_v": 3})]
    assert run.counts["skipped"] == 2


def test_json_messages_of_one_time_are_first_and_last_by_arrival():
    run = Driver(stream('first(v), last(v) FROM "/m" GROUP BY time(1m)'))
    run.feed(*(message(1, 1, v=value) for value in (5, 9, 1)))
    assert run.finish() == [(0, {"first_v": 5, "last_v": 1})]


def test_keys_are_text_and_a_missing_one_is_empty():
    run = Driver(stream('count(pose.x) AS n FROM "/m" GROUP BY time(1m), k'))
    run.feed(
        *(message(1, 1, pose={"x": 1}, **key) for key in ({"k": 7}, {"k": "7"}, {"k": True}, {"k": None}, {}))
    )
    assert run.finish() == [(0, "", {"n": 2}), (0, "7", {"n": 2}), (0, "true", {"n": 1})]


@pytest.mark.parametrize(
    ("keys", "tags", "device"),
    [
        ("*", {"id": "r1"}, "r1"),
        ("id, zone", {"id": "r1", "zone": "dock"}, "r1"),
        ("zone, other", {"other": "", "zone": "dock"}, "zone=dock"),
    ],
)
def test_a_row_keeps_the_device_if_it_groups_by_it(keys, tags, device):
    hourly = stream('sum(v) FROM "/out" GROUP BY time(1h), *', "hourly", "/hours")
    run = Driver(stream(f"{SUM}, {keys}"), hourly, device_field="id")
    run.feed(message(1, 1, id="r1", zone="dock", v=1))
    assert [(row.tags, row.series.device) for row in run.final_rows()] == [(tags, device)] * 2


def test_a_row_is_simulated_only_if_all_its_points_are():
    origin = Origin("g", 1, 1)
    run = Driver(stream(BY_HOST))
    run.feed(*(replace(point(1, 1, tags, v=1), origin=origin) for tags in (A, B)), point(2, 2, B, v=1))
    run.restart()
    run.finish()
    assert [row.origin for row in run.rows] == [origin, None]


def test_a_value_sent_again_replaces_the_earlier_one():
    run = Driver(stream('count(v), max(v), sum(w) FROM "/m" WHERE v > 0 GROUP BY time(1m)'))
    run.feed(point(1, 1, A, v=9, w=1), point(1, 1, B, v=2), point(2, 2, A, v=7), point(3, 3, A, w=4))
    run.restart()
    run.feed(point(4, 1, A, v=3), point(4, 1, B, v=2), point(4, 2, A, v=-1), point(4, 3, A, v=1))
    assert run.finish() == [(0, {"count_v": 3, "max_v": 3, "sum_w": 5})]
    assert run.corrections == []


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(open_groups, "RECENT_POINTS", 10)


def test_a_retry_of_points_that_were_folded_changes_no_row(short_memory):
    run = Driver(stream(f"{SUM} DELAY 0s"))
    points = [point(50, time, A, v=time) for time in range(50)]
    run.feed(*points, *points)
    assert run.finish() == [(0, {"v": sum(range(50))})]


def test_a_new_value_for_a_point_that_was_folded_is_put_right_without_the_late_ones(short_memory):
    run = Driver(stream(f"{SUM} DELAY 0s"))
    run.feed(
        *(point(50, time, A, v=1) for time in range(50)), point(51, 3, A, v=100), point(99, 4, A, v=1000)
    )
    assert brief(run.final_rows()) == [(0, {"v": 149})]


def test_memory_and_saved_state_follow_the_groups_not_the_points(short_memory):
    run = Driver(stream('mean(v), stddev(v), last(v) FROM "/m" GROUP BY time(1d), host'))
    run.feed(*(point(9000, time, A, v=1.5) for time in range(5000)), *[message(9000, 1, v=1)] * 5000)
    assert sum(map(len, run.stored.values())) < 2000


def test_a_commit_writes_only_what_changed():
    run = Driver(stream('median(v) FROM "/m" GROUP BY time(1d), host'))
    run.feed(*(point(100, time, {"host": str(host)}, v=1) for host in range(100) for time in range(50)))
    run.feed(point(101, 101, {"host": "7"}, v=1))
    assert sum(map(len, run.written.values())) < 250


def test_a_filter_passes_the_fields_that_it_names():
    run = Driver(stream('v AS volts, host, w FROM "/m" WHERE v > 1'))
    assert run.feed(point(9, 1, A, v=1), point(9, 2, A, v=2, other=3)) == [(2, "a", {"volts": 2})]
    run.feed(point(9, 2, A, v=3))
    assert brief(run.final_rows()) == [(2, "a", {"volts": 3})]


def test_a_filters_json_messages_of_one_time_all_count():
    run = Driver(stream('* FROM "/m" WHERE v > 1'), stream('sum(v) FROM "/out" GROUP BY time(1m)', "t", "/t"))
    run.feed(*(message(1, 1, v=value) for value in (1, 2, 4)))
    assert brief(run.final_rows()) == [(1, {"v": 2}), (1, {"v": 4}), (0, {"sum_v": 6})]


def chain():
    return Driver(
        stream(BY_HOST), stream('sum(v) AS total FROM "/out" GROUP BY time(2m) DELAY 0s', "t", "/t")
    )


def test_a_reader_waits_for_rows_that_are_still_open():
    run = chain()
    run.feed(point(9000, 1, B, v=100), *(point(9000, time, A, v=1) for time in range(0, 400, 60)))
    assert [row for row in run.rows if row.stream == "t"] == []
    assert (0, {"total": 102}) in run.advance(9089)
    assert run.corrections == []


@pytest.mark.parametrize("received", [100, 9000])
def test_a_correction_reaches_the_reader_whether_its_window_is_open_or_closed(received):
    run = chain()
    run.feed(point(1, 1, A, v=1), point(61, 61, A, v=2), point(received, 0, A, v=4))
    assert brief(row for row in run.final_rows() if row.stream == "t") == [(0, {"total": 7})]


def test_a_stream_keeps_its_open_windows_when_only_its_delay_or_names_change():
    run = Driver(stream(f"{SUM} DELAY 1h"))
    run.feed(message(1, 1, v=1))
    run.configure(
        stream('v FROM "/m"', "another", "/x"), stream('sum(v) AS w FROM "/m" GROUP BY time(1m) DELAY 1s')
    )
    assert run.advance(61) == [(0, {"w": 1})]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_dropped_streams_state_is_deleted(restarts):
    run = Driver(stream(SUM))
    run.feed(message(1, 1, v=1))
    run.configure(stream(SUM, "another"))
    if restarts:
        run.restart()
    assert (run.finish(), run.stored) == ([], {})


def test_state_from_a_newer_release_is_refused():
    run = Driver(stream(SUM))
    run.feed(message(1, 1, v=1))
    run.stored = {key: text.replace(b'"format":2', b'"format":3') for key, text in run.stored.items()}
    with pytest.raises(InputError, match="newer Tidegate"):
        run.restart()


def test_points_from_the_future_cannot_use_up_the_open_windows(monkeypatch):
    monkeypatch.setattr(open_groups, "MAX_OPEN_WINDOWS", 4)
    run = Driver(stream(BY_HOST))
    run.feed(
        *(point(1, 1000 * n, A, v=1) for n in range(1, 6)), *(point(1, 1, {"host": h}, v=1) for h in "bcd")
    )
    assert [row[1] for row in run.finish()] == ["b", "c", "a", "a"]
    assert run.counts["over_limit"] == 4


def test_a_forgotten_groups_late_point_does_not_replace_its_row(monkeypatch):
    monkeypatch.setattr(open_groups, "MAX_GROUPS", 3)
    run = Driver(stream(f"{BY_HOST} DELAY 0s"))
    for number in range(10):
        run.feed(point(number * 100, number * 100, {"host": str(number)}, v=1))
    run.restart()
    run.feed(point(1000, 5, {"host": "0"}, v=50))
    assert [row.fields for row in run.final_rows()] == [{"v": 1}] * 10


def test_a_median_over_the_cap_is_left_out_never_approximated(monkeypatch):
    monkeypatch.setattr(calculation, "MAX_KEPT_VALUES", 5)
    run = Driver(stream('median(v), count(v) FROM "/m" GROUP BY time(1m)'))
    run.feed(*[message(1, 1, v=1)] * 6, *[message(61, 61, v=2)] * 5)
    assert run.finish() == [(0, {"count_v": 6}), (60, {"median_v": 2, "count_v": 5})]
    assert run.counts["over_limit"] == 1
