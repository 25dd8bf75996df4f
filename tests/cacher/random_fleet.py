"""Seeded random rules and traffic, with every kind of bad clock and bad value."""

import json
import random
import tempfile

from infrastructure.times import MILLISECOND, SECOND
from workbench.rules.reader import read_rules_file

START = 1_767_225_600 * SECOND
VARIABLES = {
    "x": "/a.x",
    "y": "/a.deep.y",
    "mode": "/a.mode",
    "cells": "/a.cells",
    "twice": "/a.twice",
    "who": "/a.id",
    "z": "/b.z",
    "wind": "/weather.wind",
    "mean": "/means.x",
    "limit": "$DEVICE$.limit",
    "never": "/a.deep.never",
    "unset": "$DEVICE$.unset",
    "source": "/tidegate/events.trigger",
}
PARTS = [
    *["x > {n}", "x >= {n}", "{n} > x", "x == {n}", "x != {n}", "y <= {n}", "2 < y < {n}", "z > {n}"] * 2,
    *[
        "mode == 'run'",
        "mode != 'run'",
        "mode in ['idle', 'off']",
        "who == 'r1'",
        "who == 2",
        "x",
        "x is None",
    ],
    *[
        "x + y > {n}",
        "abs(x - z) > 3",
        "x > z",
        "z > default(limit, 5)",
        "x > limit",
        "wind > {n}",
        "x > wind",
    ],
    *[
        "changed(mode)",
        "x > prev(x) + 2",
        "rate(y) > 1",
        "age(z) > 5",
        "changed(z)",
        "10 / x > 2",
        "x > mean + 2",
    ],
    *[
        "mode.startswith('r')",
        "default(y, 9) > {n}",
        "last(z) > {n}",
        "last(x) * y > 20",
        "str(x) == '5'",
        "source == 't0'",
    ],
    *[
        "never > {n}",
        "never is None",
        "default(never, 4) < x",
        "x > unset",
        "x == z",
        "mode",
        "x & 1",
        "x in [4, 5]",
    ],
    *[
        "inside(x, y, 'yard')",
        "inside(x, z, mode)",
        "max(x, z) > {n}",
        "(x if y > 4 else never) > {n}",
        "-x < -{n}",
    ],
    *[
        "default(mode, 'off') == 'off'",
        "x is not None",
        "prev(z) is None",
        "age(x) < 2",
        "x - wind > 1",
        "mode == True",
    ],
    *["during('shift')", "during('shift') and x > {n}", "y > (3 if during('shift') else 7)"] * 2,
    *["sin(x) > cos(y)", "log(x) > 1.5", "degrees(atan2(y, z)) > 45", "acos(x / 8) < pi / 4", "twice > {n}"],
    *["any(c > x for c in cells)", "all(c < z for c in cells if c is not None)", "any(cells)"],
    *[
        "len(c for c in cells if c > limit) < 1",
        "sum(c * prev(x) for c in cells) < 20",
        "max(x for x in cells) > 4",
    ],
]
CORNERS = [[2, 3], [9, 4], [5, 5.1], [6, 9], [2, 3]]
OVER_TIME = [
    *(f"{name}_over(x, '6s') > {{n}}" for name in ("mean", "min", "max", "median")),
    *(
        "sum_over(x - z, '4s') > 1",
        "stddev_over(y, '9s') > 1",
        "slope_over(x, '5s') > 0.1",
        "count_over(mode, '2s') < 2",
    ),
    *(
        "increase_over(z, '8s') > {n}",
        "ever(x > {n}, '3s')",
        "always(mode == 'run', '4s')",
        "since(y > {n}) > 3",
    ),
    *("time_true(x > 4, '10s') > {n}", "default(mean_over(z, '2s'), 9) > {n}", "x > mean_over(wind, '20s')"),
    *("count_over(x + wind, '5s') > 3", "ever(changed(mode), '5s')", "time_true(mode == 'run', '5s') > 0"),
    *("mean_over(mode, '3s') > 1", "ever(x > {n} and during('shift'), '5s')"),
]
ACROSS_DEVICES = [
    "fleet_count(x > {n}) >= 1",
    "x > fleet_mean(x)",
    "fleet_max(z) - fleet_min(y) > 2",
    "nearest(x, y) < 2",
]
STREAM = 'CREATE STREAM means INTO "/means" ON SELECT mean(x) AS x FROM "/a" GROUP BY time(20s), id DELAY 2s'


def random_condition(chance):
    parts = [
        chance.choice(chance.choices([PARTS, OVER_TIME, ACROSS_DEVICES], [14, 5, 1])[0]).format(
            n=chance.randint(3, 8)
        )
        for _ in range(chance.choice([1, 1, 1, 2, 2, 3]))
    ]
    parts = [f"not ({part})" if chance.random() < 0.1 else part for part in parts]
    return chance.choice([" and ", " and ", " or "]).join(parts)


def random_trigger_settings(chance):
    settings = chance.choice(
        [
            {},
            {"cooldown": "20s"},
            {"count": 3, "within": "15s"},
            *[{"fire": "once"}] * 6,
            {"fire": "once", "cooldown": "30s"},
            {"fire": "once", "count": 2, "within": "10s"},
            {"hold": "4s"},
            {"hold": "8s", "max_age": "5s"},
            {"clear": random_condition(chance)},
            {"clear_hold": "5s", "hold": "1s"},
            {"silence": "6s"},
            {"silence": "9s"},
            {"expect": "z > 4", "within": "3s"},
            {"expect": "z > 2 and x > 0", "within": "8s", "match": ["x", "z"]},
            {"fire": "once", "max_age": "3s"},
            {"levels": {"warning": "x > 5", "critical": chance.choice(PARTS).format(n=7)}},
            {"levels": {"error": chance.choice(OVER_TIME).format(n=6)}, "hold": "2s"},
        ]
    )
    settings["condition"] = random_condition(chance)
    if "levels" in settings and "fleet_" in settings["condition"]:
        settings["levels"] = {"error": "fleet_max(x) > 6"}
    text = " ".join(settings.get(name, "") for name in ("condition", "clear", "expect"))
    text += " " + " ".join(settings.get("levels", {}).values())
    settings |= {"per": "limit"} if "fleet_" in text and chance.random() < 0.3 else {}
    words = "".join(letter if letter.isalpha() else " " for letter in text).split()
    words += ["x"] * ("during" in words)
    return settings | {"variables": {name: ref for name, ref in VARIABLES.items() if name in words}}


def random_rules_text(chance):
    data = {"destination_url": "$EVENT$", "payload": {"z": "/b.z", "note": "/a.note", "at": "$TIME$"}}
    triggers = [
        {"key": f"t{number}", "requested_data": [data] * (number == 1), **random_trigger_settings(chance)}
        for number in range(chance.choice([1, 2, 3, 4, 9]))
    ]
    for trigger in triggers:
        if trigger.keys() & {"hold", "silence", "levels"}:
            ending = {
                "when": "end",
                "destination_url": "/api/poses/",
                "payload": {"a": "$TEXT$ {values} {level}"},
            }
            trigger["requested_data"].append(ending)
    uses_stream = any("mean" in trigger["variables"] for trigger in triggers)
    computes = any({"twice", "cells"} & trigger["variables"].keys() for trigger in triggers)
    rules = {
        "topics": {
            "/a": {
                "device_field": "id",
                "time_field": "ts",
                "max_delay": chance.choice([0, 0, 0, 3]),
                "fields": {"twice": "x * 2", "cells": "[x, deep.y, 4][: len(str(mode)) % 4]"}
                if computes
                else {},
            },
            "/b": {
                "device_field": chance.choice(["id", "id", ""]),
                "time_field": chance.choice(["ts", "none", ""]),
            },
            "/weather": {"device_field": "none", "time_field": "none"},
            "/means": {},
        },
        "triggers": triggers,
        "schedules": {"shift": {"timezone": "UTC", "times": ["00:01-00:02", "00:03-00:04"]}},
        "zones": {name: {"type": "Polygon", "coordinates": [CORNERS]} for name in ("yard", "run")},
        "devices": {"r1": {"limit": chance.randint(3, 8)}, "r9": {"expected_on": ["/a"]}},
        "streams": [STREAM] if uses_stream or chance.random() < 0.1 else [],
    }
    return json.dumps(rules)


def random_rules_file(chance):
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(random_rules_text(chance))
        file.flush()
        return read_rules_file(file.name)


def random_rules(chance):
    return random_rules_file(chance).rules


def random_messages(chance, count):
    """Each is (received, topic, payload)."""
    received, offsets, last, messages = START, {}, {}, []
    mess = chance.choice([0.0, 0.02, 0.1])
    topic, is_named = "/a", chance.random() < 0.5
    for _ in range(count):
        received += (
            chance.choice([0, 0, 100, 500, 1000, 1000, 7000 if chance.random() < 0.2 else 0]) * MILLISECOND
        )
        if chance.random() < 0.3:
            topic = chance.choice(["/a", "/a", "/a", "/b", "/b", "/weather"])
        device = chance.choice(["r1", "r1", 2])
        if chance.random() < mess / 4:
            offsets[device] = chance.choice([0, -500, -3, 2, 900]) * SECOND
        time = (
            received
            + offsets.get(device, 0)
            - (chance.randint(1, 9) * SECOND if chance.random() < mess else 0)
        )
        values = last.setdefault(device, {"x": 5, "y": 5, "z": 5, "wind": 5, "mode": "run"})
        if chance.random() < 0.25:
            name = chance.choice(list(values))
            values[name] = chance.choice(["run", "idle", "off"]) if name == "mode" else chance.randint(0, 10)
        sent = {name: _sent(chance, value, mess) for name, value in values.items()}
        payload = {
            "/a": {"x": sent["x"], "deep": {"y": sent["y"]}, "mode": sent["mode"], "note": chance.random()},
            "/b": {"z": sent["z"]} | ({"unit": {"device_id": device}} if is_named else {}),
            "/weather": {"wind": sent["wind"]},
        }[topic] | {"id": device, "ts": chance.choice([time // MILLISECOND, time / SECOND])}
        if chance.random() < mess:
            del payload[chance.choice(list(payload))]
        messages.append((received, topic, payload if chance.random() >= mess / 10 else [["id", "r1"]]))
    return messages


def _sent(chance, value, mess):
    if chance.random() < mess / 2:
        return chance.choice(
            [None, "n/a", "E17", str(value), str(value), True, [1], float("nan"), float("inf")]
        )
    return value + chance.choice([0, 0.0, 0.25]) if isinstance(value, int) else value


def random_fleet(seed, count=250):
    chance = random.Random(seed)
    return chance, random_rules(chance), random_messages(chance, count)
