"""The shortcuts, the cutting into batches, and saving and restoring change nothing."""

import os
from collections import Counter
from itertools import groupby

import orjson
import pytest

from cacher.engine import Engine
from cacher.state import SavedState
from telemetry.messages import Batch
from telemetry.times import MINUTE
from telemetry.tracks import Track
from tests.cacher.random_fleet import random_fleet, random_rules

SEEDS = range(int(os.getenv("TIDEGATE_TEST_SEEDS", "150")))


class Run:
    def __init__(self, rules, shortcuts=True):
        self.engine = Engine(rules, shortcuts=shortcuts)
        self.lists = {"opened": [], "ended": [], "rows": [], "rejections": []}
        self.counts = Counter()
        self.records, self.tracks = {}, {}

    def feed(self, messages):
        for topic, run in groupby(messages, lambda message: message[1]):
            received, _, payloads = map(list, zip(*run, strict=True))
            self.engine.feed(Batch(topic, payloads, received[0] if len(set(received)) == 1 else received))

    def commit(self):
        effects, changes = self.engine.take_effects(), self.engine.take_changes()
        self.lists["opened"] += effects.triggers.opened
        self.lists["ended"] += effects.triggers.ended
        self.lists["rows"] += [(row.time, row.payload, row.received) for row in effects.streams.rows]
        self.lists["rejections"] += effects.rejections
        for key, health in effects.triggers.health.items():
            self.counts += {f"{key} {reason}": count for reason, count in health.unknown.items()}
        for topic, counts in effects.counts.items():
            self.counts += {
                f"{topic} {name}": getattr(counts, name) for name in ("messages", "late", "ahead")
            }
        for section, records in changes.records.items():
            self.records.setdefault(section, {}).update(orjson.loads(orjson.dumps(records)))
        for dropped in changes.dropped:
            self.tracks.pop(dropped, None)
        for topic, tracks in changes.tracks.items():
            self.tracks |= {
                (topic, track.device): orjson.dumps([track.values, track.saved()]) for track in tracks
            }

    def restart(self):
        self.commit()
        records = {
            section: {key: value for key, value in some.items() if value is not None}
            for section, some in self.records.items()
        }
        tracks = [
            (topic, Track.restored(device, *orjson.loads(saved)))
            for (topic, device), saved in self.tracks.items()
        ]
        saved = SavedState(orjson.loads(orjson.dumps(records)), tracks)
        self.engine = Engine(self.engine.rules, first_event_id=self.engine.actions.next_event_id, saved=saved)

    def outcome(self):
        self.engine.advance(self.engine.clock + MINUTE)
        self.commit()
        values = {key: orjson.loads(saved)[0] for key, saved in self.tracks.items()}
        return orjson.loads(orjson.dumps(self.lists)) | {"counts": self.counts, "values": values}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fast_engine_equals_the_plain_one(seed):
    chance, rules, messages = random_fleet(seed)
    plain, fast = Run(rules, shortcuts=False), Run(rules)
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
            plain.engine.configure(rules)
            fast.engine.configure(rules)
    expected, found = plain.outcome(), fast.outcome()
    for name in expected:
        assert found[name] == expected[name], name


def test_the_random_fleets_reach_both_paths_and_fire(monkeypatch):
    from cacher.admission import Admission

    evaluated, take_one = [], Admission._take_one
    monkeypatch.setattr(Admission, "_take_one", lambda *given: evaluated.append(1) or take_one(*given))
    events = 0
    for seed in range(20):
        _, rules, messages = random_fleet(seed)
        run = Run(rules)
        run.feed(messages)
        events += len(run.outcome()["opened"])
    assert events > 100
    assert 0.1 < len(evaluated) / (20 * 250) < 0.8
