"""Reads a file of rule tests."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cacher.engine import Rules
from infrastructure.times import parse_time
from telemetry.messages import Batch, OutageMark, Series
from telemetry.topic_names import topic_name
from workbench.rules.nodes import Node
from workbench.rules.reader import read_rules, read_rules_file
from workbench.rules.yaml_reader import read_yaml

TEST_KEYS = ("name", "rules", "messages", "outages", "until", "expect")
RECORD_KEYS = {
    "event": (
        "trigger",
        "event_type",
        "device",
        "start",
        "fired",
        "end",
        "metadata",
        "values",
        "retracted",
        "late",
        "level",
        "end_reason",
    ),
    "row": ("stream", "time", "tags", "fields"),
}
TIME_KEYS = ("start", "fired", "end", "time")


@dataclass(frozen=True, slots=True)
class Expected:
    place: str
    record: dict[str, Any]  # only the keys that the test gives; times are in nanoseconds


@dataclass(frozen=True, slots=True)
class RuleTest:
    name: str
    place: str
    rules: Rules
    messages: list[Batch | OutageMark]
    until: int | None
    expect: list[Expected]


def read_tests_file(path: str | Path) -> list[RuleTest]:
    return read_tests(read_yaml(path))


def read_tests(root: Node) -> list[RuleTest]:
    if not root.is_list or not root.items():
        raise root.error('There are no rule tests here. They are a list, and each starts with "- name:".')
    files: dict[Path, Rules] = {}
    return [_read_test(node, files) for node in root.items()]


def _read_test(node: Node, files: dict[Path, Rules]) -> RuleTest:
    given = node.settings("a rule test", TEST_KEYS, ("name", "rules", "messages"))
    if "expect" not in given:
        raise node.at("expect").error(
            'A rule test needs "expect". If nothing should happen, write expect: [].'
        )
    messages = [_read_message(message) for message in given["messages"].items()]
    until = _time(given["until"]) if "until" in given else None
    if until is not None and any(batch.received_each()[0] > until for batch in messages):
        raise given["until"].error('"until" is before a message. Make it later, or remove the message.')
    expect = [Expected(record.place, _read_record(record)) for record in given["expect"].items()]
    marks = (
        [mark for one in given["outages"].items() for mark in _read_outage(one)] if "outages" in given else []
    )
    both: list[Sequence[Batch | OutageMark]] = [messages, sorted(marks, key=_arrival)]
    items = list(heapq.merge(*both, key=_arrival))
    return RuleTest(given["name"].text(), node.place, _rules(given["rules"], files), items, until, expect)


def _arrival(item: Batch | OutageMark) -> int:
    return item.at if isinstance(item, OutageMark) else item.received_at(0)


def _read_outage(node: Node) -> tuple[OutageMark, OutageMark]:
    times = [_time(time) for time in node.items()] if node.is_list else []
    if len(times) != 2 or times[0] > times[1]:
        raise node.error("An outage is [start, end], such as [60, 300].")
    source = f"outage from {times[0]} to {times[1]}"
    return OutageMark(times[0], source), OutageMark(times[1], source, ended=True)


def _rules(node: Node, files: dict[Path, Rules]) -> Rules:
    if node.is_mapping or node.is_list:
        return read_rules(node).rules
    path = Path(node.file).parent / node.text()
    if not path.is_file():
        raise node.error(f'There is no rules file "{path}". The path is relative to the test\'s file.')
    if path not in files:
        files[path] = read_rules_file(path).rules
    return files[path]


def _read_message(node: Node) -> Batch:
    if not node.is_list or len(node.items()) not in (3, 4):
        raise node.error("A message is [received, topic, payload], such as [0, /robot/status, {volts: 11}].")
    received, topic, payload, *point = node.items()
    with topic.locating():
        batch = Batch(topic_name(topic.text()), [payload.value], _time(received))
    if point:
        given = point[0].settings("a point", ("time", "tags", "device"), ["time"])
        tags = _read_value("tags", given["tags"]) if "tags" in given else {}
        device = given["device"].text() if "device" in given else None
        batch.times, batch.series = [_time(given["time"])], [Series(tags, device)]
    return batch


def _time(node: Node) -> int:
    with node.locating():
        return parse_time(node.value)


def _read_record(node: Node) -> dict[str, Any]:
    node.settings("an expected record", ("kind", *RECORD_KEYS["event"], *RECORD_KEYS["row"]))
    if not node.is_mapping:
        raise node.error("An expected record is empty. Give some of its keys, such as {trigger: hot}.")
    given = node.mapping()
    kinds = {kind for kind, keys in RECORD_KEYS.items() if not given.keys().isdisjoint(keys)}
    if "kind" in given:
        if given["kind"].text() not in RECORD_KEYS:
            raise given["kind"].error('"kind" is "event" or "row".')
        kinds.add(given["kind"].text())
    if len(kinds) > 1:
        raise node.error(
            f"This mixes the keys of an event ({', '.join(RECORD_KEYS['event'])}) "
            f"with those of a row ({', '.join(RECORD_KEYS['row'])})."
        )
    return {key: _read_value(key, value) for key, value in given.items()}


def _read_value(key: str, node: Node) -> Any:
    if node.content is None:
        return None
    if key in TIME_KEYS:
        return _time(node)
    if key in ("retracted", "late"):
        return node.flag()
    if key == "tags":
        return {name: tag.text() for name, tag in node.mapping().items()}
    if key in ("metadata", "values", "fields"):
        return {name: item.value for name, item in node.mapping().items()}
    return node.text()
