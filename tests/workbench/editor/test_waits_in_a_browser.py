import pytest
from playwright.sync_api import expect

from data_collection.models import Trigger
from tests.workbench.editor.forms import ADD


@pytest.mark.long
def test_a_wait_is_written_without_touching_fire(admin_page, live_server):
    page = admin_page
    page.goto(live_server.url + ADD)
    for place, (name, source) in enumerate({"sent": "/command.id", "answered": "/ack.id"}.items()):
        if place:
            page.get_by_role("button", name="Add a variable").click()
        page.locator("[name=variable-name]").nth(place).fill(name)
        page.locator("[name=variable-source]").nth(place).fill(source)
    page.fill("#id_condition", "sent is not None")
    page.get_by_text("expect and more").click()
    typed = {"expect": "answered is not None", "within": "5s", "match": "sent, answered", "key": "unanswered"}
    for name, text in typed.items():
        page.fill(f"#id_{name}", text)
    expect(page.locator("#rule-in-words")).to_contain_text("An answer counts only if its answered equals")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".editor-status")).to_contain_text("Version 1")
    assert Trigger.objects.get().match == ["sent", "answered"]
