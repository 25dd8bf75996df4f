import html
import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from infrastructure.times import to_iso
from tests.workbench.editor.forms import ADD, FORM
from tests.workbench.editor.test_in_a_browser import PATIENCE
from tests.workbench.replay.past import at
from workbench.editor import preview_suggestions
from workbench.replay import budget

# Two sags of a minute, and dips of ten seconds that are as deep.
VOLTS = {
    second: 10.2 if 200 <= second < 260 or 700 <= second < 760 or second in (50, 450, 900) else 12.4
    for second in range(0, 1000, 10)
}


def marks(*spans, device="r1"):
    starts, ends = ([to_iso(at(span[edge])) for span in spans] for edge in (0, 1))
    return {"mark-start": starts, "mark-end": ends, "mark-device": [device] * len(spans)}


@pytest.fixture
def suggest(admin_client):
    def words(**changes):
        words.html = admin_client.post("/admin/editor/suggest/", FORM | changes).json()["html"]
        words.offers = [json.loads(html.unescape(one)) for one in re.findall('data-use="(.*?)"', words.html)]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", words.html)).split())

    return words


def test_it_finds_a_hold_on_history_and_leaves_unmarked_devices_out(past, suggest):
    past.volts(VOLTS)
    past.volts({second + 1000: 10.2 for second in VOLTS}, "r2")
    words = suggest(**marks((190, 270), (690, 770)))
    assert "Use volts < 11 20s 2 of 2 0 30s 100%" in words
    assert "Yours volts < 11 none 2 of 2 3 10s" in words and "in-sample" in words
    assert suggest.offers[0] == {"condition": "volts < 11", "clear": "", "hold": "20s", "fire": "once"}


def test_readings_that_came_late_are_scored_by_the_engine(past, suggest, monkeypatch):
    monkeypatch.setattr(preview_suggestions, "TRIES", 100)
    past.volts({second: volts for second, volts in VOLTS.items() if not 150 < second < 300})
    past.volts({second: volts for second, volts in VOLTS.items() if 150 < second < 300}, arriving=1000)
    assert re.search("Use volts < [0-9.]+ [0-9]+s 2 of 2 0 ", suggest(**marks((190, 270), (690, 770))))


def test_a_mark_on_one_device_serves_a_trigger_on_the_whole_fleet(past, suggest):
    past.volts(VOLTS)
    words = suggest(condition="fleet_min(volts) < 11", **marks((190, 270), (690, 770)))
    assert "Use fleet_min(volts) < 11 20s 2 of 2 0" in words


def test_text_in_a_rule_stays_text(past, suggest):
    past.volts(VOLTS)
    suggest(condition='volts < 11 and volts != "<img src=x>"', **marks((190, 270)))
    assert "<img" not in suggest.html and '"<img src=x>"' in suggest.offers[0]["condition"]


def test_mistakes_are_named(past, suggest):
    past.volts(VOLTS)
    assert "Drag over the stretches" in suggest()
    assert "Write a condition" in suggest(condition="", **marks((1, 2)))
    assert "outside the data" in suggest(**marks((-500, -400)))
    assert '"soon" is not a time' in suggest(**marks((1, 2)) | {"mark-end": ["soon"]})


def test_it_keeps_to_the_previews_budget(past, suggest, monkeypatch):
    past.volts(VOLTS)
    monkeypatch.setattr(budget, "MAX_SECONDS", 0)
    assert "more here than Suggest can search in time" in suggest(**marks((190, 270)))


def test_the_preview_names_the_series_of_line_protocol(admin_client):
    upload = SimpleUploadedFile("log.lp", b"m,host=a volts=10 1767607200000000000\n")
    form = FORM | {"variable-source": ["/db/m.volts"], "source": "file", "file": upload}
    assert (
        "/db/m: each series is a device" in admin_client.post("/admin/editor/preview/", form).json()["html"]
    )


@pytest.mark.long
def test_drag_over_two_sags_and_take_a_suggestion(admin_page, live_server):
    expect.set_options(timeout=PATIENCE)
    page, outcome = admin_page, admin_page.locator("#preview-outcome")
    page.goto(f"{live_server.url}{ADD}?topic=/m&field=volts")
    page.fill("#id_condition", "volts < 9")
    page.select_option("[name=source]", "file")
    content = "time,volts\n" + "".join(f"{to_iso(at(second))},{volts}\n" for second, volts in VOLTS.items())
    page.set_input_files(
        "[name=file]", {"name": "log.csv", "mimeType": "text/csv", "buffer": content.encode()}
    )
    expect(outcome).to_contain_text("Would not have fired")
    page.get_by_role("button", name="Suggest").click()
    page.locator(".tg-plot").scroll_into_view_if_needed()
    for start, end in ((0.18, 0.28), (0.4, 0.5), (0.68, 0.78)):
        box = page.locator(".tg-plot").bounding_box()
        page.mouse.move(box["x"] + start * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + end * box["width"], box["y"] + 50)
        page.mouse.up()
    page.locator("[data-marks] button").nth(1).click()
    expect(page.locator(".editor-mark")).to_have_count(2)
    expect(page.locator("#suggestions tbody tr").first).to_contain_text("2 of 2")
    page.get_by_role("button", name="Use").first.click()
    expect(outcome).to_contain_text("Would have fired 2 times")
    expect(page.locator("#id_hold")).not_to_have_value("")
    expect(page.locator(".editor-mark")).to_have_count(2)
    expect(page.get_by_role("button", name="Use").first).to_have_attribute("aria-pressed", "true")
