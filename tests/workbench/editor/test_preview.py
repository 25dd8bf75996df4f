import gzip
import html
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from data_collection.factories.factories import ZoneFactory
from data_collection.models import Event, Trigger
from infrastructure.outbox.models import Delivery
from streams.models import Stream
from telemetry.models import Device, Topic
from tests.workbench.editor.forms import FORM, form_of
from workbench.editor import preview as previews
from workbench.replay import budget

MARKUP = "<img src=x>"
CSV = (
    b"Time;Device;Volts\n2026-01-05 10:00:20;r1;12\n2026-01-05 10:00:00;r1;12\n2026-01-05 10:00:10;r1;10,5\n"
)


@pytest.fixture
def preview(admin_client):
    def words(form=FORM, **changes):
        words.html = admin_client.post("/admin/editor/preview/", form | changes).json()["html"]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", words.html)).split())

    return words


def on_file(content, name="log.csv"):
    return {"source": "file", "file": SimpleUploadedFile(name, content)}


def test_an_unsaved_rule_is_drawn_on_history_and_nothing_is_stored_or_sent(past, preview):
    past.volts({0: 12, 10: 12}, "calm")
    past.volts({20: 12, 30: 10, 40: 10, 50: 12})
    words = preview(
        **{"data-destination_url": ["https://example.org/"], "data-payload": ['{"v": "/m.volts"}']}
    )
    assert "Would have fired 1 time in 6 messages" in words
    assert "2026-01-05 10:00:30 r1 20 s volts = 10" in words
    assert "payload for https://example.org/ would be v = 10" in words
    assert 'value="r1" selected' in preview.html and 'class="tg-shade tg-bad"' in preview.html
    assert "<i>volts &lt; 11</i>" in preview.html
    assert not (Trigger.objects.exists() or Event.objects.exists() or Delivery.objects.exists())


def test_a_field_is_drawn_before_there_is_a_condition(past, preview):
    past.volts({0: 12, 10: 10})
    assert "Write a condition" in preview(condition="") and "tg-canvas" in preview.html
    assert preview(condition="volts <") == ""


def test_an_edit_shows_the_events_that_would_appear_vanish_and_move(past, preview):
    trigger = past.trigger("10 <= volts < 11", fire="once")
    past.volts({0: 10.8, 10: 12, 20: 9, 30: 12, 40: 10.8, 45: 10.2, 50: 12, 60: 10.2, 70: 12})
    assert "the same as the saved rule" in preview(form_of(trigger))
    words = preview(form_of(trigger), condition="volts < 10.5")
    assert "1 would appear 1 would vanish 1 would move 1 as before" in words
    assert "moves 2026-01-05 10:00:45 was 10:00:40, 10 s" in words
    assert "appears 2026-01-05 10:00:20" in words and "vanishes 2026-01-05 10:00:00" in words
    assert f"/admin/events/{Event.objects.earliest('id').pk}/" in preview.html


def test_stored_streams_triggers_zones_and_devices_take_part(past, preview):
    past.volts({0: 10, 5: 10, 10: 12, 15: 12, 30: 12})
    Stream.objects.create(
        statement='CREATE STREAM s INTO "/mean" ON SELECT mean(volts) AS v FROM "/m" GROUP BY time(10s), device'
    )
    Device.objects.create(name="r1", attributes={"least": 11})
    square = [[[9, 9], [11, 9], [11, 11], [9, 11], [9, 9]]]
    ZoneFactory(name="yard", geojson={"type": "Polygon", "coordinates": square})
    past.trigger("v < 11", key="first", variables={"v": "/mean.v"})
    chained = {"variable-name": ["cause"], "variable-source": ["/tidegate/events.trigger"]}
    assert "Would have fired 1 time" in preview(**chained, condition="cause == 'first'")
    placed = {"variable-name": ["volts", "least"], "variable-source": ["/m.volts", "$DEVICE$.least"]}
    assert "fired 2 times" in preview(
        **placed, condition="volts < least and inside(volts, volts, 'yard')", fire="every"
    )


def test_a_time_range_goes_by_arrival(past, preview):
    past.volts({0: 10, 60: 12, 120: 10})
    between = {
        "source": "between",
        "between_start": "2026-01-05T10:00:30",
        "between_end": "2026-01-05T10:01:30",
    }
    assert "Would not have fired in 1 message" in preview(**between)
    assert "History has no messages" in preview(source="1h")


@pytest.mark.parametrize(
    "upload", [(CSV, "log.csv"), (gzip.compress(CSV), "log.csv.gz")], ids=["plain", "gzip"]
)
def test_a_file_serves_in_place_of_history(preview, upload):
    assert "2026-01-05 10:00:10 r1 10 s volts = 10.5" in preview(**on_file(*upload))
    assert not Topic.objects.exists()


def trucks(volts):
    """Three trucks, each with a dip of its own of two minutes."""
    rows = [
        f"2026-01-05 10:{minute:02}:0{n},T{n},{10 if minute - 4 * n in (2, 3) else volts(n, minute)}"
        for minute in range(16)
        for n in range(3)
    ]
    return "\n".join(["logged,truck,volts", *rows]).encode()


def test_a_files_devices_are_found_by_evidence_and_the_fields_are_named(preview):
    words = preview(hold="30s", **on_file(trucks(lambda n, minute: 12 + n / 2)))
    assert "Would have fired 3 times, on 3 devices" in words
    assert '/m: the device is "truck", and the time is "logged"' in words


def test_a_doubt_about_the_device_is_settled_in_the_boxes(preview):
    alike = trucks(lambda n, minute: 12.5)
    assert 'Give the device field "truck", or the device field none' in preview(hold="30s", **on_file(alike))
    assert "Would have fired 3 times" in preview(hold="30s", device_field="truck", **on_file(alike))
    words = preview(hold="30s", device_field="none", time_field="logged", **on_file(alike))
    assert "Would have fired 2 times in" in words and "/m: no device" in words


def test_a_preview_on_history_names_its_fields_too(past, preview):
    past.volts({0: 12})
    assert '/m: the device is "device", and the time is "time"' in preview()


def test_a_file_that_cannot_serve_says_why(preview):
    assert 'Did you mean "voltage"?' in preview(**on_file(b"time,voltage\n2026-01-05,1\n"))
    assert "Save the sheet as CSV" in preview(**on_file(b"PK\x03\x04", "log.xlsx"))
    assert "up to 20 MB, unpacked" in preview(**on_file(gzip.compress(b"0" * 21 * 2**20, 1)))
    assert "Choose a file" in preview(source="file")


def test_each_limit_cuts_the_preview_short_and_says_so(past, preview, monkeypatch):
    for start in range(0, 60, 10):
        past.volts(dict.fromkeys(range(start, start + 10), 10))
    with monkeypatch.context() as patch:
        patch.setattr(previews, "MAX_FIRINGS", 5)
        assert "Cut short. It stopped after 5 firings" in preview(fire="every")
    with monkeypatch.context() as patch:
        patch.setattr(previews, "MAX_MESSAGES", 20)
        words = preview(source="3650d")
        assert "in 20 messages" in words and "It began at 2026-01-05 10:00:40" in words
    monkeypatch.setattr(budget, "MAX_SECONDS", 0)
    assert "Cut short. It stopped after 0 seconds" in preview()
    assert "It took more than 0 seconds" in preview(**on_file(CSV))


def test_a_third_preview_is_asked_to_come_back(admin_client):
    with budget.replay_budget(), budget.replay_budget():
        assert "busy" in admin_client.post("/admin/editor/preview/", FORM).json()


def test_markup_stays_text(past, preview, admin_client):
    past.send(0, f"/{MARKUP}", MARKUP, **{MARKUP: MARKUP})
    form = FORM | {"variable-source": [f"/{MARKUP}.{MARKUP}"], "condition": f"volts == '{MARKUP}'"}
    assert MARKUP in preview(form) and MARKUP not in preview.html
    assert (
        MARKUP in preview(form, **on_file(b"", f"{MARKUP}.csv"), time_format=MARKUP)
        and MARKUP not in preview.html
    )
    assert MARKUP not in admin_client.post("/admin/editor/check/", form).json()["words"]
