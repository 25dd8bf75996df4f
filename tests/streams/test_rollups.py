"""Expressions, `increase`, `time_mean` and local days: in streams, corrections, rebuilds and queries."""

import random
from datetime import datetime
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from infrastructure.times import DAY, HOUR, MINUTE, SECOND
from streams import stepwise
from streams.grid import grid_of
from streams.windows import checkpoint, open_groups
from telemetry.history.writing import write_history
from telemetry.models import Topic
from tests.streams.influx.conftest import ask, store  # noqa: F401
from tests.streams.live import Live, live  # noqa: F401
from tests.streams.test_correcting import create, rebuild
from tests.streams.windows.driver import Driver, batches, brief, message, point, stream
from tests.support.effort import EFFORT

# ruff: noqa: F811

CALLS = (
    "increase(wh) AS used, time_mean(v) AS level, time_mean(v > 5) AS high, "
    "mean(v * amps) AS watts, last(v) - first(v) AS change, sqrt(mean(v * v)) AS rms"
)
BERLIN = "time(1d), site tz('Europe/Berlin')"


def epoch(text):
    return int(datetime.fromisoformat(text).timestamp())


def rows_of(select, *readings, **topic):
    run = Driver(stream(select), **topic)
    run.feed(*(message(time, time, **payload) for time, payload in readings))
    return brief(run.final_rows())


def readings(chance):
    """Three meters at two sites, over a change of the clocks, with gaps, jitter, resets and missing fields."""
    time = epoch(chance.choice(["2026-03-26T00:00Z", "2026-10-22T00:00Z"]))
    counters, found = dict.fromkeys("abc", 1000), []
    for _ in range(200):
        time += chance.choice([1, 60, 900, 3600] * 20 + [100_000]) + chance.randrange(2) * 17
        meter = chance.choice("aabbc")
        counters[meter] = chance.choice([counters[meter] + chance.randrange(30)] * 30 + [3])
        fields = {"wh": counters[meter] * chance.choice([1, 1, 1, 0.95, 0.92]), "v": chance.uniform(0, 10)}
        fields = {name: value for name, value in fields.items() if chance.random() < 0.8}
        found.append((time, {"meter": meter, "site": "xxy"["abc".index(meter)]}, fields | {"amps": time % 7}))
    return found


def rises(values):
    high = values.iloc[0]
    for value in values:
        is_jitter = high * 0.9 < value < high
        yield 0 if is_jitter else value - high if value >= high else value
        high = high if is_jitter else value


def by_pandas(found, zone):
    """Rows by site and local day."""
    frame = pd.DataFrame([{"time": time, **tags, **fields} for time, tags, fields in found])
    days = pd.to_datetime(frame.time, unit="s", utc=True).dt.tz_convert(zone).dt.normalize()
    frame["start"] = days.map(pd.Timestamp.timestamp).astype(int)
    frame["end"] = (days + pd.DateOffset(days=1)).map(pd.Timestamp.timestamp)
    counted = frame.dropna(subset="wh").groupby("meter").wh
    frame["rise"] = counted.transform(lambda values: np.array([*rises(values)], float))
    held = frame.dropna(subset="v").copy()
    before, until = held.groupby("meter").v.shift(), held.groupby("meter").time.shift(-1)
    lead = ((held.time - held.start) * ~held.duplicated(["meter", "start"])).where(before.notna(), 0)
    stands = np.fmin(until, held.end) - held.time
    held["seconds"], held["area"] = lead + stands, lead * before.fillna(0) + stands * held.v
    held["true"] = lead * (before > 5) + stands * (held.v > 5)
    held["watts"], held["square"] = held.v * held.amps, held.v**2
    daily = held.groupby(["start", "site"])
    table = pd.DataFrame(
        {
            "used": frame.groupby(["start", "site"]).rise.sum(min_count=1),
            "level": daily.area.sum() / daily.seconds.sum(),
            "high": daily["true"].sum() / daily.seconds.sum(),
            "watts": daily.watts.mean(),
            "change": daily.v.last() - daily.v.first(),
            "rms": daily.square.mean() ** 0.5,
        }
    )
    return {place: pytest.approx(row.dropna().to_dict()) for place, row in table.dropna(how="all").iterrows()}


def sent(found, as_points, delays=lambda: 0):
    messages = [
        point(time + delays(), time, tags, **fields)
        if as_points
        else message(time + delays(), time, **tags, **fields)
        for time, tags, fields in found
    ]
    return sorted(messages, key=lambda one: one.received)


def feed_with_crashes(run, messages, chance):
    while messages:
        size = chance.choice([1, 2, 7, 30])
        run.feed(*messages[:size])
        messages = messages[size:]
        if chance.random() < 0.5:
            run.restart()


def by_place(rows, name="s"):
    return {(row.time // SECOND, *row.tags.values()): row.fields for row in rows if row.stream == name}


@pytest.fixture(params=[4, 20_000], ids=["folding", "holding"])
def held(request, monkeypatch):
    for module in ("open_groups", "recomputing"):
        monkeypatch.setattr(f"streams.windows.{module}.RECENT_POINTS", request.param)
    monkeypatch.setattr(open_groups.OpenGroups, "max_held", lambda self: request.param + 12)
    monkeypatch.setattr(checkpoint, "SPARE_WEIGHT", 500)
    return request.param


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_live_rows_equal_pandas_through_crashes(seed, held):
    chance = random.Random(seed)
    found = readings(chance)
    run = Driver(stream(f'{CALLS} FROM "/m" GROUP BY {BERLIN}'), device_field="meter")
    feed_with_crashes(run, sent(found, seed % 2), chance)
    expected = by_pandas(found, "Europe/Berlin")
    assert by_place(run.final_rows()) == expected
    checked = {(one.start // SECOND, *key) for one in run.corrections for key in one.keys}
    assert len(checked) <= (len(expected) // 2 if held == 4 else 0)
    assert all(
        fields == expected[place] for place, fields in by_place(run.rows).items() if place not in checked
    )


@pytest.mark.parametrize("seed", range(4 * EFFORT))
def test_late_readings_correct_their_rows_the_following_ones_and_a_chain(seed, held):
    chance = random.Random(seed)
    found = readings(chance)
    run = Driver(
        stream(f'{CALLS} FROM "/m" GROUP BY {BERLIN}'),
        stream('sum(used) FROM "/out" GROUP BY time(1000w)', "total", "/total"),
        stream('increase(level) AS rise FROM "/out" GROUP BY time(2d), site', "rise", "/rise"),
        device_field="meter",
    )
    late = [0] * chance.choice([5, 60]) + [5000, 90_000, 300_000]
    messages = sent(found, seed % 2, lambda: chance.choice(late))
    feed_with_crashes(run, messages, chance)
    rows = run.final_rows()
    days = by_place(rows)
    assert days == by_pandas(found, "Europe/Berlin")
    [total] = by_place(rows, "total").values()
    assert total["sum_used"] == pytest.approx(sum(day.get("used", 0) for day in days.values()))
    levels = pd.DataFrame([(*place, day["level"]) for place, day in sorted(days.items()) if "level" in day])
    steps = levels.groupby(1)[2].transform(lambda values: np.array([*rises(values)], float))
    expected = steps.groupby([levels[0] - levels[0] % (2 * 86_400), levels[1]]).sum().to_dict()
    assert {place: row["rise"] for place, row in by_place(rows, "rise").items()} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_a_query_equals_pandas_also_from_the_middle_of_history(ask, seed):
    found, zone = (
        readings(random.Random(seed)),
        ["Europe/Berlin", "Asia/Kolkata", "Australia/Lord_Howe"][seed % 3],
    )
    Topic.objects.create(name="/m", device_field="meter")
    write_history(list(batches(*sent(found, seed % 2))))
    expected = by_pandas(found, zone)
    for start in (0, sorted(expected)[5][0]):
        tables = ask(
            f"""SELECT {CALLS} FROM "/m" WHERE time >= {start}s AND time < '2028-01-01'
            GROUP BY time(1d), site fill(none) tz('{zone}')"""
        )
        assert {
            (time // SECOND, table["tags"]["site"]): {
                name: value
                for name, value in zip(table["columns"][1:], values, strict=True)
                if value is not None
            }
            for table in tables
            for time, *values in table["values"]
        } == {place: row for place, row in expected.items() if place[0] >= start}


def test_a_query_weighs_only_its_time_range(ask, store):
    store("db", ["m v=10 0", "m v=20 40", "m v=1000 90"])
    assert ask("SELECT time_mean(v) FROM m WHERE time >= 30s AND time < 50s", "db")[0]["values"] == [
        [30 * SECOND, 15]
    ]


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "America/Havana", "America/Sao_Paulo", "America/Santiago", "Pacific/Apia"]
)
def test_a_day_is_all_the_times_with_one_local_date(zone):
    times = pd.date_range("2011-01-01", "2012-01-05", freq="30min", tz="UTC").as_unit("ns")
    days = pd.Series(times.asi8).groupby(times.tz_convert(zone).date)
    starts, grid = days.min().tolist()[1:], grid_of(DAY, 0, zone)
    for start, end in pairwise(starts):
        assert {grid.bounds(time) for time in (start, start + HOUR + MINUTE, end - MINUTE, end - 1)} == {
            (start, end)
        }


def test_windows_of_any_length_leave_no_gap_and_do_not_overlap():
    chance = random.Random(1)
    for zone in ["Europe/Berlin", "Antarctica/Troll", "Australia/Lord_Howe", "America/Havana"]:
        for length in (7 * MINUTE, HOUR, 90 * MINUTE, 2 * HOUR, 7 * DAY):
            grid = grid_of(length, chance.choice([0, 30 * MINUTE]) % length, zone)
            for day in ("03-08", "03-29", "04-04", "10-03", "10-25", "11-01"):
                first = epoch(f"2026-{day}T00:00Z") * SECOND
                for time in range(first - 3 * HOUR, first + 20 * HOUR, 25 * MINUTE):
                    start, end = grid.bounds(time)
                    assert start <= time < end
                    assert grid.bounds(start) == grid.bounds(end - 1) == (start, end)
                    assert grid.bounds(end)[0] == end


def test_hours_start_on_the_local_hour_and_a_repeated_one_has_its_own_row():
    night = epoch("2026-10-25T00:00Z")
    values = [(night + 1800 * half, {"v": 1}) for half in range(4)]
    select = """count(v) AS n FROM "/m" GROUP BY time(1h) tz('{}')"""
    assert rows_of(select.format("Europe/Berlin"), *values) == [(night, {"n": 2}), (night + 3600, {"n": 2})]
    assert [time - night for time, _ in rows_of(select.format("Asia/Kolkata"), *values)] == [
        -1800,
        1800,
        5400,
    ]


def test_a_day_of_25_hours_stays_open_for_its_last_hour():
    run = Driver(stream("""count(v) FROM "/m" GROUP BY time(1d) tz('Europe/Berlin') DELAY 0s"""))
    start = epoch("2026-10-24T22:00Z")
    run.feed(message(start, start, v=1))
    assert run.advance(start + 25 * 3600 - 1) == []
    assert run.advance(start + 25 * 3600) == [(start, {"count_v": 1})]


@pytest.mark.parametrize(("on", "off"), [(True, False), ("ON", "OFF"), (1, "0")])
def test_a_switch_gives_its_share_of_the_time(on, off):
    changes = [(30, on), (45, off), (75, on), (80, "unavailable"), (200, off)]
    rows = rows_of(
        'time_mean(v) AS on_ FROM "/m" GROUP BY time(1m)', *((time, {"v": v}) for time, v in changes)
    )
    assert rows == [(0, {"on_": 0.5}), (60, {"on_": 0.75}), (180, {"on_": 1 / 3})]


def test_a_value_that_cannot_be_computed_is_skipped_and_counted():
    run = Driver(
        stream('mean(a / b), sum(a > 1), sum(a) / min(b), max(max(a, 5)) FROM "/m" GROUP BY time(1m)')
    )
    run.feed(*(message(1, 1, **one) for one in ({"a": 1, "b": 0}, {"a": "6", "b": 2}, {"a": 2}, {"b": 1})))
    assert run.finish() == [(0, {"mean_a_b": 3, "sum_a": 2, "max_max_a": 6})]
    assert run.counts["skipped"] == 1


def test_an_expression_sees_a_point_whose_fields_came_in_separate_lines():
    run = Driver(stream('sum(v * a) AS w, increase(v * a) AS up FROM "/m" GROUP BY time(1m)'))
    run.feed(point(1, 1, {}, v=2), point(1, 1, {}, a=3), point(2, 2, {}, v=5), point(61, 61, {}, v=4, a=4))
    run.feed(point(100, 2, {}, a=2))
    assert brief(run.final_rows()) == [(0, {"w": 16, "up": 4}), (60, {"w": 16, "up": 6})]


def test_a_device_that_lags_behind_its_group_corrects_only_its_own_windows():
    run = Driver(stream('increase(v) AS up FROM "/m" GROUP BY time(1m)'), device_field="id")
    run.feed(message(1, 1, id="slow", v=100), message(600, 600, id="live", v=1))
    run.feed(message(601, 70, id="slow", v=103), message(602, 602, id="slow", v=110))
    assert [one.start // SECOND for one in run.corrections] == [60]
    assert run.finish() == [(600, {"up": 7})]


def test_series_past_the_limit_take_their_levels_from_history(monkeypatch):
    monkeypatch.setattr("streams.windows.carrying.MAX_SERIES", 1)
    values = [(time, {"id": name, "v": time}) for time in (0, 60, 120) for name in "ab"]
    rows = rows_of('increase(v) AS up FROM "/m" GROUP BY time(1m)', *values, device_field="id")
    assert rows == [(0, {"up": 0}), (60, {"up": 120}), (120, {"up": 120})]


def test_history_is_searched_only_so_far(monkeypatch):
    monkeypatch.setattr(stepwise, "MAX_LOOKBACK", 30)
    pages = iter([(10, [("other", 1)])] * 5)
    assert stepwise.Levels(pages).level("new", stepwise.STEPWISE["time_mean"]) is None
    assert len([*pages]) == 2


METER = "increase(wh) AS used, time_mean(wh) AS level FROM db..m GROUP BY time(1m)"


def test_the_cacher_carries_values_over_a_restart_and_the_worker_corrects_the_next_row(live):
    create(METER)
    live.write("m wh=100 0", "m wh=110 30", "m wh=105 105")
    live.cacher.close()
    live.cacher = Live().cacher
    live.write("m wh=116 150", "m wh=116 300")
    assert live.rows() == [
        (0, {"used": 10, "level": 105}),
        (60, {"used": 0, "level": 108.75}),
        (120, {"used": 6, "level": 110.5}),
    ]
    live.write("m wh=114 45")
    live.correct()
    assert live.rows() == [
        (0, {"used": 14, "level": 106}),
        (60, {"used": 0, "level": 111.75}),
        (120, {"used": 2, "level": 110.5}),
    ]


def test_a_new_stream_and_a_rebuild_take_the_value_before_from_history(live):
    live.write("m wh=100 0", "m wh=95 30", "m wh=104 90")
    create(METER)
    live.write("m wh=110 150", "m wh=110 300")
    live.correct()
    assert live.rows() == [(120, {"used": 6, "level": 107})]
    rebuild("s", 60, 120)
    assert live.rows() == [(60, {"used": 4, "level": 99.5}), (120, {"used": 6, "level": 107})]


def test_the_streams_are_shown_with_their_expressions_and_zone(ask):
    create("last(x) - first(x) AS d, mean(v * a) FROM db..m GROUP BY time(1d) tz('Europe/Berlin') DELAY 1m")
    assert ask("SHOW STREAMS")[0]["values"][0][6:9] == [
        'last("x") - first("x") AS d,mean("v" * "a") AS mean_v_a',
        "24h0m0s tz('Europe/Berlin')",
        "1m0s",
    ]
