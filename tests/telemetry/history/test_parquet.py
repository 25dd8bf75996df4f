"""History in Parquet gives what was written: random awkward messages, against plain Python."""

import csv
import io
import random
from dataclasses import replace
from itertools import islice

import orjson
import polars as pl
import pytest

from infrastructure.spreadsheet import safe_cell
from infrastructure.times import DAY, EARLIEST, HOUR, NEVER, SECOND, to_iso
from telemetry.devices import device_name
from telemetry.fields import ABSENT, read_field
from telemetry.history import blocks, compaction, conversion, export, scanning
from telemetry.history.chunks import PARQUET
from telemetry.history.columns import extremes, scan
from telemetry.history.models import Block, StoredChunk
from telemetry.history.reading import read_messages
from telemetry.history.recent import STEP, arrival_counts, arrivals
from telemetry.history.repeats import later_values_standing
from telemetry.history.replay import batches_after, replay
from telemetry.history.writing import correct_rows, write_history
from telemetry.messages import Batch, Origin
from telemetry.models import Topic
from telemetry.values import as_number
from tests.support.effort import EFFORT
from tests.telemetry.history.support import FIELDS, T0, one_by_one, points, settle, small, write_awkward

__all__ = ["small"]
pytestmark = pytest.mark.django_db


def awkward_history(seed, lag=0):
    """Most of it in Parquet, in several tiers, and the last commits in JSON."""
    writing = write_awkward(seed, lag)
    for _ in islice(writing, 5):
        settle()
    [written] = writing
    assert StoredChunk.objects.filter(format=PARQUET).count() > 1
    return written


def exactly(value):
    """Tells 1 from 1.0 and True, 0.0 from -0.0, and one order of keys from another."""
    return repr(value)


def in_order_of_time(written):
    sent = [batch for batch in written if batch.topic == "/a"]
    rows = [row for batch in sent for row in zip(batch.times, batch.received, batch.payloads, strict=True)]
    return sorted(rows, key=lambda row: row[0])


def flags(batches):
    return [batch.retained for batch in batches for _ in batch.payloads]


@pytest.mark.parametrize("seed", range(EFFORT))
def test_a_replay_gives_every_payload_back_as_it_was(small, seed):
    written = awkward_history(seed)
    start, end = T0 + 10 * HOUR, T0 + 30 * HOUR

    replayed = list(replay(None))

    assert exactly(one_by_one(replayed)) == exactly(one_by_one(written))
    assert flags(replayed) == flags(written)
    assert one_by_one(replay(None, start, end)) == [
        one for one in one_by_one(written) if start <= one[1] < end
    ]
    assert one_by_one(batch for _, batch in batches_after(100, ["/a", "/b"])) == one_by_one(written)[100:]
    newest = [one[2] for one in one_by_one(written)[::-1] if one[0] == "/a"]
    assert [message.payload for message in arrivals("/a")] == newest
    assert [one.payload for one in arrivals("/a", "7")] == [one for one in newest if one["id"] in (7, "7")]


@pytest.mark.parametrize("seed", range(EFFORT))
def test_a_replay_is_in_order_of_arrival_though_one_cacher_was_behind(small, seed):
    written = one_by_one(awkward_history(seed, lag=3 * HOUR))

    assert one_by_one(replay(None)) == sorted(written, key=lambda one: one[1]) != written


def kinds_of(value):
    kind = {float: "float", int: "integer", bool: "boolean", str: "string"}.get(type(value), "json")
    number = as_number(value)
    found = {"number": float(number)} if type(number) in (int, float) else {}
    if kind == "json" or (kind == "integer" and value >= 2**63):
        return found if value in (None, ABSENT) else {"json": orjson.dumps(value).decode(), **found}
    return {kind: value, **found}


def scanned(topic, fields, **options):
    rows, sign = [], -1 if options.get("newest_first") else 1
    for frame in scan(topic, fields, also=["sequence", "device"], **options):
        some = frame.sort("time", "sequence").to_dicts()[::sign]
        assert not rows or sign * rows[-1]["time"] < sign * some[0]["time"]
        rows += some
    return rows[::sign]


def found_in(row, field):
    names = {name.partition(":")[0]: name for name in row if name.partition(":")[1:] == (":", field)}
    return {kind: row[name] for kind, name in names.items() if row[name] is not None}


@pytest.mark.parametrize("seed", range(EFFORT))
def test_a_field_has_the_values_that_a_variable_would_read(small, seed):
    wanted = in_order_of_time(awkward_history(seed))

    for fields in (FIELDS[::3], FIELDS[1::3], FIELDS[2::3], ["a.b"]):
        rows = scanned("/a", fields)
        assert [(row["time"], row["device"]) for row in rows] == [
            (time, device_name(payload["id"])) for time, _, payload in wanted
        ]
        for field in fields:
            values = [kinds_of(read_field(payload, field)) for _, _, payload in wanted]
            assert exactly([found_in(row, field) for row in rows]) == exactly(values), field


@pytest.mark.parametrize("seed", range(EFFORT))
def test_devices_and_times_are_chosen_even_once_the_device_field_is_another(small, seed):
    written = in_order_of_time(awkward_history(seed))
    for field, devices, start, end, newest_first in [
        ("id", ["7"], EARLIEST, NEVER, True),
        ("id", ["B", "é", None, "x" * 120], 5, T0 + 20 * HOUR, False),
        ("id", [], EARLIEST, NEVER, False),
        ("b", ["1", "on"], 0, NEVER, True),
    ]:
        Topic.objects.update(device_field=field)
        wanted = [
            row for row in written if device_name(row[2].get(field)) in devices and start <= row[0] < end
        ]

        rows = scanned("/a", [], start=start, end=end, devices=devices, newest_first=newest_first)

        assert [row["time"] for row in rows] == [time for time, _, _ in wanted]
        assert bool(rows) == bool(devices)


@pytest.mark.parametrize("seed", range(EFFORT))
def test_exports_hold_every_value(small, seed):
    written = [
        (time, at, export._flat(payload)) for time, at, payload in in_order_of_time(awkward_history(seed))
    ]
    paths = list(dict.fromkeys(path for _, _, values in written for path in values))
    text, table = io.BytesIO(), io.BytesIO()

    assert export.write_csv(text, "/a", 0, NEVER) < export.write_parquet(table, "/a", EARLIEST, NEVER)

    frame = pl.read_parquet(table.getvalue())
    assert frame.columns == ["_time", "received", *paths]
    assert [[value is None for value in row[2:]] for row in frame.rows()] == [
        [values.get(path) is None for path in paths] for _, _, values in written
    ]
    _, *rows = csv.reader(io.StringIO(text.getvalue().decode(), newline=""))
    later = [row for row in written if row[0] >= 0]
    paths = list(dict.fromkeys(path for _, _, values in later for path in values))
    assert rows == [
        [to_iso(time), to_iso(at), *(safe_cell(values.get(path)) for path in paths)]
        for time, at, values in later
    ]


@pytest.mark.parametrize("seed", range(EFFORT))
def test_repeated_points_and_corrections_stand_across_chunks(small, seed):
    chance, records, corrections = random.Random(seed), [], set()
    for commit in range(30):
        corrects = commit > 12 and chance.random() < 0.3
        rows = [
            (
                commit * 3 + chance.randrange(-8, 4) if chance.random() < 0.3 else commit * 3 + place // 3,
                {"host": "abc"[place % 3]},
                {chance.choice("vw"): chance.choice([None, commit]) if corrects else commit},
            )
            for place in range(9)
        ]
        batch = points("/rows", rows, T0 + commit * 2 * HOUR, derived=True)
        correct_rows(batch) if corrects else write_history([batch])
        for time, payload, series in zip(batch.times, batch.payloads, batch.series, strict=True):
            records.append((time, len(records), 0, payload, series, None))
            corrections |= {records[-1][1]} if corrects else set()
        if commit % 4 == 3:
            settle()
    wanted = sorted(later_values_standing(records, corrections), key=lambda record: record[:2])

    assert [(one.time, one.payload) for one in read_messages("/rows")] == [(one[0], one[3]) for one in wanted]
    for devices in (None, ["host=b"]):
        assert [(row["time"], row["integer:v"]) for row in scanned("/rows", ["v"], devices=devices)] == [
            (one[0], one[3].get("v")) for one in wanted if not devices or one[4].device in devices
        ]


def test_conversion_during_a_read_and_a_replay_loses_and_repeats_nothing(small):
    *_, written = write_awkward(3)
    reading, replaying = read_messages("/a", 6), replay(None)
    read, replayed = [next(reading)], [next(replaying)]
    for most in (40, 1_000):  # JSON becomes Parquet, which is then joined again
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(compaction, "MAX_COUNT", most)
            StoredChunk.objects.update(loose=True)
            settle()
        read += [next(reading) for _ in range(30)]
        replayed += [next(replaying) for _ in range(20)]

    assert [one.payload for one in (*read, *reading)] == [
        row[2] for row in in_order_of_time(written) if row[0] > 5
    ]
    assert one_by_one([*replayed, *replaying]) == one_by_one(written)


def test_two_workers_that_convert_at_once_repeat_nothing(small, monkeypatch):
    batches = [Batch("/a", [{"v": number}] * 10, T0) for number in range(4)]
    write_history(batches[:1])
    write_history(batches[1:2])

    def after_a_rival(*arguments):
        monkeypatch.setattr(conversion, "blocks_of", blocks.blocks_of)
        write_history(batches[2:])
        settle()
        return blocks.blocks_of(*arguments)

    monkeypatch.setattr(conversion, "blocks_of", after_a_rival)
    settle()

    assert one_by_one(replay(None)) == one_by_one(batches)
    assert StoredChunk.objects.count() == 1


def write_fleet(days=3):
    """Twenty devices. One has a clock that was never set, and device 7 has a spike and a dip."""
    Topic.objects.create(name="/fleet", device_field="id")
    for day in range(days):
        times = [T0 + day * 2 * DAY + step * SECOND for step in range(30) for _ in range(20)]
        values = {307: 99, 327: "-99"} if day == 1 else {}
        payloads = [{"id": place % 20, "v": values.get(place, place % 3)} for place in range(600)]
        write_history([Batch("/fleet", [*payloads, {"id": 3}], times[-1], [*times, day])])
    settle()


def test_a_query_reads_only_the_blocks_of_its_devices_and_times(small, monkeypatch):
    write_fleet()
    read = []
    monkeypatch.setattr(
        scanning, "decoded", lambda stored, *more: read.extend(stored) or blocks.decoded(stored, *more)
    )

    assert len(scanned("/fleet", ["v"], devices=["7"])) == 90 and len(read) == 3
    assert len(scanned("/fleet", ["v"], start=T0 + DAY, end=T0 + 3 * DAY)) == 600 and len(read) == 3 + 20
    assert Block.objects.count() == 63


@pytest.mark.parametrize("rows_at_once", [1, 400, 50_000])
def test_a_chart_keeps_its_peaks(small, monkeypatch, rows_at_once):
    monkeypatch.setattr("telemetry.history.columns._ROWS_AT_ONCE", rows_at_once)
    write_fleet()
    states = [{"id": 7, "v": state} for state in ("ok", "jammed", "ok", True, "ok")]
    write_history([Batch("/fleet", states, [T0 + 5 * DAY + at for at in range(5)], origin=Origin("g", 1, 1))])

    chart = extremes("/fleet", ["v"], T0, T0 + 6 * DAY, 1, ["7"])

    assert chart.select("time", "number", "string").rows() == [
        (T0, 1, None),
        (T0 + 2 * DAY + 15 * SECOND, 99, None),
        (T0 + 2 * DAY + 16 * SECOND, -99, "-99"),
        (T0 + 5 * DAY + 1, None, "jammed"),
        (T0 + 5 * DAY + 3, None, "true"),
        (T0 + 5 * DAY + 4, None, "ok"),
    ]
    assert extremes("/fleet", ["v"], EARLIEST, NEVER, 500, generator="g").height == 4
    assert extremes("/fleet", ["v"], T0, T0 + 30 * SECOND, 30, ["7"]).height == 30


def test_memory_is_bounded_though_each_chunk_covers_all_of_the_time(small, monkeypatch):
    """As when each device uploads its log of a month."""
    for device in range(12):
        write_history([Batch("/logs", [{"v": device}] * 100, T0 + device * 2 * DAY, list(range(100)))])
    settle()
    monkeypatch.setattr(scanning, "MAX_STEP", 2_000)
    monkeypatch.setattr(scanning, "MAX_PARSED", 2_000)
    monkeypatch.setattr(scanning, "MAX_WAITING", 4_000)

    heights = [frame.height for frame in scan("/logs", ["v"])]

    assert sum(heights) == 1_200 and max(heights) < 400


def test_keys_that_keep_changing_make_no_chunk_too_wide(small, monkeypatch):
    monkeypatch.setattr(conversion, "MAX_CELLS", 2_000)
    monkeypatch.setattr(conversion, "_PARSED_AT_ONCE", 1)
    batches = [Batch("/a", [{f"k{number}": 1}] * 20, T0) for number in range(20)]
    for batch in batches:
        write_history([batch])

    settle()

    assert set(StoredChunk.objects.values_list("format", flat=True)) == {PARQUET}
    assert max(len(blocks.names_in(names)) for names in Block.objects.values_list("columns", flat=True)) < 15
    assert one_by_one(replay(None)) == one_by_one(batches)


def test_steady_traffic_leaves_few_chunks_and_is_counted_by_arrival(small):
    batch = Batch("/a", [{"v": 1}] * 10, T0)
    for commit in range(20):
        write_history([replace(batch, received=T0 + commit * STEP // 2)])
        settle()

    assert StoredChunk.objects.count() <= 3
    assert arrival_counts("/a", T0 + 9 * STEP)[-11:] == [0] + [20] * 10


def test_a_path_and_a_key_with_the_same_dots_are_both_found_in_different_chunks(small):
    write_history([Batch("/a", [{"a": {"b": 1}, "cells": [5]}] * 10, T0)])
    settle()
    write_history([Batch("/a", [{"a.b": 2}], T0)])

    assert [row["integer:a.b"] for row in scanned("/a", ["a.b", "cells[0]"])] == [1] * 10 + [2]
