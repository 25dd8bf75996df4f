import threading

import orjson
import pytest

from cacher.live import Cacher
from data_collection.factories.factories import BrokerFactory
from data_collection.models import Event
from gateways.mqtt import receiver
from gateways.mqtt.health import health_of
from gateways.mqtt.process import MqttProcess
from telemetry.bus.connection import get_bus
from telemetry.messages import OutageMark
from telemetry.outages import Outages
from tests.servers.mosquitto import Mosquitto
from tests.support.services import needs_program, wait_until
from tests.workbench.rules.test_applying import apply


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

    def connect(self, mosquitto, subscriptions=("fleet/{device}/temp",), **settings):
        broker = BrokerFactory(address=mosquitto.address, subscriptions=subscriptions, **settings)
        self.until_state(broker, "connected")
        return broker

    def restart(self):
        self.stop()
        self.start()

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
    monkeypatch.setattr(receiver, "PING_SECONDS", 0.1)
    monkeypatch.setattr(receiver, "FIRST_RETRY", 0.05)
    monkeypatch.setattr(receiver, "MAX_RETRY", 0.1)
    intake = Intake()
    yield intake
    intake.stop()
    assert not any(isinstance(thread, receiver.Receiver) for thread in threading.enumerate())


class Pipeline(Intake):
    """With a cacher, which is the reader of the bus."""

    def __init__(self):
        self.process, self.cacher = MqttProcess(), Cacher()
        assert self.cacher.start()

    def until(self, condition):
        def is_met():
            self.cacher.step()
            return condition()

        return super().until(is_met)

    def restart_cacher(self):
        self.cacher.stop()
        assert self.cacher.start()

    @property
    def values(self):
        """Of the events."""
        return [event.values.get("v") for event in Event.objects.order_by("id")]


@pytest.fixture
def pipeline(intake):
    """A trigger fires for every message on /fleet/temp."""
    apply("triggers: [{key: each, variables: {v: /fleet/temp.value}, condition: 'v != -1', fire: every}]")
    pipeline = Pipeline()
    yield pipeline
    pipeline.stop()
    pipeline.cacher.close()
