import csv
import io
import json

import pytest

from infrastructure.errors import InputError
from tests.workbench import machine_temperature
from workbench import progress

HOT = """
triggers:
  - key: hot
    variables: {t: /m.temp}
    condition: t > 90
    hold: 10s
    requested_data: [{destination_url: $EVENT$, payload: {where: /m.zone}}]
"""
LOG = """time,robot,Temp,zone
2026-01-05 10:00:00,007,95,dock
2026-01-05 10:00:20,007,broken,dock
2026-01-05 10:00:25,,99,dock
2026-01-05 10:01:00,007,50,
2026-01-05 10:01:05,r2,99,
"""


def test_a_real_sensor_file_gives_the_events_that_an_independent_loop_finds(backtest, shared):
    path = shared / "data/machine_temperature.csv"
    records = backtest(machine_temperature.RULES, path, "--format", "jsonl").records
    found = [machine_temperature.moments(record, "start", "fired", "end") for record in records]
    assert found == machine_temperature.expected_events(path)


def test_json_lines_hold_only_records(backtest):
    result = backtest(HOT, "--format", "jsonl", "log.csv", log_csv=LOG)
    assert result.records == [
        {
            "kind": "event",
            "trigger": "hot",
            "event_type": "hot",
            "device": "007",
            "start": "2026-01-05T10:00:00Z",
            "fired": "2026-01-05T10:00:10Z",
            "end": "2026-01-05T10:01:00Z",
            "end_reason": "cleared",
            "metadata": {"where": "dock"},
            "level": "info",
            "values": {"t": 95},
            "run": result.records[0]["run"],
        }
    ]
    assert "4 messages" in result.err


def test_the_table_ends_with_each_triggers_summary_and_what_went_wrong(backtest):
    result = backtest(HOT, "log.csv", log_csv=LOG + "2026-01-05 10:00:26,\x01,1,\n")
    lines = result.out.splitlines()
    assert 'This row has no "robot".' in result.err
    assert lines[1].split()[:4].count("007") == 1 and "hot      info" in lines[1]
    assert lines[3] == "4 messages from 2026-01-05 10:00:00 to 2026-01-05 10:01:05 UTC; 0 late, 1 rejected."
    assert lines[4] == '/m: the device is "robot", and the time is "time".'
    assert lines[7].split() == ["hot", "1", "0", "1m", "1"]
    assert lines[9].startswith("hot: unknown 1 time: ") and "t > 90" in lines[9]
    assert lines[10].startswith('rejected on /m at 2026-01-05 10:00:26: "robot" names no device')


@pytest.mark.parametrize(
    ("until", "expected"),
    [
        ("2026-01-05T10:00:09Z", []),
        ("2026-01-05T10:00:10Z", [("007", None)]),
        ("2026-01-05T10:02:00Z", [("007", "2026-01-05T10:01:00Z"), ("r2", None)]),
    ],
)
def test_until_stops_the_clock(backtest, until, expected):
    records = backtest(HOT, "log.csv", "--until", until, "--format", "jsonl", log_csv=LOG).records
    assert [(record["device"], record["end"]) for record in records] == expected


def test_a_row_far_out_of_order_is_taken_in_its_place(backtest):
    rows = "".join(f"{1767225601 + second},20\n" for second in range(45_000))
    log = f"ts,temp\n{rows}1767225500,95\n"
    result = backtest(HOT, "log.csv", "--format", "jsonl", log_csv=log)
    assert [(record["start"], record["end"]) for record in result.records] == [
        ("2025-12-31T23:58:20Z", "2026-01-01T00:00:01Z")
    ]
    assert "45,001 messages" in result.err


def test_each_file_may_have_its_own_topic(backtest):
    rules = (
        "triggers: [{key: unsafe, variables: {v: /motor.speed, open: /door.open}, condition: v > 0 and open}]"
    )
    files = {
        "motor_csv": "ts,speed\n1767225600,1\n1767225602,0\n",
        "door_jsonl": '{"ts":1767225601,"open":true}',
    }
    records = backtest(rules, "/motor=motor.csv", "door=door.jsonl", "--format", "jsonl", **files).records
    assert [record["fired"] for record in records] == ["2026-01-01T00:00:01Z"]
    assert "/door, which had no messages" in backtest(rules, "motor.csv", "--topic", "motor").err
    with pytest.raises(InputError, match="The rules read /motor, /door. Say which"):
        backtest(rules, "motor.csv")


def test_text_from_a_file_stays_text_in_a_spreadsheet_and_a_terminal(backtest):
    log = 'ts,device,temp,zone\n1767225600,=1+1,95,"\x1b[2J"\n1767225700,=1+1,95,\n'
    (row,) = csv.DictReader(io.StringIO(backtest(HOT, "log.csv", "--format", "csv", log_csv=log).out))
    assert (row["device"], row["end"], json.loads(row["metadata"])) == ("'=1+1", "", {"where": "\x1b[2J"})
    assert 'where="\\u001b[2J"' in backtest(HOT, "log.csv").out


def test_a_chained_trigger_adds_metadata_to_the_event_that_caused_it(backtest):
    chained = """
  - key: note
    variables: {key: /tidegate/events.trigger}
    condition: key == "hot"
    creates_event: false
    requested_data: [{destination_url: $EVENT$, payload: {seen: true}}]
"""
    (record,) = backtest(HOT + chained, "log.csv", "--format", "jsonl", log_csv=LOG).records
    assert record["metadata"] == {"where": "dock", "seen": True}


def test_an_outage_in_envelopes_is_no_silence(backtest):
    rules = "triggers: [{key: lost, variables: {v: /m.v}, silence: 10s}]"
    first, last = ({"topic": "/m", "received": at, "payload": {"v": 1}} for at in (0, 100))
    marks = [{"received": at, "outage": {"source": "web", "ended": at > 1}} for at in (1, 90)]
    for lines, events in (([first, last], 1), ([first, *marks, last], 0)):
        log = "\n".join(map(json.dumps, lines))
        assert len(backtest(rules, "log.jsonl", "--format", "jsonl", log_jsonl=log).records) == events


def test_line_protocol_feeds_a_stream(backtest):
    rules = "streams: ['CREATE STREAM s INTO db..sums ON SELECT sum(v) FROM db..cpu GROUP BY time(1m), host']"
    points = "cpu,host=a v=2i 61\ncpu,host=a v=1i 60\n"
    result = backtest(rules, "cpu.lp", "--db", "db", "--precision", "s", "--format", "jsonl", cpu_lp=points)
    assert result.records == [
        {
            "kind": "row",
            "stream": "s",
            "time": "1970-01-01T00:01:00Z",
            "tags": {"host": "a"},
            "fields": {"sum_v": 3},
        }
    ]


def test_rows_that_were_left_out_are_listed(backtest):
    err = backtest(HOT, "log.csv", log_csv=LOG + "Total,,343,\n").err
    assert err.splitlines() == [
        "Left out 2 rows that could not be read:",
        '  log.csv:4: This row has no "robot".',
        '  log.csv:7: "Total" in "time" is not a time.',
    ]


def test_a_long_run_shows_progress_on_stderr(backtest, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    assert "100% of the input is read" in backtest(HOT, "log.csv", log_csv=LOG).err


@pytest.mark.parametrize(
    ("arguments", "log", "message"),
    [
        (
            ["log.csv"],
            "ts,tmep\n1767225600,1\n",
            'rules.yaml:4: trigger "hot" reads "temp", but no row on /m has a value for it. '
            'The columns are "ts", "tmep". Did you mean "tmep"?',
        ),
        (["log.csv", "--topic", "/n"], LOG, 'The rules read "/m", but the messages are on "/n"'),
        (["log.csv", "--until", "5"], LOG, "Every message is after --until"),
        (["log.csv", "--until", "soon"], LOG, '--until: "soon" is not a time'),
        (["log.csv", "--for", "1h"], LOG, "--for is only for a backtest on generators"),
        (["nowhere.csv"], LOG, "nowhere.csv: Cannot read this file"),
        (["date=1/log.csv"], LOG, "date=1/log.csv: Cannot read this file"),
        ([], LOG, "Give a file to backtest on"),
    ],
)
def test_a_mistake_is_named(backtest, arguments, log, message):
    with pytest.raises(InputError) as caught:
        backtest(HOT, *arguments, log_csv=log)
    assert message in str(caught.value)


def test_standard_input_needs_no_data_folder(system):
    (system.folder / "rules.yaml").write_text(HOT)
    done = system.run("backtest", "rules.yaml", "-", "--format", "jsonl", input=LOG)
    assert json.loads(done.stdout)["device"] == "007"
    assert not system.home.exists()
