import subprocess
import sys
from pathlib import Path

import pytest

from infrastructure.errors import InputError
from infrastructure.times import HOUR, MINUTE, SECOND
from telemetry.devices import DeviceSettings
from telemetry.topics import TopicSettings
from workbench.rules.reader import read_rules
from workbench.rules.yaml_reader import parse_yaml

HOT = "triggers:\n  - key: hot\n    variables: {temp: /oven.temp}\n    condition: temp > 90\n"
EVERYTHING = """
topics:
  robot/status:
    {device_field: robot, time_field: None, timezone: Europe/Oslo, max_delay: 1h, retention: forever}
event_types:
  - {name: Low battery, level: Warning, description: Under 11.2 V}
devices:
  007: {max_temp: 4, door: no, expected_on: robot/status}
  truck8: {retired: yes, attributes: {retired: 2019}}
zones:
  yard: {type: Polygon, coordinates: [[[0, 0], [1, 0], [1, 1], [0, 1]]]}
triggers:
  - key: low_battery
    name: Battery is low
    description: |
      Two lines,
      as typed.
    variables:
      volts: {field: /robot/status.battery.volts, name: Voltage, description: Of the pack}
    condition: volts < 11.2
    hold: 30
    clear: volts > 12
    clear_hold: 5s
    cooldown: 1h
    max_age: 1m
    event_type: Low battery
    requested_data:
      - {destination_url: $EVENT$, payload: {where: /robot/status.zone, sure: true}}
      - name: Pager
        destination_url: https://pager.example.org/${TIDEGATE_SECRET_HOOK}
        secret_headers: {Authorization: "Bearer ${TIDEGATE_SECRET_PAGER}"}
  - key: away
    variables: {y: /gps.lat, x: /gps.lon}
    condition: not inside(y, x, "yard")
    count: 3
    within: 10m
  - {key: quiet, variables: {volts: /robot/power.volts}, silence: 5m, is_active: off}
  - {key: track, variables: {y: /gps.lat}, condition: y > 0, fire: Every, creates_event: false}
notifications:
  - name: Night shift
    service_url: ${TIDEGATE_SECRET_NIGHT}
    event_types: [Low battery, away]
    level: critical
    on_end: no
    title: "{device}: {values.volts:.1f} V"
    body: ""
    timezone: Europe/Oslo
    group_for: 5m
mutes:
  - {trigger: away, device: 007, until: 2030-01-05 10:00, reason: On loan}
"""


def read(source):
    return read_rules(parse_yaml(source, "rules.yaml"))


def test_a_file_gives_the_engine_its_rules():
    rules = read(EVERYTHING).rules
    assert rules.topics == (TopicSettings("/robot/status", "robot", "none", "Europe/Oslo", HOUR),)
    assert rules.devices == (
        DeviceSettings("007", {"max_temp": 4, "door": "no"}, ("/robot/status",)),
        DeviceSettings("truck8", {"retired": 2019}, retired=True),
    )
    assert rules.zones[0].contains(0.5, 0.5)
    assert rules.event_types.keys() == {"Low battery", "away", "quiet"}
    low, away, track = rules.triggers  # one is switched off
    assert (low.fire, low.hold, low.clear_hold, low.cooldown) == ("once", 30 * SECOND, 5 * SECOND, HOUR)
    assert (low.event_type, str(low.variables["volts"])) == ("Low battery", "/robot/status.battery.volts")
    assert low.requested_data[0].payload == {"where": "/robot/status.zone", "sure": True}
    assert (away.count, away.within, away.event_type) == (3, 10 * MINUTE, "away")
    assert not track.creates_event


def test_reading_loads_neither_the_database_nor_apprise():
    script = (
        "import sys; from workbench.rules.reader import read_rules_file; read_rules_file('/dev/stdin').rules;"
        "print([name for name in ('django.db', 'apprise') if name in sys.modules])"
    )
    root = Path(__file__).parents[3]
    done = subprocess.run(
        [sys.executable, "-c", script], input=EVERYTHING, capture_output=True, text=True, cwd=root
    )
    assert done.stdout == "[]\n", done.stderr


def test_inline_rules_give_the_line_in_the_outer_file():
    tests = parse_yaml("- name: a\n  rules:\n    topics:\n      /m: {time: ts}", "test.yaml")
    with pytest.raises(InputError, match='test.yaml:4: "time" is not a setting of a topic'):
        read_rules(tests.at(0, "rules"))


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("# nothing yet", 1, "There are no rules here"),
        ("- key: hot", 1, "Found a list, where a rules file needs"),
        ("trigers: []", 1, '"trigers" is not a setting of a rules file. Did you mean "triggers"?'),
        ("triggers:\n  key: hot", 1, '"triggers" takes a list'),
        (
            HOT.replace("temp >", "tmep >"),
            4,
            'uses "tmep", which is not one of its variables. Did you mean "temp"?',
        ),
        (HOT + "    hodl: 3s", 5, 'Did you mean "hold"?'),
        (HOT + "    hold: 1:30", 5, '"1:30" is not a duration'),
        (HOT + "    count: 2.5", 5, '"count" takes a whole number'),
        (HOT + "    is_active: maybe", 5, '"is_active" takes true or false'),
        (HOT + "    hold: 1s\n    fire: every", 6, 'Remove "fire: every"'),
        (HOT + "    clear: [temp]", 5, '"clear" takes text'),
        (HOT + "    clear: inside(temp, temp, 'yard')", 5, 'the zone "yard", which does not exist'),
        (HOT + HOT.removeprefix("triggers:\n"), 5, 'trigger "hot" is given twice, first on line 2'),
        (HOT.replace("key: hot", "name: hot"), 2, 'a trigger needs "key"'),
        (HOT.replace("{temp: /oven.temp}", "\n      a: /m.a\n      temp: oven"), 5, "names no field"),
        (
            HOT + "    requested_data:\n    - destination_url: $EVENT$\n      payload:\n        a: b",
            8,
            '"[b]"',
        ),
        (HOT + "    requested_data:\n    - payload: {}\n      destination_url: EVENT", 7, 'mean "$EVENT$"?'),
        ("topics:\n  /m:\n    timezone: Europe/Olso", 3, 'Did you mean "Europe/Oslo"?'),
        ("topics:\n  /m:\n    max_delay: soon", 3, '"soon" is not a duration'),
        ("topics:\n  /m: {}\n  m: {}", 3, 'topic "/m" is given twice'),
        ("topics:\n  /a/b: {}\n  /a_b: {}", 3, "on Pulsar"),
        ("event_types:\n  - name: Hot\n    level: warn", 3, 'Did you mean "warning"?'),
        (
            HOT + "    event_type: HOT\nevent_types: [{name: Hot}]",
            5,
            "only in case or spacing. Did you mean 'Hot'?",
        ),
        ("devices:\n  t7:\n    retierd: true", 3, 'Did you mean "retired"?'),
        ("devices:\n  t7: {max_temp: .nan}", 2, "finite number"),
        ("zones:\n  yard: {type: Point, coordinates: [1, 2]}", 2, 'zone "yard": its type is "Point"'),
        ("notifications:\n- name: a\n  service_url: x\n  body: '{devise}'", 4, 'Did you mean "device"?'),
        ("mutes:\n- device: r7\n  until: 5.1.2026", 3, "is not a time"),
        ("mutes:\n- until: 2030-01-01", 2, "needs a trigger, a device, where or a schedule"),
    ],
)
def test_a_mistake_names_its_file_line_and_cause(source, line, words):
    with pytest.raises(InputError) as caught:
        _ = read(source).rules
    assert caught.value.place == f"rules.yaml:{line}"
    assert words in caught.value.message


def test_an_error_does_not_quote_a_misplaced_secret():
    with pytest.raises(InputError) as caught:
        read("notifications:\n  - json://user:hunter2@localhost")
    assert "hunter2" not in str(caught.value)
