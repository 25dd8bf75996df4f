"""Robots' logs through the commands: backtest, inspect, publish and replay."""

import json
import re
import shutil
from pathlib import Path

import pytest
from django.core.management import call_command

from cacher.live import Cacher
from data_collection.models import Event
from generators.models import Generator
from generators.simulation import Simulation
from infrastructure.errors import InputError
from infrastructure.times import from_datetime, parse_time
from telemetry.models import Topic
from tests.telemetry.files.logs.support import ulog2csv, write_json_mcap
from workbench import progress
from workbench.rules.reader import read_rules_file
from workbench.rules.sections.generators import generators_of

TWO_TOPICS = """
triggers:
  - key: shaking
    variables: {z: "/sensor_combined.accelerometer_m_s2[2]", landed: /vehicle_land_detected.landed}
    condition: z < -9.6 and not landed
    fire: once
"""
TOPICS = "sensor_combined,vehicle_land_detected,vehicle_gps_position,vehicle_status,cpuload,sensor_accel"
HOT = "triggers: [{key: hot, variables: {t: /m.temp}, condition: t > 90, fire: once}]"


@pytest.fixture
def logs(shared):
    return shared / "data/logs"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, rules=None, **files):
        for name, content in {**files, **({"rules_yaml": rules} if rules else {})}.items():
            Path(".".join(name.rsplit("_", 1))).write_text(content)
        capsys.readouterr()
        call_command(*map(str, arguments))
        return capsys.readouterr()

    return run


@pytest.fixture
def backtest(run):
    def backtest(rules, *inputs, **files):
        out = run("backtest", "rules.yaml", *inputs, "--format", "jsonl", rules=rules, **files).out
        return [json.loads(line) for line in out.splitlines()]

    return backtest


def spans(events):
    return [
        (one["device"], parse_time(one["fired"]), one["end"] and parse_time(one["end"])) for one in events
    ]


@pytest.fixture
def live(db, run):
    """Publishes, and gives the events as `spans` does."""
    cacher = Cacher()
    assert cacher.start()

    def live(rules, *arguments, **files):
        run("apply", "rules.yaml", rules=rules)
        run("publish", *arguments, **files)
        for _ in range(3):
            cacher.step()
        rows = Event.objects.order_by("id").values_list("device", "fired_datetime", "end_datetime")
        return [(device, from_datetime(fired), end and from_datetime(end)) for device, fired, end in rows]

    yield live
    cacher.close()


@pytest.mark.parametrize("name", ["hop", pytest.param("indoor", marks=pytest.mark.long)])
def test_a_rule_on_two_topics_gives_the_same_events_from_a_log_its_folder_and_live(
    backtest, live, logs, tmp_path, name
):
    native = backtest(TWO_TOPICS, logs / f"{name}.ulg")
    assert len(native) > 5 and {event["device"] for event in native} == {name}
    converted = backtest(TWO_TOPICS, ulog2csv(logs / f"{name}.ulg", tmp_path / name, TOPICS))
    assert spans(converted) == spans(native)
    assert [event["values"] for event in converted] == [event["values"] for event in native]
    assert live(TWO_TOPICS, logs / f"{name}.ulg") == spans(native)
    assert Topic.objects.get(name="/sensor_accel").device_field == "device"
    assert not Topic.objects.exclude(late=0)


def test_a_log_is_published_under_a_topics_own_fields_and_a_topic_picks_among_its_own(live, logs):
    rules = """
    triggers: [{key: deep, variables: {p: /BARO/1.Press}, condition: p > 0, fire: once}]
    topics: {/BARO/1: {device_field: robot, time_field: at, time_unit: ms}}
    """
    [(device, fired, _)] = live(rules, "/BARO", logs / "sub.BIN")
    assert (device, fired // 10**8) == ("sub", 2657)
    counts = Topic.objects.exclude(name__startswith="/tidegate").values_list("name", "messages")
    assert dict(counts) == {"/BARO": 237, "/BARO/1": 237}


def test_files_for_several_topics_are_published_in_time_order(live):
    rules = "triggers: [{key: both, variables: {a: /a.v, b: /b.v}, condition: a and b}]"
    a, b = (
        "ts,v\n1767225600,1\n1767225601,0\n1767225604,1\n",
        "ts,v\n1767225602,1\n1767225603,0\n1767225605,1\n",
    )
    assert [fired for _, fired, _ in live(rules, "/a=a.csv", "/b=b.csv", a_csv=a, b_csv=b)] == [
        1767225605 * 10**9
    ]
    with pytest.raises(InputError, match="names no topic. Give one, as in /robot/status=a.csv"):
        live(rules, "a.csv")


def test_a_topic_that_stops_before_the_log_does_is_silent(backtest):
    rows = [(0, "/odom", {"x": 1}), (1, "/odom", {"x": 2}), (30, "/other", {})]
    rules = "triggers: [{key: lost, variables: {x: /odom.x}, silence: 5s}]"
    [event] = backtest(rules, write_json_mcap("a.mcap", rows))
    assert event["fired"].startswith("2026-01-01T00:00:06")


def test_a_misspelt_topic_fails_but_one_that_this_flight_lacks_is_noted(run, backtest, logs):
    with pytest.raises(InputError, match='Did you mean "/vehicle_land_detected"'):
        backtest(TWO_TOPICS.replace("detected", "detectd"), logs / "hop.ulg")
    with pytest.raises(InputError, match='Did you mean "/m"'):
        backtest(
            HOT.replace("/m.", "/mm.").replace("}, c", ", v: /door.v}, c"),
            "/m=a.csv",
            "/door=b.csv",
            a_csv="ts,temp\n1767225600,1\n",
            b_csv="ts,v\n1767225600,1\n",
        )
    with pytest.raises(
        InputError, match='on which the input has no messages. Did you mean "/battery_status"'
    ):
        backtest(HOT.replace("/m.", "/battery."), logs / "hop.ulg")
    for topic in ("/vehicle_global_position", "/sensor_accel/3"):
        rules = f"{TWO_TOPICS}  - {{key: far, variables: {{x: {topic}.x}}, condition: x > 1}}"
        assert (
            f"{topic}, which had no messages"
            in run("backtest", "rules.yaml", logs / "hop.ulg", rules=rules).err
        )


def test_a_misspelt_field_lists_those_of_its_topic(backtest, logs):
    with pytest.raises(InputError, match='"Curr".*Did you mean "Volt"'):
        backtest(HOT.replace("/m.temp", "/BAT.Volts"), logs / "sub.BIN")


def test_files_that_overlap_on_one_topic_and_device_are_refused(backtest, logs):
    def table(robot, *seconds):
        return "ts,robot,temp\n" + "".join(f"{1767225600 + at},{robot},95\n" for at in seconds)

    with pytest.raises(
        InputError, match='a.csv and b.csv both have messages on /m for "r1".*tidegate verify'
    ):
        backtest(HOT, "a.csv", "b.csv", a_csv=table("r1", 0, 9), b_csv=table("r1", 5, 6))
    assert len(backtest(HOT, "a.csv", "b.csv", b_csv=table("r1", 9, 10))) == 1
    assert len(backtest(HOT, "a.csv", "b.csv", b_csv=table("r2", 5, 6))) == 2
    with pytest.raises(InputError, match="tidegate verify"):
        backtest(TWO_TOPICS, logs / "hop.ulg", shutil.copy(logs / "hop.ulg", "."))


def test_opening_a_long_log_shows_progress(run, logs, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    assert run("backtest", "rules.yaml", logs / "hop.ulg", rules=TWO_TOPICS).err.startswith("Reading: 0%")


def test_inspect_gives_rates_gaps_and_ranges(run):
    rows = [(at / 10, "/imu", {"q": [at, -1.5], "mode": "auto\x1b", "v": None}) for at in (*range(50), 90)]
    out = run("inspect", write_json_mcap("a.mcap", rows)).out
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[0] == "a: 51 messages on 1 topic, for 9s from 2026-01-01 00:00:00 UTC."
    assert lines[3] == "/imu 51 10 Hz 0.000 s 9.000 s 1 4s100ms from 4.900 s"
    assert lines[6:] == ["q[0..1] number -1.5 90", "mode text auto\\x1b", "v null 51"]


@pytest.mark.parametrize(
    "name, content, options",
    [
        ("m_csv", "ts,robot,v\n1767225600,a,1\n1767225601,b,2\n1767225660,a,3\n1767225661,b,4\n", ()),
        (
            "m_lp",
            "m,r=a v=1 1767225600\nm,r=b v=2 1767225601\nm,r=a v=4 1767225660\n",
            ("--db=d", "--precision=s"),
        ),
    ],
)
def test_inspect_takes_any_file_and_gives_the_rate_of_each_device(run, name, content, options):
    topic = json.loads(
        run("inspect", name.replace("_", "."), "--format=jsonl", *options, **{name: content}).out
    )
    assert (topic["devices"], topic["rate"], topic["gaps"]) == (2, 1 / 60, 0)
    assert (topic["fields"]["v"]["min"], topic["fields"]["v"]["max"]) == (1, 4)


def replayed(**settings):
    Path("rules.yaml").write_text(
        json.dumps({"generators": [{"key": "again", "kind": "replay", **settings}]})
    )
    batches = Simulation(generators_of(read_rules_file("rules.yaml")), None).batches()
    return [(batch.topic, payload) for batch in batches for payload in batch.payloads]


def test_a_replay_takes_a_log_whole_or_one_topic_of_it(run, logs):
    assert len(replayed(file=str(logs / "pressure.mcap"))) == 15
    rows = replayed(file=str(logs / "sub.BIN"), topic="/BAT", device_prefix="old-")
    assert len(rows) == 237 and {(topic, row["device"]) for topic, row in rows} == {("/BAT", "old-sub")}
    assert rows[0][1]["time"] == parse_time("2026-01-01T00:00:00Z")


def test_a_replay_of_a_folder_is_stored(db, run):
    Path("monday").mkdir()
    Path("monday/door.csv").write_text("ts,open\n1767225600,true\n")
    assert [topic for topic, _ in replayed(file="monday")] == ["/door"]
    run("apply", "rules.yaml")
    shutil.rmtree("monday")
    config = Generator.objects.get().definition().config
    assert (config.devices, [topic.name for topic in config.topics]) == (["monday"], ["/door"])


def test_the_manuals_page_shows_what_the_commands_print(run, backtest, logs):
    page = (Path(__file__).resolve().parents[2] / "docs/logs.md").read_text()
    shutil.copy(logs / "hop.ulg", ".")
    command, shown = re.findall(r"```console\n\$ tidegate (.*?)\n(.*?)```", page, re.DOTALL)[0]
    assert run(*command.split()).out == shown
    [event] = backtest(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0], "hop.ulg")
    assert (parse_time(event["end"]) - parse_time(event["start"])) / 1e9 == pytest.approx(1.15, abs=0.01)
