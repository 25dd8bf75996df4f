"""Writes the tutorial's three simulated flights as PX4 ULog files: python make_flights.py FOLDER"""

import math
import random
import struct
import sys
from pathlib import Path

FORMATS = {  # the fields after the timestamp, and how they are packed
    "vehicle_land_detected": ("bool landed;", "?"),
    "vehicle_attitude": ("float[4] q;", "4f"),
    "battery_status": ("float voltage_v;", "f"),
    "vehicle_local_position": ("float x;float y;float z;", "3f"),
}


def record(kind, content):
    return struct.pack("<Hc", len(content), kind) + content


def flight(seed, gust=0, has_battery=True, seconds=60, rate=10):
    """A figure of eight. A gust of that many degrees comes after 31 s."""
    noise = random.Random(seed)
    yield b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 10**7)
    for name, (fields, _) in FORMATS.items():
        yield record(b"F", f"{name}:uint64_t timestamp;{fields}".encode())
    for number, name in enumerate(FORMATS):
        yield record(b"A", struct.pack("<BH", 0, number) + name.encode())
    for step in range(seconds * rate + 1):
        time = step / rate
        is_flying = 4 <= time < seconds - 4
        turn = 2 * math.pi * min(1, max(0, (time - 4) / (seconds - 8)))
        push = math.exp(-(((time - 31) / 0.8) ** 2))
        roll = math.radians(is_flying * (14 * math.sin(2 * turn) + noise.gauss(0, 1)) + gust * push)
        messages = {1: (math.cos(roll / 2), math.sin(roll / 2), 0, 0)}
        if step % (rate // 2) == 0:
            messages[0] = (not is_flying,)
            messages[3] = 30 * math.sin(turn) + gust * push / 8, 15 * math.sin(2 * turn), -10 * is_flying
            if has_battery:
                messages[2] = (
                    16.6 - 0.9 * time / seconds - is_flying * (0.7 + noise.random() / 8) - gust * push / 90,
                )
        for number, values in messages.items():
            packing = list(FORMATS.values())[number][1]
            yield record(b"D", struct.pack(f"<HQ{packing}", number, 10**7 + round(time * 10**6), *values))


if __name__ == "__main__":
    flights = {"calm": flight(1), "gusty": flight(2, gust=38), "rewired": flight(3, has_battery=False)}
    for name, records in flights.items():
        Path(sys.argv[1], f"{name}.ulg").write_bytes(b"".join(records))
