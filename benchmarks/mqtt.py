"""The CPU time of all Tidegate's processes for each QoS 1 message, from mosquitto to committed events.

The baseline is a paho loop that takes the same messages, and neither parses nor stores them.
"""

import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import orjson
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks import workload
from benchmarks.cost import cost_of
from benchmarks.running import committed, cpu_by_part, tidegate
from tests.servers.mosquitto import Mosquitto
from tests.support.services import wait_until
from tests.support.system import System

DEVICES = 1000
# Messages a second, and for how many seconds. The first is as fast as mosquitto takes them.
LOADS = [(100_000, 1), (5000, 8), (1000, 8)]
_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
_STEP = 0.001  # seconds between the sender's writes


def packets(count: int) -> Iterator[bytes]:
    """Ready-made, so that the sender takes little of the two cores."""
    for number, payload in enumerate(workload.messages(count, DEVICES)):
        topic = b"robot/robot-%05d/status" % (number % DEVICES)
        body = struct.pack(">H", len(topic)) + topic + struct.pack(">H", number % 65_535 + 1) + payload
        yield bytes([0x32, len(body) & 127 | 128, len(body) >> 7]) + body


def send(mosquitto: Mosquitto, ready: list[bytes], rate: int) -> None:
    def take_acknowledgements() -> None:
        left = 4 * (len(ready) + 1)
        while left:
            left -= len(sender.recv(2**16))

    with socket.create_connection(("127.0.0.1", mosquitto.port)) as sender:
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        sender.sendall(_CONNECT)
        (taker := threading.Thread(target=take_acknowledgements)).start()
        started, sent = time.monotonic(), 0
        while sent < len(ready):
            due = int((time.monotonic() - started) * rate)
            sender.sendall(b"".join(ready[sent:due]))
            sent = due
            time.sleep(_STEP)
        taker.join()


def paho_alone(count: int = 20_000) -> float:
    payloads = []
    client = paho.Client(CallbackAPIVersion.VERSION2, "bare", clean_session=False)
    client.on_message = lambda client, data, message: payloads.append(message.payload)
    client.on_subscribe = lambda client, *_: client.disconnect()

    def drain() -> None:
        client.reconnect()
        while len(payloads) < count:
            client.loop()

    with Mosquitto() as mosquitto:
        client.connect("127.0.0.1", mosquitto.port)
        client.subscribe("robot/+/status", qos=1)
        client.loop_forever()
        send(mosquitto, list(packets(count)), LOADS[0][0])
        return cost_of(drain).cpu_seconds / count


def cost_by_part(
    system: System, mosquitto: Mosquitto, ready: list[bytes], rate: int
) -> tuple[Counter[str], float]:
    """Also the seconds that it took."""
    total, before, started = committed(system) + len(ready), cpu_by_part(system), time.monotonic()
    send(mosquitto, ready, rate)
    while committed(system) < total:
        time.sleep(0.25)
    return cpu_by_part(system) - before, time.monotonic() - started


def measure(protocol: str, baseline: float) -> None:
    def is_connected() -> bool:
        return system.http.get("/api/mqtt_brokers/").json()["results"][0]["health"]["state"] == "connected"

    with Mosquitto() as mosquitto:
        broker = {"name": "Depot", "address": mosquitto.address, "protocol": protocol}
        rules = orjson.loads(workload.rules_file()) | {
            "mqtt": [broker | {"subscriptions": ["robot/{device}/status"]}]
        }
        with tidegate(orjson.dumps(rules).decode()) as system:
            wait_until(is_connected, "the broker")
            source = packets(DEVICES + sum(rate * seconds for rate, seconds in LOADS))
            cost_by_part(system, mosquitto, list(islice(source, DEVICES)), DEVICES)
            for rate, seconds in LOADS:
                count = rate * seconds
                used, took = cost_by_part(system, mosquitto, list(islice(source, count)), rate)
                each = sum(used.values()) / count
                parts = ", ".join(f"{part} {cpu / count * 1e6:.1f}" for part, cpu in used.most_common())
                print(
                    f"MQTT {protocol} at {count / took:,.0f}/s: {each * 1e6:.1f} µs a message, "
                    f"{each / baseline:.2f} times paho alone ({parts})"
                )


def main() -> None:
    baseline = paho_alone()
    print(f"paho alone: {baseline * 1e6:.1f} µs a message")
    for protocol in ("5", "3.1.1"):
        measure(protocol, baseline)


if __name__ == "__main__":
    main()
