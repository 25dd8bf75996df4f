"""Every release must open the data of each earlier one, and carry on from it. Never edit or remake those folders.

`make.py` says what was under way. The tests look only at what users see, so the stored layout is free to change.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from uuid import UUID

import pytest
from packaging.version import Version

from config import __version__
from infrastructure.times import SECOND, parse_time
from tests.faults.traffic import events_of, messages_counted, wait_for_count
from tests.releases.make import BOUND_TOKEN, HERE, LOG, START
from tests.support.receiver import Receiver
from tests.support.services import wait_until
from tests.support.system import System

RELEASES = sorted(path.parent.name for path in HERE.glob("*/home"))
NEWEST = max(RELEASES, key=Version)
OPEN = "open"


def query(system, text):
    [result] = system.http.get("/query", params={"q": text, "epoch": "s"}).json()["results"]
    assert "error" not in result, result
    return [row for series in result.get("series", []) for row in series["values"]]


def publish(system, topic, **message):
    """Returns once the message has had its effects."""
    before = messages_counted(system, topic)
    system.http.post(f"/api/publish{topic}", json=message).raise_for_status()
    wait_for_count(system, topic, before + 1)


def topic_of(system, name):
    [topic] = system.http.get("/api/topics/", params={"name": name}).json()["results"]
    return topic


def last_values(system, topic):
    rows = system.http.get(f"/api/topics/{topic_of(system, topic)['id']}/latest/").json()["results"]
    return {row["device"]: row["values"] for row in rows}


def seconds(text):
    return text and (parse_time(text) - START * SECOND) / SECOND


def story(events, trigger):
    """Each event's device, start, firing and end, in seconds from START."""
    return sorted(
        (
            event["device"],
            seconds(event["start_datetime"]),
            seconds(event["fired_datetime"]),
            OPEN if event["is_open"] else seconds(event["end_datetime"]),
        )
        for event in events
        if event["trigger_key"] == trigger
    )


def point_deliveries_at(receiver, home):
    """Returns the key of the waiting webhook. This is the release's own layout: nothing has migrated it yet."""
    host = receiver.url.removeprefix("http://")
    columns = {
        "outbox_delivery": "destination",
        "data_collection_requesteddata": "destination_url",
        "notifications_notification": "service_url",
    }
    with closing(sqlite3.connect(home / "tidegate.sqlite3")) as database, database:
        for table, column in columns.items():
            database.execute(
                f"UPDATE {table} SET {column} = replace({column}, 'receiver.invalid', ?)", [host]
            )
        [(key,)] = database.execute("SELECT key FROM outbox_delivery WHERE kind = 'webhook'")
    return UUID(key)


def posts_to(system, *paths):
    return sorted((post for post in system.receiver.posts if post.path in paths), key=lambda post: post.path)


def waiting_deliveries(system):
    wait_until(lambda: len(posts_to(system, "/hook", "/notice")) >= 2, "the waiting deliveries")
    return posts_to(system, "/hook", "/notice")


@pytest.fixture(
    scope="module",
    params=[pytest.param(one, marks=() if one == NEWEST else pytest.mark.long) for one in RELEASES],
)
def upgraded(request, tmp_path_factory):
    """Today's Tidegate, running on a release's folder. `events` are those it has once it has caught up."""
    with System(tmp_path_factory.mktemp("upgraded")) as system, Receiver() as receiver:
        shutil.copytree(HERE / request.param / "home", system.home)
        system.release, system.receiver = request.param, receiver
        system.webhook_key = point_deliveries_at(receiver, system.home)
        system.up()
        publish(system, "/caught/up", device="x")  # behind all that was unread, and past every timer
        system.events = events_of(system)
        yield system


@pytest.fixture
def since_0_2(upgraded):
    if upgraded.release == "0.1.0":
        pytest.skip("0.1.0 stored none of this")
    return upgraded


def test_this_release_has_left_its_data():
    assert __version__ in RELEASES, "Run: python -m tests.releases.make"


@pytest.mark.long
@pytest.mark.parametrize("release", RELEASES)
def test_its_backup_is_restored(system, release):
    system.run("restore", HERE / release / "backup.zip")

    assert "key: thawed" in system.run("export").stdout
    assert system.run("query", 'SELECT count(temp) FROM "/freezer"').stdout.split()[-1].endswith("24")


UNDER_WAY = {
    "events stay as they were": ("warm", [("f0", 20, 20, 20), ("f1", 20, 20, OPEN), ("f2", 20, 20, OPEN)]),
    "a firing is not repeated": ("door", [("d1", 20, 20, None)]),
    "a pending hold fires": ("thawed", [("f2", 20, 620, OPEN)]),
    "a pending clear ends its event": ("jammed", [("d4", 20, 20, 20)]),
    "a previous value meets an unread entry": ("jump", [("f3", 22, 22, None)]),
    "a count goes on, without the repeated publish": ("faults", [("f4", 22, 22, None)]),
    "a cooldown drops a firing": ("knock", [("d2", 20, 20, None), ("d6", 22, 22, None)]),
    "a cooldown ends in the firing it held back": ("ajar", [("d3", 20, 20, 20), ("d3", 20, 1220, OPEN)]),
    "a silence stays open, and a pending one fires": ("quiet", [("b1", 0, 5, OPEN), ("b2", 20, 25, OPEN)]),
    "the day's quota has room for one firing": ("runaway", [("d5", at, at, None) for at in (20, 21, 22)]),
}


@pytest.mark.parametrize(("trigger", "expected"), UNDER_WAY.values(), ids=UNDER_WAY)
def test_triggers_carry_on(upgraded, trigger, expected):
    assert story(upgraded.events, trigger) == expected


def test_unread_entries_are_read_once(upgraded):
    counts = {topic: messages_counted(upgraded, topic) for topic in ("/freezer", "/door", "/meter")}
    assert counts == {"/freezer": 29, "/door": 13, "/meter": 4}
    assert [bar for _, bar in query(upgraded, "SELECT bar FROM plant..pump WHERE site = 'a'")] == [1, 2]


def test_last_values_are_kept_with_those_that_were_only_in_history(upgraded):
    assert last_values(upgraded, "/freezer")["f0"] == {"device": "f0", "temp": -20, "note": "Kühlraum"}
    assert last_values(upgraded, "/tank") == {"k1": {"device": "k1", "litres": 500}}


@pytest.mark.parametrize(
    ("trigger", "topic", "message"),
    [("warm", "/freezer", {"device": "f1", "temp": -20}), ("quiet", "/beacon", {"device": "b1", "volts": 3})],
)
def test_an_open_event_is_ended_by_a_new_message(upgraded, trigger, topic, message):
    [event] = events_of(upgraded, trigger=trigger, device=message["device"])
    assert event["is_open"]

    publish(upgraded, topic, **message)

    ended = upgraded.http.get(event["url"]).json()
    assert not ended["is_open"] and seconds(ended["end_datetime"]) > 28


def test_the_quota_starts_again_on_a_new_day(upgraded):
    publish(upgraded, "/door", device="d7", bell=1)
    assert len(events_of(upgraded, trigger="runaway", device="d7")) == 1


def test_the_open_window_closes_with_its_old_and_its_unread_points(upgraded):
    publish(upgraded, "/meter", device="m1", ts=START + 9000, kwh=0)

    wait_until(lambda: query(upgraded, 'SELECT * FROM "/meter/hourly"')[1:], "the open window to close")
    rows = query(upgraded, 'SELECT sum_kwh, median_kwh FROM "/meter/hourly"')
    assert rows[:2] == [[START - 3600, 9, 9], [START, 9, 2]]


def test_generators_go_on_with_no_gap_and_no_repeat(upgraded):
    for topic, count in {"/counter": 40, "/tally": 40, "/points/temp": 5}.items():
        wait_for_count(upgraded, topic, count)
        assert messages_counted(upgraded, topic) == count
    for topic in ("/counter", "/tally"):
        assert [n for _, n in query(upgraded, f'SELECT n FROM "{topic}"')] == list(range(40))


def test_the_waiting_webhook_and_notification_go_out(upgraded):
    hook, notice = waiting_deliveries(upgraded)

    assert (hook.path, hook.json) == ("/hook", {"device": "d1"})
    assert UUID(hook.headers["Idempotency-Key"]) == upgraded.webhook_key
    assert (notice.path, notice.json["title"]) == ("/notice", "Door open on d1: fired")


def test_history_and_every_row_can_be_read(upgraded):
    assert [note for _, note in query(upgraded, 'SELECT note FROM "/freezer"')] == ["Kühlraum"] * 20
    assert [litres for _, litres in query(upgraded, 'SELECT litres FROM "/tank"')] == [*range(20), 500]
    assert ["note", "string"] in query(upgraded, 'SHOW FIELD KEYS FROM "/freezer"')
    models = {row["model"] for row in json.loads(upgraded.run("dumpdata").stdout)}
    assert {"auth.user", "mqtt.broker", "telemetry.zone", "telemetry.rejectedmessage"} <= models


def test_a_stored_none_and_a_stored_condition_with_a_bare_ampersand_keep_working(upgraded):
    if upgraded.release != "0.1.0":
        pytest.skip("only 0.1.0 stored these")
    assert story(upgraded.events, "band") == [(None, 0, 0, None), (None, 28, 28, None)]

    publish(upgraded, "/trucks", device="t3", time="2025-03-01T00:00:00Z", load=120)

    topic, newest = topic_of(upgraded, "/trucks"), events_of(upgraded, trigger="band")[0]
    assert (topic["device_field"], topic["time_field"]) == ("none", "none")
    assert (newest["device"], newest["values"]) == (None, {"a": 120})
    assert newest["fired_datetime"] == newest["received_datetime"]


UNDER_WAY_SINCE_0_2 = {
    "sliding windows meet an unread sample": ("surge", [("v1", 22, 22, None)]),
    "one wait meets its unread answer, and one runs out": ("unanswered", [("c1", 20, 80, None)]),
    "a schedule's border fires": ("after_hours", [("g1", 6 * 3600, 6 * 3600, OPEN)]),
}


@pytest.mark.parametrize(("trigger", "expected"), UNDER_WAY_SINCE_0_2.values(), ids=UNDER_WAY_SINCE_0_2)
def test_windows_waits_and_schedules_carry_on(since_0_2, trigger, expected):
    assert story(since_0_2.events, trigger) == expected


def test_a_risen_level_stays_and_does_not_rise_again(since_0_2):
    publish(since_0_2, "/well", device="w1", depth=7)

    [event] = events_of(since_0_2, trigger="flood")
    assert event["is_open"] and event["level"] == "critical"
    assert [(rise["level"], rise["values"]["depth"]) for rise in event["rises"]] == [("critical", 6)]


def test_the_escalation_goes_out_and_the_missed_repeats_go_as_one(since_0_2):
    wait_until(lambda: len(posts_to(since_0_2, "/crew", "/manager")) >= 2, "the repeat and the escalation")

    assert [(post.path, post.json["title"]) for post in posts_to(since_0_2, "/crew", "/manager")] == [
        ("/crew", "north: Flood on w1: still open"),
        ("/manager", "Flood on w1: fired"),
    ]


def test_an_explanation_uses_the_attributes_of_its_time(since_0_2):
    asked = {"trigger": "flood", "device": "w2", "at": "2025-01-06T10:00:21Z"}

    assert "limit = 3" in since_0_2.http.get("/api/explain/", params=asked).json()["text"]
    [device] = since_0_2.http.get("/api/devices/", params={"name": "w2"}).json()["results"]
    assert device["attributes"]["max_depth"] == 9


def test_a_bound_token_still_publishes_only_as_its_device(since_0_2):
    def status(topic, device):
        headers, message = {"Authorization": f"Token {BOUND_TOKEN}"}, {"device": device, "depth": 0}
        return since_0_2.http.post(f"/api/publish{topic}", json=message, headers=headers).status_code

    assert [status("/well", "w2"), status("/well", "w1"), status("/fan", "w2")] == [202, 403, 403]


def test_a_board_is_kept(since_0_2):
    [board] = since_0_2.http.get("/api/boards/").json()["results"]
    assert (board["name"], board["period"], board["where"]) == ("Wells", "8h", "site:north")
    assert "/well.depth" in json.dumps(board["charts"])


def verdicts_of(system, trial):
    def done():
        found = system.http.get(f"{trial['url']}verdicts/").json()
        return found["state"] == "done" and found

    found = wait_until(done, "the trial's verdicts")
    return [(one["requirement"], one["verdict"], one["time_open"]) for one in found["verdicts"]]


def test_a_trial_keeps_its_log_and_its_verdict(since_0_2):
    [trial] = since_0_2.http.get("/api/trials/").json()["results"]

    assert since_0_2.http.get(f"{trial['url']}log/").content == LOG
    assert verdicts_of(since_0_2, trial) == [("Battery holds", "fail", 10)]


@pytest.mark.long
def test_a_trial_is_judged_again_from_its_log(since_0_2):
    [trial] = since_0_2.http.get("/api/trials/").json()["results"]
    rules = since_0_2.http.get(trial["campaign"]).json()["rules"]

    since_0_2.http.patch(trial["campaign"], json={"rules": rules.replace("5s", "15s")}).raise_for_status()

    wait_until(lambda: verdicts_of(since_0_2, trial) == [("Battery holds", "pass", 10)], "the new verdict")


def test_nothing_is_repeated_when_the_cacher_starts_again_from_what_it_has_saved(upgraded):
    def seen():
        events = events_of(upgraded, until="2025-02-01T00:00:00Z")
        return events, query(upgraded, f'SELECT * FROM "/meter/hourly" WHERE time <= {START}s')

    waiting_deliveries(upgraded)
    before = seen()

    upgraded.kill("message_cacher")
    publish(upgraded, "/freezer", device="f2", temp=4)  # its two events are open
    publish(upgraded, "/freezer", device="f3", level=24)

    assert seen() == before and len(before[0]) == len(upgraded.events)
    assert len(events_of(upgraded, device="f2")) == 2
    assert len(events_of(upgraded, trigger="jump")) == 2
    assert len(waiting_deliveries(upgraded)) == 2


def test_the_upgrade_logs_no_error_and_leaves_the_files_private(upgraded):
    assert not [path for path in upgraded.home.iterdir() if path.stat().st_mode & 0o077]  # as git made them
    assert "ERROR" not in upgraded.output and "Traceback" not in upgraded.output
