import pytest
from playwright.sync_api import expect

from data_collection.factories.factories import BrokerFactory, ScheduleFactory
from data_collection.models import Trigger
from tests.workbench.editor.forms import ADD, FORM, change_url, form_of

DATA = {
    "data-destination_url": ["https://example.org/{device}"],
    "data-when": ["end"],
    "data-method": ["PUT"],
}


def test_they_are_saved_and_an_untouched_form_keeps_them(admin_client):
    admin_client.post(ADD, FORM | DATA | {"levels": "Critical: volts < 9\r\nwarning: volts < 10"})
    trigger = Trigger.objects.get()
    admin_client.post(change_url(trigger), form_of(trigger))
    trigger.refresh_from_db()
    [data] = trigger.requested_dataset.all()
    assert trigger.levels == {"critical": "volts < 9", "warning": "volts < 10"}
    assert (data.when, data.method, trigger.version) == ("end", "PUT", 1)


@pytest.mark.parametrize(
    ("typed", "place"),
    [
        ({"levels": "volts < 9"}, "levels"),
        ({"levels": "critical: vlots < 9"}, "levels"),
        ({"condition": 'during("office")'}, "condition"),
        (DATA | {"fire": "every"}, "data-0-when"),
    ],
)
def test_a_mistake_is_shown_at_its_input(admin_client, typed, place):
    assert list(admin_client.post(ADD, FORM | typed).context["errors"]) == [place]


@pytest.mark.long
def test_in_a_browser(admin_page, live_server):
    page = admin_page
    BrokerFactory(name="Depot"), ScheduleFactory(name="office")
    page.goto(live_server.url + ADD)
    page.fill("[name=variable-name]", "flow")
    page.fill("[name=variable-source]", "/pump.flow")
    typed = {"condition": 'flow < 5 and during("office")', "levels": "critical: flow < 1", "key": "dry"}
    for name, text in typed.items():
        page.fill(f"#id_{name}", text)
    page.get_by_role("button", name="Add requested data").click()
    page.fill("[name=data-destination_url]", "mqtt://Depot/cmd/{device}")
    page.select_option("[name=data-when]", "end")
    expect(page.locator("#rule-in-words")).to_contain_text("Rises to critical when flow < 1")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".editor-status")).to_contain_text("Version 1")
    assert Trigger.objects.get().requested_dataset.get().when == "end"
