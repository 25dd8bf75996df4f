"""Each option of EnOS's Record Generator, on the simulated clock."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generators.simulation import step_batches
from infrastructure.errors import InputError
from tests.generators.records.support import (
    HISTORY,
    LAST_VALUE,
    ON_TEMP,
    ZERO,
    records,
    sent_by_last,
    simulate,
    values,
)


def attributes(record):
    return record["attr"]["recordGenerator"]


def test_a_new_point_has_the_common_fields_and_the_stages_attributes():
    point = {"description": "Counts", "start": "2019-08-26T00:00:00+08:00", "interval": "1m"}
    topic, second = sent_by_last(simulate(point))[1]
    assert topic == "/points/temp"
    assert second == {
        "assetId": "t1",
        "modelId": "Turbine",
        "pointId": "temp",
        "time": 1566748860000,
        "value": 1,
        "attr": {
            "recordGenerator": {
                "assetCfg": "By AssetIDs",
                "generateBy": "Generate New Point",
                "offset": 1,
                "curQueryBatch": 2,
                "triggerPoint": False,
            }
        },
    }


def test_it_fires_at_its_frequency_up_to_its_limit():
    batches = simulate({"every": "250ms", "limit": 3}, duration=None).batches()
    assert [at // 10**6 - ZERO for batch in batches for at in batch.received] == [0, 250, 500]


@pytest.mark.parametrize(
    ("selector", "points", "label", "expected"),
    [
        ({"assets": ["t1", "m1"]}, ["temp", "rpm"], "By AssetIDs", "m1.temp t1.temp t1.rpm"),
        ({}, ["Turbine::rpm", "Meter::temp"], "By ModelIDs", "m1.temp t1.rpm t2.rpm"),
        ({"models": "Turbine"}, "temp", "By ModelIDs", "t1.temp t2.temp"),
        ({"asset_tags": {"site": "north"}}, ["temp"], "By Asset Tags", "m1.temp t1.temp"),
        ({"asset_tags": {"site": "north"}}, ["Meter::temp"], "By Asset Tags", "m1.temp"),
        ({"asset_tags": {"site": ["north", "south"], "size": "1.10"}}, ["temp"], "By Asset Tags", "t1.temp"),
        ({"trees": ["farm"]}, ["temp", "Turbine::temp"], "By Asset Tree", "m1.temp t2.temp"),
        ({"tree_tags": {"region": "coast"}}, ["Turbine::rpm"], "By Asset Tree", "t2.rpm"),
    ],
)
def test_each_way_to_choose_assets_and_points(selector, points, label, expected):
    found = records({"assets": None, **selector, "points": points}, duration="1s")
    assert " ".join(f"{one['assetId']}.{one['pointId']}" for one in found) == expected
    assert {attributes(one)["assetCfg"] for one in found} == {label}


def test_a_retired_device_is_left_out():
    found = records({"assets": ["t1", "t2"]}, duration="1s", more="devices: {t1: {retired: true}}")
    assert [one["assetId"] for one in found] == ["t2"]


@pytest.mark.parametrize("method", ["new_point", "trigger_point"])
@pytest.mark.parametrize(
    ("start", "offset"),
    [
        (None, 0),
        ("${time:now()}", 0),
        ("now - 1h", -3_600_000),
        ("NOW+5s", 5000),
        ("2026-01-01T08:00:01+08:00", 1000),
    ],
)
def test_a_start_time_is_a_date_or_a_time_function(method, start, offset):
    found = records({"method": method, "start": start, "interval": "10s"}, duration="2s")
    assert [one["time"] - ZERO for one in found] == [offset, offset + 10_000]


@pytest.mark.parametrize("method", ["new_point", "trigger_point"])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"kind": "increment", "begin": 10, "step": -2}, [10, 8, 6]),
        ({"kind": "increment", "begin": 0.1, "step": 0.1}, [0.1, 0.2, 0.3]),
        ("now", [ZERO, ZERO + 1000, ZERO + 2000]),
        ({"kind": "range", "min": 4.5, "max": 5.5, "decimals": 0}, [5] * 3),
        ({"kind": "fixed", "input": "on"}, ["on"] * 3),
        ({"kind": "fixed", "input": 7, "data_type": "string"}, ["7"] * 3),
        ({"kind": "fixed", "input": "7", "data_type": "INT"}, [7] * 3),
        ({"kind": "fixed", "input": "9000000000", "data_type": "long"}, [9_000_000_000] * 3),
        ({"kind": "fixed", "input": "7", "data_type": "double"}, [7.0] * 3),
        ({"kind": "fixed", "input": "False", "data_type": "boolean"}, [False] * 3),
    ],
)
def test_each_value_generator(method, value, expected):
    assert repr(values({"method": method, "start": "now-1d", "value": value})) == repr(expected)


def test_random_doubles_are_spread_evenly_and_differ_by_asset_and_seed():
    drawing = {"assets": ["t1", "t2"], "value": "random"}
    found = values(drawing, duration="500s")
    assert len(set(found)) == 1000
    assert all(200 < sum(quarter <= 4 * one < quarter + 1 for one in found) < 300 for quarter in range(4))
    assert values(drawing) == found[:6] != values(drawing | {"seed": 2})


@settings(max_examples=25)
@given(st.floats(-1e6, 1e6), st.floats(1.001, 50), st.integers(0, 6))
def test_a_random_number_keeps_to_its_range_and_its_decimals(least, width, decimals):
    value = {"kind": "range", "min": least, "max": least + width, "decimals": decimals}
    for one in values({"value": value}, duration="20s"):
        assert least <= one <= least + width
        assert (Fraction(str(one)) * 10**decimals).denominator == 1


def test_the_output_is_the_same_whatever_the_size_of_a_step():
    simulation = simulate(
        {"assets": ["t1", "m1"], "points": ["temp", "rpm"], "value": "random"}, duration="9s"
    )
    (definition,) = simulation.definitions

    def rows(most):
        batches = (
            batch
            for step in simulation.steps(definition, most)
            for batch in step_batches(definition, step.outputs)
        )
        return [payload for batch in batches for payload in batch.payloads]

    assert rows(1) == rows(7) == rows(1000)


def test_a_trigger_point_says_so_and_fires_another_generator():
    ticking = {"method": "trigger_point", "points": ["tick"], "assets": None, "trees": ["yard"]}
    tick = attributes(records(ticking)[0])
    assert (tick["triggerPoint"], tick["generatorKey"]) == (True, "By Asset Tree")
    assert tick["generateBy"] == "Generate Trigger Point"
    fired = records(ticking, ON_TEMP | {"input_point": "tick", "interval": "1m", "limit": 2})
    assert [(one["time"] - ZERO, attributes(one)["curQueryBatch"]) for one in fired] == [(0, 1), (60_000, 2)]


def test_generators_that_would_fire_each_other_are_refused():
    with pytest.raises(InputError, match="for ever"):
        simulate(ON_TEMP, ON_TEMP | {"input_point": "rpm", "points": ["temp"]})


@pytest.mark.parametrize(
    ("checks", "firings"),
    [
        ({"required_fields": ["value", "/attr/recordGenerator/offset"]}, 3),
        ({"required_fields": "quality"}, 0),
        ({"preconditions": "${record:value('/value') > 0}"}, 2),
        ({"preconditions": ["value > 0", "value < 2 and assetId == 't1'"]}, 1),
        ({"preconditions": "${!record:exists('/quality') && record:value(\"/assetId\") ne 'a && b'}"}, 3),
        ({"preconditions": "${record:value('/attr/recordGenerator/offset') eq 1 || false}"}, 1),
        ({"preconditions": "value > 'text'"}, 0),
    ],
)
def test_required_fields_and_preconditions_filter_the_triggering_record(checks, firings):
    assert values({}, ON_TEMP | checks) == list(range(firings))


FAILS_SECOND = ON_TEMP | {"preconditions": "value != 1", "error_topic": "/errors"}


def test_a_record_error_is_discarded():
    simulation = simulate({}, FAILS_SECOND | {"on_error": "discard"})
    assert [topic for topic, _ in sent_by_last(simulation)] == ["/points/rpm"] * 2
    assert (simulation.counts, list(simulation.log)) == ({("g1", "discarded"): 1}, [])


def test_a_record_error_is_sent_to_error():
    simulation = simulate({}, FAILS_SECOND)
    (error,) = [payload for topic, payload in sent_by_last(simulation) if topic == "/errors"]
    assert (error["error"], error["record"]["value"]) == ("The record fails the precondition value != 1.", 1)
    assert [line.message for _, line in simulation.log] == [error["error"]]


def test_a_record_error_stops_the_generator():
    with pytest.raises(InputError, match='"g1" stopped: The record fails the precondition'):
        records({}, FAILS_SECOND | {"on_error": "stop"})


def test_the_last_value_is_read_with_its_own_time_and_a_missing_one_is_ignored():
    found = records({"every": "2s"}, LAST_VALUE | {"method": "Redis", "assets": ["t1", "t2"]})
    assert [(one["assetId"], one["time"] - ZERO, one["value"]) for one in found] == [
        ("t1", 0, 0),
        ("t1", 0, 0),
        ("t1", 2000, 1),
    ]
    assert attributes(found[0])["generateBy"] == "Query From Redis"


def test_a_value_older_than_the_last_update_interval_is_missing_and_may_be_mocked():
    reading = LAST_VALUE | {"every": "1m", "max_age": "1m"}
    assert values({"limit": 1}, reading, duration="3m") == [0, 0]
    found = records({"limit": 1}, reading | {"if_missing": "mock"}, duration="3m")
    assert [(one["value"], attributes(one).get("mocked")) for one in found] == [
        (0, None),
        (0, None),
        (None, True),
    ]
    assert found[2]["time"] == ZERO + 120_000


def test_history_is_read_range_by_range_once_each_is_over_and_the_run_ends_at_the_end():
    found = records({"limit": 9}, HISTORY, duration=None)
    ranges = [(attributes(one)["queryStart"][17:], attributes(one)["queryEnd"][17:]) for one in found]
    assert [one["value"] for one in found] == [0, 1, 2, 3, 4]
    assert ranges == [("00Z", "02Z")] * 2 + [("02Z", "04Z")] * 2 + [("04Z", "05Z")]
    assert [attributes(one)["curQueryBatch"] for one in found] == [1, 1, 2, 2, 3]
    assert attributes(found[0])["generateBy"] == "Query From TSDB"


def test_a_point_that_history_lacks_is_ignored_or_reported():
    reading = HISTORY | {"error_topic": "/errors"}
    assert len(records({"limit": 3}, reading, duration=None)) == 3
    *found, error = records(
        {"limit": 3}, reading | {"if_missing": "error", "on_error": "stop"}, duration=None
    )
    assert len(found) == 3
    assert (
        error["error"] == "t1, temp: History has no value from 2026-01-01T00:00:04Z to 2026-01-01T00:00:05Z."
    )


def test_a_bound_point_is_written_to_read_from_and_heard_on_its_topic():
    writing, topics = {"assets": ["m1"], "points": ["volts"]}, "topics: {/meter: {device_field: meter}}"
    topic, message = sent_by_last(simulate(writing, more=topics))[2]
    assert (topic, message["meter"], message["power"]) == ("/meter", "m1", {"volts": 2})
    read = sent_by_last(simulate(writing, writing | LAST_VALUE, more=topics))
    assert [(topic, record["value"]) for topic, record in read] == [("/records/volts", n) for n in range(3)]
    assert values(writing, ON_TEMP | {"input_point": "volts", "preconditions": "value > 1"}, more=topics) == [
        0
    ]


def test_records_may_go_to_other_topics():
    found = sent_by_last(simulate({"points": ["temp", "rpm"], "topic": "/made/{pointId}"}, duration="1s"))
    assert [topic for topic, _ in found] == ["/made/temp", "/made/rpm"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"evry": 1}, 'evry: "evry" is not a setting of a records generator. Did you mean "every"?'),
        ({"every": None}, "every: Give either"),
        ({"input_point": "rpm"}, "every: Give either"),
        ({"every": 0}, "every: This is a whole number of milliseconds"),
        ({"assets": ["t1", "t3"]}, 'assets[1]: There is no asset "t3"'),
        (
            {"assets": None, "asset_tags": {"size": 1.1}},
            "asset_tags.size[0]: A name or a tag's value is text",
        ),
        ({"assets": []}, "assets: This list is empty"),
        ({"trees": ["farm"]}, 'trees: Choose assets by "assets" or by "trees"'),
        ({"assets": None, "asset_tags": {"site": "west"}}, "asset_tags: No asset in service matches"),
        ({"assets": None, "tree_tags": ["coast"]}, "tree_tags: Tags are"),
        ({"assets": None}, "points[0]: Write it as Model::temp"),
        ({"points": ["temp", "tmep"]}, 'points[1]: "tmep" is not a point of Turbine. Did you mean "temp"?'),
        ({"points": ["Turbin::temp"]}, 'points[0]: There is no asset model "Turbin"'),
        ({"points": ["Meter::temp"]}, 'points[0]: None of the assets is of the model "Meter"'),
        ({"method": "guess"}, 'method: "guess" is not a method'),
        ({"end": "now"}, "end: The method new_point takes only"),
        ({"start": "yesterday"}, 'start: "yesterday" is not a time'),
        ({"start": "1970-01-01"}, "start: A record's time is in 1974 or later"),
        ({"value": {"kind": "range", "min": 2, "max": 1}}, "value.max: No number"),
        ({"value": {"kind": "increment", "step": "x"}}, 'value.step: "x" is not a number'),
        ({"value": {"kind": "increment", "step": "2"}}, "Leave out the quotes"),
        ({"value": {"kind": "random", "min": 1}}, 'value.min: "min" is not a setting'),
        ({"value": {"kind": "fixed", "input": "1.5", "data_type": "int"}}, "value.input: "),
        ({"value": {"kind": "fixed", "input": "nan", "data_type": "double"}}, "value.input: "),
        ({"preconditions": "value > 0"}, "preconditions: This judges the record that fires"),
        ({"error_topic": "/points/temp"}, "error_topic: Errors need a topic"),
        ({"method": "trigger_point", "topic": "/t"}, "topic: A trigger point goes"),
        (ON_TEMP | {"input_point": "Turbine::temp"}, 'input_point: Give the point without its model: "temp"'),
        (ON_TEMP | {"preconditions": ["valu > 0"]}, 'preconditions[0]: This precondition uses "valu"'),
        (
            ON_TEMP | {"preconditions": ["prev(value) > 0"]},
            "preconditions[0]: A precondition sees one record",
        ),
        (ON_TEMP | {"interval": None}, "interval: This is missing"),
        (LAST_VALUE | {"max_age": 5}, "max_age: Give it a unit, as in 5m."),
        (LAST_VALUE | {"if_missing": "error"}, 'if_missing: "error" is not a way'),
        (HISTORY | {"end": "now-1s"}, "end: The end must be after the start"),
    ],
)
def test_a_wrong_config_is_refused_with_its_path(change, message):
    with pytest.raises(InputError) as refused:
        simulate(change)
    assert message in str(refused.value)
