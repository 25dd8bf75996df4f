"""Shards that lag, crash, move and are regrouped give what one undisturbed engine gives."""

import json
import random
import time
from collections import Counter
from itertools import groupby

import pytest

from cacher.live import Cacher, loop, regrouping, write_behind
from cacher.live.storage import load_rules
from cacher.models import Lease
from data_collection.models import Event, Trigger
from infrastructure.lease import LeaseLostError
from infrastructure.models.validated import changing_rules
from infrastructure.outbox.models import Delivery
from infrastructure.times import MINUTE, from_datetime
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import MAIN_SHARD
from telemetry.bus.intake import checked_entry
from telemetry.bus.log import LogReader
from telemetry.bus.parts import in_parts
from telemetry.history.replay import replay
from telemetry.models import Counter as StoredCounter
from telemetry.models import LastValues, Topic
from telemetry.payloads import parse_json
from tests.cacher.random_fleet import START, random_messages, random_rules_text
from tests.cacher.test_equivalence import Run
from tests.support.effort import scaled
from workbench.rules.applying import apply_rules
from workbench.rules.reader import read_rules_file

CRASH_POINTS = [
    *((loop, name) for name in ("decode", "save_state", "store_history", "save_records")),
    (LogReader, "acknowledge"),
    (regrouping, "copy_receipts"),
]
STREAMS = [
    'CREATE STREAM fleet INTO "/fleet" ON SELECT mean(x) AS x, last(x) AS l FROM "/a" GROUP BY time(10s), mode',
    'CREATE STREAM each INTO "/each" ON SELECT max(x) AS x, count(x) AS n FROM "/a" GROUP BY time(5s), id DELAY 1s',
    'CREATE STREAM chain INTO "/chain" ON SELECT sum(n) AS n FROM "/each" GROUP BY time(20s), *',
    'CREATE STREAM alarms INTO "/alarms" ON SELECT count(depth) AS n '
    'FROM "/tidegate/events" GROUP BY time(10s) DELAY 1h',
]


class CrashError(Exception):
    pass


def crash(*_):
    raise CrashError


class Shards:
    """Each shard's cacher, stepped by hand, on a clock that the test moves."""

    def __init__(self, monkeypatch, chance=None):
        self.monkeypatch, self.chance, self.now, self.cachers = monkeypatch, chance, START, {}
        monkeypatch.setattr(time, "time_ns", lambda: self.now)
        monkeypatch.setattr(loop, "MIN_UNDISTURBED", 0)
        monkeypatch.setattr(loop, "UNDISTURBED_STARTS", 0)
        monkeypatch.setattr("telemetry.bus.log.WAIT_FOR_WRITER", 0)
        monkeypatch.setattr("telemetry.bus.log.LogReader._tidy", lambda reader: None)

    def numbers(self):
        return list(Lease.objects.order_by("pk").values_list("pk", flat=True)) or [MAIN_SHARD]

    def step(self, number, may_crash=False, device_shards=None):
        """Returns whether there may be more to do."""
        with self.monkeypatch.context() as broken:
            try:
                if number not in self.cachers:
                    self.cachers[number] = Cacher(number)
                    assert self.cachers[number].start()
                if may_crash and self.chance.random() < 0.2:
                    broken.setattr(*self.chance.choice(CRASH_POINTS), crash)
                if device_shards is not None:
                    self.cachers[number].review(device_shards)
                return self.cachers[number].step() or self.cachers[number]._is_regrouping
            except (CrashError, LeaseLostError):
                self.cachers.pop(number).close()
                return True

    def settle(self, device_shards=None):
        if device_shards is not None:
            self.settle()
            self.step(MAIN_SHARD, device_shards=device_shards)
        for _ in range(50):
            # The event shard comes last, since it follows the others.
            if not sum(self.step(n) for n in reversed(self.numbers()) if n in self.numbers()):
                return
        raise AssertionError("The shards never came to rest.")

    def run_ahead(self):
        """Any one shard reads all that there is."""
        while StoredCounter.read(regrouping.ASKED):
            for number in self.numbers():
                if number in self.numbers():
                    self.step(number)
        number = self.chance.choice([number for number in self.numbers() if number >= MAIN_SHARD])
        for _ in range(3):  # the first may find that its lease is of an older plan
            self.step(number)

    def close(self):
        for cacher in self.cachers.values():
            cacher.close()


@pytest.fixture
def shards(db, monkeypatch):
    shards = Shards(monkeypatch)
    yield shards
    shards.close()


def apply(rules, folder):
    (folder / "rules.yaml").write_text(json.dumps(rules))
    apply_rules(read_rules_file(folder / "rules.yaml"))


def random_rules(chance):
    rules = json.loads(random_rules_text(chance))
    rules["topics"]["/b"] |= chance.choice([{}, {"device_field": "id", "time_field": "ts"}])
    rules["streams"] += [stream for stream in STREAMS if chance.random() < 0.4]
    return rules


def change_rules(chance, number, moves, folder):
    """Adds, edits or deletes a trigger, and may change or retire a device."""
    keys = list(Trigger.objects.exclude(key__startswith="crowd").values_list("key", flat=True))
    keys = chance.sample(sorted(keys), len(keys))
    with changing_rules():
        if len(keys) > 1 and chance.random() < 0.3:
            Trigger.objects.get(key=keys.pop()).delete()
        extra = json.loads(random_rules_text(chance))["triggers"][0]
        extra["key"] = chance.choice([*(key for key in keys if key != "t1"), f"added{number}"])
        triggers = [extra] if {"twice", "cells", "mean"}.isdisjoint(extra["variables"]) else []
        if moves and not Trigger.objects.filter(key__startswith="crowd").delete()[0]:
            triggers += [
                {"key": f"crowd{number}", "variables": {"x": "/a.x"}, "condition": "fleet_min(x) > 4"}
            ]
        device = {"limit": chance.randint(3, 8), "retired": chance.random() < 0.3}
        apply({"triggers": triggers, "devices": {chance.choice(["r1", "r1b", "2c"]): device}}, folder)


def fleet_messages(chance):
    """Of six devices, with an arrival for each batch that no other shares."""
    messages = []
    for part in ("", "b", "c"):
        for received, topic, payload in random_messages(chance, 70):
            if part and type(payload) is dict:
                name = f"{payload.get('id')}{part}"
                payload |= {
                    key: one for key, one in [("id", name), ("unit", {"device_id": name})] if key in payload
                }
            messages.append((received, topic, payload))
    runs = groupby(sorted(messages, key=lambda message: message[0]), lambda message: message[:2])
    return [
        (received + n * 1000, topic, [one[2] for one in run])
        for n, ((received, topic), run) in enumerate(runs)
    ]


def reason(ended_for):
    """Only the database tells a trigger that was deleted from one that was changed."""
    return (ended_for or "").replace("trigger_deleted", "trigger_changed")


def recorded_events():
    def moment(value):
        return value and from_datetime(value)

    return Counter(
        (event.trigger_key, event.device or None, moment(event.start_datetime), moment(event.fired_datetime))
        + (moment(event.end_datetime), json.dumps([event.metadata, event.values], sort_keys=True))
        + (reason(event.end_reason), event.min_level or "", event.late)
        for event in Event.objects.all()
    )


def expected_events(outcome):
    def moment(value):
        return value and value // 1000 * 1000

    ends = {end["id"]: end["end"] for end in outcome["ended"]}
    reasons = {end["id"]: end["reason"] for end in outcome["ended"]}
    levels = {rise["id"]: rise["level"] for rise in outcome["raised"]}
    return Counter(
        (event["trigger"], event["device"], moment(event["start"]), moment(event["fired"]))
        + (moment(ends.get(event["id"])), json.dumps([event["metadata"], event["values"]], sort_keys=True))
        + (reason(reasons.get(event["id"])), levels.get(event["id"], event["level"]), event["late"])
        for event in outcome["opened"]
    )


def recorded_rows(topics):
    batches = (batch for batch in replay([], rows_of=topics))
    rows = (
        row
        for batch in batches
        for row in zip(batch.times, batch.payloads, batch.received_each(), strict=True)
    )
    return Counter(json.dumps(row, sort_keys=True) for row in rows)


@pytest.mark.parametrize("seed", range(1, 1 + scaled(2, quick=1)))
def test_shards_change_no_result(shards, monkeypatch, tmp_path, seed):
    chance = shards.chance = random.Random(seed)
    monkeypatch.setattr(loop, "LARGE_BATCH", 2)
    monkeypatch.setattr("telemetry.bus.parts.MIN_MESSAGES", 1)
    if seed % 2:
        monkeypatch.setattr(write_behind, "ROWS_AT_ONCE", -1)  # so that every row that may wait does
    apply(rules := random_rules(chance), tmp_path)
    one, was_split = Run(load_rules()), False
    one.engine.advance(shards.now)
    shards.settle()
    shards.settle(device_shards=3)
    for number, (received, topic, payloads) in enumerate(fleet_messages(chance)):
        if chance.random() < 0.03:
            # One that moves a rule takes effect where the furthest shard stands, whatever the others do.
            moves = chance.random() < 0.7
            if moves:
                shards.run_ahead()
            else:
                shards.settle()
            change_rules(chance, number, moves, tmp_path)
            one.configure(load_rules())
            if moves:
                shards.step(MAIN_SHARD)
            else:
                shards.settle()
        shards.now, (payloads, body) = received, parse_json(json.dumps(payloads).encode())
        entry = checked_entry(topic, body, str(number))
        if chance.random() < 0.5:
            entry = in_parts(
                entry, payloads, chance.choice(["id", "id", "mode"]), chance.choice([3, 3, 2, 4])
            )
        get_bus().publish([entry] * chance.choice([1, 1, 2]))
        one.feed([(received, topic, payload) for payload in payloads])
        if chance.random() < 0.04:
            shards.step(MAIN_SHARD, device_shards=chance.choice([0, 2, 3, 3, 4]))
        for shard in shards.numbers():
            if (
                chance.random() < (0.5 if StoredCounter.read(regrouping.ASKED) else 0.12)
                and shard in shards.numbers()
            ):
                shards.step(shard, may_crash=True)
        was_split |= len(shards.numbers()) > 2
    monkeypatch.setattr(write_behind, "ROWS_AT_ONCE", 500)
    shards.settle()
    shards.now += 2 * 60 * MINUTE
    get_bus().publish([checked_entry("/a", b"[]")])
    shards.settle()
    shards.settle()
    one.engine.advance(shards.now)
    expected = one.outcome()

    print(json.dumps(rules), regrouping.load_plan(), sep="\n")  # shown if it fails
    assert was_split
    assert recorded_events() == expected_events(expected)
    # Their payloads make no poses, so each is a failed delivery.
    assert Counter(Delivery.objects.values_list("source", "device")) == Counter(
        (post["trigger"], post["device"]) for post in expected["posts"]
    )
    targets = [stream.target for stream in one.rules.streams]
    assert recorded_rows(targets) == Counter(json.dumps(row, sort_keys=True) for row in expected["rows"])
    assert {
        (row.topic, row.device or None): json.loads(row.values)
        for row in LastValues.objects.exclude(topic__startswith="/tidegate")
    } == {key: values for key, values in expected["values"].items() if not key[0].startswith("/tidegate")}
    for column in ("messages", "late", "rejected"):
        counted = dict(Topic.objects.values_list("name", column))
        suffix = "" if column == "messages" else f" {column}"
        assert counted == {name: expected["counts"][name + suffix] for name in counted}, column
    fired = Counter(event["trigger"] for event in expected["opened"])
    counted = dict(Trigger.objects.values_list("key", "fired_count"))
    assert counted == {key: fired[key] for key in counted}
