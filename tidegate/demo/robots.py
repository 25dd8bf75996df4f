"""Five robots that drive round a yard. Their faults start early, and recur every three minutes."""

from typing import Any

STATUS = "/demo/robot/status"
MOTORS = "/demo/robot/motor_10s"
ROBOTS = tuple(f"demo-r{number}" for number in range(1, 6))
SITES = dict(zip(ROBOTS, ("north", "north", "north", "south", "south"), strict=True))
YARD_LAT, YARD_LON, YARD_RADIUS = 59.91, 10.75, 0.001
CYCLE = "3m"

_WAYPOINTS = [[59.9106, 10.75], [59.91, 10.7506], [59.9094, 10.75], [59.91, 10.7494]]


def _fault(name: str, robot: str, kind: str, start: str, length: str, **settings: Any) -> dict[str, Any]:
    timing = {"start": start, "length": length, "every": CYCLE}
    return {"name": name, "kind": kind, "devices": [robot], **timing, **settings}


FLEET = {
    "topic": STATUS,
    "seed": 1,
    "columns": {
        "state": "VARCHAR",
        "battery": "ROW(volts DOUBLE)",
        "motor_temp": "DOUBLE",
        "lat": "DOUBLE",
        "lon": "DOUBLE",
        "heading": "INT",
    },
    "plan": [
        {
            "devices": list(ROBOTS),
            "rate": 1,
            "fields": {
                "state": {"values": ["driving"]},
                "battery": {"fields": {"volts": {"strategy": "walk", "range": [12.4, 12.8], "decimals": 2}}},
                "motor_temp": {"strategy": "sine", "mean": 52, "amplitude": 3, "noise": 0.4, "decimals": 1},
                "lat": {
                    "strategy": "route",
                    "waypoints": _WAYPOINTS,
                    "speed": 2,
                    "noise": 1e-5,
                    "decimals": 6,
                },
                "lon": {"strategy": "route", "noise": 1e-5, "decimals": 6},
                "heading": {"strategy": "route"},
            },
        }
    ],
    "faults": [
        _fault("emergency stop", "demo-r4", "stuck", "4s", "6s", field="state", value="stopped"),
        _fault("draining battery", "demo-r1", "drift", "0s", "40s", field="battery.volts", size=-3),
        _fault("straining motor", "demo-r2", "drift", "5s", "1m", field="motor_temp", size=40),
        _fault("wrong turn", "demo-r3", "spike", "20s", "25s", field="lat", size=0.002),
        _fault("frozen sensor", "demo-r4", "stuck", "12s", "40s", field="motor_temp"),
        _fault("lost radio", "demo-r5", "dropout", "35s", "40s"),
    ],
}
