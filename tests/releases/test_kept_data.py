"""Every release must open the data of each earlier one, and carry on from it. Never edit or remake those folders."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from config import __version__
from telemetry.times import MINUTE, parse_time
from tests.faults.traffic import events_of, messages_counted, wait_for_count
from tests.releases.make import HERE, START
from tests.support.services import wait_until

RELEASES = sorted(path.parent.name for path in HERE.glob("*/home"))


def query(system, text):
    [result] = system.http.get("/query", params={"q": text, "epoch": "s"}).json()["results"]
    assert "error" not in result, result
    return [row for series in result.get("series", []) for row in series["values"]]


def summary(system):
    return sorted((event["trigger_key"], event["device"], event["is_open"]) for event in events_of(system))


def point_deliveries_at(receiver, home):
    host = receiver.url.removeprefix("http://")
    columns = {"outbox_delivery": "destination", "notifications_notification": "service_url"}
    with closing(sqlite3.connect(home / "tidegate.sqlite3")) as database, database:
        for table, column in columns.items():
            database.execute(
                f"UPDATE {table} SET {column} = replace({column}, 'receiver.invalid', ?)", [host]
            )


def test_this_release_has_left_its_data():
    assert __version__ in RELEASES, "Run: python -m tests.releases.make"


@pytest.mark.parametrize("release", RELEASES)
def test_its_backup_is_restored(system, release):
    system.run("restore", HERE / release / "backup.zip")

    assert "key: thawed" in system.run("export").stdout
    assert system.run("query", 'SELECT count(temp) FROM "/freezer"').stdout.split()[-1].endswith("24")


@pytest.mark.parametrize("release", RELEASES)
def test_all_that_was_under_way_carries_on(system, receiver, release):
    shutil.copytree(HERE / release / "home", system.home)
    point_deliveries_at(receiver, system.home)

    system.up()

    # The unread entries meet the saved state: a previous value, a count, and a key that was seen.
    expected = [
        ("door", "d1", False),
        ("faults", "f4", False),
        ("jump", "f3", False),
        ("thawed", "f2", True),
        ("warm", "f0", False),
        ("warm", "f1", True),
        ("warm", "f2", True),
    ]
    wait_until(lambda: len(summary(system)) >= len(expected), "the pending hold")
    assert summary(system) == expected
    assert messages_counted(system, "/freezer") == 29
    [held] = [event for event in events_of(system) if event["trigger_key"] == "thawed"]
    assert parse_time(held["fired_datetime"]) - parse_time(held["start_datetime"]) == 10 * MINUTE

    system.http.post("/api/publish/freezer", json={"device": "f1", "temp": -20}).raise_for_status()
    wait_until(lambda: ("warm", "f1", False) in summary(system), "the open event to end")

    system.http.post("/api/publish/meter", json={"device": "m1", "ts": START + 9000, "kwh": 0})
    wait_until(lambda: query(system, 'SELECT * FROM "/meter/hourly"')[1:], "the open window to close")
    rows = query(system, 'SELECT sum_kwh, median_kwh FROM "/meter/hourly"')
    assert rows[:2] == [[START - 3600, 9, 9], [START, 9, 2]]

    for topic, count in {"/counter": 40, "/tally": 40, "/points/temp": 5}.items():
        wait_for_count(system, topic, count)
        assert messages_counted(system, topic) == count
    for topic in ("/counter", "/tally"):
        assert [n for _, n in query(system, f'SELECT n FROM "{topic}"')] == list(range(40))

    wait_until(lambda: len(receiver.posts) == 2, "the waiting deliveries")
    posts = {post.path: post.json for post in receiver.posts}
    assert posts["/hook"] == {"device": "d1"}
    assert posts["/notice"]["title"] == "Door open on d1: fired"

    assert [note for _, note in query(system, 'SELECT note FROM "/freezer"')] == ["Kühlraum"] * 20
    assert ["note", "string"] in query(system, 'SHOW FIELD KEYS FROM "/freezer"')
    assert [bar for _, bar in query(system, "SELECT bar FROM plant..pump WHERE site = 'a'")] == [1, 2]
    models = {row["model"] for row in json.loads(system.run("dumpdata").stdout)}  # reads every row
    assert {"auth.user", "mqtt.broker", "telemetry.zone", "telemetry.rejectedmessage"} <= models
    assert not [path for path in system.home.iterdir() if path.stat().st_mode & 0o077]  # as git made them
    assert "ERROR" not in system.output and "Traceback" not in system.output
