import re
import subprocess

import pytest
from playwright.sync_api import expect

PASSWORD = "only for this test"


@pytest.mark.long
def test_from_an_empty_system_to_an_acknowledged_event(page, system):
    system.environment["TIDEGATE_ADMIN_PASSWORD"] = PASSWORD
    system.up()
    expect.set_options(timeout=30_000)

    def send(volts):
        system.http.post(
            "/api/publish/robot/status", json={"robot": "r1", "volts": volts, "mode": "drive"}
        ).raise_for_status()

    page.goto(system.url)
    page.fill("#id_username", "admin")
    page.fill("#id_password", PASSWORD)
    page.keyboard.press("Enter")
    command = f"TIDEGATE_TOKEN={system.token}\n" + page.inner_text(".tg-copy pre")
    subprocess.run(
        command.replace("curl", "curl --fail --noproxy '*'"), shell=True, check=True, capture_output=True
    )

    page.locator("#rates").get_by_role("link", name="/robot/status").click()
    expect(page.locator("#fields")).to_contain_text("12.4")
    send(12.25)
    expect(page.locator("#tail li").first).to_contain_text("12.25")
    page.get_by_role("link", name="1h", exact=True).click()
    expect(page.locator(".tg-period[aria-current]")).to_have_text("1h")
    plot = page.locator(".tg-plot")
    plot.drag_to(plot, source_position={"x": 50, "y": 50}, target_position={"x": 300, "y": 50})
    expect(page).to_have_url(re.compile(r"from=.*to="))
    expect(page.locator("#chart")).to_contain_text("No values in this time.")
    page.reload()
    page.select_option("[name=field]", "mode")
    expect(page).to_have_url(re.compile(r"field=mode.*from="))

    variable = system.http.post(
        "/api/condition_variables/", json={"variable": "v : /robot/status.volts"}
    ).json()
    trigger = {"key": "flat", "condition": "v < 11", "fire": "once", "condition_variables": [variable["url"]]}
    system.http.post("/api/triggers/", json=trigger).raise_for_status()
    for volts in (10, 12):
        send(volts)
    page.goto(f"{system.url}/admin/data_collection/event/")
    page.get_by_role("button", name="Follow live").click()
    rows = page.locator("#result_list input.action-select")
    expect(rows).to_have_count(1)
    send(10)
    expect(rows).to_have_count(2)
    page.locator("#result_list .action-toggle").check()
    expect(rows.last).to_be_checked()

    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("device/?name=r1", "topic/?name=/robot/status", "devices/", ""):
        page.goto(f"{system.url}/admin/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#open-events")).to_contain_text("✓ admin")
    send(12)
    expect(page.locator("#open-events")).to_contain_text("No event is open.")

    assert page.problems == []
    system.kill_all()
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    page.goto("about:blank")
    page.problems.clear()
