"""The pages of topics and devices."""

import random
import time
from collections import Counter

import pytest
from django.http import QueryDict

from data_collection.factories import factories
from infrastructure.times import DAY, HOUR, SECOND, parse_time, to_datetime
from telemetry.history import columns, recent
from telemetry.history.compaction import compact
from telemetry.history.models import Kind
from telemetry.history.recent import STEP, STEPS
from telemetry.history.writing import write_history
from telemetry.messages import Batch
from workbench.pages import tracks
from workbench.pages.period import period_of
from workbench.pages.rates import rate_of


def lines(page):
    (panel,) = page.context["chart"].panels
    return {one.name: [value for part in one.stretches() for _, value in part] for one in panel.signals}


def test_a_topic_shows_each_field_with_its_type_and_last_value(admin_client, send):
    send("/m", {"robot": "r1", "battery": {"volts": 12.5}, "mode": "dock"})
    send("/m", {"robot": "r2", "battery": {"volts": 11.5}, "cells": [3, 4]})
    page = admin_client.get("/admin/topic/?name=/m")
    assert {row.path: (row.types, row.value, row.device) for row in page.context["rows"]} == {
        "battery.volts": (["float"], 11.5, "r2"),
        "cells": (["list"], [3, 4], "r2"),
        "cells[0]": (["integer"], 3, "r2"),
        "cells[1]": (["integer"], 4, "r2"),
        "mode": (["string"], "dock", "r1"),
        "robot": (["string"], "r2", "r2"),
    }
    assert lines(page) == {"r1": [12.5], "r2": [11.5]}
    assert "/trigger/add/?topic=%2Fm&amp;field=battery.volts" in page.text
    assert lines(admin_client.get("/admin/topic/?name=/m&field=mode&device=r1")) == {"mode": ["dock"]}


def test_an_old_recording_is_charted_at_its_own_time(admin_client, send):
    send("/m", *({"time": f"2015-02-04 1{hour}:00", "co2": hour} for hour in range(4)))
    page = admin_client.get("/admin/topic/?name=/m")
    assert lines(page) == {"co2": [0, 1, 2, 3]} and "ends at the latest message" in page.text
    assert lines(admin_client.get("/admin/topic/?name=/m&from=2015-02-04T11:00&to=2015-02-04T12:00")) == {
        "co2": [1, 2]
    }


@pytest.mark.parametrize(
    "query", ["from=soon&to=later", "from=2020-01-02&to=2020-01-01", "from=-9e18", "to=2262-01-01"]
)
def test_a_period_that_cannot_be_shown_says_why(query):
    period = period_of(QueryDict(query), [])
    assert period.mistake and period.start < period.end


def test_a_chart_draws_devices_that_sent_the_field_and_says_what_it_leaves_out(admin_client, send):
    send("/m", *({"device": f"a{number}", "other": 1} for number in range(10)))
    send("/m", *({"device": f"r{number}", "t": number} for number in range(10)))
    page = admin_client.get("/admin/topic/?name=/m&field=t")
    assert lines(page) == {f"r{number}": [number] for number in range(8)} and "2 more devices" in page.text


def test_a_long_period_keeps_its_peaks_its_brief_states_and_its_gaps(admin_client, send):
    start, chance = 1_767_225_600, random.Random(1)
    rows = [
        {"device": "r1", "ts": start + n, "v": chance.random(), "mode": "ok", "on": True} for n in range(6000)
    ]
    rows[17] |= {"v": 50, "mode": "stuck", "on": False}
    rows[4321] |= {"v": -50, "mode": "fault"}
    send("/m", *rows[:2000], *rows[3000:])
    address = f"/admin/topic/?name=/m&device=r1&from={start}&to={start + 6000}&field="
    (signal,) = admin_client.get(address + "v").context["chart"].panels[0].signals
    values = [value for stretch in signal.stretches() for _, value in stretch]
    assert (min(values), max(values)) == (-50, 50) and len(values) < 2100
    edges = [
        (stretch[0][0] // SECOND - start, stretch[-1][0] // SECOND - start) for stretch in signal.stretches()
    ]
    assert edges == [(0, 1999), (3000, 5999)]
    assert set(lines(admin_client.get(address + "mode"))["mode"]) == {"ok", "stuck", "fault"}
    assert set(lines(admin_client.get(address + "on"))["on"]) == {"true", "false"}


def test_a_device_that_fell_silent_on_a_busy_topic_still_shows_its_last_messages(
    admin_client, send, monkeypatch
):
    monkeypatch.setattr(recent, "MAX_CHUNKS", 3)
    send("/m", {"device": "quiet", "t": 1})
    for number in range(5):
        send("/m", {"device": "busy", "t": number})
    ((message, _),) = admin_client.get("/admin/device/?name=quiet").context["tail"]
    assert message.payload == {"device": "quiet", "t": 1}


def test_devices_are_listed_whether_heard_or_only_set_up(admin_client, send):
    factories.DeviceFactory(name="both")
    factories.DeviceFactory(name="set up")
    send("/a", {"device": "both"}, {"device": "heard"})
    send("/b", {"device": "both"})
    send("/shared", {"t": 1})
    factories.EventFactory(device="heard", is_open=True)

    def listed(query=""):
        rows = admin_client.get(f"/admin/devices/?{query}").context["rows"]
        return [(row.name, len(row.heard), row.open_events) for row in rows]

    assert listed() == [("both", 2, 0), ("heard", 1, 1), ("set up", 0, 0)]
    assert listed("q=EAR") == [("heard", 1, 1)]
    assert listed("topic=/b") == [("both", 2, 0)]
    assert all(
        admin_client.get("/admin/device/", {"name": name}).status_code == 200 for name, _, _ in listed()
    )


def test_a_devices_map_has_its_poses_its_reported_track_and_the_zones(admin_client, send):
    factories.ZoneFactory(name="yard", lat=60, lon=10, radius=0.001)
    factories.ZoneFactory(name="far away", lat=-30, lon=10, radius=0.001)
    factories.PoseFactory(entity="r1", lat=60, lon=10)
    fixes = [(0, 0), (60, 10.0001), (60.0005, 10.0001), ("lost", None)]
    send("/gps", *({"device": "r1", "fix": {"lat": lat, "lng": lon}} for lat, lon in fixes))
    drawn = admin_client.get("/admin/device/?name=r1").context["map"]
    assert [zone["name"] for zone in drawn["zones"]] == ["yard"]
    (one,) = drawn["tracks"]
    assert (len(one["dots"]), len(one["points"].split()), one["track"].last.lat) == (1, 2, 60.0005)


@pytest.mark.parametrize("rows_in_a_frame", [30, 100])
def test_an_event_lies_where_it_happened_however_thin_the_track(
    admin_client, send, monkeypatch, rows_in_a_frame
):
    def in_slices(*asked, scan=columns.scan, **more):
        frames = scan(*asked, **more)
        return (part for frame in frames for part in frame.sort("time").iter_slices(rows_in_a_frame))

    monkeypatch.setattr(columns, "scan", in_slices)
    monkeypatch.setattr(tracks, "MAX_PLACES", 10)
    start = 1_767_225_600
    send(
        "/gps",
        *(
            {"device": "r1", "ts": start + n, "lat": 60 + n / 1e4, "lon": 10 + (n == 37) / 100}
            for n in range(100)
        ),
    )
    factories.EventFactory(device="r1", fired_datetime=to_datetime((start + 37) * SECOND + 5000))
    (one,) = admin_client.get("/admin/device/?name=r1").context["map"]["tracks"]
    spots = [tuple(map(float, spot.split(","))) for spot in one["points"].split()]
    assert len(spots) <= 12 and [event["at"] for event in one["events"]] == [max(spots)]
    assert one["track"].last.time == (start + 99) * SECOND


@pytest.mark.parametrize("seed", range(3))
def test_rates_count_each_message_in_its_step_before_and_after_compaction(db, seed):
    chance, now = random.Random(seed), time.time_ns()
    times = sorted(now - int(chance.random() ** 3 * HOUR) for _ in range(40))
    sent = [(at, chance.randint(1, 5)) for at in times]
    for at, count in sent:
        write_history([Batch("/m", [{}] * count, at)])
    steps = Counter(at // STEP - now // STEP + STEPS for at, count in sent for _ in range(count))
    expected = [steps[step] for step in range(STEPS + 1)]
    assert rate_of("/m", now).counts == expected
    compact("_m", Kind.SENT, DAY)
    assert rate_of("/m", now).counts == expected


def test_a_steady_topic_shows_its_rate(db, monkeypatch):
    now = parse_time("2026-01-05T10:00:07Z")
    monkeypatch.setattr(time, "time_ns", lambda: now)
    write_history([Batch("/m", [{}] * 1500, [now - age * SECOND // 5 for age in range(1500, 0, -1)])])
    assert rate_of("/m", now).per_second == pytest.approx(5)


@pytest.mark.parametrize(
    "payload", [{}, {"": None, "a": {}}, {"t": 1e308, "a\0": [[[]]], "lat": 91, "lon": 0}]
)
def test_odd_messages_and_odd_addresses_break_no_page(admin_client, send, payload):
    send("/odd", payload)
    send("/m", payload | {"device": "r1"})
    assert "Live tail" in admin_client.get("/admin/topic/?name=/odd").text
    for query in (
        "",
        "field=%00&device=%00&topic=%00&q=%00&p=-1",
        "field=a[9999999999]&last=1y&p=99999999999999999999",
    ):
        for page in ("topic/?name=/m&", "device/?name=r1&", "devices/?"):
            assert admin_client.get(f"/admin/{page}{query}").status_code == 200
    for page in ("topic/", "topic/?name=%00", "device/?name=%00", "?part=../base"):
        assert admin_client.get(f"/admin/{page}").status_code == 404
