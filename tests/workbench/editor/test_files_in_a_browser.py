import pytest
from playwright.sync_api import expect

from tests.workbench.editor.forms import ADD
from tests.workbench.editor.test_in_a_browser import PATIENCE
from tests.workbench.editor.test_preview import trucks


@pytest.mark.long
def test_the_boxes_settle_how_a_file_is_read(admin_page, live_server):
    expect.set_options(timeout=PATIENCE)
    page, outcome = admin_page, admin_page.locator("#preview-outcome")
    page.goto(f"{live_server.url}{ADD}?topic=/m&field=volts")
    page.fill("#id_condition", "volts < 11")
    page.fill("#id_hold", "30s")
    page.select_option("[name=source]", "file")
    content = trucks(lambda n, minute: 12.5).decode().encode("utf-16")
    page.set_input_files("[name=file]", {"name": "log.csv", "mimeType": "text/csv", "buffer": content})
    expect(outcome).to_contain_text("or give the encoding")
    page.get_by_label("Encoding").fill("utf-16")
    page.keyboard.press("Tab")
    expect(outcome).to_contain_text('Give the device field "truck"')
    page.get_by_label("Device field").fill("truck")
    page.keyboard.press("Tab")
    expect(outcome).to_contain_text("Would have fired 3 times")
    expect(outcome).to_contain_text('the device is "truck", and the time is "logged"')
