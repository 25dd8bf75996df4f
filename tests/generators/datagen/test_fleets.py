from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from generators.contract import Surroundings
from generators.definition import Definition
from telemetry.topics import TopicSettings
from tests.generators.support import column, datagen, rows, sent

EACH_SECOND = {"rate": 1}


def test_each_tick_gives_one_timed_row_for_each_device():
    fleet = datagen(columns={"n": "INT"}, plan=[{"devices": 2, "rate": 2, "limit": 3}])
    assert sent(fleet) == [
        (0, {"device": "sim-1", "time": "2026-01-01T00:00:00+00:00", "n": 0}),
        (0, {"device": "sim-2", "time": "2026-01-01T00:00:00+00:00", "n": 0}),
        (0.5, {"device": "sim-1", "time": "2026-01-01T00:00:00.500+00:00", "n": 1}),
    ]
    assert fleet.config.topics == [TopicSettings("/t", "device", "time")]


def test_a_fleet_follows_the_fields_of_its_topic():
    settings = {
        "topic": "/t",
        "columns": {"robot": "INT", "stamp": "BIGINT"},
        "plan": [{"devices": [7], "limit": 1}],
    }
    fleet = Definition("f", "datagen", settings, Surroundings({"_t": TopicSettings("/t", "robot", "stamp")}))
    assert rows(fleet) == [{"robot": 7, "stamp": 1767225600000}]


def test_a_made_up_timestamp_is_not_taken_for_the_time_of_the_message():
    table = datagen(columns={"ts": "TIMESTAMP"}, plan=[{"fields": {"ts": {"strategy": "uniform"}}}])
    assert table.config.topics == [TopicSettings("/t", "none", "none")]


def test_a_rate_that_divides_no_second_does_not_drift():
    times = [at for at, _ in sent(datagen(columns={"n": "INT"}, plan=[{"rate": 3}]), "1h")]
    assert len(times) == 10_800 and times[-3] == 3599


def test_normal_has_its_mean_and_deviation_and_stays_in_range():
    values = np.array(column("DOUBLE", 30_000, strategy="normal", mean=20, stddev=2))
    assert (values.mean(), values.std()) == pytest.approx((20, 2), abs=0.05)
    assert (np.abs(values - 20) < 4).mean() == pytest.approx(0.9545, abs=0.005)
    assert set(column("INT", 1000, strategy="normal", range=[0, 3], stddev=5)) == {0, 1, 2}


def test_each_device_walks_its_own_way_in_small_steps_within_the_range():
    values = column("DOUBLE", 20_000, {"devices": 2}, strategy="walk", range=[0, 10], start=2, step=0.2)
    first, second = np.array(values).reshape(-1, 2).T
    assert first[0] == second[0] == pytest.approx(2)
    assert 0 <= first.min() < 0.5 and 9.5 < first.max() < 10
    assert np.diff(first).std() == pytest.approx(0.2, rel=0.05)
    assert abs(np.corrcoef(np.diff(first), np.diff(second))[0, 1]) < 0.05


def test_a_walk_can_have_a_trend():
    assert column("INT", 3, strategy="walk", start=100, step=0, trend=-2) == [100, 98, 96]


def test_a_sine_follows_the_clock_and_each_device_has_its_own_phase():
    field = {"strategy": "sine", "mean": 10, "amplitude": 2, "period": "4s", "decimals": 3}
    assert column("DOUBLE", 5, EACH_SECOND, **field) == [10, 12, 10, 8, 10]
    assert len(set(column("DOUBLE", 5, {"rate": 1, "devices": 5}, **field))) == 5


def test_states_move_by_their_chances():
    transitions = {"idle": {"moving": 0.2}, "moving": {"idle": 0.1, "charging": 0.3}, "charging": {"idle": 1}}
    values = column("VARCHAR", 40_000, {"devices": 2}, strategy="states", transitions=transitions)
    assert values[:2] == ["idle", "idle"] and values[::2] != values[1::2]
    moves, visits = Counter(pairwise(values[::2])), Counter(values[:-2:2])
    chances = {move: count / visits[move[0]] for move, count in moves.items()}
    expected = {(old, new): chance for old, targets in transitions.items() for new, chance in targets.items()}
    assert chances == pytest.approx(expected | {("idle", "idle"): 0.8, ("moving", "moving"): 0.6}, abs=0.025)


def test_states_can_be_booleans():
    transitions = {"false": {"true": 1}, "true": None}
    assert column("BOOLEAN", 3, strategy="states", transitions=transitions) == [False, True, True]


def test_a_route_is_driven_at_its_speed_and_back():
    way = {"strategy": "route", "waypoints": [[0, 0], [0.02, 0]], "speed": 1111.95, "decimals": 4}
    found = column("ROW(lat DOUBLE, lon DOUBLE, heading INT)", 4, EACH_SECOND, **way | {"speed": 1111.951})
    assert [tuple(row.values()) for row in found] == [(0, 0, 0), (0.01, 0, 0), (0.02, 0, 180), (0.01, 0, 180)]


def test_a_second_column_follows_the_route_of_the_first_across_the_date_line():
    way = {"strategy": "route", "waypoints": [[0, 179.99], [0, -179.97]], "speed": 2223.9}
    fields = {"lat": way, "lon": {"strategy": "route", "decimals": 3}}
    plan = {"rate": 1, "limit": 4, "devices": 2, "fields": fields}
    found = rows(datagen(columns={"lat": "DOUBLE", "lon": "DOUBLE"}, plan=[plan]))
    assert [row["lon"] for row in found] == [179.99, -179.97, -179.99, -179.99]


@pytest.mark.parametrize(
    ("sql_type", "expected"),
    [
        ("VARCHAR", "2026-01-01T00:00:00.250Z"),
        ("DOUBLE", 1767225600.25),
        ("DATE", "2026-01-01"),
        ("TIME", "00:00:00.250"),
    ],
)
def test_now_is_the_clock(sql_type, expected):
    assert column(sql_type, 2, {"rate": 4}, strategy="now")[1] == expected


def test_an_expression_reads_other_columns_in_any_order_and_is_null_where_unknown():
    formulas = {"label": "'big' if half > 1 else device", "half": "4 / n", "late": "elapsed >= 2"}
    fields = {name: {"strategy": "expression", "expression": text} for name, text in formulas.items()}
    columns = {"label": "TEXT", "half": "DOUBLE", "late": "BOOLEAN", "n": "INT"}
    found = rows(datagen(columns=columns, plan=[{"rate": 1, "devices": ["r1"], "fields": fields}]), "5s")
    assert [row["half"] for row in found] == [None, 4, 2, 4 / 3, 1]
    assert [row["label"] for row in found] == [None, "big", "big", "big", "r1"]
    assert [row["late"] for row in found] == [False, False, True, True, True]
