import random
import re
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

import pytest
from django.core.management import call_command

from infrastructure.errors import InputError
from tests.support.effort import EFFORT
from tests.workbench.verify.samples import START, rules, table

JSONL = ("--format", "jsonl")
TWICE_HOT = table(20, 95, 96, 20, 99, 20)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ("at_most: 1", "fail"),
        ("at_most: 2", "pass"),
        ("at_least: 2", "pass"),
        ("at_least: 3", "fail"),
        ("max_time: 3s", "pass"),
        ("max_time: 2999ms", "fail"),
        ("max_time: 0", "fail"),
        ("min_time: 3", "pass"),
        ("min_time: 3.1", "fail"),
        ("at_most: 2, max_time: 1s", "fail"),
    ],
)
def test_bounds_include_their_ends(verify, bounds, expected):
    done = verify(rules(bounds), "a.csv", *JSONL, a_csv=TWICE_HOT)
    verdict = done.verdicts["a", "Cool"]
    assert (verdict["verdict"], verdict["events"], verdict["time_open"]) == (expected, 2, 3)
    assert done.status == (expected == "fail")


@pytest.mark.parametrize("seed", range(3 * EFFORT))
def test_counts_times_and_peaks_are_those_of_a_plain_loop(verify, seed):
    chance = random.Random(seed)
    values = [round(chance.uniform(0, 100), 3) for _ in range(chance.randrange(2, 1500))]
    verdict = verify(rules(condition="t / 2 < 10"), "a.csv", *JSONL, a_csv=table(*values)).verdicts[
        "a", "Cool"
    ]
    assert verdict["events"] == sum(is_low for is_low, _ in groupby(value < 20 for value in values))
    assert verdict["time_open"] == sum(value < 20 for value in values[:-1])
    (peak,) = verdict["peaks"]
    assert (peak["value"], peak["seconds"], peak["limit"]) == (min(values) / 2, values.index(min(values)), 10)


@pytest.mark.parametrize(
    ("condition", "value", "seconds"),
    [
        ("t > 90", 70, 2),
        ("t <= 0", 10, 1),
        ("90 < t", 70, 2),
        ("not t < 90", 70, 2),
        ("-t < -90", -70, 2),
    ],
)
def test_a_peak_is_towards_the_limit(verify, condition, value, seconds):
    done = verify(rules(condition=condition), "a.csv", *JSONL, a_csv=table(30, 10, 70, 40, 60))
    assert [(peak["value"], peak["seconds"]) for peak in done.verdicts["a", "Cool"]["peaks"]] == [
        (value, seconds)
    ]


def test_logs_of_one_time_do_not_merge_and_events_carry_level_values_and_run(verify):
    done = verify(rules(), "a.csv", "b.csv", *JSONL, a_csv=table(20, 20, 20), b_csv=table(20, 95, 95))
    assert {key: one["verdict"] for key, one in done.verdicts.items()} == {
        ("a", "Cool"): "pass",
        ("b", "Cool"): "fail",
    }
    assert [(one["run"], one["level"], one["values"]) for one in done.events] == [
        ("b", "critical", {"t": 95})
    ]
    assert re.search(r"^b +hot +critical .* t=95$", verify(rules(), "a.csv", "b.csv").out, re.MULTILINE)


def test_a_log_that_needs_sorting_is_counted_once(verify):
    log = table(*[20] * 45_000) + f"{START - 5},95\n"
    verdict = verify(rules(), "a.csv", *JSONL, "--report", "r.html", a_csv=log).verdicts["a", "Cool"]
    assert (verdict["events"], verdict["time_open"], verdict["peaks"][0]["seconds"]) == (1, 5, 0)


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (table(1, 2).replace("temp", "temps"), 'Did you mean "temps"'),
        (table("n/a", "n/a"), "always unknown"),
        (
            '{"topic":"/other","received":"2026-01-05T10:00:02Z","payload":{"temp":1}}',
            "/m, which had no messages",
        ),
    ],
)
def test_a_trigger_with_no_known_result_is_no_pass(verify, log, reason):
    done = verify(rules(), "a.csv", *JSONL, a_csv=log)
    assert (done.status, done.verdicts["a", "Cool"]["verdict"]) == (1, "no_data")
    assert reason in done.verdicts["a", "Cool"]["reason"] and reason in done.err


@pytest.mark.parametrize(("silence", "expected"), [("silence: 2s", "pass"), ("silence: 500ms", "fail")])
def test_a_silence_that_was_heard_has_a_result(verify, silence, expected):
    done = verify(rules(condition='""', settings=silence), "a.csv", *JSONL, a_csv=table(1, 2, 3))
    assert done.verdicts["a", "Cool"]["verdict"] == expected


def test_an_unreadable_log_fails_its_run_and_the_others_go_on(verify):
    Path("empty").mkdir()
    files = {"bad_ulg": "no log", "blank_csv": "", "header_csv": "time,temp\n", "good_csv": table(20)}
    done = verify(rules(), "bad.ulg", "blank.csv", "header.csv", "empty", "good.csv", *JSONL, **files)
    assert [one["verdict"] for one in done.verdicts.values()] == ["fail"] * 4 + ["pass"]
    assert (
        done.status == 1
        and "bad.ulg" in done.verdicts["bad", "Cool"]["reason"]
        and "Traceback" not in done.err
    )


def test_runs_have_the_shortest_names_that_differ(verify):
    paths = ["mon/x.csv", "tue/x.csv", "y.csv", "y.txt", "z.csv"]
    for path in map(Path, paths):
        path.parent.mkdir(exist_ok=True)
        path.write_text(table(20))
    assert [run for run, _ in verify(rules(), *paths, *JSONL).verdicts] == [
        "mon/x",
        "tue/x",
        "y.csv",
        "y.txt",
        "z",
    ]


def test_a_further_rules_file_is_for_the_logs_after_it(verify):
    files = {"a_csv": TWICE_HOT, "b_csv": TWICE_HOT, "oven_yaml": rules("at_least: 1", name="Heats")}
    done = verify(rules(), "a.csv", "oven.yaml", "b.csv", *JSONL, **files)
    assert {key: one["verdict"] for key, one in done.verdicts.items()} == {
        ("a", "Cool"): "fail",
        ("b", "Heats"): "pass",
    }


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (rules().replace("trigger: hot", "trigger: hott"), [], 'rules.yaml:2: .* Did you mean "hot"'),
        (rules("at_mots: 1"), [], 'Did you mean "at_most"'),
        (rules("description: x"), [], "asks for nothing"),
        (rules("at_least: 0"), [], "asks for nothing"),
        (rules("at_most: -1"), [], "a whole number"),
        (rules("max_time: soon"), [], "not a duration"),
        (rules("at_least: 2, at_most: 1"), [], "can never pass"),
        (rules("max_time: 5s", settings=""), [], "have no length"),
        (rules(settings="is_active: false"), [], "not active"),
        (rules(settings="creates_event: false"), [], "creates none"),
        (rules().replace("requirements", "#"), [], "no requirements"),
        (rules(), ["b.csv"], "b.csv: There is no such file"),
        (rules(), ["rules.yaml"], "no log to check"),
        (rules(), ["--jobs", "0"], "1 or more"),
        (rules(), ["--report", "a.csv"], "would replace a.csv"),
        (rules(), ["--junit", "a.csv/x.xml"], "Cannot write"),
    ],
)
def test_a_mistake_is_refused_before_any_work(verify, text, arguments, message):
    with pytest.raises(InputError, match=message):
        verify(text, "a.csv", *arguments, a_csv=TWICE_HOT)
    assert Path("a.csv").read_text() == TWICE_HOT


def test_junit_has_a_case_for_each_run_and_requirement_and_text_stays_text(verify):
    odd = '<a>&"\x01]]>'
    files = {"cool_csv": table(20), f"{odd}_csv": TWICE_HOT, "none_csv": table("n/a"), "bad_ulg": "x"}
    verify(
        rules(name="'<b>'"), "cool.csv", f"{odd}.csv", "none.csv", "bad.ulg", "--junit", "new/j.xml", **files
    )
    root = ElementTree.parse("new/j.xml").getroot()
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert [
        (case.get("classname"), case.get("name"), case[0].tag, case[0].get("type"))
        for case in root.iter("testcase")
    ] == [
        ("cool", "<b>", "system-out", None),
        (odd.replace("\x01", "\\x01"), "<b>", "failure", "fail"),
        ("none", "<b>", "failure", "no_data"),
        ("bad", "<b>", "error", "unreadable"),
    ]
    assert re.search(r"peak: 99 at 4s.*critical.*t=95", root.find(".//failure").text, re.DOTALL)


def test_a_peak_is_shown_with_the_digits_that_tell_it_from_its_limit(verify):
    assert "90.00001 at 1s" in verify(rules(), "a.csv", a_csv=table(1, 90.00001)).out


def test_apply_stores_requirements_and_export_gives_them_back(db, tmp_path, capsysbinary):
    def apply(text, *options):
        (tmp_path / "rules.yaml").write_text(text)
        call_command("apply", str(tmp_path / "rules.yaml"), *options)
        return capsysbinary.readouterr().out.decode()

    assert '+ requirement "Cool"' in apply(rules("at_most: 0, max_time: 1500ms, description: Why."))
    call_command("export")
    exported = capsysbinary.readouterr().out.decode()
    assert (
        "- name: Cool\n  trigger: hot\n  at_most: 0\n  max_time: 1s500ms\n  description: Why.\n" in exported
    )
    assert apply(exported, "--prune") == ""
    assert "at_most: 0 -> 3" in apply(rules("at_most: 3"))
    assert apply(rules().replace("requirements", "#")) == ""
    assert '- requirement "Cool"' in apply("{}", "--prune")


@pytest.mark.parametrize(
    ("condition", "limits"),
    [("t < -5", [-5]), ("t > 3 * 30", [90]), ("80 < t < 90", [80, 90]), ("t > prev(t)", [None])],
)
def test_each_comparison_has_its_limit(verify, condition, limits):
    done = verify(rules(condition=condition), "a.csv", *JSONL, a_csv=table(30, 10))
    assert [peak["limit"] for peak in done.verdicts["a", "Cool"]["peaks"]] == limits


@pytest.mark.parametrize(("temp", "expected"), [(95, "no_data"), (20, "pass")])
def test_a_field_that_is_absent_when_it_matters_is_no_pass(verify, temp, expected):
    text = rules(condition="t > 90 and fan < 1").replace("{t: /m.temp}", "{t: /m.temp, fan: /m.fan}")
    done = verify(text, "a.csv", *JSONL, a_csv=table(20, temp))
    assert done.verdicts["a", "Cool"]["verdict"] == expected and 'reads "fan"' in done.err


def test_a_trigger_with_a_requirement_can_be_deleted_in_the_admin_which_names_it(client, user_with, tmp_path):
    from data_collection.models import Trigger
    from workbench.verify.models import Requirement

    (tmp_path / "rules.yaml").write_text(rules())
    call_command("apply", str(tmp_path / "rules.yaml"))
    client.force_login(user_with("editor"))
    address = f"/admin/data_collection/trigger/{Trigger.objects.get().pk}/delete/"
    assert ">Cool</a>" in client.get(address).text
    client.post(address, {"post": "yes"})
    assert not Trigger.objects.exists() and not Requirement.objects.exists()
