"""Draining a mosquitto's queue of QoS 1 messages: Tidegate beside a paho loop that stores nothing."""

import os
import tempfile
import time
from collections.abc import Callable

import django
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.cost import cost_of
from tests.servers.mosquitto import Mosquitto

MESSAGES = 20_000
PAYLOAD = '{"temp": 21.5, "volts": 12.1, "door": "closed", "lat": 59.9139, "lon": 10.7522}'


def rates(drain: Callable[[], None]) -> tuple[float, float]:
    """For each second of the clock, and of this process's CPU."""
    cost = cost_of(drain)
    return MESSAGES / cost.seconds, MESSAGES / cost.cpu_seconds


def bare(mosquitto: Mosquitto) -> tuple[float, float]:
    payloads = []
    client = paho.Client(CallbackAPIVersion.VERSION2, "bare", clean_session=False)
    client.on_message = lambda client, data, message: payloads.append(message.payload)
    client.on_subscribe = lambda client, *_: client.disconnect()
    client.connect("127.0.0.1", mosquitto.port)
    client.subscribe("bare/+/status", qos=1)
    client.loop_forever()
    mosquitto.publish("bare/r7/status", *[PAYLOAD] * MESSAGES)

    def drain() -> None:
        client.reconnect()
        while len(payloads) < MESSAGES:
            client.loop()

    return rates(drain)


def tidegate(mosquitto: Mosquitto, protocol: str) -> tuple[float, float]:
    from data_collection.factories.factories import BrokerFactory
    from telemetry.bus.connection import get_bus
    from telemetry.mqtt.health import health_of
    from telemetry.mqtt.process import MqttProcess

    level = f"v{protocol[0]}"
    broker = BrokerFactory.create(
        address=mosquitto.address, protocol=protocol, subscriptions=[f"{level}/{{device}}/status"]
    )
    process = MqttProcess()
    while health_of(broker).state != "connected":
        process.step()
        time.sleep(0.05)
    process.close()
    mosquitto.publish(f"{level}/r7/status", *[PAYLOAD] * MESSAGES)
    process, reader = MqttProcess(), get_bus().reader({})

    def drain() -> None:
        process.step()
        stored = 0
        while stored < MESSAGES:
            time.sleep(0.02)
            entries = [arrival.entry for arrival in reader.read(0).arrivals]
            stored += sum(entry.body.count(b"{") for entry in entries if entry.topic == f"/{level}/status")

    found = rates(drain)
    process.close()
    broker.delete()
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as home, Mosquitto() as mosquitto:
        os.environ.update(TIDEGATE_HOME=home, DATABASE_URL="", DJANGO_SETTINGS_MODULE="config.settings")
        django.setup()
        from telemetry.database import prepare_database

        prepare_database()
        found = {"paho alone, 3.1.1": bare(mosquitto)}
        found |= {f"Tidegate, {protocol}": tidegate(mosquitto, protocol) for protocol in ("5", "3.1.1")}
    _, bare_cpu = found["paho alone, 3.1.1"]
    for name, (wall, cpu) in found.items():
        print(
            f"{name:18}{wall:>8,.0f} messages/s {cpu:>8,.0f} a CPU second   {cpu / bare_cpu:.2f} of paho alone"
        )


if __name__ == "__main__":
    main()
