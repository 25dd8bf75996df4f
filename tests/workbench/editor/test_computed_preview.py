"""The preview of rules with windows, waits and fleets."""

import html
import json
import re

import pytest
from playwright.sync_api import expect

from telemetry.models import Device, Topic
from tests.workbench.editor.forms import ADD
from tests.workbench.editor.test_preview import preview

__all__ = ["preview"]
LATER = {"source": "between", "between_start": "2026-01-05T10:10", "between_end": "2026-01-05T11:00"}


def plots(preview):
    return [json.loads(html.unescape(one)) for one in re.findall('data-panel="([^"]*)"', preview.html)]


def test_the_window_is_full_when_the_time_asked_for_begins(past, preview):
    for when in range(0, 720, 60):
        past.volts({when: 12 if when < 540 else 6})
    assert "2026-01-05 10:10:00 r1" in preview(condition='mean_over(volts, "5m") < 10', **LATER)
    plot, _ = plots(preview)
    assert plot["limits"] == [10]
    assert [value for value in plot["signals"][0]["values"] if value] == [9.6, 8.4]


def test_a_fleet_begins_with_its_quiet_devices_and_is_drawn_by_group(past, preview):
    for when, device in {0: "a", 60: "c", 700: "b"}.items():
        Device.objects.create(name=device, attributes={"site": "south" if device == "c" else "north"})
        past.send(when, device=device, volts=10)
    words = preview(condition="fleet_count(volts < 11) >= 2", per="site", **LATER)
    assert "Would have fired 1 time" in words and "10:11:40 north" in words
    assert re.findall('option value="([^"]*)"', preview.html) == ["north"]
    assert plots(preview)[0]["signals"][0]["values"][-2] == 2
    assert "Would not have fired in 1 message" in preview(condition="fleet_count(volts < 11) < 2", **LATER)
    assert "fired 1 time" in preview(condition="fleet_count(volts < 11) >= 3") and plots(preview)


def test_a_wait_that_began_before_the_time_asked_for(past, preview):
    past.volts({500: 10, 501: 12, 598: 10})
    words = preview(expect="volts > 11", within="5s", fire="", **LATER)
    assert "Would have fired 1 time" in words and "10:10:03 r1 5 s" in words


def test_a_computed_field_and_a_moving_limit(past, preview):
    Topic.objects.create(name="/m", fields={"volts": "millivolts / 1000"})
    for when in range(5):
        past.send(when, millivolts=1000 * when)
    assert "volts = millivolts / 1000" in preview(
        condition='max_over(volts, "1s") > 2 * mean_over(volts, "3s")'
    )
    compared, field = plots(preview)
    assert [one["values"][one["times"].index(4000)] for one in compared["signals"]] == [4, 6]
    assert field["signals"][0]["values"][-2] == 4


@pytest.mark.long
def test_the_computed_signal_in_a_browser(past, admin_page, live_server):
    expect.set_options(timeout=30_000)
    past.volts({when: 12 - 3 * (200 < when < 300) + (when * 7 % 11 - 5) / 4 for when in range(0, 600, 2)})
    page, errors = admin_page, []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"{live_server.url}{ADD}?topic=/m&field=volts")
    page.fill("#id_condition", 'mean_over(volts, "30s") < 10')
    expect(page.locator(".editor-firings")).to_contain_text("10:03:4")
    expect(page.locator(".tg-plot canvas").first).to_be_visible()
    coloured = """canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, place) => place % 4 == 0 && data[place + 2] - red > 150).length;
    }"""
    assert page.locator(".tg-plot canvas").first.evaluate(coloured) > 300

    plot = page.locator(".tg-plot").first.bounding_box()
    page.mouse.move(plot["x"] + plot["width"] * 0.45, plot["y"] + 50)
    expect(page.locator(".tg-readout")).to_contain_text(re.compile(r'mean_over\(volts, "30s"\): [89]\.'))
    page.mouse.down()
    page.mouse.move(plot["x"] + plot["width"] * 0.6, plot["y"] + 50)
    page.mouse.up()
    expect(page.get_by_role("button", name="Zoom out")).to_be_visible()
    expect(page.locator(".tg-plot canvas").first).to_be_visible()
    assert errors == []
