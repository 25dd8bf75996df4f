import re

import pytest
from playwright.sync_api import expect

from data_collection.factories.factories import RequestedDataFactory
from data_collection.models import Trigger
from tests.support.services import wait_until
from tests.workbench.editor.forms import ADD

MARKUP = "<img src=x>"
PATIENCE = 30_000


@pytest.mark.long
def test_from_an_empty_system_to_why_another_moment_did_not_fire(system, page, shared):
    expect.set_options(timeout=PATIENCE)
    header, *rows = (shared / "data" / "occupancy.txt").read_text().splitlines(keepends=True)

    def publish(part, in_all):
        system.run("publish", "/office", "-", input="".join([header, *part]))
        wait_until(lambda: [t["messages"] for t in listed("topics")] == [in_all], "the messages")

    def listed(what):
        return system.http.get(f"/api/{what}/").json()["results"]

    system.environment["DJANGO_SUPERUSER_PASSWORD"] = "field test"
    system.run("createsuperuser", "--noinput", "--username", "ada", "--email", "ada@example.org")
    system.up()
    publish(rows[:1000], 1000)
    page.goto(f"{system.url}{ADD}")
    page.fill("[name=username]", "ada")
    page.fill("[name=password]", "field test")
    page.keyboard.press("Enter")

    page.get_by_role("combobox", name="Field").click()
    page.get_by_role("option", name="/office.CO2").click()
    expect(page.locator("#preview .tg-plot canvas")).to_be_attached()
    page.fill("#id_condition", "c02 > 1000")
    expect(page.get_by_text('Did you mean "co2"?')).to_be_visible()
    page.fill("#id_condition", "co2 > 1000")
    page.fill("#id_hold", "10m")
    expect(page.locator("#rule-in-words")).to_contain_text("has been true for 10 min")
    expect(page.locator(".editor-firings")).to_contain_text("2015-02-02 15:05:00")
    expect(page.locator("#preview .tg-shade.tg-bad")).to_have_count(1)
    page.fill("#id_key", "stuffy")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".editor-status")).to_contain_text(re.compile("Version 1, saved .* by ada"))

    publish(rows[1000:], len(rows))
    page.get_by_role("link", name=re.compile("^Fired")).click()
    page.locator("#result_list .field-what a").last.click()
    expect(page.locator(".tg-chart")).to_be_visible()
    expect(page.locator(".explain-parts")).to_contain_text(re.compile(r"true\s+co2 > 1000\s+co2 = 1\d{3}"))

    page.get_by_role("link", name="Why didn't it fire at another time?").click()
    page.get_by_label("When").fill("2015-02-03 08:00")
    page.get_by_role("button", name="Explain").click()
    expect(page.locator(".explain-answer")).to_contain_text("co2 > 1000 was false, with co2 = 5")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as a rule test").click()
    assert "1 passed" in system.run("test", download.value.path()).stdout


def test_rows_files_zoom_and_a_refused_save(past, admin_page, live_server):
    expect.set_options(timeout=PATIENCE)
    RequestedDataFactory(name="hook", destination_url="$EVENT$", payload={"v": "/m.volts"})
    for when, volts in enumerate([12, 10, 12, 12]):
        past.send(60 * when, device=MARKUP, volts=volts, **{MARKUP: MARKUP})
    page = admin_page
    page.goto(f"{live_server.url}{ADD}?topic=/m&field=volts")
    page.get_by_role("button", name="Add a variable").click()
    page.keyboard.type("img")
    expect(page.get_by_role("listbox")).to_contain_text(MARKUP)
    page.keyboard.press("Enter")
    page.fill("#id_condition", "volts < 11 and img_src_x != ''")
    expect(page.locator(".editor-firings")).to_contain_text(MARKUP)

    plot = page.locator(".tg-plot").bounding_box()
    page.mouse.move(plot["x"] + plot["width"] * 0.4, plot["y"] + 50)
    expect(page.locator(".tg-readout")).to_contain_text(f"volts: 10\nimg_src_x: {MARKUP}")
    page.mouse.down()
    page.mouse.move(plot["x"] + plot["width"] * 0.9, plot["y"] + 50)
    page.mouse.up()
    expect(page.locator(".tg-caption")).to_contain_text("10:01:1")
    assert page.locator("#content img").count() == 0

    page.get_by_label("Preview on").select_option("file")
    table = f"time,device,volts,{MARKUP}\n2026-03-01T00:00:00Z,r9,1,a\n"
    page.set_input_files("[name=file]", {"name": "a.csv", "mimeType": "text/csv", "buffer": table.encode()})
    expect(page.locator(".editor-firings")).to_contain_text("r9")

    page.get_by_label("Use stored requested data").select_option(label="hook")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Give it a key")).to_be_visible()
    page.fill("#id_key", "low")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("was added successfully")).to_be_visible()
    expect(page.get_by_text("the same as the saved rule")).to_be_visible()
    definition = Trigger.objects.get().definition()
    assert definition["variables"] == {"volts": "/m.volts", "img_src_x": f"/m.{MARKUP}"}
    assert [data["name"] for data in definition["requested_data"]] == ["hook"]
