"""Random rules, messages, batches, crashes and restarts give what one undisturbed backtest gives."""

import json
import random
import time
from collections import Counter
from itertools import groupby

import pytest

from cacher.engine import Engine
from cacher.live import Cacher, loop, write_behind
from data_collection.models import Event
from infrastructure.times import MINUTE, SECOND, from_datetime
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import Entry
from telemetry.bus.intake import publish
from telemetry.bus.log import LogReader
from telemetry.history.replay import replay
from telemetry.messages import Batch, OutageMark
from telemetry.payloads import parse_json
from tests.cacher.random_fleet import random_messages, random_rules_file
from tests.support.effort import scaled
from workbench.backtest.running import run_backtest
from workbench.rules.applying import apply_rules

SEEDS = range(scaled(4, quick=2))
# Before anything is written, in the middle of the transaction, at its end, and between it and the acknowledgement.
CRASH_POINTS = [(loop, "decode"), (loop, "save_firings"), (loop, "save_state"), (LogReader, "acknowledge")]


class CrashError(Exception):
    pass


def crash(*_):
    raise CrashError


class Live:
    def __init__(self, chance, monkeypatch):
        self.chance, self.monkeypatch, self.now = chance, monkeypatch, 0
        monkeypatch.setattr(time, "time_ns", lambda: self.now)
        self.cacher = Cacher()
        assert self.cacher.start()

    def step_or_crash(self):
        with self.monkeypatch.context() as broken:
            if self.chance.random() < 0.3:
                broken.setattr(*self.chance.choice(CRASH_POINTS), crash)
            try:
                self.cacher.step()
                return True
            except CrashError:
                self.cacher.close()
        self.cacher = Cacher()
        assert self.cacher.start()
        return False

    def finish(self):
        self.now += MINUTE
        self.cacher.step()
        self.cacher.close()


def recorded():
    def moment(value):
        return value and from_datetime(value)

    return Counter(
        (event.trigger_key, event.device or None, moment(event.start_datetime), moment(event.fired_datetime))
        + (
            moment(event.end_datetime),
            event.retracted,
            json.dumps([event.metadata, event.values], sort_keys=True),
        )
        for event in Event.objects.all()
    )


def backtested(rules, items, until):
    def moment(value):
        return value and value // 1000 * 1000

    return Counter(
        (event.trigger, event.device, moment(event.start), moment(event.fired))
        + (moment(event.end), event.retracted, json.dumps([event.metadata, event.values], sort_keys=True))
        for event in run_backtest(rules, items, until).records.events()
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_crashes_change_no_event(db, monkeypatch, seed):
    chance = random.Random(seed)
    file = random_rules_file(chance)
    apply_rules(file)
    live, log = Live(chance, monkeypatch), []
    has_outages = seed % 3 == 0
    if seed % 2:
        monkeypatch.setattr(write_behind, "ROWS_AT_ONCE", -1)  # so that every row that may wait does
    gap = 0
    for (received, topic), run in groupby(random_messages(chance, 150), lambda message: message[:2]):
        body = json.dumps([payload for _, _, payload in run]).encode()
        if log and chance.random() < 0.1:
            live.now += chance.randrange(received + gap - live.now + 1)
            live.step_or_crash()
        if has_outages and log and chance.random() < 0.03:
            gap += 20 * SECOND
        live.now = received + gap
        if has_outages:
            get_bus().publish([Entry("", b"", "pulse")])
        for _ in range(chance.choice([1, 1, 1, 2])):
            publish(topic, body, key=str(len(log)))
        log.append(Batch(topic, parse_json(body)[0], live.now))
        if chance.random() < 0.2:
            live.step_or_crash()
    live.finish()

    monkeypatch.setattr(Engine, "finish", lambda engine: None)  # live, a window that is not due stays open
    history = list(replay(None))
    assert recorded() == backtested(file.rules, history, live.now)
    assert any(isinstance(item, OutageMark) for item in history) == has_outages
    if not has_outages:
        assert recorded() == backtested(file.rules, log, live.now)
