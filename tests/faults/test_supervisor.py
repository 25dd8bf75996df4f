import time

import psycopg
import pytest

from gateways.mqtt.models import Broker
from tests.support.services import wait_until

pytestmark = [pytest.mark.faults, pytest.mark.cluster]


def test_a_database_that_does_not_answer_holds_up_no_restart(system, own_postgres):
    system.environment["DATABASE_URL"] = url = own_postgres.new_database()
    up, worker = system.up(), system.pid_of("worker")
    with psycopg.connect(url) as locker:
        locker.execute(f"LOCK TABLE {Broker._meta.db_table}")
        time.sleep(1.5)  # until `up` has asked for the brokers
        system.kill("worker")
        wait_until(lambda: system.pid_of("worker") != worker)
        up.terminate()
        assert up.wait(30) == 0
