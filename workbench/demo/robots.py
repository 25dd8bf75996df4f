"""Five robots that drive round a yard. Each has one fault, which starts early and then recurs."""

import math
import random

from telemetry.messages import Payload
from telemetry.times import to_iso

STATUS = "/demo/robot/status"
ROBOTS = tuple(f"demo-r{number}" for number in range(1, 6))
YARD_LAT, YARD_LON, YARD_RADIUS = 59.91, 10.75, 0.001
CYCLE = 180  # seconds


def statuses(second: int, now: int) -> list[Payload]:
    """What the robots say, `second` seconds into the demo."""
    noise = random.Random(second)
    at = second % CYCLE
    draining, straining, straying, stopping, quiet = ROBOTS
    messages = []
    for number, robot in enumerate(ROBOTS):
        if robot == quiet and 70 <= at < 110:
            continue
        angle = math.tau * (second / 120 + number / len(ROBOTS))
        reach = YARD_RADIUS * (0.4 + 0.1 * number + (robot == straying) * 1.1 * _swell(at, 15, 75))
        volts = 12.6 - (robot == draining) * 1.9 * _swell(at, -10, 45)
        temp = 52 + 3 * math.sin(angle) + (robot == straining) * 32 * _swell(at, 0, 120)
        messages.append(
            {
                "robot": robot,
                "stamp": to_iso(now),
                "state": "stopped" if robot == stopping and 4 <= at < 10 else "driving",
                "battery": {"volts": round(volts + noise.gauss(0, 0.03), 2)},
                "motor_temp": round(temp + noise.gauss(0, 0.4), 1),
                "lat": round(YARD_LAT + reach * math.sin(angle) + noise.gauss(0, 1e-5), 6),
                "lon": round(YARD_LON + reach * math.cos(angle) + noise.gauss(0, 1e-5), 6),
                "heading": round(-math.degrees(angle) % 360),
            }
        )
    return messages


def _swell(at: int, start: int, end: int) -> float:
    """Rises from 0 to 1 and falls back, between two seconds of the cycle."""
    share = (at - start) % CYCLE / (end - start)
    return math.sin(math.pi * share) if share < 1 else 0
