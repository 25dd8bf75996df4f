import csv
import json

import polars
import pytest
from django.core.management import call_command

from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.history.writing import write_history
from telemetry.messages import Batch, OutageMark
from tests.telemetry.history.support import T0, points

PAYLOADS = [
    {"time": "noon", "n": 1, "v": 1, "pose": {"x": -2.5}, "note": "=1+1"},
    {"n": 2**53 + 1, "v": 1.5, "note": 7, "cells": [1, 2], "on": True},
]


@pytest.fixture
def export(db, tmp_path, monkeypatch):
    monkeypatch.setattr("telemetry.history.export._FIRST_ROWS", 1)
    write_history([Batch("/a", PAYLOADS[::-1], T0, [T0 - 1, T0 - SECOND]), OutageMark(T0 + 1, "web")])
    write_history([points("/rows", [(0, {"host": "a"}, {"sum": 1})], T0 + 2, derived=True)])

    def run(name, *arguments):
        call_command("export_history", *arguments, "--output", tmp_path / name)
        return tmp_path / name

    return run


def test_envelopes_are_in_order_of_arrival_with_rows_only_if_named(export):
    everything = [json.loads(line) for line in export("all.jsonl").read_text().splitlines()]
    [row] = export("rows.jsonl", "/rows", "--to", "2026-01-06").read_text().splitlines()[1:]

    assert [envelope.get("payload") for envelope in everything] == [*PAYLOADS[::-1], None]
    assert everything[2]["outage"]["source"] == "web"
    assert json.loads(row)["series"]["tags"] == {"host": "a"}


def test_csv_is_in_order_of_time_and_holds_no_formula(export):
    assert list(csv.reader(export("a.csv", "/a").read_text().splitlines())) == [
        ["_time", "received", "time", "n", "v", "pose.x", "note", "cells", "on"],
        ["2026-01-05T09:59:59Z", "2026-01-05T10:00:00Z", "noon", "1", "1", "-2.5", "'=1+1", "", ""],
        [
            "2026-01-05T09:59:59.999999999Z",
            "2026-01-05T10:00:00Z",
            "",
            str(2**53 + 1),
            "1.5",
            "",
            "7",
            "[1,2]",
            "true",
        ],
    ]


def test_parquet_keeps_types_and_nanoseconds(export):
    frame = polars.read_parquet(export("a.parquet", "/a"))

    assert frame["_time"].dt.epoch("ns").to_list() == [T0 - SECOND, T0 - 1]
    assert frame.select("n", "v", "note", "on").rows() == [
        (1, 1.0, "=1+1", None),
        (2**53 + 1, 1.5, "7", True),
    ]
    assert polars.read_parquet(export("none.parquet", "/a", "--from", "2030-01-01")).shape == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["x.csv"], "holds one topic"),
        (["x.csv", "/nowhere"], 'no topic "/nowhere"'),
        (["x.jsonl", "--from", "2026-01-02", "--to", "2026-01-01"], "--from must be before --to"),
        (["no/folder.jsonl"], "Cannot write"),
    ],
)
def test_a_mistake_is_named(export, arguments, cause):
    with pytest.raises(InputError, match=cause):
        export(*arguments)
