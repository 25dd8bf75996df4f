"""Escalations, repeats and holds, with the cacher and the worker crashing, give the messages of a backtest."""

import json
import random
import threading
from collections import Counter

import pytest
from django.db import connection, transaction
from django.utils import timezone

from data_collection.effects import TriggerEffects
from data_collection.factories import factories
from data_collection.notifications import queueing
from data_collection.notifications.models import EventProgress, Notification
from data_collection.notifications.replay import Changes, replay
from infrastructure.outbox.models import Delivery
from infrastructure.times import MINUTE, SECOND, from_datetime, parse_time, to_datetime
from telemetry.bus.intake import publish
from telemetry.messages import Batch
from telemetry.models import Device
from tests.cacher.test_simulation import CrashError, Live, crash
from tests.data_collection.notifications.test_delivery import opened
from tests.support.effort import EFFORT
from workbench.backtest.notifying import routing_of
from workbench.backtest.running import run_backtest
from workbench.rules.applying import apply_rules
from workbench.rules.reader import read_rules_file

START = parse_time("2030-01-07T00:00:00Z")
RULES = """
devices: {d0: {site: a}, d1: {site: a}, d2: {site: a}, d3: {site: b}, d4: {site: b}}
schedules:
  shift: {timezone: UTC, times: ["00:00-00:12", "00:17-01:00"]}
  service: {timezone: UTC, times: ["00:06-00:09"]}
triggers:
  - {key: warm, variables: {t: /m.t}, condition: t > 8, fire: once, levels: {critical: t > 12}}
  - {key: power_down, variables: {v: /m.v}, condition: v < 100, fire: once}
notifications:
  - {name: Crew, service_url: "json://127.0.0.1:1", group_by: site, repeat: 3m,
     unless_open: {trigger: power_down, same: site}}
  - {name: Manager, service_url: "json://127.0.0.1:1", after: 2m, repeat: 4m, schedule: shift, group_for: 0s}
  - {name: Owner, service_url: "json://127.0.0.1:1", level: critical, after: 1m, group_by: site}
mutes: [{where: {site: b}, schedule: service}]
"""
WORKER_CRASH_POINTS = ["_read", "insert_rows", "enqueue"]


def work(chance, monkeypatch):
    while chance.random() < 0.3:
        with monkeypatch.context() as broken:
            broken.setattr(queueing, chance.choice(WORKER_CRASH_POINTS), crash)
            try:
                queueing.release_held()
            except CrashError:
                continue
    queueing.release_held()


@pytest.mark.long
@pytest.mark.parametrize("seed", range(EFFORT))
def test_crashes_lose_and_repeat_no_message(db, monkeypatch, tmp_path, seed):
    chance = random.Random(seed)
    (path := tmp_path / "rules.yaml").write_text(RULES)
    apply_rules(file := read_rules_file(str(path)))
    live, log, changes = Live(chance, monkeypatch), [], Changes()
    monkeypatch.setattr(timezone, "now", lambda: to_datetime(live.now))
    for minute in range(25):  # every wait is whole minutes, so the worker need only run that often
        live.now = START + minute * MINUTE
        work(chance, monkeypatch)
        payloads = [
            {"device": f"d{n}", "t": chance.choice([5, 9, 9, 13]), "v": chance.choice([230] * 5 + [0])}
            for n in chance.sample(range(5), 2)
        ]
        publish("/m", json.dumps(payloads).encode())
        log.append(Batch("/m", payloads, live.now))
        while not live.step_or_crash():
            pass
        work(chance, monkeypatch)
    live.cacher.close()

    run_backtest(file.rules, log, live.now, lambda effects, _: changes.add(effects.triggers))
    expected = Counter(
        (message.route.name, message.due, state, alarm.device, alarm.trigger)
        for message in replay(routing_of(file), changes.in_order({}, {}), live.now)
        for state, alarm in message.notices
        if message.due <= live.now
    )
    queued = Counter(
        (
            row.destination.split()[0],
            from_datetime(row.due),
            row.payload["counts"][0][0],
            row.device,
            row.source,
        )
        for row in Delivery.objects.all()
    )
    assert queued == expected
    assert {("Manager", "fired"), ("Crew", "still open")} <= {(name, state) for name, _, state, *_ in queued}


@pytest.mark.django_db(transaction=True)
def test_writers_at_once_gather_each_group_into_one_message(monkeypatch):
    """As several cachers and workers do. On SQLite they take turns anyway."""
    from data_collection.storing.events import insert_events

    if connection.vendor != "postgresql":
        pytest.skip("needs PostgreSQL")
    Device.objects.bulk_create(Device(name=f"d{n}", attributes={"site": n % 5}) for n in range(80))
    factories.EventTypeFactory(name="Hot")
    factories.NotificationFactory(service_url="json://127.0.0.1:1", group_by="site")

    def at_once(work):
        def run(number):
            barrier.wait()
            work(number)
            connection.close()

        barrier, threads = threading.Barrier(4), [threading.Thread(target=run, args=[n]) for n in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))

    def commit(shard):
        for device in range(shard, 80, 4):
            with transaction.atomic():  # with no lock of the rules, which cachers share
                insert_events(events := [opened(f"d{device}")])
                queueing.queue_notifications(TriggerEffects(events))

    at_once(commit)
    assert EventProgress.objects.values("group", "due").distinct().count() == 5
    later = to_datetime(max(max(dues) for dues in Notification.objects.get().groups.values()) + SECOND)
    monkeypatch.setattr(timezone, "now", lambda: later)
    at_once(lambda _: queueing.release_held())
    groups = [row.payload["group"] for row in Delivery.objects.all() if "group" in row.payload]
    assert sorted((group["name"], group["devices"]) for group in groups) == [(str(n), 16) for n in range(5)]
