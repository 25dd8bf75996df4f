import time

import pytest

from cacher.live.lease import LeaseHolder
from cacher.live.members import Members
from cacher.models import Heartbeat
from infrastructure.times import HOUR
from telemetry.models import Counter
from tests.support.services import free_port
from workbench.health.worker_heartbeat import WORKER_SEEN


def faults(client):
    answer = client.get("/readyz")
    failing = [part for part, ok in answer.json()["parts"].items() if not ok]
    assert (answer.status_code, answer.json()["ready"]) == ((503, False) if failing else (200, True))
    return failing


def test_a_working_system_is_ready_without_a_login(client, heartbeat):
    assert faults(client) == []


@pytest.mark.parametrize(
    "change",
    [
        {"holder": ""},
        {"beat": time.time_ns() - HOUR},
        {"read_up_to": time.time_ns() - HOUR},
        {"error": "private"},
    ],
    ids=["stopped", "dead", "far behind", "failing"],
)
def test_a_cacher_that_is_not_working_is_named_without_the_reason(client, heartbeat, change):
    Heartbeat.objects.update(**change)

    assert faults(client) == ["cacher"]
    assert b"private" not in client.get("/readyz").content


def test_a_clock_that_went_back_is_a_warning(client, heartbeat):
    Heartbeat.objects.update(read_up_to=time.time_ns() + HOUR)

    assert faults(client) == [] and "clock" in client.get("/readyz").json()["warnings"]


def test_a_dead_worker_is_named(client, heartbeat):
    Counter.objects.filter(name=WORKER_SEEN).update(value=time.time_ns() - HOUR)

    assert faults(client) == ["worker"]


def test_a_redis_that_is_away_is_named(client, heartbeat, settings):
    settings.REDIS_URL = f"redis://127.0.0.1:{free_port()}"

    assert faults(client) == ["redis"]


def test_not_being_ready_is_no_error_in_the_log(client, db, caplog):
    assert client.get("/readyz").status_code == 503
    assert not caplog.records


def test_after_a_crash_it_is_not_ready_until_the_new_cacher_has_committed(client, heartbeat):
    old, new = LeaseHolder(Members()), LeaseHolder(Members())
    old.take()
    old.beat(time.time_ns(), "")
    assert faults(client) == []

    old.members._life.close()  # as kill -9 does
    assert faults(client) == ["cacher"]
    new.take()
    new.beat(0, "")
    assert faults(client) == ["cacher"]
    new.beat(time.time_ns(), "")
    assert faults(client) == []
    new.members.close()
