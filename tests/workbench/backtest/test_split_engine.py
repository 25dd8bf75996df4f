import json
import random
from collections import Counter
from dataclasses import replace

import pytest

from telemetry.files.options import ReadOptions
from telemetry.messages import Batch, OutageMark
from tests.cacher.random_fleet import random_messages, random_rules
from tests.support.effort import scaled
from tests.workbench.rules.test_reader import read
from workbench.backtest import running
from workbench.backtest.sources import on_files
from workbench.backtest.split_engine import topic_groups


def separable_rules(chance):
    while True:
        rules = random_rules(chance)
        apart = (one for one in rules.triggers if len(one.topic_keys) == 1 or chance.random() < 0.3)
        triggers = tuple(replace(one, requested_data=()) for one in apart)
        devices = tuple(one for one in rules.devices if not one.expected_on)
        rules = replace(rules, triggers=triggers, devices=devices, streams=())
        if len(topic_groups(rules)) > 1:
            return rules


@pytest.mark.parametrize("seed", range(scaled(6, quick=2)))
def test_split_engines_find_what_one_finds(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(running, "MESSAGES_PER_STEP", chance.choice([3, 300]))
    rules, items = separable_rules(chance), []
    for received, topic, payload in random_messages(chance, 400):
        received -= 10**10 * (chance.random() < 0.01)
        items.append(Batch(topic, [payload], [received], [received]))
        if chance.random() < 0.005:
            items.append(OutageMark(received, "web", ended=chance.random() < 0.5))

    def found(split):
        backtest = running.run_backtest(rules, items, measures=True, split=split)
        summary, measures = backtest.summary, backtest.summary.measures.items()
        events = Counter(map(repr, backtest.records.events()))
        peaks = {key: (one.was_known, one.peaks) for key, one in measures}
        return events, peaks, summary.triggers, summary.messages, summary.last

    assert found(split=True) == found(split=False)


def test_a_clock_that_one_topic_shows_to_be_set_back_is_followed_on_the_others(tmp_path):
    rules = read(
        "topics: {/a: {device_field: id, time_field: ts}, /b: {device_field: id, time_field: ts}}\n"
        "triggers:\n"
        "  - {key: hot, variables: {x: /a.x}, condition: x > 5, fire: once}\n"
        "  - {key: other, variables: {x: /b.x}, condition: x > 50, fire: once}\n"
    )
    sent = [(at, topic, at, 0) for at in (0, 5, 10) for topic in ("/a", "/b")]
    sent += [(at, "/b", at - 500, 0) for at in range(20, 95, 5)]
    sent += [(at, "/a", at - 500, 8) for at in (61, 71, 86)]
    start, path = 1_767_225_600, tmp_path / "envelopes.jsonl"
    envelopes = (
        {"topic": topic, "received": start + at, "payload": {"id": "d", "ts": start + ts, "x": x}}
        for at, topic, ts, x in sorted(sent)
    )
    path.write_text("\n".join(map(json.dumps, envelopes)))

    found = on_files(rules, [str(path)], "", ReadOptions(), None, split=True)

    assert [(event.late, event.end) for event in found.backtest.records.events()] == [(False, None)]
