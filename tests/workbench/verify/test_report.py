import json
import re
from pathlib import Path

import pytest

from tests.workbench.verify.samples import ROOT, START, rules, table

MARKUP = "<img src=x onerror=alert(1)><!--<script>"


def plots(kind):
    data = re.search(r'id="plots">(.*?)</script>', Path("r.html").read_text(), re.DOTALL)[1]
    return [plot for plot in json.loads(data) if plot["kind"] == kind]


def test_a_spike_survives_in_the_whole_run_and_has_a_close_chart(verify):
    values = [20 + second % 7 for second in range(60_000)]
    values[55_001] = 95
    verify(rules(), "a.csv", "--report", "r.html", a_csv=table(*values))
    whole, close = plots("line")
    assert len(whole["values"]) < 600 and (min(whole["values"]), whole["limit"]) == (20, 90)
    for line in (whole, close):
        assert line["seconds"][line["values"].index(95)] == 55_001
    assert close["start"] < 55_001 < close["end"] < close["start"] + 2_000
    assert plots("timeline")[0]["lanes"] == [
        {"name": "hot", "events": 1, "tone": "fail", "spans": [[55_001, 55_002, None]]}
    ]


def test_a_chart_has_one_device_and_shows_a_gap(verify):
    seconds = [*range(50), *range(150, 200)]
    rows = [f"{START + at},{robot},{value}\n" for at in seconds for robot, value in (("r1", 20), ("r2", 80))]
    verify(rules(), "a.csv", "--report", "r.html", a_csv="time,robot,temp\n" + "".join(rows))
    (line,) = plots("line")
    assert (line["device"], line["values"]) == ("r2", [80] * 50 + [None] + [80] * 50)


def test_a_trigger_that_compares_no_numbers_has_its_variables_drawn(verify):
    verify(rules(condition='t == "bad"'), "a.csv", "--report", "r.html", a_csv=table("ok", "bad", "ok"))
    line = plots("line")[0]
    assert (line["states"], line["values"]) == (["ok", "bad"], [0, 1, 0])


def test_a_track_is_in_metres_from_its_start(verify, shared):
    import gpxpy

    log = shared / "data/logs/car.gpx"
    verify(ROOT / "examples/requirements/gpx_drive.yaml", log, "--report", "r.html")
    points = [point for point, *_ in gpxpy.parse(log.read_text()).walk()]
    (track,) = plots("track")
    drawn = [abs(complex(*place)) for place in zip(track["across"], track["up"], strict=True)]
    assert drawn == pytest.approx([points[0].distance_2d(point) for point in points], rel=0.005, abs=0.01)


def test_it_draws_offline_on_a_screen_a_phone_and_paper_and_text_stays_text(verify, page):
    text = rules(name=f"'{MARKUP}'", condition="t != '</script>'").replace(
        "at_most: 0", "at_most: 0, description: '<i>'"
    )
    log = f"time,robot,temp\n{START},{MARKUP},</script>{MARKUP}\n{START + 1},<b>,x\n"
    flights = sorted(ROOT.glob("docs/tutorial/flights/*.ulg"))
    logs = [f"{MARKUP}.csv", f"{MARKUP}.ulg", ROOT / "examples/requirements/px4_flight.yaml", *flights]
    verify(
        text, *logs, "--report", "r.html", "--title", MARKUP, **{f"{MARKUP}_csv": log, f"{MARKUP}_ulg": "x"}
    )
    page.goto(Path("r.html").resolve().as_uri())
    assert page.locator("h1").inner_text() == page.title() == MARKUP
    assert page.locator("img, .list i").count() == 0 and page.locator("script").count() == 2
    assert f"</script>{MARKUP}" in page.locator("#run-1 .events").inner_text()
    assert len(plots("track")) == 3 and plots("peaks")
    all_fit = """() => document.documentElement.scrollWidth <= innerWidth
        && [...document.querySelectorAll("[data-plot]")]
        .every((plot) => Math.abs(plot.querySelector("canvas")?.clientWidth - plot.clientWidth) < 2)"""
    assert page.evaluate(all_fit)
    page.locator("#run-4 .figures .u-over").nth(2).hover()
    assert re.fullmatch(r"[\d.]+ at [\d.]+s", page.locator(".readout:visible").inner_text())
    page.set_viewport_size({"width": 360, "height": 20_000})
    page.wait_for_function(all_fit)
    page.set_viewport_size({"width": 688, "height": 1_000})  # A4, within its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate(all_fit) and page.locator(".matrix thead").last.is_visible()
