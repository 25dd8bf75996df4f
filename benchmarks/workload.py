"""The workload that the benchmarks share: 150-byte messages from 1,000 devices, and ten `once` triggers."""

import random
from collections.abc import Iterable, Iterator

import orjson

from cacher.engine import Rules
from data_collection.trigger_rule import build_trigger

TOPIC = "/robot/status"
START = 1_767_225_600
FIELDS = ("temp", "volts", "speed", "load", "mode")
# The key, the condition and the hold.
TRIGGERS = [
    ("hot", "temp > 90", ""),
    ("very_hot", "temp > 110", "3s"),
    ("cold", "temp < -10", ""),
    ("low_battery", "volts < 11.2", "3s"),
    ("overcharged", "volts > 14.8", ""),
    ("speeding", "speed > 4", ""),
    ("overloaded", "load > 95", "3s"),
    ("fault", 'mode == "fault"', ""),
    ("straining", "load > 90 and speed < 0.1", ""),
    ("brownout", "volts * load > 1300 or volts < 9", ""),
]
FAULTS = [{"temp": 95.5}, {"temp": -15.5}, {"volts": 11.0}, {"speed": 4.5}, {"load": 97.5}, {"mode": "fault"}]
FAULT_LENGTH = 5  # messages
FAULT_CHANCE = 0.0005  # its start and its end each change a state, which makes 0.1% of messages


def rules() -> Rules:
    return Rules(
        triggers=tuple(
            build_trigger(key, _variables(condition), condition=condition, hold=hold, fire="once")
            for key, condition, hold in TRIGGERS
        )
    )


def rules_file() -> str:
    triggers = [
        {"key": key, "variables": _variables(condition), "condition": condition, "fire": "once"}
        | ({"hold": hold} if hold else {})
        for key, condition, hold in TRIGGERS
    ]
    return orjson.dumps({"triggers": triggers}, option=orjson.OPT_INDENT_2).decode()


def _variables(condition: str) -> dict[str, str]:
    return {field: f"{TOPIC}.{field}" for field in FIELDS if field in condition}


def messages(count: int, devices: int = 1000, seed: int = 1) -> Iterator[bytes]:
    """Each device reports once a second, in turn."""
    chance = random.Random(seed)
    faults: dict[int, tuple[int, dict[str, object]]] = {}
    for number in range(count):
        second, device = divmod(number, devices)
        message = {
            "device": f"robot-{device:05d}",
            "ts": round(START + number / devices, 3),
            "temp": round(chance.uniform(30, 70), 2),
            "volts": round(chance.uniform(11.8, 13.2), 2),
            "speed": round(chance.uniform(0.2, 2.5), 2),
            "load": round(chance.uniform(10, 80), 1),
            "mode": "driving",
            "zone": "warehouse-north",
            "seq": second,
        }
        if chance.random() < FAULT_CHANCE:
            faults[device] = (second + FAULT_LENGTH, dict(chance.choice(FAULTS)))
        if device in faults and second < faults[device][0]:
            message |= faults[device][1]
        yield orjson.dumps(message)


def in_batches(lines: list[bytes], size: int = 5000) -> list[bytes]:
    return [b"[" + b",".join(lines[start : start + size]) + b"]" for start in range(0, len(lines), size)]


def bare_loop(lines: Iterable[bytes]) -> int:
    """The baseline: orjson, a dict of last values and ten hand-written `if`s."""
    loads, last, true = orjson.loads, {}, 0
    for line in lines:
        message = loads(line)
        last[message["device"]] = message
        temp, volts, speed, load = message["temp"], message["volts"], message["speed"], message["load"]
        if temp > 90:
            true += 1
        if temp > 110:
            true += 1
        if temp < -10:
            true += 1
        if volts < 11.2:
            true += 1
        if volts > 14.8:
            true += 1
        if speed > 4:
            true += 1
        if load > 95:
            true += 1
        if message["mode"] == "fault":
            true += 1
        if load > 90 and speed < 0.1:
            true += 1
        if volts * load > 1300 or volts < 9:
            true += 1
    return true
