import csv
import json
import sys
from datetime import datetime
from itertools import groupby
from types import SimpleNamespace

import pytest
from django.core.management import call_command

from infrastructure.errors import InputError
from infrastructure.times import SECOND, parse_time, to_iso
from workbench import progress

T0 = parse_time("2026-01-15T10:00:00Z")
HOT = {"key": "hot", "variables": {"t": "/m.t"}, "condition": "t > 90", "fire": "once"}


def at(seconds):
    return to_iso(T0 + seconds * SECOND)


def log(faults=(100, 500), length=800, device="r1"):
    """It is 50, but 70 for a minute in a fault, and 80 in a spike of ten seconds."""
    rows = [
        (second, any(0 <= second - start < 60 for start in faults), 80 if second % 400 == 300 else 50)
        for second in range(0, length, 10)
    ]
    lines = (f"{at(second)},{device},{70 if bad else t},{int(bad)}\n" for second, bad, t in rows)
    return "time,device,t,bad\n" + "".join(lines)


def labels(faults=(100, 500)):
    return "start,end\n" + "".join(f"{at(start)},{at(start + 60)}\n" for start in faults)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """`run(command, trigger, *arguments, log_csv=content)` writes the files and runs the command."""
    monkeypatch.chdir(tmp_path)

    def command(name, trigger, *arguments, rules=None, **files):
        (tmp_path / "rules.yaml").write_text(json.dumps({"triggers": [trigger]} | (rules or {})))
        for file, content in files.items():
            (tmp_path / ".".join(file.rsplit("_", 1))).write_text(content)
        call_command(name, "rules.yaml", *map(str, arguments))
        out, err = capsys.readouterr()
        records = [json.loads(line) for line in out.splitlines()] if "jsonl" in arguments else None
        return SimpleNamespace(out=out, err=err, records=records)

    return command


@pytest.fixture
def tune(run):
    def command(*arguments, trigger=HOT, form="jsonl", **files):
        given = () if "--label-field" in arguments else ("--labels", "labels.csv")
        options = *given, "--tries", 300, "--format", form, *arguments
        return run("tune", trigger, "log.csv", *options, **{"log_csv": log(), "labels_csv": labels()} | files)

    return command


def score(candidate):
    return candidate["caught"], candidate["missed"], candidate["false"]


def score_of_a_backtest(run, trigger, candidate, path, spans):
    taken = {name: candidate[name] for name in ("condition", "clear", "hold", "fire") if candidate[name]}
    events = run("backtest", trigger | taken, path, "--format", "jsonl").records
    fired = [datetime.fromisoformat(event["fired"]) for event in events]
    spans = [[datetime.fromisoformat(f"{edge}Z") for edge in span] for span in spans]
    caught = sum(any(start <= one <= end for one in fired) for start, end in spans)
    return (
        caught,
        len(spans) - caught,
        sum(not any(start <= one <= end for start, end in spans) for one in fired),
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "start", [{"condition": "t < 60", "hold": "30m", "clear": "t > 70"}, {"condition": "t < 50"}]
)
def test_it_catches_the_failures_that_nabs_authors_labelled(run, shared, start):
    data, labelled = (shared / "data" / f"machine_temperature{end}.csv" for end in ("", "_labels"))
    trigger = {"key": "cold", "variables": {"t": "/machine.value"}} | start
    result = run(
        "tune", trigger, data, "--trigger", "cold", "--labels", labelled, "--format", "jsonl", "--top", 1
    )
    [best] = result.records
    assert (
        best["caught"] == 4 and best["false"] <= 1 and best["held_out"] is None and "in-sample" in result.err
    )
    spans = list(csv.reader(labelled.read_text().splitlines()))[1:]
    assert score_of_a_backtest(run, trigger, best, data, spans) == score(best)


def test_it_takes_labels_from_the_occupancy_of_an_office(run, shared):
    data = shared / "data" / "occupancy.txt"
    trigger = {"key": "in", "variables": {"light": "/office.Light"}, "condition": "light > 100", "hold": "5m"}
    found = run("tune", trigger, data, "--label-field", "occupancy", "--format", "jsonl").records
    runs = [
        list(rows)
        for _, rows in groupby(list(csv.reader(data.read_text().splitlines()))[1:], lambda row: row[-1])
    ]
    spans = [(rows[0][1], rows[-1][1]) for rows in runs if rows[0][-1] == "1"]
    assert score_of_a_backtest(run, trigger, found[0], data, spans) == score(found[0])
    assert found[0]["caught"] >= 7 and sum(score(found[0]["held_out"])[:2]) == len(spans) // 3
    assert [score(one)[1:] for one in found] == sorted(score(one)[1:] for one in found)


def test_it_reads_a_robots_log_with_labels_in_seconds_into_it(run, shared):
    trigger = {
        "key": "up",
        "variables": {"z": "/vehicle_local_position.z"},
        "condition": "z < -50",
        "fire": "once",
    }
    flight = shared / "data" / "logs" / "indoor.ulg"
    options = "--labels", "l.csv", "--format", "jsonl", "--tries", 200
    best = run("tune", trigger, flight, *options, l_csv="start,end\n5,30.5\n").records[0]
    events = run(
        "backtest",
        trigger | {"condition": best["condition"], "hold": best["hold"]},
        flight,
        "--format",
        "jsonl",
    )
    assert score(best) == (1, 0, 0) and events.records


def test_a_steady_rule_comes_before_a_quicker_one_at_the_edge(tune):
    found = tune("--vary", "90=40:80:10", "--vary", "hold=0:40s:10s", "--top", 99)
    assert len(found.records) == 25 and "Tried all 25 candidates on 2 labels" in found.err
    perfect = [(one["condition"], one["hold"], one["delay"], one["steady"]) for one in found.records[:6]]
    assert perfect[:2] == [("t > 60", "30s", 30, 0.75), ("t > 50", "30s", 30, 0.75)]
    assert ("t > 50", "20s", 20, 0.5) in perfect and score(found.records[5]) == (2, 0, 0)


def test_the_table_shows_the_rule_as_it_is_and_what_to_write(tune):
    out = " ".join(tune("--vary", "90=60", "--vary", "hold=20s", form="table").out.split())
    assert "1 t > 60 20s 2 of 2 0 20s 100% now t > 90 none 0 of 2 0 -" in out
    assert 'condition: "t > 60" hold: 20s fire: once' in out


def test_the_search_does_not_see_the_labels_that_it_holds_out(tune):
    """The last three faults are the spikes, which only a rule with false alarms before them would catch."""
    faults = [100 + 400 * count for count in range(6)]
    files = {"log_csv": log(faults, 3600), "labels_csv": labels([*faults, 2690, 3090, 3490])}
    result = tune("--top", 1, **files)
    assert score(result.records[0]) == (6, 3, 0) and score(result.records[0]["held_out"]) == (0, 3, 0)
    assert "did not see the 3 labels from 2026-01-15 10:40:25 UTC" in result.err


def test_a_quieter_rule_is_offered_when_catching_all_costs_false_alarms(tune):
    found = tune(labels_csv=labels([100, 500, 290])).records
    assert score(found[0]) == (3, 0, 1) and score(found[-1]) == (2, 1, 0)


def test_a_label_with_a_device_is_caught_only_by_that_device(tune):
    both = log(device="007") + log(device="r2").partition("\n")[2]
    own = f"Robot;Start;End\n007;{at(100)};{at(160)}\n007;{at(500)};{at(560)}\n"
    assert score(tune(log_csv=both, labels_csv=own).records[0]) == (2, 0, 2)
    assert score(tune(log_csv=both).records[0]) == (2, 0, 0)
    assert score(tune("--label-field", "bad", log_csv=both).records[0]) == (4, 0, 0)


@pytest.mark.parametrize(
    "content",
    [
        "start,end\n15/01/2026 11:01:40,15/01/2026 11:02:40\n",
        "start,end\n46037.45949074074,46037.46018518519\n",
        "Faults\n\nEND\tSTART\n2026-01-15T10:02:40Z\t2026-01-15 11:01:40\n",
        f"start,end\n{T0 // SECOND + 100},{T0 // SECOND + 160}\n",
    ],
)
def test_labels_are_read_in_the_topics_time_zone(tune, content):
    zone = {"topics": {"/m": {"timezone": "Europe/Berlin"}}}
    [best] = tune("--vary", "90=60", "--vary", "hold=20s", labels_csv=content, rules=zone).records
    assert (score(best), best["delay"]) == ((1, 0, 1), 20)


def test_a_date_alone_ends_with_its_day(tune):
    assert score(tune(labels_csv="start,end\n2026-01-15,2026-01-15\n").records[0]) == (1, 0, 0)


@pytest.mark.parametrize(
    ("condition", "vary", "expected"),
    [
        ("-t < -90", "-90=-60", "-t < -60"),
        ("t != 'µ' and (\n  90 < t != 200)", "90=60.5", "t != 'µ' and (\n  60.5 < t != 200)"),
        ("[t, 0][0] > 90 and t != 3", "90=60", "[t, 0][0] > 60 and t != 3"),
    ],
)
def test_only_the_number_changes_in_the_text(tune, condition, vary, expected):
    assert tune(f"--vary={vary}", trigger=HOT | {"condition": condition}).records[0]["condition"] == expected


@pytest.mark.parametrize(
    "kind",
    [
        {"condition": "t > 90", "fire": ""},
        {"condition": "abs(t - 20) < 1"},
        {"condition": "t > prev(t) * 3 or t == 70"},
        {"condition": "any(one > 90 for one in [t, 0])"},
        {"condition": 'min_over(t, "20s") > 90'},
        pytest.param({"condition": 'time_true(t > 60, "1m") > 59'}, marks=pytest.mark.long),
        {"condition": "t > 200", "levels": {"critical": "t > 300"}},
        {"condition": "fleet_max(t) > 90"},
        {"condition": "t > 90", "count": 3, "within": "30s"},
        {"condition": "t > 90", "clear": "t < 10", "clear_hold": "20s", "cooldown": "1m", "max_age": "15s"},
    ],
)
def test_it_tunes_other_kinds_of_trigger(tune, kind):
    trigger = {name: value for name, value in (HOT | kind).items() if value}
    assert score(tune(trigger=trigger).records[0]) == (2, 0, 0)


def test_a_number_inside_a_window_is_searched_only_when_it_is_named(tune):
    trigger = HOT | {"condition": 'always(t > 90, "20s")'}
    left = tune(trigger=trigger)
    assert score(left.records[0]) == (0, 2, 0) and "stayed as they are: 90" in left.err
    assert score(tune("--vary", "90=60,75", trigger=trigger).records[0]) == (2, 0, 0)


def test_it_tunes_a_trigger_with_a_schedule(tune):
    trigger = HOT | {"condition": 't > 90 and during("always")'}
    rules = {"schedules": {"always": {"timezone": "UTC", "times": ["Mon-Sun"]}}}
    assert score(tune(trigger=trigger, rules=rules).records[0]) == (2, 0, 0)


def test_it_tunes_a_trigger_on_a_streams_rows(tune):
    query = "CREATE STREAM slow INTO db..slow ON SELECT min(t) AS low FROM db..m GROUP BY time(20s)"
    trigger = HOT | {"variables": {"t": "/db/slow.low"}}
    rules = {"streams": [{"statement": query}]}
    assert score(tune(trigger=trigger, rules=rules).records[0]) == (2, 0, 0)


def test_it_tunes_the_condition_of_a_silence(tune):
    quiet = "time,t\n" + "".join(
        f"{at(second)},{t}\n" for second, t in ((0, 5), (90, 8), (300, 4), (490, 9), (700, 1))
    )
    trigger = HOT | {"silence": "30s"}
    assert score(tune(trigger=trigger, log_csv=quiet).records[0]) == (2, 0, 0)


def test_progress_shows_on_a_terminal(tune, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress.Progress, "is_due", True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "\rSearching: 50%" in tune().err


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        (["--trigger", "hott"], {}, 'no active trigger "hott". Did you mean "hot"?'),
        (["--vary", "60=1,2"], {}, "These can vary: 90, hold."),
        (["--vary", "90=80:40:2"], {}, "runs upwards"),
        (["--vary", "90=0:1e9:1"], {}, "at most 10,000 values"),
        (["--vary", "90=nan"], {}, '"nan" is not a number'),
        (["--vary", "hold=soon"], {}, "is not a duration"),
        (["--tries", "0"], {}, "from 1 to"),
        (["--label-field", "bda"], {}, '--label-field reads "bda", but no row'),
        (["--label-field", "t"], {}, '"t" never turns false'),
        (["--label-field", "bad", "--labels", "labels.csv"], {}, "either --labels"),
        ([], {"labels_csv": "start,end\n"}, "no label below the header"),
        ([], {"labels_csv": f"start,stop\n{at(1)},{at(2)}\n"}, 'no column "end"'),
        ([], {"labels_csv": f"start,end\n{at(1)},\n"}, "labels.csv:2: This label has no end"),
        ([], {"labels_csv": f"start,end\n{at(9)},{at(2)}\n"}, "before it starts"),
        ([], {"labels_csv": f'start,end,device\n{at(1)},{at(2)},"r1\nr2"\n'}, "cannot name a device"),
        ([], {"labels_csv": "start,end\n01/02/2026,01/03/2026\n"}, "the day or the month first"),
        ([], {"labels_csv": labels([9000])}, "outside the data, which runs from 2026-01-15 10:00:00"),
        ([], {"labels_csv": f"start,end,device\n{at(1)},{at(2)},R1\n"}, 'never hears. Did you mean "r1"?'),
    ],
)
def test_a_mistake_is_named(tune, arguments, files, message):
    with pytest.raises(InputError) as refusal:
        tune(*arguments, **files)
    assert message in str(refusal.value)
