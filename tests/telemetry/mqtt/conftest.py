import threading

import orjson
import pytest

from telemetry.bus.connection import get_bus
from telemetry.messages import OutageMark
from telemetry.mqtt import receiver
from telemetry.mqtt.health import health_of
from telemetry.mqtt.process import MqttProcess
from telemetry.outages import Outages
from tests.servers.mosquitto import Mosquitto
from tests.support.services import needs_program, wait_until


@pytest.fixture
def mosquitto():
    needs_program("mosquitto")
    with Mosquitto() as server:
        yield server


class Intake:
    """The MQTT process, stepped by the test, and what it has put on the bus."""

    def __init__(self):
        self.process = MqttProcess()
        self._reader = get_bus().reader({})
        self._entries = []

    def until(self, condition):
        return wait_until(lambda: self.process.step() or condition(), timeout=20)

    def until_state(self, broker, state):
        self.until(lambda: health_of(broker).state == state)
        return health_of(broker).problem

    def until_value(self, value):
        self.until(lambda: value in self.values)

    def stop(self):
        self.process.close()

    def start(self):
        self.process = MqttProcess()

    def entries(self, kind):
        self._entries += [arrival.entry for arrival in self._reader.read(0).arrivals]
        return [entry for entry in self._entries if entry.kind == kind]

    @property
    def messages(self):
        return [(entry.topic, each) for entry in self.entries("json") for each in orjson.loads(entry.body)]

    @property
    def values(self):
        return [message.get("value") for _, message in self.messages]

    @property
    def cut_off(self):
        """The topics of the outages that are open."""
        outages = Outages()
        for entry in self.entries("outage"):
            outages.mark(OutageMark(**orjson.loads(entry.body)))
        return [topic for outage in outages.recent if outage.end is None for topic in outage.topics]


@pytest.fixture
def intake(db, monkeypatch):
    monkeypatch.setattr(receiver, "IDLE_SECONDS", 0.02)
    monkeypatch.setattr(receiver, "FIRST_RETRY", 0.05)
    monkeypatch.setattr(receiver, "LONGEST_RETRY", 0.1)
    intake = Intake()
    yield intake
    intake.stop()
    assert not any(isinstance(thread, receiver.Receiver) for thread in threading.enumerate())
