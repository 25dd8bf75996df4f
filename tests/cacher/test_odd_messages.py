"""Nothing in a message may stop a batch from committing: it would be read again, and fail again, for ever."""

import json
import random
import time

import pytest

from data_collection.factories import factories
from data_collection.models import Event, Pose
from data_collection.storing import events
from infrastructure.outbox.models import Delivery
from infrastructure.times import EARLIEST, HOUR, NEVER
from streams import jobs
from streams.factories import StreamFactory
from telemetry.bus.intake import publish
from telemetry.models import Topic

SCATTERED = "".join(map(chr, random.Random(1).sample(range(0x20000, 0x2A000), 500)))  # 4 bytes each
ODD = [
    *("NaN", "Infinity", "-Infinity", "1e999", "1.7e308", "-1.7e308", "5e-324", "-0.0", "9" * 400),
    *map(
        str, (2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1, EARLIEST, EARLIEST + 1, NEVER - 1, NEVER, 0, 1)
    ),
    *map(json.dumps, ("", "\0", "a\0b", "nan", "1e999", "\n", "%s", "\\", SCATTERED, "x" * 3000, "9" * 5000)),
    *map(json.dumps, ("0001-01-01T00:00:00+23:59", "1677-09-21T00:12:44Z", "9999-12-31T23:59:59-23:59")),
    *map(json.dumps, ("http://[", "/api/pose_sources/" + "9" * 30 + "/", "/api/pose_sources/\0/")),
    *map(json.dumps, (None, True, [], {}, {"\0": ["\0"]}, {"sec": -(2**63), "nanosec": 2**63})),
    "[" * 98 + "]" * 98,
]
USUAL = {"device": "a", "v": 95, "key": "k", "lat": 1, "source": None}
CALLS = "count sum mean min max spread stddev first last median".split()  # noqa: SIM905
UNREACHED = "http://127.0.0.1:9"  # no worker runs


@pytest.fixture
def rules(db):
    factories.TopicFactory(name="/m", device_field="device", time_field="time", timezone="Pacific/Kiritimati")
    value = [factories.ConditionVariableFactory(variable="v : /m.v")]
    where = {"lat": "/m.lat", "lon": 1, "speed": "/m.v", "pose_source": "/m.source"}
    data = [
        factories.RequestedDataFactory(destination_url=url, payload=payload)
        for url, payload in {
            "$EVENT$": {"v": "/m.v", "deep": [[["/m.key"]]]},
            "/api/poses/": where | {"entity": "/m.key", "timestamp": "/m.start_datetime"},
            UNREACHED: {"v": "/m.v", "event": "$EVENT$", "device": "$DEVICE$"},
        }.items()
    ]
    for key, settings in {
        "each": {"condition": "v is not None", "requested_dataset": data},
        "adds": {"condition": "v is not None", "requested_dataset": data[:1], "creates_event": False},
        "held": {"condition": "v > 90", "hold": "1s", "clear_hold": "1s", "max_age": "1m"},
        "once": {"condition": "v * v > 8100 or rate(v) > 1", "fire": "once", "cooldown": "36500d"},
        "counted": {"condition": "changed(v) or age(v) >= 0", "count": 2, "within": "36500d"},
        "silent": {"condition": "", "silence": "1m"},
    }.items():
        factories.TriggerFactory(key=key, condition_variables=value, **settings)
    of_rows = [factories.ConditionVariableFactory(variable="total : /rollups/all.sum_v")]
    factories.TriggerFactory(key="rows", condition="total != 0", condition_variables=of_rows)
    factories.NotificationFactory(body="{values.v:.2f} {metadata} {start} {duration}", timezone="Etc/GMT+12")
    forwarded = {"forward_url": f"{UNREACHED}/write?db=a"}
    select = ", ".join(f"{call}(v)" for call in CALLS)
    StreamFactory(name="all", source="/m", select=select, group_by='time(1m), device, "key"', **forwarded)
    StreamFactory(source="/rollups/all", select="sum(sum_v)", group_by="time(5200w, 1h), *")
    StreamFactory(source="/tidegate/events", select="count(provided_pk)", group_by="time(1h), device")
    StreamFactory(statement='CREATE STREAM f INTO "/f" ON SELECT * FROM "/m" WHERE v % 2 != 3', **forwarded)


@pytest.fixture
def settle(cacher, monkeypatch):
    """Commits what was published, and then the timers that it set, with a restart before and after those."""

    def settle():
        for _ in range(2):
            cacher.step()
            cacher.stop()
            assert cacher.start()
            monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 2 * HOUR)
        for job in jobs.JOBS:
            for arguments in [[key] for key in job.due()] if job.due else [[]]:
                job.run(*arguments)

    return settle


def message(**spelled):
    fields = {name: json.dumps(value) for name, value in USUAL.items()} | spelled
    return ("{" + ", ".join(f'"{name}": {text}' for name, text in fields.items()) + "}").encode()


def test_no_value_in_any_field_stops_a_commit(rules, settle, api):
    fields = ["device", "time", "v", "key", "lat", "source", "event_type", "start_datetime", "provided_pk"]
    for field in fields:
        for number, value in enumerate(ODD):  # as a device's first message, and as one among others
            publish("/m", message(**{"device": f'"{field} {number}"', field: value}))
            publish("/m", message(**{"device": f'"{field}"', field: value}))
    publish("/m", message(device='"the last"'))
    settle()
    topic = Topic.objects.get(name="/m")
    assert topic.messages + topic.rejected == 2 * len(fields) * len(ODD) + 1
    assert Event.objects.get(trigger_key="each", device="the last").values == {"v": 95}
    assert Pose.objects.exists() and Event.objects.filter(trigger_key="rows").exists()
    assert {"pose", "webhook", "influxdb", "notification"} == set(
        Delivery.objects.values_list("kind", flat=True)
    )
    for listing in ("events/?trigger=each", "poses/?", "deliveries/?state=failed", "rejected_messages/?"):
        assert api.get(f"/api/{listing}&page_size=1000").status_code == 200
    for query in (
        'SELECT * FROM "/m"',
        'SELECT * FROM "/rollups/all"',
        'SELECT stddev(v) FROM "/m" GROUP BY *',
    ):
        assert api.get("/query", {"q": query}).json()["results"][0]["series"]


def test_a_value_too_large_for_a_json_column_is_left_out_of_its_event(rules, cacher, monkeypatch):
    monkeypatch.setattr(events, "MAX_JSON_SIZE", 1000)
    publish("/m", USUAL | {"key": "x" * 1000})
    cacher.step()
    assert Event.objects.get(trigger_key="each").metadata == {"v": 95, "deep": "(too large)"}
