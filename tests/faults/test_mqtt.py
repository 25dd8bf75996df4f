"""From `mosquitto_pub` to a notification, and through kill -9 and restarts of the broker, on both profiles."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults import traffic
from tests.servers.mosquitto import Mosquitto
from tests.support.services import needs_program, wait_until
from tests.support.system import System

pytestmark = [pytest.mark.faults, pytest.mark.timeout(900)]
SHARE = 5000


@pytest.fixture(params=["embedded", pytest.param("cluster", marks=pytest.mark.cluster)])
def system(request, tmp_path):
    services = {}
    if request.param == "cluster":
        services = {
            "DATABASE_URL": request.getfixturevalue("own_postgres").new_database(),
            "REDIS_URL": request.getfixturevalue("own_redis").url,
            "PULSAR_URL": request.getfixturevalue("pulsar_url"),
            "PULSAR_SUBSCRIPTION": os.environ["PULSAR_SUBSCRIPTION"],
        }
    with System(tmp_path, **services) as system:
        yield system


@pytest.fixture
def mosquitto():
    needs_program("mosquitto")
    with Mosquitto() as server:
        yield server


def wait_for_broker(system, state):
    def health():
        return system.http.get("/api/mqtt_brokers/").json()["results"][0]["health"]

    wait_until(lambda: health()["state"] == state, f"the broker to be {state}")
    return health()["problem"]


@pytest.mark.long
def test_a_message_leads_to_a_notification_and_no_fault_loses_or_repeats_one(system, mosquitto, receiver):
    filters = ["fleet/{device}/temp", "count/{device}"]
    rules = {
        "mqtt": [{"name": "Depot", "address": mosquitto.address, "subscriptions": filters}],
        "triggers": [{"key": "warm", "variables": {"temp": "/fleet/temp.value"}, "condition": "temp > 8"}],
        "notifications": [{"name": "Shift", "service_url": f"json://127.0.0.1:{receiver.port}"}],
    }
    traffic.apply(system, rules)
    assert system.token
    system.up()
    wait_for_broker(system, "connected")

    mosquitto.publish("fleet/r7/temp", 21.5, retain=True)
    [post] = wait_until(lambda: receiver.posts, "the notification")
    assert post.json["title"] == "warm on r7: fired"

    def publish(share):
        mosquitto.publish("count/r1", *range(share * SHARE, (share + 1) * SHARE))

    def kill_everything():
        system.kill_all()
        system.up()

    # The broker is stopped with messages in flight, but not while it is still taking them from the device.
    publish(0)
    mosquitto.stop()
    wait_until(lambda: "Connection refused" in wait_for_broker(system, "failing"), "the cause")
    mosquitto.start()
    with ThreadPoolExecutor() as devices:
        for share, fault in [(1, lambda: system.kill("mqtt")), (2, kill_everything)]:
            sending = devices.submit(publish, share)
            wait_until(lambda at=share: traffic.messages_counted(system, "/count") > at * SHARE, "messages")
            fault()
            sending.result()
    mosquitto.publish("count/r1", "last")

    wait_until(lambda: '"last"' in system.run("export_history", "/count").stdout, "the last message")
    history = system.run("export_history", "/count").stdout
    assert list(map(int, re.findall(r'"value":(\d+)', history))) == list(range(3 * SHARE))
    assert [event["device"] for event in traffic.events_of(system)] == ["r7"]
    assert traffic.messages_counted(system, "/fleet/temp") == 1
    assert wait_for_broker(system, "connected") == ""


DIES_BEFORE_ACKNOWLEDGING = """
import os, runpy, signal, sys
sys.path.insert(0, os.path.dirname(sys.argv[1]))
from gateways.mqtt.connection import Connection
Connection.acknowledge = lambda self, stored: stored and os.kill(os.getpid(), signal.SIGKILL)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.long
def test_kill_9_between_storing_and_acknowledging_repeats_no_press(system, mosquitto):
    rules = {
        "mqtt": [{"name": "Depot", "address": mosquitto.address, "subscriptions": ["button/{device}"]}],
        "triggers": [
            {"key": "press", "variables": {"v": "/button.value"}, "condition": "v > 0", "fire": "every"}
        ],
    }
    traffic.apply(system, rules)
    assert system.token
    system.web()
    system.start("message_cacher")
    python, manage = usual = system.program
    system.program = [python, "-c", DIES_BEFORE_ACKNOWLEDGING, manage]
    doomed = system.start("mqtt")
    system.program = usual
    wait_for_broker(system, "connected")
    mosquitto.publish("button/b1", 1)
    assert doomed.wait(60) == -signal.SIGKILL
    mosquitto.publish("button/b1", 1, 2)
    system.start("mqtt")

    def pressed():
        return sorted(event["values"]["v"] for event in traffic.events_of(system))

    wait_until(lambda: 2 in pressed(), "the last press")
    assert pressed() == [1, 1, 2]


@pytest.mark.parametrize("system", ["embedded"], indirect=True)
@pytest.mark.long
def test_a_broker_that_is_away_is_no_silent_fleet(system, mosquitto):
    def silence(key, topic):
        return {"key": key, "variables": {"value": f"{topic}.value"}, "silence": "6s"}

    rules = {
        "mqtt": [{"name": "Depot", "address": mosquitto.address, "subscriptions": ["fleet/{device}/temp"]}],
        "triggers": [silence("over_mqtt", "/fleet/temp"), silence("over_http", "/yard")],
    }
    traffic.apply(system, rules)
    assert system.token
    system.up()
    wait_for_broker(system, "connected")
    mosquitto.publish("fleet/r7/temp", 1)
    traffic.wait_for_count(system, "/fleet/temp", 1)
    mosquitto.stop()
    traffic.publish_until_accepted(system, "/yard", {"device": "gate", "value": 1}, "only")

    events = wait_until(lambda: traffic.events_of(system), "a silence")
    assert [event["trigger_key"] for event in events] == ["over_http"]
