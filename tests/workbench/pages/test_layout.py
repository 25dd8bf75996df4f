"""What only a browser can measure."""

import time
from itertools import combinations

import pytest
from playwright.sync_api import expect

from data_collection.factories import factories
from workbench.boards.factories import BoardFactory

pytestmark = pytest.mark.long
BOXES = """all => all
    .filter(one => one.checkVisibility({visibilityProperty: true}))
    .map(one => one.getBoundingClientRect().toJSON())"""
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def boxes(page, selector):
    page.evaluate(f"document.fonts.ready.then(() => {TWO_FRAMES})")
    return page.locator(selector).evaluate_all(BOXES)


def test_the_weekly_pages_time_buttons_stand_in_one_row(admin_page, live_server):
    factories.DeviceFactory(name="r1", attributes={"the_place_where_it_was_put_up": "north"})
    factories.EventFactory(device="r1")
    admin_page.goto(f"{live_server.url}/admin/weekly/")
    buttons = boxes(admin_page, ".tg-period, a:text('Last week')")
    assert len(buttons) == 12
    assert max(one["top"] for one in buttons) < min(one["bottom"] for one in buttons)


def test_names_on_a_map_cover_no_other_name_at_any_size(admin_page, live_server, send):
    page, now = admin_page, int(time.time())
    factories.ZoneFactory(name="yard", lat=60, lon=10, radius=5)
    # Seven in a huddle, and one far off, which puts them in a corner.
    places = [*((60 + n / 1e6, 10) for n in range(7)), (60.01, 10.03)]
    send(
        "/m",
        *(
            {"device": f"robot-{n}", "ts": now, "lat": lat, "lon": lon, "volts": 12}
            for n, (lat, lon) in enumerate(places)
        ),
    )
    page.goto(live_server.url + BoardFactory(charts=["/m.volts"]).get_absolute_url())
    expect(page.locator(".tg-device-name")).to_have_count(8)
    for width in (1280, 700):
        page.set_viewport_size({"width": width, "height": 900})
        sheet, *names = boxes(page, ".tg-map > div, .tg-device-name, .tg-zone-name, .tg-scale, .tg-north")
        assert len(names) == 11
        for one in names:
            assert sheet["left"] <= one["left"] < one["right"] <= sheet["right"]
            assert sheet["top"] <= one["top"] < one["bottom"] <= sheet["bottom"]
        for one, other in combinations(names, 2):
            is_beside = one["right"] <= other["left"] or other["right"] <= one["left"]
            assert is_beside or one["bottom"] <= other["top"] or other["bottom"] <= one["top"]
