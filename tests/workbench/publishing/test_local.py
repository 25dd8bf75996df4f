import json

import pytest
import yaml
from django.core.management import call_command

from cacher.live import Cacher
from data_collection.models import Event
from infrastructure.errors import InputError
from infrastructure.times import from_datetime, to_iso
from telemetry.bus import intake
from telemetry.bus.contract import BusUnavailableError
from telemetry.models import Topic
from tests.workbench.backtest.test_shared_files import FOLDER, compared, each_case
from workbench.publishing import local, parts, sending

HOT = "triggers: [{key: hot, variables: {t: %s.temp}, condition: t > 90}]\n"
THREE = "ts,temp\n1767225600,91\n1767225601,92\n1767225602,93\n"


@pytest.fixture
def publish(db, tmp_path, monkeypatch):
    """Applies the rules, publishes the content, and returns each event's device and time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sending, "FIRST_WAIT", 0)
    cacher = Cacher()
    assert cacher.start()

    def publish(content, *options, rules=HOT % "/m", topic="/m", name="log.csv"):
        (tmp_path / "rules.yaml").write_text(rules)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        call_command("apply", "rules.yaml")
        call_command("publish", topic, name, *options)
        cacher.step()
        events = Event.objects.order_by("id").values_list("device", "fired_datetime")
        return [(device, to_iso(from_datetime(fired))) for device, fired in events]

    yield publish
    cacher.close()


def test_rows_are_read_with_the_stored_settings_and_spellings_and_sent_in_time_order(publish):
    rules = HOT % "/m" + "topics: {/m: {device_field: id, time_field: at, timezone: Europe/Oslo}}"
    content = "AT;ID;TEMP\n25.01.2026 11:05;1.10;95,5\n25.01.2026 11:00;1.10;91\n"
    assert publish(content, rules=rules) == [
        ("1.10", "2026-01-25T10:00:00Z"),
        ("1.10", "2026-01-25T10:05:00Z"),
    ]
    assert Topic.objects.get(name="/m").late == 0


@pytest.mark.parametrize("odd", ["1767225500,,95", "0,r1,95"])
def test_an_odd_first_row_does_not_turn_off_the_topics_fields(publish, capsys, odd):
    with pytest.raises(SystemExit, match="1"):
        publish(f"ts,Robot,temp\n1767225600,r1,95\n{odd}\n")
    assert "log.csv:3: " in capsys.readouterr().err
    events = publish("ts,Robot,temp\n1767225601,r2,95\n")
    assert events == [("r1", "2026-01-01T00:00:00Z"), ("r2", "2026-01-01T00:00:01Z")]


def test_a_row_that_would_be_refused_does_not_take_its_batch_with_it(publish, capsys):
    lines = [
        '{"temp": 95}',
        '{"temp": 95, "a": "\\ud800"}',
        '{"temp": 95, "a": ' + "[" * 150 + "]" * 150 + "}",
    ]
    with pytest.raises(SystemExit, match="1"):
        publish("\n".join(lines), name="log.jsonl")
    assert "Left out 2 rows nested too deep" in capsys.readouterr().err
    assert len(publish(lines[0], name="log.jsonl")) == 2


@each_case
def test_a_shared_example_gives_the_events_of_its_backtest(publish, case):
    rules = yaml.safe_dump(case["rules"])
    topic = case["rules"]["triggers"][0]["variables"].copy().popitem()[1].partition(".")[0]
    arguments = (FOLDER / case["file"]).read_bytes(), *case.get("options", ())
    if "refused" in case:
        with pytest.raises(InputError, match=case["refused"]):
            publish(*arguments, rules=rules, topic=topic)
        return
    publish(*arguments, rules=rules, topic=topic, name=case["file"])
    events = [
        {"device": event.device}
        | {
            key: (at := getattr(event, f"{key}_datetime")) and to_iso(from_datetime(at))
            for key in ("start", "fired", "end")
        }
        for event in Event.objects.order_by("fired_datetime", "id")
    ]
    assert compared(events, case["expect"]) == case["expect"]


def test_a_column_is_sent_under_the_topics_own_field(publish):
    rules = HOT % "/m" + "topics: {/m: {device_field: id, time_field: ts}}"
    content = "t_ms,id,truck,temp\n1767225600500,17,T1,95\n"
    options = "--device-field", "truck", "--time-field", "t_ms"
    assert publish(content, *options, rules=rules) == [("T1", "2026-01-01T00:00:00.5Z")]
    assert Topic.objects.get(name="/m").device_field == "id"


@pytest.mark.parametrize(
    ("stored", "options", "message"),
    [
        ("device_field: none", ["--device-field", "id", "--time-unit", "s"], 'is "none", and not "id"'),
        ("time_field: ts", ["--time-unit", "s"], "Set the time_unit of /m to s"),
    ],
)
def test_a_topic_that_would_read_the_rows_otherwise_is_not_changed(publish, stored, options, message):
    with pytest.raises(InputError, match=message):
        publish("ts,id,temp\n5,a,95\n", *options, rules=HOT % "/m" + f"topics: {{/m: {{{stored}}}}}")


def test_rows_with_no_time_arrive_now(publish, capsys):
    assert len(publish('{"temp": 95}\n{"temp": 96}\n', name="log.jsonl")) == 2
    assert "each row has the time at which it arrived" in capsys.readouterr().err


def test_rows_wait_for_a_cacher_that_is_not_running(db, tmp_path, capsys):
    (tmp_path / "log.csv").write_text(THREE)
    call_command("publish", "/m", str(tmp_path / "log.csv"))
    assert "No message cacher runs" in capsys.readouterr().err
    cacher = Cacher()
    assert cacher.start()
    call_command("publish", "/m", str(tmp_path / "log.csv"))
    assert capsys.readouterr().err == "Sent 3 rows to /m.\n"
    cacher.step()
    cacher.close()
    assert Topic.objects.get(name="/m").messages == 6


def test_points_keep_their_series_and_times(publish):
    points = "cpu,host=b temp=95 1767225601000000000\ncpu,host=a temp=95 1767225600000000000\n"
    assert publish(points, rules=HOT % "/db/cpu", topic="/db", name="log.lp") == [
        ("host=a", "2026-01-01T00:00:00Z"),
        ("host=b", "2026-01-01T00:00:01Z"),
    ]


def test_of_envelopes_only_the_topics_own_are_sent(publish, capsys):
    lines = [{"topic": topic, "received": 1, "payload": {"temp": 95}} for topic in ("/m", "/more")]
    assert len(publish("\n".join(map(json.dumps, lines)), name="log.jsonl")) == 1
    assert 'Left out 1 row outside /m, on "/more"' in capsys.readouterr().err


def test_a_fault_late_in_a_file_stops_it_before_anything_is_sent(publish):
    with pytest.raises(InputError, match="not a readable table"):
        publish(THREE + "1767225603,1\n" * 20_000 + '"oops\n')
    assert len(publish(THREE)) == 3


def test_a_batch_whose_receipt_is_lost_takes_effect_once(publish, monkeypatch):
    calls = []

    def lose_every_other_receipt(entries):
        intake.publish_entries(entries)
        calls.append(entries)
        if len(calls) % 2:
            raise BusUnavailableError("No receipt.")

    monkeypatch.setattr(parts, "MAX_ROWS", 2)
    monkeypatch.setattr(local, "publish_entries", lose_every_other_receipt)
    assert len(publish(THREE)) == 3
    assert len(calls) == 4


def test_a_publish_that_gave_up_goes_on_under_its_key(publish, monkeypatch):
    def fill_up(entries):
        intake.publish_entries(entries)
        monkeypatch.setattr(intake, "MAX_BACKLOG", -1)

    monkeypatch.setattr(parts, "MAX_ROWS", 2)
    monkeypatch.setattr(local, "publish_entries", fill_up)
    with pytest.raises(InputError, match="behind. Is it running. Stopped after 2 rows") as caught:
        publish(THREE, "--retry-for", "0")
    monkeypatch.setattr(intake, "MAX_BACKLOG", 2**30)
    monkeypatch.setattr(local, "publish_entries", intake.publish_entries)
    assert len(publish(THREE, *str(caught.value).split()[-2:])) == 3
    assert len(publish(THREE)) == 6
