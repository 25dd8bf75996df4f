"""A loss that can be inferred is reported, and no other."""

import re
import signal

import pytest

from gateways.mqtt import losses
from gateways.mqtt.health import health_of
from gateways.mqtt.losses import DROPPED, SET_BACK, PacketNumbers
from gateways.mqtt.models import Session
from gateways.mqtt.packets import Received
from workbench.health.checks import check_mqtt

TEMP = "fleet/r7/temp"
either_protocol = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


@pytest.fixture
def default_queue(mosquitto):
    mosquitto.settings.append("max_queued_messages 1000")
    mosquitto.restart()


@either_protocol
def test_what_a_full_queue_dropped_is_counted(intake, mosquitto, default_queue, protocol, admin_client, api):
    broker = intake.connect(mosquitto, protocol=protocol)
    intake.stop()
    mosquitto.publish(TEMP, *range(3000))
    intake.start()
    intake.until(lambda: "dropped" in health_of(broker).problem)
    intake.restart()
    intake.until_state(broker, "connected")

    assert intake.values == list(range(1000))
    assert not check_mqtt().ok
    for text in (
        check_mqtt().text,
        admin_client.get("/", follow=True).text,
        api.get("/api/mqtt_brokers/").text,
    ):
        assert "dropped 2,000 " in text and "max_queued_messages" in text
    broker.save()
    assert check_mqtt().ok


@pytest.mark.long
@either_protocol
def test_a_long_queue_that_drops_nothing_is_no_loss(intake, mosquitto, default_queue, protocol):
    mosquitto.settings.append("log_type unsubscribe")
    broker = intake.connect(mosquitto, protocol=protocol)
    intake.stop()
    mosquitto.publish(TEMP, *range(1000))
    mosquitto.restart()
    intake.start()
    intake.until(lambda: "$SYS/broker/version" in (mosquitto.folder / "server.log").read_text())
    mosquitto.restart()
    mosquitto.publish(TEMP, 1000)
    intake.until_value(1000)

    assert intake.until_state(broker, "connected") == "" and intake.values == list(range(1001))


@either_protocol
def test_a_session_lost_while_tidegate_was_down_is_reported(intake, mosquitto, protocol, monkeypatch):
    broker = intake.connect(mosquitto, protocol=protocol)
    assert check_mqtt().ok
    intake.stop()
    mosquitto.wipe()
    intake.start()
    intake.until(lambda: "no longer had" in health_of(broker).problem)

    assert not check_mqtt().ok
    monkeypatch.setattr(losses, "SHOWN_FOR", 0)
    assert intake.until_state(broker, "connected") == ""


def test_a_new_client_id_is_no_lost_session(intake, mosquitto):
    broker = intake.connect(mosquitto)
    broker.client_id = "gate"
    broker.save()
    intake.until(lambda: Session.objects.get().opened_as.endswith("gate"))

    assert intake.until_state(broker, "connected") == ""


def test_a_broker_that_crashed_back_to_an_older_save_is_reported(intake, mosquitto):
    broker = intake.connect(mosquitto)
    mosquitto.publish(TEMP, "saved")
    intake.until_value("saved")
    mosquitto.restart()
    mosquitto.publish(TEMP, *range(150))
    intake.until_value(149)
    mosquitto.stop_signal = signal.SIGKILL
    mosquitto.restart()
    mosquitto.publish(TEMP, "next")

    intake.until(lambda: "older state" in health_of(broker).problem)


def test_a_connection_at_the_limit_of_aws_iot_is_reported(intake, mosquitto, monkeypatch):
    assert losses.AWS_IOT_HOST.fullmatch("a1b2c3-ats.iot.eu-north-1.amazonaws.com")
    monkeypatch.setattr(losses, "AWS_IOT_HOST", re.compile(r"127\.0\.0\.1"))
    broker = intake.connect(mosquitto)
    mosquitto.publish(TEMP, *range(500))

    intake.until(lambda: "Raise connections" in health_of(broker).problem)


@pytest.mark.parametrize(
    ("numbers", "found"),
    [
        ([*range(1, 1001), 3001], {DROPPED: 2000}),
        ([*range(1, 1001), 1003, 1004, 1010], {DROPPED: 7}),
        ([*range(1, 1001), 51_001], {DROPPED: 50_000}),
        ([*range(65_000, 65_536), 1, 2], {}),
        ([*range(65_000, 65_536), 11], {DROPPED: 10}),
        ([*range(1, 501), "again", -499, -500, 501], {}),
        ([*range(1, 501), "again", 300], {SET_BACK: 1}),
        ([*range(1, 5001), "again", 1, 2], {}),  # numbered afresh on each connection
        ([*range(1, 501), *range(1, 200), 501, 1], {}),  # the lowest free number
        ([*range(1, 2001), *range(1, 2001), *range(1, 2001), 1], {}),
        ([17, 40_000, 9, 5000, 5001, 60_000], {}),
    ],
    ids=range(11),
)
def test_only_a_skip_in_consecutive_numbers_is_a_loss(numbers, found):
    followed, counted = PacketNumbers(), {}
    for number in numbers:  # a negative one is a redelivery
        if number == "again":
            followed.reconnected()
            continue
        for kind, count in followed.follow([Received("a", b"", False, 1, abs(number), number < 0)]).items():
            counted[kind] = counted.get(kind, 0) + count
    assert counted == found
