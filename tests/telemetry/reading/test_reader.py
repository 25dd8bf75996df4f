import random

import orjson
import pytest

from infrastructure.times import HOUR, MINUTE, SECOND, parse_time, to_iso
from telemetry.fields import ABSENT, parse_field_ref, read_column, read_field
from telemetry.messages import Batch, Rejection
from telemetry.payloads import parse_json
from telemetry.reading import each
from telemetry.reading.reader import TopicReader
from telemetry.topics import TopicCounts, TopicSettings

NOW = parse_time("2026-03-02T08:00:00Z")
SENT = NOW - 2 * SECOND


class Read:
    def __init__(self, messages, **settings):
        """Each message is its arrival and its payload."""
        self.reader, self.counts = TopicReader(TopicSettings("/m", **settings)), TopicCounts()
        batch = Batch("/m", [payload for _, payload in messages], [received for received, _ in messages])
        items = list(self.reader.read(batch, self.counts))
        self.messages = [one for item in items if isinstance(item, Batch) for one in item.messages()]
        self.rejections = [item.reason for item in items if isinstance(item, Rejection)]
        self.devices, self.times = [one.device for one in self.messages], [one.time for one in self.messages]


def every(step, payloads):
    return [(NOW + place * step, payload) for place, payload in enumerate(payloads)]


SHAPES = {
    "The Things Stack": (
        {
            "end_device_ids": {
                "device_id": "fridge-1",
                "application_ids": {"application_id": "cold"},
                "dev_eui": "70B3",
            },
            "received_at": "2026-03-02T07:59:58.000000000Z",
            "uplink_message": {"received_at": "2026-03-02T07:59:57Z", "settings": {"timestamp": 2463457000}},
        },
        "fridge-1",
    ),
    "ChirpStack": (
        {
            "deduplicationId": "3ac7e3c4",
            "time": "2026-03-02T07:59:58+00:00",
            "deviceInfo": {"tenantId": "52f1", "deviceName": "Tank", "devEui": "0101010101010101"},
        },
        "0101010101010101",
    ),
    "Tasmota": ({"Time": "2026-03-02T07:59:58", "ENERGY": {"TotalStartTime": "2021-01-01T00:00:00"}}, None),
    "Home Assistant": (
        {
            "entity_id": "sensor.a",
            "state": "4.5",
            "last_changed": "2026-03-02T07:59:58+00:00",
            "context": {"id": "01H"},
        },
        "sensor.a",
    ),
    "Traccar": (
        {
            "position": {
                "id": 991,
                "deviceId": 7,
                "serverTime": to_iso(NOW),
                "fixTime": "2026-03-02T07:59:58.000+00:00",
            },
            "device": {"id": 7, "name": "Van", "lastUpdate": to_iso(NOW)},
        },
        "7",
    ),
    "Traccar, with no new fix": (
        {"position": {"deviceId": 7, "fixTime": to_iso(NOW - HOUR), "deviceTime": to_iso(SENT)}},
        "7",
    ),
    "ChirpStack 3": (
        {"deviceName": "Tank", "devEUI": "AQEB", "rxInfo": [{"time": None}], "publishedAt": to_iso(SENT)},
        "AQEB",
    ),
    "ChirpStack, with a decoder that names the model": (
        {"time": to_iso(SENT), "deviceInfo": {"devEui": "0101"}, "object": {"device": "EM300"}},
        "0101",
    ),
    "Home Assistant's state_changed": (
        {
            "event_type": "state_changed",
            "event_data": {
                "entity_id": "sensor.a",
                "old_state": {"entity_id": "sensor.a", "last_updated": to_iso(NOW - 9 * MINUTE)},
                "new_state": {"entity_id": "sensor.a", "last_updated": to_iso(SENT)},
            },
        },
        "sensor.a",
    ),
    "Home Assistant, with an id among the attributes": (
        {"entity_id": "sensor.a", "attributes": {"device_id": "hub"}, "last_updated": to_iso(SENT)},
        "sensor.a",
    ),
    "Zigbee2MQTT": (
        {"last_seen": to_iso(SENT), "device": {"friendlyName": "hall", "ieeeAddr": "0x00158d"}},
        "hall",
    ),
    "OwnTracks": ({"_type": "location", "created_at": NOW // SECOND, "tst": SENT // SECOND}, None),
    "Shelly": ({"src": "shellyplus1-a8", "method": "NotifyStatus", "params": {"ts": SENT / SECOND}}, None),
    "Sparkplug": ({"timestamp": SENT // 10**6, "metrics": [{"name": "t", "timestamp": 1}], "seq": 3}, None),
    "Telegraf": ({"name": "mem", "tags": {"host": "a"}, "fields": {}, "timestamp": SENT // SECOND}, None),
    "a logger": ({"Device ID": "L1", "Date": "2026-03-02", "Time": "7:59:58"}, "L1"),
    "a unit in the name": ({"device": {"id": "a"}, "timestamp_ms": SENT // 10**6}, "a"),
    "a zone in the name": ({"robot": "r", "Time (UTC+01:00)": "2026-03-02 08:59:58"}, "r"),
    "a date of service": ({"robot": "r", "date": "2025-06-01", "meta": {"received_at": to_iso(SENT)}}, "r"),
}


@pytest.mark.parametrize(("payload", "device"), SHAPES.values(), ids=SHAPES)
def test_the_first_message_of_a_common_shape_gives_its_device_and_time(payload, device):
    read = Read([(NOW, payload)])
    assert (read.devices, read.times, read.counts.oddities) == ([device], [SENT], {})


def test_a_stray_message_neither_decides_nor_switches():
    read = Read(every(SECOND, [{"robot": "r"}, {"robot": "r", "ts": NOW // SECOND - 5}]))
    assert (read.times, read.reader.settings.time_field) == ([NOW, NOW - 5 * SECOND], "ts")
    read = Read(every(MINUTE, [{"t": 1}] * 30 + [{"device": "tester", "t": 1}] + [{"t": 1}] * 5))
    assert (set(read.devices), read.rejections, read.reader.settings.device_field) == ({None}, [], "")
    assert Read(every(MINUTE, [{"t": 1}] * 30 + [{"device": "a", "t": 1}] * 5)).devices[-3:] == [
        None,
        "a",
        "a",
    ]


@pytest.mark.parametrize("stays", [{"date": "2025-06-01"}, {"timestamp": "2025-06-01T12:00:00Z"}])
def test_a_time_that_does_not_advance_is_no_time(stays):
    read = Read(every(MINUTE, [{"device": "a", **stays}] * 5))
    assert read.times[2:] == [NOW + n * MINUTE for n in (2, 3, 4)]
    assert not read.reader.settings.time_field


def fleet(chance, name, values, rounds=12, **more):
    levels = {value: chance.uniform(0, 100) + 30 * place for place, value in enumerate(values)}
    return [
        (
            NOW + n * MINUTE + place * 10**6,
            {name: value, "t": levels[value] + chance.gauss(0, 0.5)}
            | {key: make() for key, make in more.items()},
        )
        for n in range(rounds)
        for place, value in enumerate(values)
    ]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("values", [["a", "b"], [1, 2, 3], [f"SN{n}" for n in range(100)]], ids=len)
def test_a_field_of_any_name_is_found_beside_ids_and_noise(seed, values):
    chance = random.Random(seed)
    noise = {"id": lambda: f"q{chance.random()}", "rssi": lambda: chance.randint(-72, -70)}
    read = Read(fleet(chance, "oven", values, **noise))
    assert (read.reader.settings.device_field, read.devices[-1]) == ("oven", str(values[-1]))


@pytest.mark.parametrize("seed", range(30))
def test_one_devices_levels_modes_and_counters_are_no_devices(seed):
    chance = random.Random(seed)
    readings = [chance.gauss(50, 10) for _ in range(300)]
    payloads = [
        {
            "t": t,
            "band": "high" if t > 50 else "low",
            "direction": "io"[n % 2],
            "bytes": 1000 * (n % 2),
            "n": n % 4,
        }
        for n, t in enumerate(readings)
    ]
    payloads = [payload | {"bytes": payload["bytes"] + chance.random()} for payload in payloads]
    for payload in payloads:
        payload.pop("n" if seed % 2 else "bytes")
    assert not Read(every(SECOND, payloads)).reader.settings.device_field


def test_devices_that_read_alike_are_a_doubt_and_so_is_evidence_against_a_guess_or_a_join():
    chance = random.Random(1)
    alike = [
        (received, payload | {"t": chance.random()}) for received, payload in fleet(chance, "fridge", "abc")
    ]
    assert Read(alike).reader.search.doubts == {"device_field": ["fridge"]}
    clear = [(at, payload | {"ts": at // SECOND}) for at, payload in fleet(chance, "fridge", "abc")]
    guessed = Read(clear, device_field="none", time_field="none", unconfirmed=("device_field", "time_field"))
    assert guessed.reader.search.doubts == {"device_field": ["fridge"], "time_field": ["ts"]}
    assert set(guessed.devices) == {None}
    assert Read(clear, device_field="none", time_field="none").reader.search.doubts == {}


def local(moment):
    return to_iso(moment).removesuffix("Z")


@pytest.mark.parametrize("offset", [-8 * HOUR, HOUR, 5 * HOUR + 45 * MINUTE])
def test_local_time_is_corrected_from_the_third_message_and_in_a_later_buffer(offset):
    sent = [NOW + n * MINUTE for n in range(4)]
    messages = [(at + SECOND, {"device": "w", "time": local(at + offset)}) for at in sent]
    read = Read([*messages, (NOW + HOUR, {"device": "w", "time": local(NOW + 7 * MINUTE + offset)})])
    assert read.times == [sent[0] + offset, sent[1] + offset, *sent[2:], NOW + 7 * MINUTE]
    assert (read.counts.oddities, read.counts.examples["corrected"].device) == ({"corrected": 3}, "w")
    assert Read(messages, timezone="UTC").times == [at + offset for at in sent]


def test_a_meter_and_a_backlog_are_left_alone():
    meter = [(NOW + n * HOUR, {"time": local(NOW + (n - 1) * HOUR)}) for n in range(6)]
    backlog = [(NOW + n * 10**6, {"time": local(NOW - HOUR + n * SECOND)}) for n in range(60)]
    for messages in (meter, backlog):
        assert Read(messages).times == [parse_time(payload["time"]) for _, payload in messages]


def test_the_repeated_hour_in_a_backfill_is_settled_by_order():
    times = ["02:10", "02:50", "02:10", "02:30"]
    read = Read(
        [(parse_time("2026-10-26"), {"time": f"2026-10-25T{time}:00"}) for time in times],
        timezone="Europe/Paris",
    )
    assert [to_iso(time)[11:16] for time in read.times] == ["00:10", "00:50", "01:10", "01:30"]


def test_times_that_cannot_be_used_are_counted_with_their_device():
    messages = every(
        SECOND, [{"device": "a", "ts": "soon"}, {"device": "b"}, {"device": "c", "ts": 22673775}]
    )
    read = Read(messages, time_field="ts")
    assert read.times == [received for received, _ in messages]
    assert read.counts.oddities == {"untimed": 2, "corrected": 1}
    assert [example.device for example in read.counts.examples.values()] == ["b", "c"]
    assert Read(messages[2:], time_field="ts", time_unit="us").times == [22_673_775_000]


def test_a_long_number_keeps_its_digits_and_other_encodings_are_refused():
    body = b'[{"device": 89014103211118510720, "t": 0.00012345678901234567890}, {"device": 89014103211118510721}]'
    payloads, strict = parse_json(body)
    assert Read(every(1, payloads)).devices == ["89014103211118510720", "89014103211118510721"]
    assert orjson.loads(strict) == payloads and payloads[0]["t"] == pytest.approx(0.000123456789)
    for encoding in ("utf-16", "utf-16-le", "utf-32-be"):
        with pytest.raises(Exception, match="not text in UTF-8"):
            parse_json('{"t": 1}'.encode(encoding))


@pytest.mark.parametrize(
    ("setting", "payload"),
    [
        ("data.rows", {"site": "n", "data": {"rows": [{"device": "a"}, {"device": "b"}, 7]}}),
        ("*", {"site": "n", "a": {"t": {"x": 1}}, "b": [{"t": 2}, 7]}),
    ],
)
def test_each_splits_a_message_once(setting, payload, monkeypatch):
    read = Read([(NOW, payload)], each=setting)
    assert (read.devices, read.rejections) == (["a", "b"], ["The message is not a JSON object."])
    assert {one.payload["site"] for one in read.messages} == {"n"}
    assert Read([(NOW, one.payload) for one in read.messages], each=setting).messages == read.messages
    monkeypatch.setattr(each, "MAX_COPIED_BYTES", 10)
    assert "outer fields" in Read([(NOW, payload)], each=setting).rejections[0]


def test_a_path_picks_from_a_list_by_a_key():
    ref = parse_field_ref("/plant/line.metrics[name=Motor/temp.c].value")
    payloads = [
        {"metrics": [{"name": 1}, {"name": "Motor/temp.c", "value": 5}]},
        {"metrics": []},
        {"metrics": 3},
    ]
    assert (ref.topic, read_column(payloads, ref.field)) == ("/plant/line", [5, ABSENT, ABSENT])
    assert read_field({"ports": [{"n": 2, "up": True}]}, "ports[n=2].up") is True


@pytest.mark.parametrize(("varies", "same"), [("host", "device"), ("device", "host")])
def test_of_telegrafs_two_tags_the_one_that_tells_series_apart_is_the_device(varies, same):
    messages = [
        (
            NOW + n * SECOND,
            {"tags": {varies: "ab"[n % 2], same: "x"}, "fields": {"used": n % 2 * 80 + n / 50}},
        )
        for n in range(30)
    ]
    assert Read(messages).devices[-2:] == ["a", "b"]
