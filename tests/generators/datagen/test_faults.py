import pytest

from tests.generators.support import datagen, rows, sent


def fleet(fault, columns=None, fields=None):
    return datagen(
        columns=columns or {"n": "INT"},
        plan=[{"devices": ["a", "b"], "rate": 1, "fields": fields}],
        faults=[{"devices": ["b"], "start": "2s", **fault}],
    )


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"kind": "spike", "field": "n", "size": 50}, [0, 1, 52, 3, 4, 5, 6, 7]),
        (
            {"kind": "spike", "field": "n", "size": 1e20, "every": "4s"},
            [0, 1, 2**31 - 1, 3, 4, 5, 2**31 - 1, 7],
        ),
        ({"kind": "drift", "field": "n", "size": -40, "length": "4s"}, [0, 1, 2, -7, -16, -25, 6, 7]),
        ({"kind": "stuck", "field": "n", "length": "3s"}, [0, 1, 2, 2, 2, 5, 6, 7]),
        ({"kind": "stuck", "field": "n", "length": "2s", "every": "3s"}, [0, 1, 2, 2, 4, 5, 5, 7]),
        ({"kind": "stuck", "field": "n", "length": "2s", "value": 0}, [0, 1, 0, 0, 4, 5, 6, 7]),
        ({"kind": "dropout", "length": "3s"}, [0, 1, 5, 6, 7]),
        ({"kind": "dropout", "field": "n", "length": "2s"}, [0, 1, None, None, 4, 5, 6, 7]),
        ({"kind": "duplicate", "length": "2s"}, [0, 1, 2, 2, 3, 3, 4, 5, 6, 7]),
        ({"kind": "late", "length": "2s", "delay": "3s"}, [0, 1, 4, 2, 5, 3, 6, 7]),
    ],
)
def test_a_fault_changes_its_device_for_its_length(fault, expected):
    found = rows(fleet(fault), "8s")
    assert [row["n"] for row in found if row["device"] == "b"] == expected
    assert [row["n"] for row in found if row["device"] == "a"] == list(range(8))


def test_a_late_row_is_the_row_that_would_have_been_sent():
    walking = {
        "columns": {"n": "DOUBLE"},
        "plan": [{"devices": 1, "rate": 1, "limit": 9, "fields": {"n": {"strategy": "walk"}}}],
    }
    on_time = sent(datagen(**walking))
    late = sent(datagen(**walking, faults=[{"kind": "late", "start": "4s", "length": "1s", "delay": "1m"}]))
    assert late == [*on_time[:4], *on_time[5:], (64, on_time[4][1])]


def test_an_expression_sees_a_fault_inside_a_row():
    faulty = fleet(
        {"kind": "spike", "field": "battery.volts", "size": -2},
        {"battery": "ROW(volts DOUBLE)", "watts": "DOUBLE"},
        {
            "battery": {"fields": {"volts": {"values": [12.3]}}},
            "watts": {"strategy": "expression", "expression": "battery['volts'] * 2"},
        },
    )
    hit = rows(faulty, "3s")[-1]
    assert (hit["battery"], hit["watts"]) == ({"volts": 10.3}, 20.6)


@pytest.mark.parametrize(
    "made_by",
    [
        {"strategy": "route", "waypoints": [[10, 20], [11, 21]], "speed": 0},
        {"values": [{"lat": 10, "lon": 20}]},
        {"fields": {"lat": {"values": [10]}, "lon": {"values": [20]}}},
    ],
)
@pytest.mark.parametrize(
    ("fault", "expected"),
    [({"kind": "spike", "size": 5}, 15), ({"kind": "dropout"}, None), ({"kind": "stuck", "value": 0}, 0)],
)
def test_a_fault_reaches_a_member_however_its_row_is_made(made_by, fault, expected):
    faulty = datagen(
        columns={"at": "ROW(lat DOUBLE, lon DOUBLE)"},
        plan=[{"rate": 1, "limit": 3, "fields": {"at": made_by}}],
        faults=[{"field": "at.lat", "start": "1s", "length": "1s", **fault}],
    )
    assert [row["at"] for row in rows(faulty)] == [{"lat": lat, "lon": 20} for lat in (10, expected, 10)]


def test_a_row_that_is_null_stays_null_under_a_fault_in_its_member():
    fault = {"kind": "stuck", "field": "at.lat", "value": 1, "length": "2s"}
    faulty = fleet(fault, {"at": "ROW(lat DOUBLE)"}, {"at": {"null_percentage": 100}})
    assert [row["at"] for row in rows(faulty, "4s")] == [None] * 8
