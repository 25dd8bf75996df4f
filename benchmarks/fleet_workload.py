"""The fleet: 5,000 trucks on six topics, with nested messages of about 550 bytes, 200 rules and five streams.

Each truck sends on each topic every ten seconds, with ISO times and noise. One in 500 is faulty at a time.
"""

import random
from collections.abc import Iterator
from typing import Any

import orjson

from infrastructure.times import MILLISECOND, SECOND, to_iso

DEVICES = 5000
PERIOD = 10 * SECOND
FAULTY = 1 / 500
FAULT_LENGTH = 6  # rounds
SITES = 12
# By topic and path: the mean of a healthy reading, and its deviation.
READINGS: dict[str, dict[str, tuple[float, float]]] = {
    "/fleet/power": {
        "battery.volts": (25.6, 0.2),
        "battery.amps": (14, 2),
        "battery.temp": (31, 1.5),
        "battery.charge": (70, 3),
        "charger.volts": (27.5, 0.2),
        "charger.amps": (9, 1),
        "bus.ripple": (0.2, 0.02),
        "bus.load": (55, 4),
    },
    "/fleet/engine": {
        "coolant.temp": (88, 2),
        "coolant.level": (80, 1),
        "oil.temp": (96, 2),
        "oil.pressure": (4.2, 0.2),
        "shaft.rpm": (1500, 90),
        "shaft.torque": (900, 50),
        "fuel.rate": (28, 2),
        "fuel.level": (60, 3),
    },
    "/fleet/cargo": {
        "front.temp": (3, 0.3),
        "front.humidity": (60, 2),
        "rear.temp": (3.4, 0.3),
        "rear.humidity": (62, 2),
        "cooler.duty": (45, 4),
        "cooler.outlet": (1, 0.3),
        "load.weight": (9000, 30),
        "load.shock": (0.3, 0.03),
    },
    "/fleet/position": {
        "motion.speed": (18, 2),
        "motion.climb": (0, 0.2),
        "gnss.hdop": (1.1, 0.1),
        "gnss.satellites": (14, 1),
        "motion.lateral": (0, 0.2),
        "gnss.altitude": (120, 2),
    },
    "/fleet/chassis": {
        "tyres.front_left": (8.5, 0.1),
        "tyres.front_right": (8.5, 0.1),
        "tyres.rear_left": (9, 0.1),
        "tyres.rear_right": (9, 0.1),
        "brakes.temp": (140, 10),
        "brakes.air": (10, 0.3),
        "axle.vibration": (2, 0.2),
    },
    "/fleet/system": {
        "cpu.load": (35, 4),
        "cpu.temp": (55, 2),
        "memory.used": (48, 2),
        "disk.used": (40, 0.5),
        "link.rssi": (-75, 3),
        "link.latency": (80, 8),
        "link.loss": (1, 0.1),
        "clock.drift": (0, 0.1),
    },
}
TOPICS = list(READINGS)
KINDS = {
    "threshold": 30,
    "hold": 20,
    "both": 12,
    "join": 10,
    "attribute": 8,
    "count": 5,
    "silence": 5,
    "zone": 5,
    "state": 5,
}


def name_of(device: int) -> str:
    return f"truck-{device:05d}"


def _centre(site: int) -> tuple[float, float]:
    return 50.0 + site, 5.0 + site


def _square(lat: float, lon: float, half: float) -> dict[str, Any]:
    corners = [
        [lon + x * half, lat + y * half] for x, y in ((-1, -1), (1, -1), (1.2, 0), (1, 1), (-1, 1), (-1, -1))
    ]
    return {"type": "Polygon", "coordinates": [corners]}


def trigger(chance: random.Random, kind: str) -> dict[str, Any]:
    """An ordinary rule of that kind, which a healthy truck does not fire."""
    topic, other_topic = chance.sample(TOPICS, 2)
    (path, (mean, spread)), (beside, (usual, _)) = chance.sample(sorted(READINGS[topic].items()), 2)
    other, (other_mean, other_spread) = chance.choice(sorted(READINGS[other_topic].items()))
    sign, margin = chance.choice([1, -1]), chance.uniform(6, 14)
    beyond = f"x {'>' if sign > 0 else '<'} {mean + sign * margin * spread:.3f}"
    x = {"x": f"{topic}.{path}"}
    difference = f"abs(x - y) > {abs(mean - other_mean) + margin * (spread + other_spread):.3f}"
    place = {"lat": "/fleet/position.gnss.lat", "lon": "/fleet/position.gnss.lon"}
    return {
        "threshold": {"variables": x, "condition": beyond, "fire": "once"},
        "hold": {
            "variables": x,
            "condition": beyond,
            "hold": "30s",
            "clear": f"abs(x - {mean}) < {4 * spread}",
        },
        "both": {
            "variables": x | {"y": f"{topic}.{beside}"},
            "condition": f"y > {usual} and {beyond}",
            "fire": "once",
        },
        "join": {
            "variables": x | {"y": f"{other_topic}.{other}"},
            "condition": difference,
            "hold": "20s",
            "max_age": "1m",
        },
        "attribute": {
            "variables": x | {"margin": "$DEVICE$.margin"},
            "condition": f"x > {mean} + margin * {spread * margin / 10:.4f}",
            "fire": "once",
        },
        "count": {"variables": x, "condition": beyond, "count": 3, "within": "2m"},
        "silence": {"variables": x, "silence": f"{chance.randint(2, 10)}m"},
        "zone": {
            "variables": place,
            "condition": f'inside(lat, lon, "keep-out-{chance.randrange(SITES)}")',
            "hold": "20s",
        },
        "state": {
            "variables": {"s": f"{topic}.status.state"},
            "condition": f's == "fault {chance.randrange(9)}"',
            "fire": "once",
        },
    }[kind]


def rules_file(triggers: int = 200, devices: int = DEVICES, streams: bool = True) -> str:
    chance = random.Random(1)
    kinds = chance.choices(list(KINDS), list(KINDS.values()), k=triggers)
    statements = [
        f'CREATE STREAM s{n} INTO "/minutes{topic}" ON SELECT mean("{one}") AS mean, max("{other}") AS most '
        f'FROM "{topic}" GROUP BY time(1m), device_id'
        for n, (topic, (one, other, *_)) in enumerate(list(READINGS.items())[:5])
    ]
    rules = {
        "triggers": [{"key": f"{kind}_{n}", **trigger(chance, kind)} for n, kind in enumerate(kinds)],
        "zones": {f"keep-out-{n}": _square(_centre(n)[0] + 0.3, _centre(n)[1], 0.05) for n in range(SITES)},
        "devices": {name_of(n): {"site": f"site-{n % SITES}", "margin": 10 + n % 3} for n in range(devices)},
        "streams": statements if streams else [],
    }
    return orjson.dumps(rules, option=orjson.OPT_INDENT_2).decode()


def messages(rounds: int, start: int, devices: int = DEVICES) -> Iterator[tuple[str, int, bytes]]:
    """Each is its topic, its time and its body, in order of time."""
    chance, faults = random.Random(2), dict[int, tuple[int, str, str]]()
    for turn in range(rounds):
        for device in range(devices):
            if chance.random() < FAULTY / FAULT_LENGTH:
                topic = chance.choice(TOPICS)
                faults[device] = turn + FAULT_LENGTH, topic, chance.choice(list(READINGS[topic]))
            until, *fault = faults.get(device, (0,))
            time = (start + turn * PERIOD + device * PERIOD // devices) // MILLISECOND * MILLISECOND
            for topic in TOPICS:
                faulty = fault[1] if turn < until and fault[0] == topic else ""
                yield topic, time, orjson.dumps(_message(chance, topic, device, turn, time, faulty))


def _message(
    chance: random.Random, topic: str, device: int, turn: int, time: int, faulty: str
) -> dict[str, Any]:
    message: dict[str, Any] = {"device_id": name_of(device), "timestamp": to_iso(time), "seq": turn}
    for path, (mean, spread) in READINGS[topic].items():
        group, name = path.split(".")
        message.setdefault(group, {})[name] = round(
            chance.gauss(mean + 12 * spread * (path == faulty), spread), 3
        )
    if topic == "/fleet/position":
        lat, lon = _centre(device % SITES)
        message["gnss"] |= {
            "lat": round(chance.gauss(lat + 0.3 * bool(faulty), 0.01), 6),
            "lon": round(chance.gauss(lon, 0.01), 6),
        }
    message["status"] = {
        "state": "fault 3" if faulty else "running",
        "uptime": 86_400 + 10 * turn,
        "codes": [],
    }
    message["meta"] = {
        "firmware": "4.12.1-release",
        "hardware": "TCU-220 rev C",
        "gateway": f"gateway-{device % SITES:02d}.depot",
        "message_id": f"{chance.getrandbits(128):032x}",
        "driver": f"driver-{device % 977:04d}",
        "route": f"route-{device % 311:03d}/outbound",
        "units": "metric",
    }
    return message


def in_batches(
    sent: Iterator[tuple[str, int, bytes]], sizes: Iterator[int]
) -> list[tuple[str, int, int, bytes]]:
    """As a gateway for each topic would send them. Each is its topic, last time, count and body."""
    batches, waiting, size = (
        [],
        {topic: list[bytes]() for topic in TOPICS},
        {topic: next(sizes) for topic in TOPICS},
    )
    for topic, time, body in sent:
        waiting[topic].append(body)
        if len(waiting[topic]) == size[topic]:
            batches.append((topic, time, size[topic], b"[%b]" % b",".join(waiting[topic])))
            waiting[topic], size[topic] = [], next(sizes)
    return batches + [
        (topic, time, len(rest), b"[%b]" % b",".join(rest)) for topic, rest in waiting.items() if rest
    ]
