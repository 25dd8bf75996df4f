"""A stream's rows equal what a real InfluxDB answers to its SELECT."""

import csv
import random
from datetime import UTC, datetime

import pytest

from streams.factories import StreamFactory
from streams.windows import open_groups
from telemetry.line_protocol.writing import to_line
from tests.streams.influx.influxd import influxd  # noqa: F401
from tests.streams.live import live  # noqa: F401

# ruff: noqa: F811

CALLS = ("sum", "count", "min", "max", "mean", "first", "last", "spread", "stddev", "median")
YEAR = 365 * 86400


def every_call(*fields):
    calls = [f"{call}({field}) AS {call}_{field}" for field in fields for call in CALLS]
    return ", ".join(
        calls + [f"percentile({f}, {p}) AS p{int(p)}_{f}" for f in fields for p in (5, 50, 99.9)]
    )


def compare(live, influxd, points, select, where, group_by):
    """`points` are tags, fields and seconds. A last one in each series closes the windows."""
    StreamFactory(
        statement=f"CREATE STREAM s INTO db..out ON SELECT {select} FROM db..m WHERE {where} GROUP BY {group_by}"
    )
    database, lines = influxd.new_database(), [to_line("m", *point) for point in points]
    influxd.write(database, lines, precision="s")
    for start in range(0, len(lines), 1000):
        live.write(*lines[start : start + 1000])
    first, last = (end(time for _, _, time in points) for end in (min, max))
    live.write(*{to_line("m", tags, {"end": True}, last + YEAR) for tags, _, _ in points})
    live.correct()

    span = f"time >= {first}s AND time <= {last}s"
    query = f"SELECT {select} FROM m WHERE ({where}) AND {span} GROUP BY {group_by} fill(none)"
    expected = {}
    for series in influxd.query(query, database, epoch="s")["series"]:
        for time, *values in series["values"]:
            fields = {
                n: value for n, value in zip(series["columns"][1:], values, strict=True) if value is not None
            }
            expected[time, *sorted(series.get("tags", {}).items())] = fields
    tags = {name for key in expected for name, _ in key[1:]}
    found = {
        (time, *sorted((name, row[name]) for name in tags)): {name: row[name] for name in row.keys() - tags}
        for time, row in live.rows()
    }
    assert found.keys() == expected.keys()
    assert len(found) > 5
    for key, fields in expected.items():
        close = {
            name: pytest.approx(v, rel=1e-11, abs=1e-11) for name, v in fields.items() if type(v) is not str
        }
        assert found[key] == fields | close, key


def seconds(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    ("names", "group_by"),
    [
        pytest.param(["ambient_temperature"], "time(1d)", marks=pytest.mark.long),
        # An hour of it is there twice, with other values.
        pytest.param(["machine_temperature"], "time(6h, 20m)", marks=pytest.mark.long),
        pytest.param(["speed_6005", "speed_7578", "speed_t4013"], "time(2h), sensor", marks=pytest.mark.long),
        (["speed_6005", "speed_7578", "speed_t4013"], "time(1d)"),  # each but the first comes late
    ],
)
def test_public_series(live, influxd, shared, names, group_by):
    points = [
        ({"sensor": name}, {"v": float(row["value"])}, seconds(row["timestamp"]))
        for name in names
        for row in csv.DictReader((shared / "data" / f"{name}.csv").read_text().splitlines())
    ]
    compare(live, influxd, points, every_call("v"), "sensor != ''", group_by)


def test_the_occupancy_recording(live, influxd, shared):
    rows = list(csv.reader((shared / "data" / "occupancy.txt").read_text().splitlines()))[1:]
    points = [
        ({}, {"co2": float(r[5]), "light": float(r[4]), "used": int(r[7])}, seconds(r[1])) for r in rows
    ]
    compare(live, influxd, points, every_call("co2", "used"), "light < 450", "time(30m)")


@pytest.mark.parametrize(
    ("seed", "where", "group_by"),
    [
        (1, "host =~ /a|b/", "time(1m), host, rack"),
        (2, "i > -20 OR host = 'c'", "time(45s, 7s), host"),
        (3, "f * 2 < 150", "time(2m)"),
    ],
)
def test_random_points_out_of_order_and_sent_again(live, influxd, monkeypatch, seed, where, group_by):
    monkeypatch.setattr(open_groups, "RECENT_POINTS", 50)
    chance, points = random.Random(seed), []
    for number in range(3000):
        tags = {"host": chance.choice("abc"), "rack": chance.choice(["", "r1"])}
        values = {"f": chance.uniform(-100, 100), "i": chance.randrange(-50, 50), "s": chance.choice("xyz")}
        fields = {name: values[name] for name in chance.sample(sorted(values), chance.randint(1, 3))}
        points.append((tags, fields, 1_600_000_000 + number // 3 - chance.choice([0, 0, 1, 5, 25, 200])))
    select = f"{every_call('f', 'i')}, count(s) AS n, first(s) AS first_s, last(s) AS last_s"
    compare(live, influxd, points, select, where, group_by)
