"""What has no counterpart in InfluxDB: JSON topics, refusals and limits."""

import pytest
from django.core.management import call_command

from infrastructure.errors import InputError
from infrastructure.times import SECOND
from streams.influx import points
from streams.influx.printing import as_csv, as_text
from streams.influx.results import Allowance
from streams.influx.running import run_statement
from streams.language.parser import parse_statements
from telemetry.history.columns import scan
from telemetry.history.writing import write_history
from telemetry.messages import Batch
from telemetry.models import LastValues, Topic

STATUS = '"/robot/status"'


@pytest.fixture
def robots(db):
    Topic.objects.create(name="/robot/status", device_field="robot")
    for device in ("7", "r2"):
        LastValues.objects.create(topic="/robot/status", device=device, received=0, time=0, values="{}")
    payloads = [
        {"robot": 7, "battery": {"volts": 12}, "mode": "dock", "time": "noon"},
        {"robot": "r2", "battery": {"volts": 11.5}, "cells": [3.7, 3.8]},
        {"robot": "7", "battery": {"volts": "low"}, "mode": "work"},
        {"robot": 7, "battery": {"volts": 10}, "mode": "lost"},
    ]
    write_history(
        [Batch("/robot/status", [payload], 9, [n]) for n, payload in zip([1, 2, 3, 3], payloads, strict=True)]
    )


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        (f"SELECT battery.volts FROM {STATUS} WHERE robot = '7'", [[1, 12], [3, "low"], [3, 10]]),
        (f"SELECT mode FROM {STATUS} WHERE robot = 7 ORDER BY time DESC LIMIT 1", [[3, "lost"]]),
        (f'SELECT "cells[1]" FROM {STATUS}', [[2, 3.8]]),
        (
            f"SELECT mean(battery.volts), count(battery.volts) FROM {STATUS} GROUP BY *",
            [[0, 11, 3], [0, 11.5, 1]],
        ),
        (f"SELECT cells, len(cells) FROM {STATUS}", [[2, "[3.7,3.8]", 2]]),
        (f"SELECT last(cells), first(battery) FROM {STATUS}", [[0, "[3.7,3.8]", '{"volts":12}']]),
        (f"SELECT count(mode) FROM {STATUS} WHERE robot =~ /^(7|r\\.)$/ AND robot = '7'", [[0, 3]]),
        (f"SELECT count(battery) FROM {STATUS} WHERE robot =~ /^(7|r.)$/", [[0, 4]]),
        (f"SELECT count(battery) FROM {STATUS} WHERE robot = 'r2' OR mode = 'dock'", [[0, 2]]),
        (f"SELECT difference(battery.volts) FROM {STATUS} WHERE robot = '7'", [[3, -2]]),
        (f"SELECT top(battery.volts, mode, 2) FROM {STATUS}", [[1, 12, "dock"], [2, 11.5, None]]),
        (f"SELECT elapsed(default(mode, 0)) FROM {STATUS} LIMIT 1", [[2, 1]]),
        (f"SELECT last(mode) FROM {STATUS}", [[3, "lost"]]),
        ("SELECT count(robot) FROM robot..status GROUP BY mode", [[0, 1]] * 4),
        (f"SHOW TAG KEYS FROM {STATUS}", [["robot"]]),
        ("SHOW TAG VALUES ON robot WITH KEY = robot", [["robot", "7"], ["robot", "r2"]]),
        ("SHOW TAG VALUES ON robot WITH KEY = robot WHERE time > 2", [["robot", "7"]]),
        ("SHOW FIELD KEYS ON robot", [["battery.volts", "float"], ["cells", "string"], ["mode", "string"]]),
        ("SHOW MEASUREMENTS", [["/robot/status"]]),
        ("SHOW MEASUREMENTS ON robot", [["status"]]),
    ],
)
def test_json_topics_are_queried_like_measurements(robots, ask, statement, rows):
    assert [row for table in ask(statement) for row in table["values"]] == rows


@pytest.mark.parametrize(
    ("call", "count"), [("top(v, n, 60)", 60), ("bottom(v, n, 60)", 60), ("percentile(v, 50), n", 1)]
)
def test_points_that_tie_in_value_and_time_go_by_arrival(db, ask, call, count):
    payloads = [{"v": 1, "n": n, "site": site} for n in range(60) for site in "abc"]
    write_history([Batch("/ties", payloads, 9, [5] * len(payloads))])

    tables = ask(f'SELECT {call} FROM "/ties" GROUP BY site')

    assert [table["values"] for table in tables] == [[[5, 1, n] for n in range(count)]] * 3


@pytest.mark.parametrize("spellings", [[7, 7.0], [7.0, 7]])
def test_a_number_in_two_spellings_is_one_value_whichever_is_stored_first(db, ask, spellings):
    write_history([Batch("/m", [{"v": value} for value in spellings], 9, [1, 2])])

    for call in ("mode", "distinct"):
        assert repr(ask(f'SELECT {call}(v) FROM "/m"')[0]["values"]) == "[[0, 7]]"


def test_a_wildcard_gives_nested_fields_and_one_time(robots, ask):
    [table] = ask(f"SELECT * FROM {STATUS} LIMIT 1")

    assert table["columns"] == ["time", "battery.volts", "cells", "mode", "robot"]
    assert table["values"] == [[1, 12, None, "dock", "7"]]


def test_retention_policies_are_parts_of_topics(store, ask):
    store("db", "cpu v=1 1")
    store("db/week", "cpu v=2 1")
    ask("CREATE DATABASE empty")

    assert ask("SELECT v FROM week.cpu", "db")[0]["values"] == [[SECOND, 2]]
    assert ask("SELECT v FROM /cpu/", "db")[0]["values"] == [[SECOND, 1]]
    assert [row[0] for row in ask("SHOW RETENTION POLICIES", "db")[0]["values"]] == ["autogen", "week"]
    assert ask("SHOW DATABASES")[0]["values"] == [["db"], ["empty"]]
    assert ask("SHOW MEASUREMENTS", "db")[0]["values"] == [["cpu"], ["week/cpu"]]


def test_a_tag_and_a_field_may_share_a_name(store, ask):
    store("db", ["m,x=a x=1 1", "m,x=b x=2 2"])

    assert ask("SELECT x, x::tag FROM m WHERE x::tag = 'b'", "db")[0]["values"] == [[2 * SECOND, 2, "b"]]
    assert ask("SELECT sum(x) FROM m WHERE x > 1 GROUP BY x", "db")[0]["tags"] == {"x": "b"}


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("SELECT v FROM dbs..m", 'database not found: dbs. Did you mean "db"'),
        ("SELECT maen(v) FROM m", r'undefined function maen\(\) at line 1, char 8.*Did you mean "mean"'),
        ("SELECT mean(v), v FROM m", "mixing aggregate and non-aggregate queries.*char 17"),
        ("SELECT mean(max(v)) FROM m", "expected one field argument"),
        ("SELECT percentile(v, 101) FROM m", "from 0 to 100"),
        ("SELECT v FROM m GROUP BY time(1m)", "requires at least one aggregate"),
        ("SELECT v FROM m fill(0)", "must be used with a function"),
        ("SELECT derivative(v) FROM m GROUP BY time(1m)", r"Write it as derivative\(mean"),
        ("SELECT derivative(mean(v)) FROM m", "requires a GROUP BY interval"),
        ("SELECT derivative(v, 1) FROM m", "a duration above zero"),
        ("SELECT moving_average(v, 1) FROM m", "above 1"),
        ("SELECT derivative(v), v FROM m", "mixing aggregate"),
        ("SELECT top(v, 2), max(v) FROM m", "cannot be combined"),
        ("SELECT top(v) FROM m", "whole number above 0"),
        ("SELECT distinct(v), max(v) FROM m", "cannot be combined"),
        ("CREATE STREAM s INTO o ON SELECT mode(v) FROM m GROUP BY time(1m)", "only a query can use"),
        ("SELECT mean(on_) FROM m", r'mean\(\) needs numbers, but "on_" holds booleans.*mean\("on_" = true'),
        ("SELECT max(on_), max(v) FROM m", "holds booleans"),
        (
            "SELECT difference(last(s)) FROM m GROUP BY time(1m) fill(none)",
            r"difference\(\) needs numbers.*text",
        ),
        ("SELECT 1 FROM m", "at least one variable"),
        ("SELECT time FROM m", "at least 1 non-time field"),
        ("SELECT mean(v - mean(v)) FROM m", "inside a call"),
        ("SELECT v FROM m WHERE time > 'yesterday'", "invalid time 'yesterday'"),
        (
            "SELECT v FROM m WHERE time > 5s AND time < 1s",
            "invalid time range: it starts at 1970-01-01T00:00:05",
        ),
        ("SELECT mean(v) FROM m WHERE time > 0 GROUP BY time(1ns)", "max-select-buckets"),
        ("SELECT mean(v) FROM m GROUP BY time(1s)", "max-select-buckets"),
        ("SELECT mean(v) FROM m GROUP BY time(1s) LIMIT 1 OFFSET 999999999", "max-select-buckets"),
        ('CREATE DATABASE "a/b"', "cannot hold a slash"),
        ("CREATE DATABASE tidegate", "reserved"),
    ],
)
def test_a_statement_that_cannot_run_names_the_cause(store, ask, statement, cause):
    store("db", 'm v=1,on_=t,s="x" 1')

    with pytest.raises(InputError, match=cause):
        ask(statement, "db")


@pytest.mark.parametrize(
    ("limit", "statement", "cause"),
    [
        ("results.MAX_ROWS", "SELECT v FROM m", "max-row-limit"),
        ("results.MAX_ROWS", "SELECT sum(v) FROM m GROUP BY *", "max-row-limit"),
        ("results.MAX_CELLS", "SELECT * FROM m LIMIT 4", "max-row-limit"),
        ("calls.selections.MAX_KEPT_VALUES", "SELECT median(v) FROM m", "max-select-point"),
    ],
)
def test_a_query_past_a_limit_is_refused_not_cut_short(store, ask, monkeypatch, limit, statement, cause):
    store("db", [f"m,n={n} v={n} {n}" for n in range(11)])
    monkeypatch.setattr(f"streams.influx.{limit}", 10)

    with pytest.raises(InputError, match=cause):
        ask(statement, "db")
    assert len(ask("SELECT v FROM m LIMIT 3", "db")[0]["values"]) == 3


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ('SELECT mode FROM "/robot/staus"', 'There is no topic /robot/staus. Did you mean "/robot/status"'),
        (f"SELECT mean(batery.volts) FROM {STATUS}", 'no field "batery.volts". Did you mean "battery.volts"'),
        (f"SELECT mode FROM {STATUS} WHERE time > 1s", "within the time range"),
        ("SELECT mode FROM /nothing/", "No measurement matches"),
    ],
)
def test_the_command_says_why_there_are_no_rows(robots, capsys, statement, reason):
    call_command("query", statement)

    assert reason in capsys.readouterr().err


def test_integers_stay_exact_past_64_bits_of_sum(store, ask):
    store(
        "db",
        [f"m i={2**63 - 1}i,u={2**64 - 1}u 1", f"m i={2**63 - 2}i,u=1u 2", f"m j={-(2**63)}i 3", "m j=1i 4"],
    )

    [table] = ask("SELECT sum(i), max(u), sum(u), spread(j), last(i) FROM m", "db")
    assert table["values"] == [[0, 2**64 - 3, 2**64 - 1, 2.0**64, 2**63 + 1, 2**63 - 2]]


def test_a_spike_leaves_no_trace_in_later_averages(store, ask):
    store("db", [f"m v={v} {time}" for time, v in enumerate([1e30, 1, 2, 3])])

    assert [row[1] for row in ask("SELECT moving_average(v, 2) FROM m", "db")[0]["values"]][1:] == [1.5, 2.5]


@pytest.mark.parametrize(
    ("where", "devices"),
    [
        (f"{STATUS} WHERE robot = '7' AND mode != 'x'", {"7"}),
        (f'{STATUS} WHERE "robot"::tag =~ /^(7|r2)$/', {"7", "r2"}),
        (f"{STATUS} WHERE (robot = '7' OR robot = 'r2')", {"7", "r2"}),
        ("db..m WHERE h =~ /a/ AND v > 0", {None, "h=a"}),
    ],
)
def test_only_the_chosen_devices_and_times_are_read(robots, store, ask, monkeypatch, where, devices):
    store("db", ["m,h=a v=1 1", "m,h=b v=1 1"])
    reads = []
    monkeypatch.setattr("streams.influx.points.scan", lambda *asked: reads.append(asked[2:5]) or [])

    ask(f"SELECT mean(v) FROM {where} AND time >= 5 AND time < 9")

    assert [(start, end, set(named)) for start, end, named in reads] == [(5, 9, devices)]


def test_a_query_stops_at_its_deadline(store):
    store("db", "m v=1 1")

    with pytest.raises(InputError, match="query-timeout"):
        run_statement(parse_statements("SELECT v FROM m")[0], "db", "", Allowance(deadline=0))


def test_printed_text_steers_neither_a_terminal_nor_a_spreadsheet():
    tables = [
        {"name": "m", "tags": {"host": host}, "columns": ["time", "v"], "values": [[1, value]]}
        for host, value in [("=cmd()", -1.5), ("b", "\x1b[2J")]
    ]

    assert as_text(tables).splitlines() == [
        "host    time  v",
        "------  ----  -------",
        "=cmd()  1     -1.5",
        "b       1     \\x1b[2J",
    ]
    assert as_csv(tables).splitlines()[:2] == ["host,time,v", "'=cmd(),1,-1.5"]


def test_a_device_that_is_named_by_a_number_is_read_alone(db, ask, monkeypatch):
    Topic.objects.create(name="/fleet", device_field="robot")
    for name in ("7", "007", "8"):
        LastValues.objects.create(topic="/fleet", device=name, received=1, time=1, values="{}")
    write_history(
        [Batch("/fleet", [{"robot": name, "v": 1} for name in (7, 7.0, "7", "007", 8, 9, "09")], 1)]
    )
    read = []
    monkeypatch.setattr(points, "scan", lambda *given: read.append(given[4]) or scan(*given))

    def count(condition):
        return ask(f'SELECT count(v) FROM "/fleet" WHERE {condition}')[0]["values"][0][1]

    assert (count("robot = 7"), count("robot = 7.0 OR robot = 8"), count("robot = 9")) == (4, 5, 2)
    assert [devices and sorted(devices) for devices in read] == [["007", "7"], ["007", "7", "8"], None]


def test_both_zeros_are_one_group(db, ask):
    write_history([Batch("/m", [{"k": -0.0, "v": 1}, {"k": 0, "v": 1}], 1)])

    assert [table["tags"] for table in ask('SELECT count(v) FROM "/m" GROUP BY k')] == [{"k": "0"}]


def test_a_formula_may_pass_64_bits(db, ask):
    write_history([Batch("/m", [{"v": 2**62}, {"v": 1}], 1)])

    [table] = ask('SELECT min(v * -4), max(v * 8), last(v * 8) FROM "/m"')

    assert table["values"] == [[0, -(2**64), 2**65, 8]]
