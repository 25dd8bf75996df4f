"""What the plan does with each kind of rule, and the cases that random rules seldom reach."""

import json
import random

import pytest
from django.db import connection

from cacher.live import dead_letters, loop
from cacher.live.kept_rules import dump_rules, read_rules
from cacher.live.members import end_transactions_of
from cacher.live.regrouping import load_plan
from cacher.live.storage import load_rules
from cacher.models import StateRecord
from data_collection.models import Event, Trigger
from infrastructure.models.validated import changing_rules
from infrastructure.times import MINUTE, SECOND
from streams.correcting import correct
from streams.models import OwedCorrection, Stream
from telemetry.bus.connection import get_bus
from telemetry.bus.intake import publish
from telemetry.bus.parts import part_of
from telemetry.history.reading import read_batches
from telemetry.line_protocol.entries import entries_of
from telemetry.line_protocol.parsing import parse_lines
from telemetry.models import Counter, RejectedMessage, Topic
from tests.cacher.test_shard_simulation import apply, random_rules, shards  # noqa: F401
from workbench.health.checks import examine

TOPICS = {"/m": {"device_field": "id", "time_field": "ts"}}
HOT = {"key": "hot", "variables": {"t": "/m.t"}, "condition": "t > 90"}
CROWD = {"key": "crowd", "variables": {"t": "/m.t"}, "condition": "fleet_count(t > 90) > 1", "fire": "once"}
ECHO = {"key": "echo", "variables": {"source": "/tidegate/events.trigger"}, "condition": "source == 'hot'"}
ON_2, ON_3 = "d", "a"  # with two device shards


@pytest.fixture
def split(shards, tmp_path):  # noqa: F811
    def split(**rules):
        apply({"topics": TOPICS} | rules, tmp_path)
        shards.settle(device_shards=2)
        return shards

    return split


def send(shards, *devices, ago=0, **values):  # noqa: F811
    shards.now += SECOND
    publish("/m", [{"id": device, "ts": shards.now // SECOND - ago, "t": 95} | values for device in devices])


def test_a_devices_shard_never_changes():
    assert [part_of(name, 2) for name in (ON_2, ON_3, None)] == [0, 1, 0]
    assert [part_of(f"truck-{number}", 64) for number in range(3)] == [63, 51, 39]


@pytest.mark.parametrize(
    ("triggers", "places"),
    [
        ([HOT, ECHO], {}),
        ([HOT, CROWD], {"crowd": 1}),
        ([HOT, CROWD, ECHO], {"crowd": 1, "echo": 0}),
        (
            [HOT, CROWD, ECHO | {"variables": ECHO["variables"] | HOT["variables"]}],
            {"hot": 1, "crowd": 1, "echo": 1},
        ),
        ([HOT | {"variables": {"t": "/m.t", "w": "/unsettled.w"}}], {"hot": 1}),
    ],
)
def test_only_rules_that_need_all_devices_leave_the_device_shards(split, triggers, places):
    split(triggers=triggers)
    assert {key: shard for key, (shard, _) in load_plan().triggers.items()} == places


def test_a_message_sent_after_a_change_of_plan_meets_it_on_a_shard_that_was_behind(split, tmp_path):
    cachers = split(triggers=[HOT])
    send(cachers, ON_2, ON_3, t=1)
    cachers.step(2)
    cachers.cachers.pop(3).close()
    apply({"triggers": [HOT, CROWD]}, tmp_path)
    send(cachers, ON_2, ON_3)
    cachers.settle()
    assert sorted(Event.objects.values_list("trigger_key", flat=True)) == ["crowd", "hot", "hot"]


@pytest.mark.parametrize("restarts", [False, True])
def test_an_unread_message_meets_the_old_version_of_a_trigger_that_moves(split, tmp_path, restarts):
    cachers = split(triggers=[HOT | {"variables": {"t": "/m.t", "w": "/unsettled.w"}}])
    send(cachers, ON_2, ON_3)
    cachers.step(2)
    if restarts:
        cachers.cachers.pop(1).close()
    apply({"triggers": [HOT]}, tmp_path)
    send(cachers, ON_2)
    cachers.settle()
    assert not load_plan().triggers
    assert sorted(Event.objects.values_list("rule_version", "device")) == [(1, ON_3), (1, ON_2), (2, ON_2)]


def test_an_event_meets_the_version_of_its_own_time_on_the_event_shard(split, tmp_path):
    cachers = split(triggers=[HOT, CROWD, ECHO])
    send(cachers, ON_2)
    cachers.step(2)
    with changing_rules():
        Trigger.objects.get(key="hot").delete()
        apply({"triggers": [HOT | {"key": "warm"}, ECHO | {"condition": "source == 'warm'"}]}, tmp_path)
    send(cachers, ON_2)
    cachers.settle()
    cachers.now += SECOND
    send(cachers, ON_2, t=1)
    cachers.settle()
    assert sorted(Event.objects.values_list("trigger_key", flat=True)) == ["echo", "echo", "hot", "warm"]


@pytest.mark.parametrize(
    ("old", "new", "sums"),
    [(", id", "", [95, 190]), ("GROUP", "WHERE t > 0 GROUP", [95, 95, 95])],
    ids=["the stream moves", "a shard moves"],
)
def test_the_open_windows_of_an_edited_stream_get_their_rows(split, old, new, sums):
    statement = 'CREATE STREAM s INTO "/s" ON SELECT sum(t) AS n FROM "/m" GROUP BY time(1m), id'
    cachers = split(streams=[statement])
    send(cachers, ON_2)
    cachers.now += 10 * MINUTE
    cachers.settle(device_shards=2)
    assert not load_plan().copied
    send(cachers, ON_2, ON_3)
    cachers.settle()
    cachers.cachers.pop(3).close()
    stream = Stream.objects.get()
    stream.statement = statement.replace(old, new)
    stream.save()
    cachers.settle()
    cachers.now += 10 * MINUTE
    cachers.settle()
    send(cachers, ON_2)
    cachers.settle()
    correct(str(stream.pk))
    assert [row["n"] for batch in read_batches("/s", 0, cachers.now) for row in batch.payloads] == sums


def test_a_change_on_the_device_shards_alone_needs_no_pause(split, tmp_path):
    cachers = split(triggers=[HOT, CROWD])
    fence = cachers.cachers[1].lease.fence
    for limit in (80, 70, 60):
        apply({"triggers": [HOT | {"condition": f"t > {limit}"}], "devices": {ON_3: {"a": limit}}}, tmp_path)
        send(cachers, ON_2, ON_3, t=limit + 1)
        cachers.settle()
    assert (Event.objects.count(), cachers.cachers[1].lease.fence) == (6, fence)
    assert StateRecord.objects.filter(section="rules").count() == 2


@pytest.mark.parametrize("seed", range(3))
def test_rules_are_kept_whole(db, tmp_path, seed):
    apply(random_rules(random.Random(seed)), tmp_path)
    assert read_rules(dump_rules(rules := load_rules())) == rules


def test_a_message_that_a_later_shard_sets_aside_is_listed(split, monkeypatch):
    def prepare_history(accepted, write=loop.prepare_history):
        assert not any("odd" in payload for batch in accepted for payload in batch.payloads)
        return write(accepted)

    cachers = split(triggers=[HOT])
    monkeypatch.setattr(loop, "prepare_history", prepare_history)
    send(cachers, ON_3, odd=1)
    send(cachers, ON_2, ON_3)
    cachers.cachers.pop(3).close()
    Counter.store({dead_letters.ASKED: 1})
    cachers.settle()
    assert (Event.objects.count(), RejectedMessage.objects.count()) == (2, 1)


def test_a_restored_copy_ends_no_transaction_of_the_originals_cachers(db):
    if connection.vendor != "postgresql":
        pytest.skip("Only PostgreSQL has a server to share.")
    elsewhere = {"dbname": "postgres", "application_name": "tidegate cacher original"}
    with connection.Database.connect(**connection.get_connection_params() | elsewhere) as original:
        end_transactions_of("original")
        assert original.execute("SELECT 1 FROM pg_sleep(0.1)").fetchone() == (1,)


def test_a_new_device_field_loses_and_repeats_no_message(split, tmp_path):
    cachers = split(triggers=[HOT])
    send(cachers, ON_2, ON_3, unit=ON_3)
    cachers.step(2)
    apply({"topics": {"/m": TOPICS["/m"] | {"device_field": "unit"}}}, tmp_path)
    send(cachers, "x", unit=ON_2)
    cachers.settle()
    cachers.settle(device_shards=2)
    assert sorted(Event.objects.values_list("device", flat=True)) == [ON_3, ON_2, ON_2]
    assert load_plan().split["/m"][0] == "unit"


def test_following_by_after_waits_for_a_lower_id_that_is_not_committed(split, api, monkeypatch):
    def seen():
        return [event["device"] for event in api.get("/api/events/?ordering=id&after=0").json()["results"]]

    monkeypatch.setattr(loop, "LARGE_BATCH", 1)
    cachers = split(triggers=[HOT])
    send(cachers, ON_2, ON_3)
    cachers.cachers[2]._ids.reserve(cachers.cachers[2]._positions)  # as at the start of its batch
    cachers.step(3)
    assert (Event.objects.count(), seen()) == (1, [])
    cachers.cachers.pop(2).close()
    cachers.step(2)
    assert sorted(seen()) == [ON_3, ON_2]


def test_a_correction_across_devices_waits_until_history_has_the_late_message(split):
    cachers = split(streams=['CREATE STREAM s INTO "/s" ON SELECT sum(t) FROM "/m" GROUP BY time(1m)'])
    send(cachers, ON_2)
    cachers.now += 5 * MINUTE
    cachers.settle()
    send(cachers, ON_3, ago=300)
    cachers.step(1)
    assert not OwedCorrection.objects.exists()
    send(cachers, ON_2)
    cachers.settle()
    assert OwedCorrection.objects.count() == 1


def test_points_are_split_by_series_and_one_with_no_tags_counts_once(split):
    def write():
        cachers.now += MINUTE
        lines = (f"p{tags} v=1 {cachers.now}" for tags in ("", *(f",host=h{number}" for number in range(6))))
        get_bus().publish(entries_of(parse_lines("\n".join(lines).encode(), "/db")))
        cachers.settle()

    every = {"key": "every", "variables": {"v": "/db/p.v"}, "condition": "v > 0"}
    cachers = split(
        triggers=[every],
        streams=['CREATE STREAM s INTO "/s" ON SELECT sum(v) FROM "/db/p" GROUP BY time(1m), *'],
    )
    for _ in range(3):
        write()
    cachers.settle(device_shards=2)
    assert {"/db/p", "/s"} <= load_plan().split.keys() and not load_plan().copied
    for _ in range(3):
        write()
    assert dict(Topic.objects.filter(name__in=["/db/p", "/s"]).values_list("name", "messages")) == {
        "/db/p": 42,
        "/s": 28,
    }
    assert (Event.objects.count(), Event.objects.filter(device="").count()) == (42, 6)
    assert (
        Stream.objects.get().open_windows == 16
    )  # two for each series, and the one with no tags is on both shards


def test_a_message_that_holds_many_is_split_and_a_bad_one_is_rejected_once(split):
    cachers = split(triggers=[HOT], topics={"/m": TOPICS["/m"] | {"each": "items"}})
    items = [{"id": ON_2, "t": 95}, {"id": ON_3, "t": 95}, {"t": 95}, 7]
    publish("/m", {"ts": cachers.now // SECOND, "items": items})
    publish("/m", b"{no JSON")
    cachers.settle()
    assert (Event.objects.count(), RejectedMessage.objects.count()) == (2, 3)


def test_a_message_on_a_chains_topic_is_read_with_all_devices(split):
    streams = [
        'CREATE STREAM a INTO "/a" ON SELECT sum(t) AS t FROM "/m" GROUP BY time(1m), id',
        'CREATE STREAM b INTO "/b" ON SELECT sum(t) AS t FROM "/a" GROUP BY time(2m), id',
    ]
    cachers = split(streams=streams)
    send(cachers, ON_2)
    cachers.now += 10 * MINUTE
    cachers.settle(device_shards=2)
    assert load_plan().rows_only == ["/a"]
    publish("/a", json.dumps({"id": ON_3, "t": 1}).encode())
    cachers.settle()
    assert "/a" not in load_plan().split
    cachers.now += 10 * MINUTE
    cachers.settle()
    assert Topic.objects.get(name="/b").messages == 2


def test_each_shards_owner_and_lag_are_shown(split, api):
    cachers = split(triggers=[HOT, CROWD])
    for number, cacher in cachers.cachers.items():
        cacher.lease.beat(cachers.now - 10 * number * SECOND, "")
    owner, finding = cachers.cachers[1].lease.members.label, examine(["cacher"])["cacher"]
    assert (finding.ok, finding.text) == (True, "30s behind")
    assert finding.details[0] == f"shard 1, {owner}: 10s behind. It has what is not split: triggers crowd."
    assert f'tidegate_shard_lag_seconds{{owner="{owner}",shard="3"}} 30.0' in api.get("/metrics").text

    cachers.cachers.pop(2).close()
    assert examine(["cacher"])["cacher"].is_warning
    cachers.now += 16 * SECOND
    for cacher in cachers.cachers.values():
        cacher.lease.beat(cachers.now, "")
    finding = examine(["cacher"])["cacher"]
    assert not finding.works and finding.text.startswith("Shard 2")


def test_a_plan_that_cannot_be_bettered_stays(split):
    alarms = 'CREATE STREAM n INTO "/n" ON SELECT count(depth) FROM "/tidegate/events" GROUP BY time(1m)'
    across = 'CREATE STREAM s INTO "/s" ON SELECT sum(t) FROM "/m" GROUP BY time(1m)'
    cachers = split(triggers=[HOT, CROWD], streams=[alarms, across])
    fence = cachers.cachers[1].lease.fence
    for _ in range(3):
        send(cachers, ON_2, ON_3)
        cachers.now += 5 * MINUTE
        cachers.settle(device_shards=2)
    assert Topic.objects.get(name="/n").messages and cachers.cachers[1].lease.fence == fence
