"""Live trials, judged from the history of their time."""

import json
import random
import re
import time
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import pytest
import zstandard

from data_collection.factories import factories
from data_collection.models import Event, Trial
from infrastructure.times import DAY, SECOND, to_datetime
from telemetry.files.options import ReadOptions
from telemetry.history.jobs import expire_history
from telemetry.history.reading import read_messages
from tests.support.effort import EFFORT
from tests.workbench.trials.conftest import apply, verdicts, work
from workbench.backtest.sources import open_files
from workbench.rules.reader import read_rules_file
from workbench.trials import live
from workbench.trials.models import Evaluation
from workbench.verify.running import plan_runs, verify_run

RULES = """
topics: {/status: {device_field: robot, time_field: time, fields: {sag: 12 - volts}}}
requirements:
  - {name: Battery holds, trigger: low, at_most: 0}
  - {name: Keeps talking, trigger: quiet, at_most: 0}
triggers:
  - {key: low, variables: {sag: /status.sag}, condition: sag > 1, fire: once}
  - {key: quiet, variables: {volts: /status.volts}, silence: 20s}
"""


@pytest.fixture
def start():
    return time.time_ns() // SECOND * SECOND - 60 * SECOND


@pytest.fixture
def status(send, start):
    apply(RULES)
    return lambda seconds, volts=12, robot="r1": send(
        "/status", *({"robot": robot, "time": start + second * SECOND, "volts": volts} for second in seconds)
    )


def begin(api, start, seconds=None):
    end = None if seconds is None else start + seconds * SECOND
    return api.post("/api/trials/", {"start_datetime": start, "end_datetime": end}).data["url"]


def test_verdicts_are_kept_current_and_take_only_the_trials_time(api, status, start):
    trial = begin(api, start)
    work()
    assert verdicts(api, trial) == ["no_data", "no_data"]
    status([-5], volts=5)
    assert work() == 0
    status(range(0, 50, 5))
    assert work() == 1 and verdicts(api, trial) == ["pass", "pass"]
    assert Evaluation.objects.get().due_at < time.time_ns() + 11 * SECOND  # time passes, even with no message
    status([52], volts=10.5)
    assert work() == 1 and verdicts(api, trial) == ["fail", "pass"]
    assert api.get(f"{trial}verdicts/").data["verdicts"][0]["peaks"][0]["value"] == 1.5
    apply(RULES.replace("12 - volts", "11 - volts"))
    assert work() == 1 and verdicts(api, trial) == ["pass", "pass"]


def test_messages_that_come_after_the_end_take_their_place(api, status, start):
    first, second = begin(api, start, 30), begin(api, start + 30 * SECOND, 25)
    status([0, 5])
    status(range(0, 55, 5), robot="r2")
    assert work() == 2 and verdicts(api, first) == ["pass", "fail"]
    status([10, 15, 20, 25])
    assert work() == 1 and verdicts(api, first) == verdicts(api, second) == ["pass", "pass"]


@pytest.fixture
def clock(monkeypatch, start):
    """Sets the seconds since `start`, for a live trial's evaluation alone."""
    return lambda seconds: monkeypatch.setattr(
        live, "time", SimpleNamespace(time_ns=lambda: start + round(seconds * SECOND))
    )


@pytest.fixture
def read(monkeypatch):
    """The messages that evaluations have read."""
    read, batches = [], live._batches
    monkeypatch.setattr(
        live, "_batches", lambda messages: batches(read.append(one) or one for one in messages)
    )
    return read


def results(runs=None):
    Evaluation.objects.update(due_at=0)
    assert work(runs) == 1
    row = Evaluation.objects.get()
    page = zstandard.decompress(bytes(row.report)).decode()
    plots = re.search(r'\[\{"kind":.*', page)
    return row.result, json.loads(row.events), plots and plots[0]


@pytest.mark.parametrize("seed", range(EFFORT))
def test_a_run_that_is_kept_gives_what_reading_it_all_gives(api, status, start, clock, seed):
    pick, runs = random.Random(seed), live.LiveRuns()
    begin(api, start, 50)
    for now in range(4, 60, 7):
        delays = [0, 1, *[20] * (pick.random() < 0.25)]
        status([now - delay for delay in delays], pick.choice([9, 10, 12]), pick.choice(["r1", "r1", "r2"]))
        clock(now)
        assert results(runs) == results()


def test_a_running_trial_reads_only_what_is_new_and_learns_to_wait_for_a_lag(
    api, status, start, clock, read, monkeypatch
):
    trial, runs, counts = begin(api, start), live.LiveRuns(), []
    monkeypatch.setattr(live, "SLOW", -1)
    for now, seconds in [(10, range(8)), (20, range(8, 15)), (30, range(15, 25)), (40, range(25, 35))]:
        status(seconds)
        clock(now)
        results(runs)
        counts.append(len(read))
        read.clear()
    assert counts == [8, 7, 20, 10] and verdicts(api, trial) == ["pass", "pass"]
    api.patch(trial, {"end_datetime": start + 35 * SECOND})
    results(runs)
    assert len(read) == 5


@pytest.mark.parametrize(
    ("topic", "place"),
    [
        ("/GLOBAL_POSITION_INT", lambda lat: {"lat": round(lat * 1e7), "lon": 107_000_000 * bool(lat)}),
        ("/fix", lambda lat: {"latitude": lat, "longitude": 10.7 * bool(lat)}),
        ("/gps", lambda lat: {"at": {"lat": lat, "lng": 10.7 * bool(lat)}}),
        ("poses", None),
    ],
)
def test_the_report_has_the_track_of_a_device_that_the_rules_heard(api, send, status, start, topic, place):
    status(range(5))
    for device, lats in {"r1": [0, 59.9, 59.901], "a0": [1, 2, 3]}.items():
        for second, lat in enumerate(lats):
            if place:
                send(topic, {"device": device, "time": start + second * SECOND} | place(lat))
            elif lat > 9:
                factories.PoseFactory(
                    entity=device, lat=lat, lon=10.7, timestamp=to_datetime(start + second * SECOND)
                )
    begin(api, start, 30)
    plots = results()[2]
    assert f'{topic} of r1","seconds":[1.0,2.0],"across":[0.0,0.0],"up":[0.0,111.195]' in plots


@pytest.mark.long
def test_a_real_log_sent_live_gets_the_verdicts_of_verify(api, send, shared):
    rules = Path(__file__).parents[3] / "examples/requirements/mavlink_telemetry.yaml"
    file, log = read_rules_file(rules), str(shared / "data/logs/sub.tlog")
    run = verify_run(*plan_runs([(file, [log])]))
    apply(rules.read_text())
    with open_files(file.rules, [log], "", ReadOptions()) as (recording, _):
        batches = sorted(recording.batches(), key=lambda batch: batch.topic)  # not even in order of time
    for topic, own in groupby(batches, lambda batch: batch.topic):
        send(topic, *(payload for batch in own for payload in batch.payloads))
    trial = api.post("/api/trials/", {"start_datetime": run.start, "end_datetime": run.end + 1000}).data[
        "url"
    ]
    work()

    def essence(verdict):
        return *map(verdict.get, ("verdict", "events", "peaks")), round(verdict["time_open"], 3)

    found = api.get(f"{trial}verdicts/").data["verdicts"]
    assert list(map(essence, found)) == [essence(run.verdict_json(verdict)) for verdict in run.verdicts]


def test_history_outlives_retention_until_the_trial_is_deleted(api, status, start):
    trial = begin(api, start, 30)
    status([1, 2])
    expire_history(start + 99 * DAY)
    assert len(list(read_messages("/status"))) == 2
    api.delete(trial)
    expire_history(start + 99 * DAY)
    assert list(read_messages("/status")) == []


def test_current_latest_and_event_count(api, status, start):
    assert api.get("/api/trials/current/").status_code == api.get("/api/trials/latest/").status_code == 404
    trial = begin(api, start)
    status([1], volts=5)
    planned = factories.TrialFactory(start_datetime=to_datetime(start + DAY))
    assert api.get("/api/trials/current/").data["url"] == trial and api.get(trial).data["current"]
    assert api.get("/api/trials/latest/").data["id"] == planned.pk
    counts = api.get(f"{trial}event_count/").data
    assert counts["total_events"] == Event.objects.count() and counts["by_type"]["low"] == 1
    assert "current" in api.patch(trial, {"current": False}).data
    stopped = api.post(f"{trial}stop/").data
    assert stopped["end_datetime"] and api.post(f"{trial}stop/").data == stopped
    assert api.get("/api/trials/current/").status_code == 404
    work()
    assert api.get(trial).data["state"] == "waiting"  # for the messages of its last moments


def test_an_operator_starts_and_stops_one_on_the_home_page(client, user_with, campaign):
    client.force_login(user_with("operator"))
    assert "Start a trial" in client.get("/admin/").text
    for _ in range(2):  # a double click
        page = client.post(
            "/admin/trials/start/", {"campaign": campaign.pk, "note": "calm"}, follow=True
        ).text
    trial = Trial.objects.get()
    assert trial.is_running and "is running already" in page and f'id="stop-{trial.pk}"' in page
    page = client.post(f"/admin/trials/{trial.pk}/control/", {"stop": "", "from_home": ""}, follow=True).text
    assert not Trial.objects.get().is_running and "data-running" not in page and "Trial 1.0.0" in page
