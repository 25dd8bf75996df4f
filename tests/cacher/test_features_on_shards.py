"""What reads events and history, while the work is split and one shard is behind."""

import json
from collections import Counter

import pytest
from django.utils import timezone

from cacher.live import loop
from cacher.live.lease import forget_positions
from cacher.live.regrouping import load_plan
from data_collection.factories import factories
from data_collection.models import Event, Trigger, TriggerVersion
from data_collection.notifications import queueing
from gateways.mqtt.entries import RECEIPTS, RESENT, YES, Stamper, as_retry
from gateways.mqtt.models import Receipt
from generators import jobs as generator_jobs
from generators import kinds
from generators.models import Generator
from infrastructure.outbox.models import Delivery
from infrastructure.times import DAY, HOUR, MINUTE, SECOND, to_datetime, to_iso
from streams.correcting import correct
from streams.models import Stream
from streams.rebuilding import rebuild
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import Entry
from telemetry.bus.intake import checked_entry, publish
from telemetry.history import compaction, recent
from telemetry.history.jobs import expire_history
from telemetry.history.models import Kind
from telemetry.history.reading import read_messages
from telemetry.history.replay import newest_received, replay
from telemetry.history.writing import write_history
from telemetry.messages import Batch
from telemetry.models import LastValues, Topic
from tests.cacher.test_shard_simulation import apply, shards  # noqa: F401
from tests.cacher.test_shards import CROWD, ECHO, HOT, ON_2, ON_3, TOPICS, send, split  # noqa: F401
from tests.workbench.trials.conftest import verdicts, work
from workbench.backtest.sources import on_history
from workbench.editor.preview import Preview
from workbench.explain.answer import explain
from workbench.explain.findings import Reason
from workbench.health import capacity
from workbench.replay.budget import replay_budget
from workbench.rules.reader import read_rules_file
from workbench.trials.live import LiveRuns

ONCE = HOT | {"fire": "once"}
QUIET = {"key": "quiet", "variables": {"t": "/m.t"}, "silence": "5s"}
SUM = 'CREATE STREAM s INTO "/s" ON SELECT sum(t) AS n FROM "/m" GROUP BY time(1m)'
NOWHERE = "json://127.0.0.1:1"


@pytest.fixture
def divide(split, shards, monkeypatch):  # noqa: F811
    monkeypatch.setattr(timezone, "now", lambda: to_datetime(shards.now))
    return split


def step_all_but(cachers, *behind):
    for number in reversed(cachers.numbers()):
        if number not in behind:
            cachers.step(number)


def later(cachers, length, behind=()):
    """An empty batch moves the shards' clocks, as the intake's heartbeat does."""
    cachers.now += length
    get_bus().publish([checked_entry("/m", b"[]")])
    step_all_but(cachers, *behind)


def talk(cachers, seconds, behind):
    for _ in range(seconds):
        send(cachers, ON_2, ON_3, t=1)
    step_all_but(cachers, behind)


def told():
    queueing.release_held()
    return list(Delivery.objects.order_by("id").values_list("source", "device"))


def sums():
    return [row.payload["n"] for row in read_messages("/s")]


def test_a_live_trial_is_judged_only_as_far_as_all_shards_have_come(divide, api):
    cachers = divide(triggers=[QUIET], requirements=[{"name": "Talks", "trigger": "quiet", "at_most": 0}])
    span = {"start_datetime": cachers.now, "end_datetime": cachers.now + 15 * SECOND}
    trial, live = api.post("/api/trials/", span).data["url"], LiveRuns()
    talk(cachers, 5, behind=None)
    talk(cachers, 15, behind=3)
    work(live)
    found = api.get(f"{trial}verdicts/").data
    assert (found["state"], found["verdicts"][0]["verdict"]) == ("waiting", "pass")
    cachers.settle()
    work(live)
    assert verdicts(api, trial) == ["pass"]


def test_a_backtest_on_history_finds_no_silence_in_what_a_shard_has_yet_to_store(divide, tmp_path):
    cachers = divide(triggers=[QUIET])
    talk(cachers, 3, behind=None)
    talk(cachers, 10, behind=3)
    found = on_history(read_rules_file(tmp_path / "rules.yaml"), 0, cachers.now + HOUR, None)
    assert (found.backtest.summary.messages["/m"], list(found.backtest.records.events())) == (4, [])


def test_a_fleet_is_explained_only_from_whole_history(divide, admin_client):
    cachers = divide(triggers=[CROWD | {"condition": "fleet_max(t) - fleet_min(t) > 5"}])
    TriggerVersion.objects.update(changed_at=to_datetime(0))
    send(cachers, ON_2, ON_3)
    later(cachers, SECOND)
    for step in range(10):
        send(cachers, ON_2, ON_3, t=96 + step)
    step_all_but(cachers, 3)
    for _ in ("behind", "caught up"):
        with replay_budget() as budget:
            assert explain("crowd", "", to_iso(cachers.now), budget).findings[0].reason == Reason.FALSE
        later(cachers, 1)
    send(cachers, ON_3, t=1)
    later(cachers, SECOND)
    page = admin_client.get(f"/admin/events/{Event.objects.get().pk}/replay/")
    assert "/?test=1" in page.text and page.context["chart"]


@pytest.mark.parametrize("ago", [0, 3600], ids=["live", "a backlog"])
def test_a_rebuild_leaves_a_row_whose_messages_a_shard_has_yet_to_store(divide, ago):
    cachers = divide(streams=[SUM])
    send(cachers, ON_2, ON_3, ago=ago, t=1)
    later(cachers, 5 * MINUTE, behind=[3])
    list(rebuild("s", 0, cachers.now))
    assert sums() == [2]

    cachers.settle()
    send(cachers, ON_3, ago=ago + 301, t=10)
    cachers.settle()
    later(cachers, SECOND)
    stream = Stream.objects.get()
    correct(str(stream.pk))
    assert sums() == [12]
    stream.statement = SUM.replace("sum(t)", "max(t)")
    stream.save()
    cachers.settle()
    list(rebuild("s", 0, cachers.now))
    assert sums() == [10]


def test_unless_open_waits_for_a_cause_on_another_shard(divide):
    down = {"key": "down", "variables": {"t": "/m.t"}, "condition": "t < 0", "fire": "once"}
    crew = {"name": "Crew", "service_url": NOWHERE, "unless_open": {"trigger": "down"}, "group_for": "0s"}
    cachers = divide(triggers=[ONCE, down], notifications=[crew])
    publish(
        "/m",
        [
            {"id": ON_3, "ts": cachers.now // SECOND, "t": -1},
            {"id": ON_2, "ts": cachers.now // SECOND, "t": 95},
        ],
    )
    later(cachers, 5 * SECOND, behind=[3])
    assert told() == []
    later(cachers, SECOND)
    assert told() == [("down", ON_3)]

    send(cachers, ON_2, ON_3, t=1)
    later(cachers, SECOND)
    Delivery.objects.all().delete()
    send(cachers, ON_2)
    later(cachers, SECOND)
    later(cachers, SECOND)
    assert told() == [("hot", ON_2)]


@pytest.mark.parametrize("is_stuck", [False, True])
def test_an_escalation_waits_a_while_for_an_end_that_is_unread(divide, is_stuck):
    cachers = divide(triggers=[ONCE], notifications=[{"name": "Boss", "service_url": NOWHERE, "after": "1m"}])
    send(cachers, ON_3)
    cachers.settle()
    cachers.now += 55 * SECOND
    send(cachers, ON_3, t=1)
    later(cachers, 10 * SECOND, behind=[3])
    assert told() == []
    later(cachers, 30 * SECOND, behind=[3] * is_stuck)
    assert told() == [("hot", ON_3)] * is_stuck


def test_acknowledging_all_spares_a_lower_id_that_was_not_on_the_page(divide, admin_client, monkeypatch):
    monkeypatch.setattr(loop, "LARGE_BATCH", 1)
    cachers = divide(triggers=[HOT], notifications=[{"name": "Crew", "service_url": NOWHERE}])
    send(cachers, ON_3)
    cachers.settle()
    first, ids = Event.objects.get(), cachers.cachers[2]._ids
    send(cachers, ON_2, ON_3)
    ids.reserve(cachers.cachers[2]._positions)  # as at the start of its batch
    monkeypatch.setattr(ids, "reserve", lambda positions: None)
    cachers.step(3)
    link = f"/admin/events/{first.pk}/acknowledge/?to={Delivery.objects.first().options['notification']}"
    shown = admin_client.get(link).context["others"]
    cachers.step(2)
    admin_client.post(link, {"through": shown[0].pk} if shown else {})
    assert Event.objects.get(device=ON_2).acknowledged_at is None


def test_a_storm_is_noticed_though_ids_have_gaps(divide, monkeypatch):
    monkeypatch.setattr(loop, "LARGE_BATCH", 1)
    monkeypatch.setattr(capacity, "STORM_EVENTS", 4)
    cachers = divide(triggers=[HOT])
    for _ in range(2):
        assert capacity._storm().ok
        send(cachers, ON_2, ON_3)
        cachers.settle()
    assert '"hot" made 4 of them' in capacity._storm().text


@pytest.mark.parametrize("form", ["as written", "joined", "in Parquet"])
def test_tails_and_replays_go_by_arrival(divide, monkeypatch, form):
    cachers = divide(triggers=[HOT])
    for number in range(6):
        send(cachers, (ON_2, ON_3)[number % 2], t=number)
    cachers.step(3)
    cachers.step(2)
    monkeypatch.setattr(compaction, "WORTH_JOINING", 100 if form == "as written" else 2)
    monkeypatch.setattr(compaction, "PARQUET_COUNT", 2 if form == "in Parquet" else 100)
    compaction.compact("m", Kind.SENT, DAY)
    assert [one.payload["t"] for one in recent.arrivals("/m")] == [5, 4, 3, 2, 1, 0]
    assert [one.payload["t"] for one in recent.arrivals("/m", most=2)] == [5, 4]
    assert [one["t"] for batch in replay(["/m"]) for one in batch.payloads] == [0, 1, 2, 3, 4, 5]
    assert newest_received() == cachers.now


def test_a_quiet_devices_tail_is_found_behind_another_shards_commits(divide, monkeypatch):
    monkeypatch.setattr(recent, "MAX_BYTES", 1)
    cachers = divide(triggers=[HOT])
    send(cachers, ON_3, t=1)
    send(cachers, ON_2, t=2)
    heard = cachers.now
    cachers.step(2)
    send(cachers, ON_3, t=3)
    cachers.step(3)
    assert [one.payload["t"] for one in recent.arrivals("/m", ON_2, heard)] == [2]


def test_a_tail_goes_on_after_the_clock_was_reset(shards):  # noqa: F811
    for number, received in enumerate([shards.now + 365 * DAY, shards.now]):
        write_history([Batch("/m", [{"t": number}], received)])
        assert recent.arrivals("/m")[0].payload == {"t": number}


def test_a_retired_devices_events_are_ended_by_whoever_holds_them(divide, tmp_path):
    cachers = divide(triggers=[ONCE])
    send(cachers, ON_2, ON_3, ago=60)
    cachers.settle()
    by_hand = factories.EventFactory(device=ON_2, is_open=True, end_datetime=None)
    apply({"devices": {ON_2: {"retired": True}, ON_3: {"retired": True}}}, tmp_path)
    cachers.step(2)
    assert not Event.objects.get(pk=by_hand.pk).is_open
    cachers.step(1)
    apply({"devices": {ON_3: {"retired": False}}}, tmp_path)  # before its shard has heard of it
    cachers.settle()
    assert list(Event.objects.filter(is_open=True).values_list("device", flat=True)) == [ON_3]
    assert list(LastValues.objects.filter(topic="/m").values_list("device", flat=True)) == [ON_3]

    apply({"devices": {ON_3: {"retired": True}}}, tmp_path)
    cachers.step(1)
    cachers.settle()
    event = Event.objects.get(device=ON_3)
    assert event.end_datetime == event.fired_datetime  # on the device's clock


def test_an_mqtt_message_takes_effect_once_on_each_shard_and_after_a_new_plan(divide):
    def entry(stamper, number, device, **options):
        body = json.dumps({"id": device, "ts": cachers.now // SECOND, "t": 95}).encode()
        return stamper.stamped(Entry("/m", body, options={RECEIPTS: f" 0.{number}:9f3a"} | options))

    cachers, first, second = divide(triggers=[HOT]), Stamper("s"), Stamper("s")
    sent = [entry(first, 1, ON_2), entry(first, 2, ON_3)]
    get_bus().publish(sent)
    cachers.step(2)
    get_bus().publish([*map(as_retry, sent), entry(second, 1, ON_2, **{RESENT: YES})])
    cachers.step(3)
    cachers.settle(device_shards=3)
    get_bus().publish([entry(second, 2, ON_3, **{RESENT: YES}), second.heartbeat(["/m"], 2, True)])
    cachers.step(2)  # which forgets only its own receipts
    cachers.settle()
    assert (Event.objects.count(), Receipt.objects.count(), load_plan().device_shards) == (2, 0, 3)
    get_bus().publish([entry(second, 2, ON_3, **{RESENT: YES})])  # the number is free again
    cachers.settle()
    assert Event.objects.count() == 3


def test_shards_that_stood_apart_are_joined_on_a_new_log(divide, settings, tmp_path):
    """As after a cluster's backup is restored where there is no Pulsar."""
    cachers = divide(triggers=[ONCE, CROWD, ECHO])
    send(cachers, ON_2, ON_3)
    cachers.settle()
    send(cachers, ON_2, t=96)
    cachers.step(2)
    while cachers.cachers:
        cachers.cachers.popitem()[1].close()
    settings.TIDEGATE_HOME = tmp_path / "elsewhere"
    settings.TIDEGATE_HOME.mkdir()
    forget_positions()
    send(cachers, ON_2, t=1)
    cachers.settle(device_shards=0)
    send(cachers, ON_3, t=1)
    cachers.settle()
    assert cachers.numbers() == [1]
    assert Counter(Event.objects.values_list("trigger_key", "is_open")) == {
        ("hot", False): 2,
        ("crowd", False): 1,
        ("echo", False): 2,
    }


def test_a_renamed_stream_loses_no_row_or_correction_from_before_the_change(divide):
    cachers = divide(streams=[SUM])
    Stream.objects.update(forward_url="http://127.0.0.1:1/write?db=d")
    send(cachers, ON_2, t=1)
    later(cachers, 5 * MINUTE, behind=[1])
    send(cachers, ON_3, ago=301, t=10)
    step_all_but(cachers, 1)
    stream = Stream.objects.get()
    stream.statement = SUM.replace("STREAM s", "STREAM renamed")
    stream.save()
    cachers.settle()
    later(cachers, SECOND)
    correct(str(stream.pk))
    assert (sums(), Stream.objects.get().rows, Delivery.objects.count()) == ([11], 1, 2)


@pytest.mark.parametrize(("name", "kept"), [("/a_b", [ON_3, ON_2]), ("/other", []), (None, [])])
def test_a_topic_is_renamed_or_deleted_while_a_shard_is_behind(divide, name, kept):
    cachers = divide(topics=TOPICS | {"/a/b": TOPICS["/m"]}, triggers=[HOT])
    publish("/a/b", [{"id": device, "ts": cachers.now // SECOND} for device in (ON_2, ON_3)])
    cachers.step(2)
    topic = Topic.objects.get(name="/a/b")
    topic.name = name or topic.name
    topic.save() if name else topic.delete()
    cachers.settle()
    assert sorted(LastValues.objects.values_list("topic", "device")) == [(name, one) for one in kept]
    assert len(list(read_messages("/a/b"))) == 2


def test_last_values_the_weekly_page_and_retention_have_all_shards(divide, api, admin_client):
    cachers = divide(topics={"/m": TOPICS["/m"] | {"retention": "1h"}}, triggers=[ONCE, CROWD, ECHO])
    send(cachers, ON_2, ON_3)
    cachers.step(2)
    cachers.now += 2 * HOUR
    send(cachers, ON_2, t=1)
    cachers.step(2)
    cachers.settle()
    later(cachers, SECOND)
    latest = api.get(f"/api/topics/{Topic.objects.get(name='/m').pk}/latest/").data["results"]
    assert [(one["device"], one["values"]["t"]) for one in latest] == [(ON_3, 95), (ON_2, 1)]
    rows = admin_client.get("/admin/weekly/").context["figures"].triggers
    assert {row.name: row.events for row in rows} == {"hot": 2, "echo": 2, "crowd": 1}
    expire_history(cachers.now)
    assert [one.device for one in read_messages("/m")] == [ON_2]


def test_a_generator_hears_each_message_once_and_its_own_are_split(divide, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "echo", kinds.Kind("Echo", "", "tests.generators.support:Echo", ""))
    fleet = {"key": "fleet", "kind": "datagen", "topic": "/g", "columns": {"t": "DOUBLE"}}
    fleet["plan"] = [{"devices": 6, "rate": 1, "fields": {"t": {"values": [95]}}}]
    echo = {"key": "echo", "kind": "echo", "hears": "/g", "topic": "/echoed"}
    cachers = divide(generators=[fleet, echo], triggers=[HOT | {"variables": {"t": "/g.t"}}])
    for generator in Generator.objects.all():
        generator.start()
    for turn in range(8):
        cachers.now += SECOND
        for run in generator_jobs.due_runs():
            generator_jobs.step(run)
        cachers.settle(device_shards=2) if turn not in (3, 4) else step_all_but(cachers, 2)
    sent = Generator.objects.get(key="fleet").runs.get().messages
    heard = [(one.payload["device"], one.payload["heard"]) for one in read_messages("/echoed")]
    assert "/g" in load_plan().split and Event.objects.count() == sent > 40
    assert sorted(number for _, number in heard) == [*range(1, sent - 6 + 1)]
    assert set(Counter(device for device, _ in heard).values()) == {sent // 6 - 1}


def test_a_preview_finds_no_silence_in_what_a_shard_has_yet_to_store(divide):
    cachers = divide(triggers=[QUIET])
    talk(cachers, 3, behind=None)
    talk(cachers, 10, behind=3)
    with replay_budget() as budget:
        preview = Preview(Trigger.objects.get().to_rule(), None, "quiet", budget)
        assert not preview.on_history(None, cachers.now).draft.firings
