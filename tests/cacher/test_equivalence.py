"""The fast path, the cutting into batches, and saving and restoring change nothing."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

import orjson
import pytest

from cacher.engine import Engine, Rules
from cacher.engine.contract import SavedDevice, SavedState
from data_collection.firing import fast_inputs, fast_path, samples, triggers
from data_collection.firing.conditions import ConditionTrigger
from data_collection.trigger_rule import build_trigger
from infrastructure.times import MINUTE, SECOND
from streams.rule import parse_stream
from telemetry.messages import Batch
from telemetry.topics import TopicSettings
from tests.cacher.random_fleet import START, random_fleet, random_rules
from tests.support.effort import scaled

SEEDS = range(scaled(60, quick=16))


class Run:
    def __init__(self, rules, fast=True):
        self.engine, self.rules = Engine(rules, fast=fast), rules
        self.lists = {"opened": [], "raised": [], "ended": [], "posts": [], "rows": [], "rejections": []}
        self.counts = Counter()
        self.records, self.devices = {}, {}

    def feed(self, messages):
        for topic, run in groupby(messages, lambda message: message[1]):
            received, _, payloads = map(list, zip(*run, strict=True))
            self.engine.feed(Batch(topic, payloads, received[0] if len(set(received)) == 1 else received))

    def commit(self):
        effects, changes = self.engine.take_effects(), self.engine.take_changes()
        for name in ("opened", "raised", "ended", "posts"):
            self.lists[name] += getattr(effects.triggers, name)
        self.lists["rows"] += [(row.time, row.payload, row.received) for row in effects.streams.rows]
        self.lists["rejections"] += effects.rejections
        for key, health in effects.triggers.health.items():
            self.counts += {f"{key} {reason}": count for reason, count in health.unknown.items()}
        for topic, counts in effects.counts.items():
            self.counts += {f"{topic} {name}": count for name, count in counts.oddities.items()}
            self.counts[topic] += counts.messages
        topics = {topic.name: topic for topic in self.rules.topics} | effects.learned
        self.rules = replace(self.rules, topics=tuple(topics.values()))
        for section, records in changes.records.items():
            self.records.setdefault(section, {}).update(orjson.loads(orjson.dumps(records)))
        for dropped in changes.dropped:
            self.devices.pop(dropped, None)
        for topic, states in changes.devices.items():
            for state in states:
                saved = orjson.dumps(state.all_values()).decode(), orjson.dumps(topic.saved(state))
                self.devices[topic.settings.name, state.device] = saved

    def configure(self, rules):
        self.commit()
        self.rules = rules
        self.engine.configure(rules)

    def restart(self):
        self.commit()
        records = {
            section: {key: value for key, value in some.items() if value is not None}
            for section, some in self.records.items()
        }
        devices = [
            SavedDevice(*key, values, orjson.loads(saved)) for key, (values, saved) in self.devices.items()
        ]
        saved = SavedState(orjson.loads(orjson.dumps(records)), devices)
        self.engine = Engine(self.rules, first_event_id=self.engine.actions.next_event_id, saved=saved)

    def outcome(self):
        self.engine.advance(self.engine.clock + MINUTE)
        self.commit()
        values = {key: orjson.loads(values) for key, (values, _) in self.devices.items()}
        return orjson.loads(orjson.dumps(self.lists)) | {"counts": self.counts, "values": values}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fast_engine_equals_the_plain_one(seed, monkeypatch):
    monkeypatch.setattr(triggers, "MESSAGES_PER_TRIGGER", 2)
    monkeypatch.setattr(fast_inputs, "USUAL_SHARE", 0.5)
    monkeypatch.setattr(samples, "SAMPLES_IN_A_RECORD", 20)
    if seed % 2:  # as with thousands of triggers
        monkeypatch.setattr(fast_path, "MAX_INLINE", 1)
        monkeypatch.setattr(fast_path, "MIN_LOOKED_UP", 1)
    chance, rules, messages = random_fleet(seed)
    plain, fast = Run(rules, fast=False), Run(rules)
    for half in (messages[:150], messages[150:]):
        for message in half:
            plain.feed([message])
        while half:
            size = chance.choice([1, 3, 20, 100])
            fast.feed(half[:size])
            half = half[size:]
            chance.choice([fast.commit, fast.commit, fast.restart, lambda: None])()
        if chance.random() < 0.3:
            rules = random_rules(chance)
            plain.configure(rules)
            fast.configure(rules)
    expected, found = plain.outcome(), fast.outcome()
    for outcome in (expected, found):  # a batch's rejections are found before its messages are evaluated
        outcome["rejections"].sort(key=orjson.dumps)
    for name in expected:
        assert found[name] == expected[name], name


@pytest.mark.long
def test_the_random_fleets_fire_and_the_fast_path_spares_most_evaluations(monkeypatch):
    evaluations, evaluate = Counter(), ConditionTrigger.evaluate
    events = []
    for fast in (False, True):
        counted = lambda *given, fast=fast: evaluations.update([fast]) or evaluate(*given)  # noqa: E731
        monkeypatch.setattr(ConditionTrigger, "evaluate", counted)
        for seed in range(12):
            _, rules, messages = random_fleet(seed)
            run = Run(rules, fast)
            run.feed(messages)
            events += run.outcome()["opened"]
    assert len(events) > 200
    assert any(event["late"] for event in events)
    assert 0.05 < evaluations[True] / evaluations[False] < 0.6


def test_a_window_that_a_timers_event_opens_closes_on_time_however_the_clock_moves():
    rules = Rules(
        topics=(TopicSettings("/m", "id", "none"),),
        triggers=(build_trigger("quiet", {"t": "/m.t"}, silence="5s"),),
        streams=(
            parse_stream(
                'CREATE STREAM n INTO "/n" ON SELECT count(depth) FROM "/tidegate/events" GROUP BY time(10s)'
            ),
        ),
    )
    rows = []
    for step in (SECOND, 10 * MINUTE):
        run = Run(rules)
        run.feed([(START, "/m", {"id": "a", "t": 1})])
        for now in range(START + step, START + 10 * MINUTE + 1, step):
            run.engine.advance(now)
        rows.append([received for _, _, received in run.outcome()["rows"]])
    assert rows == [[START + 40 * SECOND + 1]] * 2  # a silence fires once it is exceeded
