"""The shared cases of reading, live: over HTTP, and through a real mosquitto. Only the wall clock is made up."""

import time
from pathlib import Path

import orjson
import pytest
import yaml

from cacher.live import Cacher
from data_collection.models import Event
from infrastructure.times import MINUTE, SECOND, YEAR_2000, from_datetime, parse_time
from telemetry.models import Topic
from tests.gateways.mqtt.conftest import Pipeline
from tests.workbench.rules.test_applying import apply

FILE = Path(__file__).parents[4] / "shared/cases/reading.yaml"
CASES = yaml.safe_load(FILE.read_text()) if FILE.exists() else []
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


class Played:
    def __init__(self, case, monkeypatch):
        self.case, first = case, parse_time(case["messages"][0][0])
        self.shift = 0 if first > YEAR_2000 else parse_time("2026-03-02")
        self.now = first + self.shift
        monkeypatch.setattr(time, "time_ns", lambda: self.now)
        apply(orjson.dumps(case["rules"]).decode())

    def messages(self):
        for received, topic, payload in self.case["messages"]:
            self.now = parse_time(received) + self.shift
            yield topic, orjson.dumps(payload)
        self.now = max(self.now + MINUTE, self.case.get("until", 0) * SECOND + self.shift)

    def moment(self, stored):
        return stored and from_datetime(stored) - self.shift

    @property
    def as_expected(self):
        found = [
            {"trigger": event.trigger_key, "device": event.device or None, "late": event.late}
            | {name: self.moment(getattr(event, f"{name}_datetime")) for name in ("start", "fired", "end")}
            for event in Event.objects.all()
        ]
        expected = [
            {
                key: parse_time(value) if key in ("start", "fired", "end") and value is not None else value
                for key, value in one.items()
            }
            for one in self.case["expect"]
        ]
        return len(found) == len(expected) and all(
            any(e.items() <= f.items() for f in found) for e in expected
        )


@each_case
def test_over_http(case, api, monkeypatch):
    played, cacher = Played(case, monkeypatch), Cacher()
    assert cacher.start()
    for topic, body in played.messages():
        assert api.post(f"/api/publish{topic}", body, content_type="application/json").status_code == 202
        cacher.step()
    cacher.step()
    cacher.close()
    assert played.as_expected, list(Event.objects.values())


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case["name"], marks=[pytest.mark.long] if n % 4 else [])
        for n, case in enumerate(CASES)
    ],
)
def test_over_mqtt(case, intake, mosquitto, monkeypatch):
    def taken():
        return sum(topic.messages + topic.rejected for topic in Topic.objects.filter(name__in=topics))

    def is_right_a_moment_later():
        played.now += SECOND // 10  # a silence waits for a heartbeat, and then asks again
        return played.as_expected

    played, pipeline = Played(case, monkeypatch), Pipeline()
    topics = {topic for _, topic, _ in case["messages"]}
    try:
        pipeline.connect(mosquitto, [topic.lstrip("/") for topic in topics])
        for topic, body in played.messages():
            before = taken()
            mosquitto.publish(topic.lstrip("/"), body.decode())
            pipeline.until(lambda before=before: taken() > before)
        pipeline.until(is_right_a_moment_later)
    finally:
        pipeline.stop()
        pipeline.cacher.close()
