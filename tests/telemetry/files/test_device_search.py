import random

import pytest

from infrastructure.errors import InputError
from telemetry.files import input_file, look_ahead, table
from tests.telemetry.files.support import fields_found, read

NEEDED = {"needs_devices": True}


def log(column, rows):
    return f"ts,{column},v\n" + "".join(f"{1769335200 + at},{name},{value:.2f}\n" for at, name, value in rows)


def fleet(count=3, rounds=10, apart=5):
    noise = random.Random(1)
    return [
        (60 * r + n % 60, f"T{n}", apart * n + noise.random()) for r in range(rounds) for n in range(count)
    ]


@pytest.fixture
def short_look(monkeypatch):
    monkeypatch.setattr(look_ahead, "ROWS_READ", 40)
    monkeypatch.setattr(table, "CELLS_PER_BLOCK", 60)


@pytest.mark.parametrize("column", ["truck", "host", "serial", "name", "id"])
def test_a_column_of_any_name_that_tells_series_apart_is_the_device(column):
    assert fields_found(log(column, fleet()), rules=NEEDED)[0] == column


@pytest.mark.parametrize(
    "rows",
    [
        sorted(fleet(rounds=50), key=lambda row: row[1]),
        fleet(rounds=50)[::-1],
        [row for row in fleet(rounds=200) if row[1] == "T0" or row[0] > 6000],
        fleet(count=100, rounds=6),
    ],
    ids=["one after another", "newest first", "joining late", "a large fleet"],
)
def test_devices_are_found_though_the_first_rows_do_not_show_them(short_look, rows):
    assert fields_found(log("truck", rows), rules=NEEDED)[0] == "truck"


@pytest.mark.parametrize(
    "content",
    [
        log("phase", [(at, "abc"[at // 30], at) for at in range(90)]),
        log("ticket", [(at, f"r{at}", at % 7) for at in range(90)]),
        log("mode", fleet()),
    ],
    ids=["a phase", "a request's id", "a mode"],
)
def test_other_columns_name_no_device(short_look, content):
    assert fields_found(content, rules=NEEDED)[0] == "none"


@pytest.mark.parametrize(
    ("rows", "rules"),
    [
        (fleet(apart=0), NEEDED),
        (fleet(), NEEDED | {"is_joined": True}),
        ([(0, "typo", 1), (0, "b", 1), *((at, name, 1) for at in range(1, 6) for name in "ab")], NEEDED),
        ([(at, name, 1) for at in (0, 60) for name in "ab"], NEEDED),
    ],
    ids=["alike", "joined", "a stray value", "short"],
)
def test_a_doubt_is_refused_only_where_it_matters_and_until_it_is_settled(rows, rules):
    content = log("truck", rows)
    with pytest.raises(InputError, match='told apart by "truck". Give --device-field "truck"'):
        fields_found(content, rules=rules)
    assert fields_found(content, rules=rules | {"needs_devices": False})[0] == "none"
    assert fields_found(content, rules=rules, device_field="truck")[0] == "truck"
    assert fields_found(content, rules=rules, device_field="None")[0] == "none"


def test_a_device_field_that_only_later_rows_have_is_not_passed_over(short_look, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK", 100)
    content = "".join(f'{{"ts":{1769335200 + at}}}\n' for at in range(50)) + '{"ts":1769335300,"robot":"a"}'
    with pytest.raises(InputError, match='log.csv:51: This row has "robot"'):
        read(content)
    assert len(read(content, device_field="robot")) == 1
