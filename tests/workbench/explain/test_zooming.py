"""The charts of an event and of an explanation, at other times than they first show."""

import html
import json
import re
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from data_collection.factories import factories
from data_collection.models import Event
from infrastructure.times import to_iso
from telemetry.models import Device, Zone
from tests.workbench.boards.test_in_a_browser import POINTS, drag
from tests.workbench.explain.test_settings_then import FAR_AWAY
from tests.workbench.replay.past import at
from workbench.replay import budget

ASKED = {"trigger": "low", "device": "r1", "at": to_iso(at(0))}


@pytest.fixture
def chart(admin_client, request):
    """The signals, as their points by name, and the first panel's limits."""

    def chart(start, end):
        is_event = request.param == "event"
        url = f"/admin/events/{Event.objects.earliest('id').pk}/replay/" if is_event else "/admin/explain/"
        query = ASKED | {"part": "chart", "from": to_iso(at(start)), "to": to_iso(at(end))}
        chart.text = admin_client.get(url, query).text
        panels = [json.loads(html.unescape(one)) for one in re.findall('data-panel="(.*?)"', chart.text)]
        signals = {
            one["name"]: {
                start + time / 1000: value
                for time, value in zip(one["times"], one["values"], strict=True)
                if value is not None
            }
            for panel in panels
            for one in panel["signals"]
        }
        return signals, panels[0]["limits"] if panels else None

    return chart


both_pages = pytest.mark.parametrize("chart", ["event", "explanation"], indirect=True)


def dense(past):
    """A reading every 40 ms, with a dip at 0."""
    past.trigger(fire="once")
    past.volts({n / 25: 10 if n == 0 else 12 + n % 7 for n in range(-1500, 1500)})


@both_pages
def test_zooming_in_gives_the_readings_that_were_thinned(past, chart):
    dense(past)
    assert len(chart(-59, 59)[0]["volts"]) < 2500
    signals, _ = chart(-2, 2)
    assert len(signals["volts"]) == len(signals["volts < 11"]) == 101


@both_pages
def test_another_time_has_the_attributes_and_zones_of_that_time(past, chart):
    factories.DeviceFactory(name="r1", attributes={"limit": 4})
    factories.ZoneFactory(name="yard", lat=1, lon=1)
    inside = 'inside(lat, lon, "yard")'
    variables = {name: f"/m.{name}" for name in ("t", "lat", "lon")} | {"limit": "$DEVICE$.limit"}
    past.trigger(f"t > limit and {inside}", variables=variables, fire="once")
    day = 86_400
    for days, limit in {0: 6, 3: 20, 6: 30}.items():
        for when, t in {-10: 1, 0: 9, 10: 1}.items():
            past.send(days * day + when, t=t, lat=1, lon=1)
        Device.objects.update(attributes={"limit": limit})
        if days == 3:
            Zone.objects.update(geojson=FAR_AWAY)
        past.rules_changed((days + 1) * day)

    for days, limit, truth in [(0, 4, "true"), (3, 6, "true"), (6, 20, "false")]:
        signals, limits = chart(days * day - 20, days * day + 20)
        assert (limits, signals["t > limit"][days * day], signals[inside][days * day]) == (
            [limit],
            truth,
            truth,
        )
    signals, limits = chart(-day, 6.5 * day)
    assert (limits, set(signals["limit"].values())) == ([], {4, 6, 20})

    assert chart(-9 * day, -8 * day) == ({}, None)  # before the trigger was made
    assert "No values in this time" in chart.text and 'aria-label="Later"' in chart.text
    assert 0 in {round(time) for time in chart(-60, -70)[0]["t"]} and "must end after it starts" in chart.text


@pytest.mark.long
def test_both_charts_zoom_and_pan_in_place(past, admin_page, live_server):
    expect.set_options(timeout=30_000)
    dense(past)
    page, figure = admin_page, admin_page.locator("tg-chart")
    page.clock.install()
    with ExitStack() as others:
        for _ in range(budget.MAX_AT_ONCE):
            others.enter_context(budget.replay_budget())
        page.goto(f"{live_server.url}/admin/events/{Event.objects.get().pk}/")
        expect(page.get_by_text("Waiting for other replays")).to_be_visible()
    page.clock.fast_forward(2000)
    page.fill("#note", "Fuse.")

    def zoom_pan_and_return():
        whole = figure.get_attribute("data-start")
        figure.scroll_into_view_if_needed()
        drag(page, ".tg-plot", 0.7, 0.75)
        start, end = (float(figure.get_attribute(f"data-{name}")) for name in ("start", "end"))
        assert len(figure.evaluate(POINTS)) == pytest.approx((end - start) / 40, abs=3)  # every reading
        drag(page, ".tg-time-axis", 0.75, 0.25)
        assert float(figure.get_attribute("data-start")) == pytest.approx((start + end) / 2, abs=100)
        page.get_by_role("link", name="Reset").click()
        expect(figure).to_have_attribute("data-start", whole)

    zoom_pan_and_return()
    expect(page.locator("#note")).to_have_value("Fuse.")
    expect(page.locator(".explain-parts")).to_contain_text("volts = 10")
    page.goto(f"{live_server.url}/admin/explain/?{urlencode(ASKED)}")
    zoom_pan_and_return()
    page.locator(".tg-plot").click(position={"x": 50, "y": 50})
    expect(page.locator(".explain-answer")).to_contain_text("09:59:")
