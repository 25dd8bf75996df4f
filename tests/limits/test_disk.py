import resource
import shutil
from contextlib import contextmanager

import pytest

from telemetry.bus import intake, log
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import Entry
from telemetry.models import Topic
from tests.cacher.test_publishing import post
from workbench.health.checks import examine


@pytest.fixture
def leave_free(monkeypatch):
    usage = shutil.disk_usage(".")
    return lambda size: monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=size))


@contextmanager
def no_file_past(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_filling_disk_warns_then_pushes_back_then_recovers(api, heartbeat, leave_free):
    def state():
        answer = api.get("/readyz")
        return post(api, "{}").status_code, answer.status_code, answer.json()["warnings"]

    leave_free(500 * 2**20)
    assert state() == (202, 200, ["disk"])
    leave_free(100 * 2**20)
    assert state() == (503, 503, [])
    leave_free(2**31)
    assert state() == (202, 200, [])


@pytest.mark.parametrize("is_open", [True, False])
def test_a_write_that_the_disk_refuses_is_not_accepted(api, cacher, is_open):
    api.get("/api/topics/")
    if is_open:
        get_bus()
    with no_file_past(1000):
        refused = post(api, "{}")
    assert (refused.status_code, post(api, "{}").status_code) == (503, 202)
    cacher.step()
    assert Topic.objects.get().messages == 1


def test_a_long_backlog_is_a_fault(db, monkeypatch):
    intake.publish("/m", {"t": 1})
    monkeypatch.setattr(intake, "MAX_BACKLOG", 5)
    monkeypatch.setattr(intake, "_backlog", (None, 0, 0))
    assert not examine(["bus"])["bus"].works


def test_the_log_gives_its_space_back_though_nothing_more_is_published(monkeypatch):
    monkeypatch.setattr(log, "KEPT_FREE_PAGES", 0)
    monkeypatch.setattr(log, "PAGES_FREED_AT_ONCE", 100)
    bus = get_bus()
    bus.publish([Entry("/m", bytes(3_000_000))])
    bus.connect().execute("PRAGMA wal_checkpoint").connection.close()
    assert bus.path.stat().st_size > 3_000_000
    reader = bus.reader({})
    reader.read(0)
    reader.acknowledge()

    reader.read(1.1)
    reader.read(0.01)

    reader.close()
    assert bus.path.stat().st_size < 200_000
