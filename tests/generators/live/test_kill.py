"""Real workers, killed with SIGKILL at whatever point they have reached."""

import orjson
import pytest

from tests.support.effort import EFFORT
from tests.support.services import wait_until
from tests.support.system import System

pytestmark = pytest.mark.faults
# With no rate, a worker is nearly always in the middle of a step.
COUNTING = {"key": "count", "kind": "datagen", "config": {"topic": "/count", "columns": {"n": "BIGINT"}}}


@pytest.fixture(params=["embedded", pytest.param("cluster", marks=pytest.mark.cluster)])
def either_system(request, tmp_path):
    services = {}
    if request.param == "cluster":
        services = {name.upper(): request.getfixturevalue(name) for name in ("pulsar_url", "redis_url")}
        services["DATABASE_URL"] = request.getfixturevalue("own_postgres").new_database()
    with System(tmp_path / "system", **services) as system:
        if services:
            system.start("beat")
        yield system


@pytest.mark.long
def test_killed_workers_leave_a_sequence_with_no_gap_and_no_repeat(either_system):
    system = either_system
    system.web()
    system.start("message_cacher")
    url = system.http.post("/api/generators/", json=COUNTING | {"autostart": True}).json()["url"]

    def sent():
        return system.http.get(url).json()["run"]["messages"]

    def goes_on():
        enough = sent() + 1
        wait_until(lambda: sent() >= enough, "the generator to go on", timeout=120)

    for count in (2, 1)[:EFFORT]:
        workers = [system.start("worker") for _ in range(count)]
        goes_on()
        for worker in workers:
            worker.kill()
    system.start("worker")
    goes_on()
    total = system.http.post(f"{url}pause/").json()["run"]["messages"]

    def has_arrived():
        return system.http.get("/api/topics/").json()["results"][0]["messages"] >= total

    wait_until(has_arrived, "the cacher to take every message", timeout=120)
    envelopes = system.run("export_history", "/count").stdout.splitlines()
    assert [orjson.loads(line)["payload"]["n"] for line in envelopes] == list(range(total))
