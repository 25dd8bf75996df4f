import gzip
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infrastructure.errors import InputError
from infrastructure.times import MINUTE, SECOND, parse_time
from telemetry.files import input_file
from telemetry.files.envelopes import envelope_lines
from telemetry.messages import Batch, Origin, OutageMark, Series
from tests.support.effort import EFFORT
from tests.telemetry.files.support import TEN, read, recording, rows_of

FIRST = {"time": "2026-01-25T10:00:00", "device": "007", "volts": 11.5}
SECOND_ROW = {"time": "2026-01-25T10:01:00", "device": "r2"}
ROWS = [SECOND_ROW, FIRST]


def parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


TYPED = pl.DataFrame(ROWS).with_columns(pl.col("time").str.to_datetime())
FILES = {
    "csv": "time,device,volts\n2026-01-25T10:01:00,r2,\n2026-01-25T10:00:00,007,11.5\n",
    "csv in other cases": "TIME;Device;Volts\n25.01.2026 10:01;r2;\n25.01.2026 10:00;007;11,5\n",
    "json lines": "\r\n\r\n".join(map(json.dumps, ROWS)),
    "json in other cases": "\n".join(json.dumps({k.upper(): v for k, v in row.items()}) for row in ROWS),
    "lines that end in commas": "".join(f"{json.dumps(row)},\n" for row in ROWS),
    "array": json.dumps(ROWS),
    "indented array": "\ufeff" + json.dumps(ROWS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "parquet": parquet(TYPED),
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_rows_in_time_order(kind, packed):
    content = FILES[kind] if isinstance(FILES[kind], bytes) else FILES[kind].encode()
    with recording(gzip.compress(content) if packed else content, name="log", fields=["volts"]) as files:
        (batch,) = files.batches()
        assert batch == Batch("/m", [FIRST, SECOND_ROW], [TEN, TEN + MINUTE], [TEN, TEN + MINUTE])
        assert (files.topics["/m"].device_field, files.topics["/m"].time_field) == ("device", "time")


def test_an_array_is_read_across_blocks(monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK", 7)
    rows = [{"ts": 1767225600 + n, "note": "a},{" * n, "cells": [n, {"x": 1.5}]} for n in range(40)]
    assert [payload for _, payload in read(json.dumps(rows), name="log.json")] == rows


def test_r_row_names_do_not_shift_the_columns(shared):
    time, payload = read((shared / "data/occupancy.txt").read_bytes(), fields=["co2"])[0]
    assert time == parse_time("2015-02-02T14:19:00Z")
    assert (payload["Temperature"], payload["co2"], payload["Occupancy"]) == (23.7, 749.2, 1)


def test_a_whole_number_past_64_bits_keeps_its_digits_however_it_is_spelled():
    rows = read("ts;v\n1767225600;-9999999999999999999\n1767225600;-9,999,999,999,999,999,999\n")
    assert [row["v"] for _, row in rows] == ["-9999999999999999999"] * 2


def test_a_device_keeps_its_spelling():
    names = ["007", "1.10", "1e3", "NA", "true", "7"]
    rows = read("ts,Device ID\n" + "".join(f"1767225600,{name}\n" for name in names))
    assert [payload["device_id"] for _, payload in rows] == [*names[:-1], 7]


def test_the_device_column_is_found_though_its_first_cell_is_empty():
    with recording("ts,robot\n1767225600,\n1767225601,r1\n") as files:
        assert files.topics["/m"].device_field == "robot"


def test_one_column_serves_two_spellings_and_a_path_matches_in_any_case():
    ((_, payload),) = read('{"ts":1767225600,"CO2":9,"Pose":{"X":1}}', fields=["co2", "Co2", "pose.x"])
    assert (payload["co2"], payload["Co2"], payload["pose.x"]) == (9, 9, 1)


def test_files_merge_in_time_order_under_the_first_ones_field_names():
    one, other = "ts,robot,n\n1767225600,a,1\n1767225602,a,3\n", "Timestamp,device,n\n1767225600,b,2\n"
    assert [(row["robot"], row["ts"], row["n"]) for _, row in read(one, other)] == [
        ("a", 1767225600, 1),
        ("b", 1767225600, 2),
        ("a", 1767225602, 3),
    ]


def test_bad_rows_are_listed_and_the_rest_go_on():
    lines = ['{"ts":1767225600,"v":NaN}', "{oops", "[1]", '{"ts":"soon"}', '{"v":1}', '{"ts":1767225601}']
    with recording("\n".join(lines), name="log.jsonl") as files:
        assert [row for _, row in rows_of(files.batches())] == [
            {"ts": 1767225600, "v": None},
            {"ts": 1767225601},
        ]
        assert [problem.partition(": ")[0] for problem in files.problems] == [
            f"log.jsonl:{n}" for n in range(2, 6)
        ]
        assert files.problems[2].endswith('"soon" in "ts" is not a time.')


@pytest.mark.parametrize(
    ("content", "topic", "message"),
    [
        ("when,v\nnow,1\n", {}, 'log: No column gives the time. The columns are "v", "when"'),
        ("time,v\n0,1\n1,1\n", {}, 'log:2: "time" holds numbers such as 0, which are no likely'),
        ("stamp,v\n0,1\n", {"time_field": "stmap"}, 'Did you mean "stamp"?'),
        (
            "ts,v\n1767225600,1\n",
            {"device_field": "id"},
            'The device_field of /m is "id", which no row here has',
        ),
        ("ts,v\n", {}, "log: This file has no rows"),
        ("ts,v\n2026-01-25 10:00,1,5\n", {}, "log:2: This row has 3 cells"),
        ('[{"ts":1767225600},\n{"ts":}]', {}, "log:2: This is not JSON"),
        ('[{"ts":1767225600},\n', {}, "cut short"),
        ('[{"a":' + "[" * 100_000, {}, "nested too deep"),
        (FILES["parquet"][:-20], {}, "This Parquet file cannot be read"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_that_cannot_be_used_says_why(content, topic, message):
    with pytest.raises(InputError) as caught:
        read(content, name="log", topic=topic)
    assert message in str(caught.value)


def test_parquet_types_become_what_json_would_hold():
    moment = datetime(2026, 1, 25, 10, tzinfo=UTC)
    frame = pl.DataFrame(
        {
            "ts": [moment],
            "^price.*$": [Decimal("1.50")],
            "raw": [b"hi"],
            "at": [{"when": moment, "x": [b"a"]}],
        }
    )
    frame = frame.with_columns(pl.col("ts").dt.convert_time_zone("Europe/Oslo"), bad=float("nan"))
    at = {"when": "2026-01-25T10:00:00+00:00", "x": ["YQ=="]}
    assert read(parquet(frame)) == [
        (TEN, {"ts": "2026-01-25T11:00:00+01:00", "^price.*$": 1.5, "raw": "aGk=", "at": at, "bad": None})
    ]


def test_envelopes_come_back_as_they_were_written():
    items = [
        Batch("/a", [{"v": 1}, {"v": 2}], [TEN, TEN + 1]),
        OutageMark(TEN + 2, "mqtt", topics=("/fleet/*",)),
        Batch("/b", [{"host": "a", "v": 3}], [TEN + 3], [5], [Series({"host": "a"}, "host=a")]),
        Batch("/a", [{"v": 4}], [TEN + 4], origin=Origin("fleet", 2, 7)),
        OutageMark(TEN + 5, "mqtt", ended=True),
    ]
    with recording(b"".join(map(envelope_lines, items))) as files:
        assert list(files.batches()) == items


def test_envelopes_keep_file_order():
    lines = [
        {"topic": "m", "received": received, "payload": {"n": n}} for n, received in enumerate([20, 10, 30])
    ]
    with recording("\n".join(map(json.dumps, [*lines, {"topic": "m", "payload": {}}]))) as files:
        assert rows_of(files.batches()) == [(s * SECOND, {"n": n}) for n, s in enumerate([20, 20, 30])]
        assert files.problems == ['log.csv:4: An envelope needs "topic", "received" and "payload".']


def test_points_come_in_time_order_with_their_series(monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK", 5)
    lines = 'mem,host=a note="one\ntwo\nthree" 20\ncpu v=1 10\ncpu v=\ncpu,host=b v=2i 20\n'
    with recording(lines, name="log.lp", db="db") as files:
        points = [
            (batch.topic, time, series.device, payload)
            for batch in files.batches()
            for time, series, payload in zip(batch.times, batch.series, batch.payloads, strict=True)
        ]
        assert files.problems == ["log.lp:5: This is not line protocol: missing field value."]
    assert points == [
        ("/db/cpu", 10, None, {"v": 1.0}),
        ("/db/mem", 20, "host=a", {"host": "a", "note": "one\ntwo\nthree"}),
        ("/db/cpu", 20, "host=b", {"host": "b", "v": 2}),
    ]


def test_points_in_seconds_are_not_put_in_1970():
    with pytest.raises(InputError, match="--precision s"):
        read("cpu v=1 1769335200", db="db", name="-")
    assert read("cpu v=1 1769335200", db="db", name="-", precision="s") == [(TEN, {"v": 1.0})]


PIECES = [
    *(
        "time",
        "Date",
        "ts",
        "device",
        "topic",
        "received",
        "payload",
        "outage",
        "series",
        "origin",
        "sep=",
        "#",
    ),
    *(
        "1767225600",
        "2026-01-25",
        "01/02/26",
        "10:00",
        "45000.5",
        "1,234",
        "1e999",
        "9" * 30,
        "NaN",
        "null",
        "é",
    ),
    *'\n\n\n,,;\t "":{}[]=\0',
]
STARTS = [
    "",
    "ts,v\n",
    "Date;Time;v\n",
    '{"ts":',
    '[{"time":',
    '{"topic":"m","payload":{},"received":',
    "m v=1 ",
]


@settings(max_examples=120 * EFFORT)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["", "db"]))
def test_any_text_gives_rows_or_a_message(start, pieces, db):
    try:
        with recording(start + "".join(pieces), name="log", db=db) as files:
            times = [time for batch in files.batches() if isinstance(batch, Batch) for time in batch.received]
    except InputError as mistake:
        assert mistake.place.startswith("log") or mistake.message.startswith("log")
    else:
        assert times == sorted(times) and (times or files.skipped)
