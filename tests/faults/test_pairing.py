"""A process whose messages no cacher would read takes none."""

import subprocess

import pytest

from cacher.models import Lease
from telemetry.bus.pairing import WrongBusError, pair_with_bus
from tests.support.services import wait_until
from tests.support.system import System

PULSAR = "pulsar://127.0.0.1:1"  # never connected to


def refusal(system, *command):
    process = system.start(*command)
    try:
        assert process.wait(60) == 2
    except subprocess.TimeoutExpired:
        pytest.fail(f"{command[0]} started")
    return system.output.splitlines()[-1]


@pytest.mark.cluster
def test_only_one_data_folder_publishes_to_a_database(tmp_path, own_postgres):
    url = own_postgres.new_database()
    with (
        System(tmp_path / "a", DATABASE_URL=url) as first,
        System(tmp_path / "b", DATABASE_URL=url) as second,
    ):
        first.web()
        (second.folder / "rows.csv").write_text("v\n1\n")
        for command in (["web"], ["up"], ["mqtt"], ["worker"], ["publish", "/m", "rows.csv"]):
            assert "same TIDEGATE_HOME" in refusal(second, *command)
        doctor = second.run("doctor", "bus", check=False)
        assert doctor.returncode == 1 and "another data folder" in doctor.stdout
        assert first.http.post("/api/publish/m", json={}).status_code == 202

        second.run("message_cacher", "--new-bus")
        wait_until(lambda: first.http.post("/api/publish/m", json={}).status_code == 503)
        second.run("doctor", "bus")


@pytest.mark.parametrize(
    ("read", "pulsar_url", "advice"),
    [
        ("pulsar/tidegate/senders", "", "Set PULSAR_URL"),
        ("pulsar/other/senders", PULSAR, "Set PULSAR_SUBSCRIPTION"),
        ("log:1234", PULSAR, "Unset PULSAR_URL"),
        ("log:1234", "", "same TIDEGATE_HOME"),
    ],
)
def test_each_kind_of_wrong_bus_is_named(db, settings, read, pulsar_url, advice):
    Lease.objects.create(pk=1, positions={read: "0"})
    settings.PULSAR_URL = pulsar_url
    with pytest.raises(WrongBusError, match=advice):
        pair_with_bus()
