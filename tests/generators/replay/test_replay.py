import gzip
import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from generators import jobs
from generators.factories import GeneratorFactory
from generators.live import stepping
from generators.models import Generator, Recording, recordings
from generators.simulation import Simulation
from infrastructure.errors import InputError
from tests.generators.support import sent
from workbench.rules.applying import apply_rules
from workbench.rules.exporting import export_rules
from workbench.rules.reader import read_rules_file
from workbench.rules.sections.generators import generators_of

CSV = "time;device;temp\n2020-05-01 10:01:00;a;2,5\n2020-05-01 10:00:00;a;1,5\n2020-05-01 10:02:00;b;3,5\n"


@pytest.fixture
def rules(tmp_path):
    def write(content=CSV, name="day.csv", topics=None, **settings):
        (tmp_path / name).write_text(content)
        generator = {"key": "again", "kind": "replay", "file": name, "topic": "/t", **settings}
        (tmp_path / "rules.yaml").write_text(json.dumps({"generators": [generator], "topics": topics or {}}))
        return read_rules_file(tmp_path / "rules.yaml")

    return write


def replayed(file, duration=None):
    return sent(generators_of(file)[0], duration)


def test_rows_go_out_in_time_order_at_the_speed_with_their_times_moved(rules):
    assert replayed(rules(speed=60, device_prefix="old-")) == [
        (0, {"time": "2026-01-01T00:00:00Z", "device": "old-a", "temp": 1.5}),
        (1, {"time": "2026-01-01T00:00:01Z", "device": "old-a", "temp": 2.5}),
        (2, {"time": "2026-01-01T00:00:02Z", "device": "old-b", "temp": 3.5}),
    ]


def test_times_can_be_kept(rules):
    found = replayed(rules(speed="max", times="keep"))
    assert [(at, row["time"][:16].replace("T", " ")) for at, row in found] == [
        (0, f"2020-05-01 10:0{n}") for n in range(3)
    ]


def test_a_loop_goes_on_at_the_same_pace(rules):
    found = replayed(rules(loop=True), "5m")
    assert [(at / 60, row["temp"]) for at, row in found] == [(0, 1.5), (1, 2.5), (2, 3.5), (3, 1.5), (4, 2.5)]


def test_envelopes_keep_their_topics_their_lag_and_the_form_of_their_times(rules):
    envelopes = [
        {
            "topic": "/a",
            "received": 1600000010,
            "payload": {"header": {"stamp": {"sec": 1600000007, "nanosec": 5}}},
        },
        {"topic": "/b", "received": 1600000010, "payload": {"ts": 1600000010000}},
        {"topic": "/a", "received": 1600000010, "payload": {"n": 1}},
    ]
    file = rules("\n".join(map(json.dumps, envelopes)), "history.jsonl", topic=None)
    assert [(batch.topic, *batch.payloads) for batch in Simulation(generators_of(file)).batches()] == [
        ("/a", {"header": {"stamp": {"sec": 1767225597, "nanosec": 5}}}),
        ("/b", {"ts": 1767225600000}),
        ("/a", {"n": 1}),
    ]


def test_envelopes_follow_the_settings_of_their_topic(rules):
    envelope = {
        "topic": "/a",
        "received": "2020-05-01T10:00:05Z",
        "payload": {"sn": "x", "at": "2020-05-01 12:00"},
    }
    topics = {"/a": {"device_field": "sn", "time_field": "at", "timezone": "Europe/Oslo"}}
    file = rules(json.dumps(envelope), "history.jsonl", topics, topic=None, device_prefix="old-")
    assert replayed(file) == [(0, {"sn": "old-x", "at": "2025-12-31T23:59:55Z"})]
    assert generators_of(file)[0].config.devices == ["old-x"]


def test_envelopes_that_lack_their_topics_device_field_are_refused(rules):
    envelope = {"topic": "/a", "received": 1600000000, "payload": {"n": 1}}
    with pytest.raises(InputError, match='"sn", which these messages lack'):
        generators_of(
            rules(json.dumps(envelope), "history.jsonl", {"/a": {"device_field": "sn"}}, topic=None)
        )


@pytest.mark.parametrize("value", ['"\\ud800"', "[" * 150 + "]" * 150, "[" * 300 + "]" * 300], ids=len)
def test_a_row_that_no_message_can_hold_is_left_out_and_logged(rules, value):
    file = rules(f'{{"ts": 1600000000, "v": {value}}}\n{{"ts": 1600000001, "v": 1}}', "log.jsonl")
    simulation = Simulation(generators_of(file))
    assert [row["v"] for batch in simulation.batches() for row in batch.payloads] == [1]
    assert "left out: 1. " in simulation.log[0][1].message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"file": "other.csv"}, "There is no file"),
        ({"content": "a,b\n1,2\n"}, "day.csv"),
        ({"topic": None}, "does not name its topics"),
        ({"loop": True, "times": "keep"}, "loop: "),
        ({"speed": "max"}, "speed: "),
    ],
)
def test_a_replay_that_cannot_work_is_refused(rules, changes, words):
    with pytest.raises(InputError, match=words):
        generators_of(rules(**changes))


def test_an_applied_replay_runs_live_and_is_exported_without_its_file(live, rules, tmp_path, monkeypatch):
    monkeypatch.setattr(stepping, "ROWS_A_STEP", 2)
    apply_rules(rules(speed="max", times="keep", autostart=True))
    (tmp_path / "day.csv").unlink()
    live.settle()
    assert live.heard("/t", "temp") == [1.5, 2.5, 3.5] and Generator.objects.get().status == "finished"
    (tmp_path / "exported.yaml").write_text(export_rules())
    assert apply_rules(read_rules_file(tmp_path / "exported.yaml")).changes == []


def test_the_api_cannot_name_a_file_of_the_server(api, tmp_path):
    (path := tmp_path / "private.csv").write_text(CSV)
    for config in ({"file": str(path)}, {"recording": str(path)}):
        for url in ("/api/generators/", "/api/generators/preview/"):
            answer = api.post(url, {"key": "g", "kind": "replay", "config": {"topic": "/t", **config}})
            assert answer.status_code == 400 and "Upload the file first" in answer.json()["config"][0]


def upload(api, content):
    return api.post(
        "/api/recordings/", {"file": SimpleUploadedFile("day.csv.gz", gzip.compress(content))}, "multipart"
    )


def test_an_upload_is_kept_while_a_generator_uses_it(api):
    digest = upload(api, CSV.encode()).json()["digest"]
    upload(api, b"unused")
    generator = GeneratorFactory(kind="replay", config={"topic": "/t", "recording": digest})
    assert [payload["temp"] for _, _, payload in generator.preview().rows] == [1.5, 2.5, 3.5]
    Recording.objects.update(uploaded=timezone.now() - timedelta(days=2))
    jobs.tidy()
    assert Recording.objects.get().digest == digest


def test_an_upload_that_unpacks_past_the_limit_is_refused(api, monkeypatch):
    monkeypatch.setattr(recordings, "MAX_RECORDING_SIZE", 2**20)
    answer = upload(api, b"0" * 2**21)
    assert answer.status_code == 400 and "at most 1 MB" in answer.json()["file"][0]
