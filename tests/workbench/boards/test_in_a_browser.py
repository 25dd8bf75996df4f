"""Charts and boards in Chromium, in a zone that is not UTC, with a tile server on loopback."""

import re
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from data_collection.factories import factories
from infrastructure.times import SECOND, parse_time, to_datetime
from workbench.boards.factories import BoardFactory
from workbench.boards.models import Board

pytestmark = pytest.mark.long

START = parse_time("2026-01-05T20:00Z") // SECOND
POINTS = "chart => chart.panels[0].signals[0].times"
PAINTED = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, place) => place % 4 == 0 && data[place + 2] - red > 150).length;
}"""


class Tiles(SimpleHTTPRequestHandler):
    """Answers every request with the one picture."""

    def translate_path(self, path):
        self.server.asked.append((path, self.headers["Referer"]))
        return "docs/images/report.png"

    def log_message(self, *_):
        pass


@pytest.fixture
def tiles(settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        server.asked = []
        settings.TILE_URL = f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def period_of(page):
    query = parse_qs(urlsplit(page.url).query)
    return [parse_time(query[name][0]) / SECOND - START for name in ("from", "to")]


def drag(page, area, start, end):
    """Returns once the chart for the new period is there."""
    box, old = page.locator(area).first.bounding_box(), page.locator("tg-chart").get_attribute("data-start")
    page.mouse.move(box["x"] + box["width"] * start, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * end, box["y"] + 10)
    page.mouse.up()
    expect(page.locator("tg-chart")).not_to_have_attribute("data-start", old)


def test_from_two_topics_to_finer_data_in_the_browsers_zone(admin_page, live_server, send):
    expect.set_options(timeout=30_000)
    page = admin_page
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    send("/m", *({"device": "r1", "ts": START + n, "volts": n} for n in range(4000)))
    send("/air", *({"ts": START + n, "temp": 7} for n in range(0, 4000, 100)))
    factories.EventFactory(
        device="r1",
        event_type__name="Hot",
        fired_datetime=to_datetime((START + 1900) * SECOND),
        end_datetime=to_datetime((START + 2100) * SECOND),
    )
    page.goto(f"{live_server.url}/admin/charts/")
    expect(page.locator(".tg-zone-choice")).to_contain_text(re.compile("Asia/(Kolkata|Calcutta)"))
    for count, field in enumerate(["/m.volts", "/air.temp"], 1):
        page.fill("[name=add]", field)
        page.keyboard.press("Enter")
        expect(page.locator(".tg-plot canvas")).to_have_count(count)
    page.get_by_label("Between two times").click()
    page.get_by_label("From", exact=True).fill("2026-01-06 01:30")
    page.get_by_label("To", exact=True).fill("2026-01-06 02:36:40")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("from=2026-01-05T20:00:00Z"))

    page.locator(".tg-plot").first.hover()
    expect(page.locator(".tg-readout")).to_have_text(
        re.compile(r"2026-01-06 02:03:\d\d\s/m.volts\sr1: (199|200)\d\s/air.temp\stemp: 7\sHot\s*")
    )
    assert page.locator(".tg-plot canvas").first.evaluate(PAINTED) > 300
    assert len(page.locator("tg-chart").evaluate(POINTS)) < 2000

    drag(page, ".tg-plot", 0.5, 0.55)
    start, end = period_of(page)
    assert (start, end) == pytest.approx((2000, 2200), abs=10)
    assert len(page.locator("tg-chart").evaluate(POINTS)) == pytest.approx(
        end - start, abs=2
    )  # every reading
    drag(page, ".tg-time-axis", 0.75, 0.25)
    assert period_of(page) == pytest.approx([start + 100, end + 100], abs=5)
    panned = page.url
    page.keyboard.down("Control")
    page.mouse.wheel(0, 100)
    page.keyboard.up("Control")
    expect(page).not_to_have_url(panned)
    assert period_of(page)[1] - period_of(page)[0] > 250

    form = page.context.new_page()
    form.context.new_cdp_session(form).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    form.goto(f"{live_server.url}/admin/notifications/mute/add/?device=r1")
    page.get_by_label("Time zone").focus()
    page.get_by_label("Time zone").select_option("UTC")
    expect(page.locator(".tg-caption")).to_have_text(re.compile(r"2026-01-05 20:3.* UTC"))
    form.fill("[name=until_0]", "2040-01-06")
    form.fill("[name=until_1]", "01:30")
    form.click("[name=_save]")
    expect(form.locator("#result_list")).to_contain_text("2040-01-05 20:00:00")

    page.goto(f"{live_server.url}/admin/")
    expect(page.locator("tg-bars canvas")).to_have_count(2)
    assert page.locator("tg-bars canvas").first.evaluate(PAINTED) > 20


def test_a_board_on_a_wall_keeps_itself_current_over_tiles(admin_page, live_server, send, tiles):
    expect.set_options(timeout=30_000)
    page, now = admin_page, int(time.time())
    drive = partial(dict, device="r1", lon=10, volts=12)
    send("/m", *(drive(ts=now - 100 + n, lat=60 + n / 1e4) for n in range(100)))
    # Numbers that an axis could choke on.
    odd = {"a": [5, 5], "b": [1e-320, 0], "c": [1e299, -1e299], "d": [2**62, 2**62 + 1], "e": [1e-9, 2e-9]}
    send("/odd", *({name: values[n] for name, values in odd.items()} for n in range(2)))
    board = BoardFactory(period="5m", charts=["/m.volts", *(f"/odd.{name}" for name in odd)])
    page.clock.install()
    page.goto(live_server.url + board.get_absolute_url())
    expect(page.locator(".tg-plot canvas")).to_have_count(6)
    assert all(canvas.evaluate(PAINTED) > 5 for canvas in page.locator(".tg-plot canvas").all())
    assert page.locator(".tg-map img").evaluate_all(
        "tiles => tiles.length > 1 && tiles.every(tile => tile.naturalWidth)"
    )
    assert all(
        re.fullmatch(r"/1\d/\d+/\d+\.png", path) and site == f"{live_server.url}/"
        for path, site in tiles.asked
    )

    page.get_by_role("button", name="Full screen").click()
    expect(page.get_by_role("link", name="Triggers")).to_be_hidden()
    page.reload()
    expect(page.get_by_role("button", name="Leave full screen")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
    plot = page.locator(".tg-plot").first
    plot.hover(position={"x": plot.bounding_box()["width"] * 0.8, "y": 20})
    expect(page.locator(".tg-cursor")).to_have_count(2)
    expect(page.locator(".tg-then")).to_be_visible()

    # The pointer was left on a chart.
    factories.EventFactory(device="r1", is_open=True, event_type__name="Stuck")
    Board.objects.update(charts=["/m.volts"])
    page.clock.run_for(30_000)
    expect(page.locator("#open-events")).to_contain_text("Stuck")
    expect(page.locator(".tg-event")).to_have_count(1)
    expect(page.locator(".tg-plot canvas")).to_have_count(1)
