"""What the pages say after late readings, corrections, retirements and failures."""

import io
import re
import time

import pytest
from django.urls import reverse
from django.utils import timezone

from data_collection.factories import factories
from data_collection.models import Trial
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.times import HOUR, MINUTE, SECOND, to_iso
from streams.correcting import correct
from streams.factories import StreamFactory
from streams.models import Stream
from telemetry.history.columns import extremes
from telemetry.history.compaction import compact
from telemetry.history.models import Block, Kind
from telemetry.models import Device, LastValues, RejectedMessage, Topic
from telemetry.topic_names import pulsar_name
from tests.support.forms import form_on

T0 = (time.time_ns() - HOUR) // MINUTE * MINUTE
STREAM = 'CREATE STREAM s INTO "/rows" ON SELECT {} FROM "/m" {} GROUP BY time(1m), {}'


def long(*case):
    return pytest.param(*case, marks=pytest.mark.long)


def reading(seconds, v, device="r1"):
    return {"device": device, "time": to_iso(T0 + seconds * SECOND), "v": v}


def stream_of(column="mean(v) AS mean", where="", key="device", **settings):
    return StreamFactory(statement=STREAM.format(column, where, key), **settings)


def last_value(page, field):
    return next(row.value for row in page.context["rows"] if row.path == field)


def drawn(page):
    signals = [signal for panel in page.context["chart"].panels for signal in panel.signals]
    return [value for signal in signals for stretch in signal.stretches() for _, value in stretch]


def test_a_corrected_row_is_the_same_everywhere(admin_client, api, send):
    stream = stream_of()
    send("/m", reading(0, 7), reading(1, 3, "r2"), reading(200, 1), reading(200, 1, "r2"))
    send("/m", reading(5, 100))
    correct(stream.pk)
    for url in ("/admin/topic/?name=/rows&device=r1", "/admin/device/?name=r1&topic=/rows"):
        page = admin_client.get(url)
        assert [one.payload["mean"] for one, _ in page.context["tail"]] == drawn(page) == [53.5]
        assert last_value(page, "mean") == 53.5
    latest = api.get(f"/api/topics/{Topic.objects.get(name='/rows').pk}/latest/").json()["results"]
    assert {one["device"]: one["values"]["mean"] for one in latest} == {"r1": 53.5, "r2": 3}
    assert "53.5" in admin_client.get("/admin/telemetry/lastvalues/", {"topic": "/rows"}).text
    table = admin_client.get(f"/admin/output/stream/{stream.pk}/").context["outputs"][0]["table"]
    assert table["columns"] == ["device", "mean"]
    assert table["rows"] == [(T0, ['"r1"', "53.5"]), (T0, ['"r2"', "3"])]


@pytest.mark.parametrize("apart", [True, long(False)])
def test_a_late_reading_is_in_every_tail_and_is_no_last_value(admin_client, send, apart):
    readings = [reading(0, 1), reading(60, 2), reading(30, 99)]
    for some in [[one] for one in readings] if apart else [readings]:
        send("/m", *some)
    for url in ("/admin/topic/?name=/m", "/admin/topic/?name=/m&device=r1", "/admin/device/?name=r1"):
        page = admin_client.get(url)
        assert last_value(page, "v") == 2
        assert [(one.payload["v"], late) for one, late in page.context["tail"]] == [
            (99, True),
            (2, False),
            (1, False),
        ]


def retire(client):
    device = factories.DeviceFactory(name="r1")
    client.post("/admin/telemetry/device/", {"action": "retire", "_selected_action": device.pk})


def retire_by_import(client):
    file = io.BytesIO(b"name,retired\nr1,yes\n")
    file.name = "devices.csv"
    client.post("/admin/telemetry/device/import/", {"file": file})


def rename_topic(client):
    url = f"/admin/telemetry/topic/{Topic.objects.get(name='/m').pk}/change/"
    asking = client.post(url, form_on(client.get(url)) | {"name": "/other"})
    assert "Its history stays under the name /m" in asking.text
    assert client.post(url, form_on(asking) | {"_rename": "on"}).status_code == 302
    assert Topic.objects.get(name="/other").messages == 0


def delete_topic(client):
    url = f"/admin/telemetry/topic/{Topic.objects.get(name='/m').pk}/delete/"
    assert "Its history stays under the name /m" in client.get(url).text
    client.post(url, {"post": "yes"})


@pytest.mark.parametrize("change", [retire, rename_topic, *map(long, [retire_by_import, delete_topic])])
def test_a_device_keeps_its_past_when_its_last_values_go(admin_client, send, change):
    send("/m", *(reading(n, n + 1) | {"lat": 50 + n, "lon": 9} for n in (0, 1)), reading(1, 5, "r2"))
    change(admin_client)
    send("/elsewhere", {"v": 1})
    assert not LastValues.objects.filter(device="r1").exists()
    page = admin_client.get("/admin/device/?name=r1&field=v")
    assert len(page.context["map"]["tracks"][0]["track"].line) == 2
    assert (drawn(page), last_value(page, "v")) == ([1, 2], 2)
    for shown in (page, admin_client.get("/admin/devices/")):
        assert not re.search(r">\s*(never|not on record)", shown.text)
    assert [row.name for row in shown.context["rows"]] == ["r1", "r2"]


def refuse_a_row():
    RejectedMessage.objects.create(topic="/rows", received=timezone.now(), reason="No room.")


def fail_forwarding():
    Lane.objects.update(failures=1, last_error="HTTP 401")


@pytest.mark.parametrize(
    ("given", "then", "words"),
    [
        ({}, None, ""),
        ({"column": "mean(v), max(vv)"}, None, "has &quot;vv&quot;"),
        long({"where": "WHERE vv > 0"}, None, "has &quot;vv&quot;"),
        long({"key": "devise"}, None, "Did you mean &quot;device&quot;"),
        long({"column": "mean(device)"}, None, "no number"),
        long({}, refuse_a_row, "No room."),
        ({"forward_url": "http://localhost/write?db=a"}, fail_forwarding, "HTTP 401"),
        (
            {"forward_url": "http://localhost/write?db=a"},
            lambda: Delivery.objects.update(state="failed"),
            "Forwarding failed",
        ),
    ],
)
def test_a_stream_is_running_only_if_it_works(admin_client, send, given, then, words):
    stream = stream_of(**given)
    send("/m", reading(0, 7), reading(200, 1))
    if then:
        then()
    urls = f"/admin/output/stream/{stream.pk}/", "/admin/streams/stream/", "/admin/"
    own, listing, home = (admin_client.get(url).text for url in urls)
    assert [bool(re.search(r">\s*running\s*<", page)) for page in (own, listing)] == [not words] * 2
    assert words in own
    assert words in home


def test_counts_are_whole_and_a_reset_keeps_the_totals(admin_client, send):
    Device.objects.bulk_create(Device(name=f"d{n}", retired=n == 0) for n in range(5))
    stream = stream_of()
    send("/m", reading(0, 1, "d1"), reading(200, 1, "d1"), reading(0, 1), *["no object"] * 1500)
    home = admin_client.get("/admin/")
    assert (home.context["devices_heard"], home.context["device_count"]) == (2, 5)
    assert "1,500 messages rejected on /m" in home.text
    for url, row in [("telemetry/topic", Topic.objects.get(name="/m")), ("streams/stream", stream)]:
        admin_client.post(f"/admin/{url}/", {"action": "reset_counts", "_selected_action": row.pk})
    assert Topic.objects.values_list("messages", "rejected").get(name="/m") == (3, 0)
    assert Stream.objects.get().points == 3


def test_attributes_are_all_shown_or_counted(admin_client):
    factories.DeviceFactory(name="r1", attributes={f"a{n:03}": n for n in range(230)})
    page = admin_client.get("/admin/device/?name=r1").text
    assert "<dt>a199</dt>" in page
    assert "30 more" in page


@pytest.mark.parametrize("field", ["v", long("deep.v")])
def test_a_null_breaks_a_line_and_a_missing_field_does_not(admin_client, send, field):
    values = [{"v": 1}, {}, {"v": 2}, {"v": None}, {"v": 3}, *[{}] * 1000]
    send(
        "/m",
        *(
            {"device": "r1", "time": to_iso(T0 + n * MINUTE // 10), "deep": one, **one}
            for n, one in enumerate(values)
        ),
    )
    for _ in ("as JSON", "as Parquet, where the field is a rare one"):
        page = admin_client.get(
            "/admin/topic/", {"name": "/m", "field": field, "from": to_iso(T0), "last": "5m"}
        )
        assert drawn(page) == [1, 2, None, 3]
        assert extremes("/m", [field], T0, T0 + HOUR, 1)["number"].null_count() == 1
        compact(pulsar_name("/m"), Kind.SENT, HOUR, range(0))
    assert Block.objects.filter(topic_key=pulsar_name("/m"), parquet__isnull=False).exists()


def test_a_trial_that_cannot_start_keeps_its_note(admin_client):
    running = Trial.objects.create()
    start = reverse("start-trial")
    assert 'value="gusty"' in admin_client.post(start, {"note": "gusty"}, follow=True).text
    running.stop()
    assert 'value="gusty"' not in admin_client.post(start, {"note": "gusty"}, follow=True).text
    assert Trial.objects.first().note == "gusty"
