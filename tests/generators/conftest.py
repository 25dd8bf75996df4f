import time
from contextlib import closing

import pytest

from cacher.live import Cacher
from generators import jobs, kinds
from infrastructure.times import MILLISECOND, parse_duration
from telemetry.history.replay import batches_after


@pytest.fixture
def echo_kind(monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "echo", kinds.Kind("Echo", "", "tests.generators.support:Echo", ""))


class Live:
    """The worker and the cacher, stepped by hand on a wall clock that moves only when told."""

    def __init__(self, cacher):
        self.cacher = cacher
        self.now = time.time_ns() // MILLISECOND * MILLISECOND

    def time_ns(self):
        return self.now

    monotonic = staticmethod(time.monotonic)

    def work(self, after=0):
        self.now += parse_duration(after)
        for run in jobs.due_runs():
            jobs.step(run)

    def settle(self, after=0):
        self.work(after)
        for _ in range(50):
            self.cacher.step()
            if not jobs.due_runs():
                return
            self.work()
        raise AssertionError("The generators do not come to rest.")

    def heard(self, topic, field=None):
        self.cacher.step()
        payloads = [payload for _, batch in batches_after(0, [topic]) for payload in batch.payloads]
        return [payload[field] for payload in payloads] if field else payloads


@pytest.fixture
def live(db, monkeypatch):
    with closing(Cacher()) as cacher:
        assert cacher.start()
        live = Live(cacher)
        monkeypatch.setattr("generators.live.stepping.time", live)
        monkeypatch.setattr("generators.jobs.time", live)
        monkeypatch.setattr("infrastructure.lease.time", live)
        yield live
