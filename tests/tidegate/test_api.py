import html
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tidegate
from tests.support.services import wait_until
from tests.workbench.verify.samples import ROOT, rules, table

FLIGHTS = ROOT / "docs/tutorial/flights"
HOT = {
    "triggers": [
        {"key": "hot", "variables": {"t": "/m.temp"}, "condition": "t > 90", "hold": timedelta(seconds=1)}
    ]
}
COOL = HOT | {"requirements": [{"name": "Cool", "trigger": "hot", "at_most": np.int64(0)}]}
TIMES = pd.date_range("2026-01-01", periods=5, freq="s")
TEMPS = [20, 95, 96, 97, 20]


def at(second):
    return datetime(2026, 1, 1, 0, 0, second, tzinfo=UTC)


def python(code, folder):
    """As a user's script: with no Django settings."""
    (folder / "script.py").write_text(code)
    environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    environment["PYTHONPATH"] = str(ROOT)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"temp": TEMPS}, index=TIMES),
        pd.DataFrame({"Temp": TEMPS, "timestamp": TIMES + pd.Timedelta("1h")}, index=TIMES.as_unit("s")),
        pd.DataFrame({"temp": TEMPS}, index=TIMES.tz_localize("UTC").tz_convert("Asia/Kolkata")),
        pd.DataFrame({"temp": TEMPS}, index=TIMES.to_period()).iloc[::-1],
        pd.DataFrame({"when": TIMES, "temp": pd.array([20, 95, None, 97, 20], dtype="Int64")}),
        pd.DataFrame(
            {"temp": [20, 95.0, np.nan, "97", 20], "note": ["a", None, 1, [2], object()]}, index=TIMES
        ),
        pd.Series(TEMPS, index=TIMES, name="temp"),
        pl.DataFrame({"time": list(map(at, range(5))), "temp": TEMPS}),
        pl.LazyFrame({"ts": range(1767225600, 1767225605), "temp": TEMPS}),
        {"/m": pd.DataFrame({"temp": TEMPS}, index=TIMES), "/unread": pl.DataFrame({"no time": [1]})},
    ],
)
def test_frames_of_every_kind_give_the_same_event(frame):
    events = tidegate.backtest(HOT, frame).events
    assert events.select("trigger", "start", "fired", "end").rows() == [("hot", at(1), at(2), at(4))]


def test_an_index_may_count_from_boot_and_name_the_device():
    index = pd.MultiIndex.from_product([pd.to_timedelta(range(3), "s"), ["r1", "r2"]], names=["t", "robot"])
    events = tidegate.backtest(HOT, pd.DataFrame({"temp": [20, 95] * 3}, index=index)).events
    assert events.select("device", pl.col("fired").dt.epoch("s"), "values").rows() == [("r2", 1, {"t": 95})]


def test_rows_are_a_frame_and_empty_results_keep_their_columns():
    statement = 'CREATE STREAM s INTO "/out" ON SELECT max(temp) AS top FROM "/m" GROUP BY time(2s)'
    result = tidegate.backtest({"streams": [statement]}, pd.DataFrame({"temp": TEMPS}, index=TIMES))
    assert result.rows.select("stream", "time", "top").rows() == [
        ("s", at(0), 95),
        ("s", at(2), 97),
        ("s", at(4), 20),
    ]
    assert result.events.filter(pl.col("level") == "info", pl.col("start") > at(0)).is_empty()


def test_a_log_its_frames_and_what_pyulog_reads_agree(tmp_path):
    from pyulog import ULog

    path, px4 = FLIGHTS / "gusty.ulg", tmp_path / "flight.yaml"
    px4.write_text(
        "".join(re.findall("```yaml\n(.*?)```", (ROOT / "docs/tutorial-logs.md").read_text(), re.DOTALL))
    )
    log = tidegate.read(path)
    expected = ULog(str(path)).get_dataset("vehicle_attitude").data
    assert log["/vehicle_attitude"]["q"].list.get(1).to_list() == pytest.approx(expected["q[1]"].tolist())
    assert log["vehicle_attitude"]["time"].dt.epoch("us").to_list() == expected["timestamp"].tolist()
    assert len(log) == 4 and "/battery_status" in log and log.get("/nothing") is None
    columns = ("trigger", "device", "level", "start", "end")
    from_file, *others = (
        tidegate.backtest(px4, data).events.select(columns).rows() for data in (path, log, dict(log))
    )
    assert others == [from_file] * 2 and "critical" in [event[2] for event in from_file]


def test_a_table_is_one_topic_named_after_its_file(tmp_path):
    (tmp_path / "oven.csv").write_text(table(1, 2.5))
    assert {name: frame.rows() for name, frame in tidegate.read(tmp_path / "oven.csv").items()} == {
        "/oven": [(at(0), 1), (at(1), 2.5)]
    }


def test_verify_takes_frames_and_paths_and_prints_its_verdicts_under_pytest(tmp_path, capsys):
    (tmp_path / "calm.csv").write_text(table(20, 30))
    logs = [tmp_path / "calm.csv", pd.DataFrame({"temp": TEMPS}, index=TIMES), pl.DataFrame({"temp": [1]})]
    result = tidegate.verify(COOL, logs, junit=tmp_path / "j.xml", report=tmp_path / "r.html", jobs=2)
    assert result.verdicts.select("run", "verdict").rows() == [
        ("calm", "pass"),
        ("frame 2", "fail"),
        ("frame 3", "fail"),
    ]
    assert result.verdicts["reason"][2].startswith("the frame for /m: No column gives the time")
    assert result.peaks["value"].to_list() == [30, 97] and result.events["run"].to_list() == ["frame 2"]
    assert result.passed is False and not result
    assert re.search(r"frame 2 +Cool +FAIL", capsys.readouterr().out) and "frame 2: Cool: fail" in repr(
        result
    )
    assert (
        'failures="1"' in (tmp_path / "j.xml").read_text() and "1 of 3" in (tmp_path / "r.html").read_text()
    )
    assert tidegate.verify(COOL, logs[0]).passed is True and capsys.readouterr().out == ""


FRAME = pd.DataFrame({"temps": TEMPS}, index=TIMES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tidegate.backtest("missing.yaml", FRAME), "missing.yaml: Cannot read"),
        (lambda: tidegate.backtest({"trigers": []}, FRAME), '^rules: .* Did you mean "triggers"'),
        (lambda: tidegate.backtest({"triggers": {1, 2}}, FRAME), "is no text"),
        (lambda: tidegate.backtest(None, FRAME), "Rules are a path or a dict"),
        (lambda: tidegate.backtest(HOT, FRAME), 'Did you mean "temps"'),
        (
            lambda: tidegate.backtest(HOT, FRAME.reset_index(drop=True)),
            "^the frame for /m: No column gives the time",
        ),
        (lambda: tidegate.backtest(HOT, FRAME.iloc[:0]), "no (messages|rows)"),
        (lambda: tidegate.backtest(HOT, pd.DataFrame()), "no (messages|rows)"),
        (lambda: tidegate.backtest(HOT, {"/n": FRAME}), "The rules read"),
        (lambda: tidegate.backtest(HOT, 5), "Data is a path"),
        (lambda: tidegate.backtest(HOT, FRAME, device_feld="x"), 'Did you mean "device_field"'),
        (lambda: tidegate.backtest(HOT, FRAME, until="never"), "never"),
        (lambda: tidegate.verify(COOL, []), "empty"),
        (lambda: tidegate.verify(COOL, "missing.ulg"), "no such file"),
        (lambda: tidegate.verify(HOT, FRAME), "no requirements"),
        (lambda: tidegate.read("missing.ulg"), "Cannot read"),
        (lambda: tidegate.read(FLIGHTS / "calm.ulg")["/battery"], 'Did you mean "/battery_status"'),
        (lambda: tidegate.history("/m", start="1h", end="2h"), "before"),
    ],
)
def test_every_mistake_is_an_input_error(call, message):
    with pytest.raises(tidegate.InputError, match=message):
        call()


def test_a_result_draws_its_timeline_in_a_notebook(page):
    result = tidegate.backtest(HOT, pd.DataFrame({"temp": TEMPS, "robot": "<b>"}, index=TIMES))
    page.set_content(result._repr_html_())
    canvas = page.frame_locator("iframe").locator("canvas")
    assert 40 < canvas.bounding_box()["height"] <= page.locator("iframe").bounding_box()["height"]
    assert '"spans":[[1.0,4.0,"\\u003cb>"]]' in html.unescape(result._repr_html_())


def test_importing_loads_nothing_slow(tmp_path):
    code = "import sys, tidegate; print({'polars', 'django', 'numpy', 'cacher', 'config'} & set(sys.modules))"
    assert python(code, tmp_path) == "set()\n"


@pytest.mark.long
@pytest.mark.parametrize("first", ["import config", ""])
def test_a_script_beside_its_own_config_needs_no_set_up_and_runs_once(system, first):
    folder = system.folder
    for name, text in {
        "config.py": "MINE = 7",
        "r.yaml": rules(),
        "a.csv": table(20),
        "b.csv": table(95, 20),
    }.items():
        (folder / name).write_text(text)
    system.run("publish", "/m", "b.csv")
    system.start("message_cacher")
    wait_until(lambda: system.run("export_history").stdout, "history")
    code = f"""
import os
os.environ["TIDEGATE_HOME"] = {str(system.home)!r}
{first}
import tidegate
print(len(tidegate.backtest("r.yaml", "b.csv").events), len(tidegate.read("a.csv")["/a"]))
print(tidegate.verify("r.yaml", ["a.csv", "b.csv"], jobs=2, report="r.html").verdicts["verdict"].to_list())
frame = tidegate.history("/m", start="2026-01-01T00:00:01Z")
print(frame["temp"].to_list(), frame["time"][0])
import config, django.conf
print(config.MINE, django.conf.settings.configured)
"""
    assert python(code, folder) == "1 1\n['pass', 'fail']\n[20] 2026-01-01 00:00:01+00:00\n7 False\n"


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FLIGHTS, "flights")
    Path("flight.yaml").write_text(
        re.search("```yaml\n(.*?)```", (ROOT / "docs/verify.md").read_text(), re.DOTALL)[1]
    )
    names = {}
    for code in re.findall("```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(code, names)
    assert re.search("low .* 10:01:00.*/vehicle_attitude", capsys.readouterr().out, re.DOTALL)
    with pytest.raises(AssertionError):
        names["test_flights"]()
    assert re.search("rewired +Battery holds +NO DATA", capsys.readouterr().out)
