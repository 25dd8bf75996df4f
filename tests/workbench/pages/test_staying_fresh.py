"""Pages that follow the running system with no reload, in a browser."""

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from data_collection.factories import factories
from data_collection.models import Event, Trigger
from gateways.mqtt.models import Broker
from tests.cacher.test_live import make_trigger

pytestmark = pytest.mark.long
expect.set_options(timeout=30_000)


def test_an_events_page_follows_it_and_keeps_what_is_typed(admin_page, live_server):
    event = factories.EventFactory(is_open=True)
    admin_page.goto(f"{live_server.url}/admin/events/{event.pk}/")
    admin_page.fill("#note", "half a thought")
    Event.objects.acknowledge("ann")
    Event.objects.update(is_open=False, end_datetime=timezone.now())
    expect(admin_page.locator("#event")).to_contain_text("Lasted")
    expect(admin_page.locator("#acknowledged")).to_contain_text("by ann")
    expect(admin_page.get_by_role("button", name="Acknowledge")).to_have_count(0)
    expect(admin_page.locator("#note")).to_have_value("half a thought")


def test_the_editor_follows_its_triggers_count_and_errors(admin_page, live_server):
    admin_page.goto(f"{live_server.url}/admin/data_collection/trigger/{make_trigger().pk}/change/")
    admin_page.fill("[name=condition]", "t > 9")
    Trigger.objects.update(fired_count=2, error_count=1, last_error="Too hot to count.")
    expect(admin_page.locator(".editor-status")).to_contain_text("Fired 2 times")
    expect(admin_page.get_by_text("Too hot to count.")).to_be_visible()
    expect(admin_page.locator("[name=condition]")).to_have_value("t > 9")


def test_a_form_and_a_list_follow_their_states(admin_page, live_server):
    broker = Broker.objects.create(name="b", address="mqtt://localhost")
    listing = admin_page.context.new_page()
    listing.goto(f"{live_server.url}/admin/mqtt/broker/")
    admin_page.goto(f"{live_server.url}/admin/mqtt/broker/{broker.pk}/change/")
    admin_page.fill("#id_username", "typed")
    Broker.objects.create(name="a row above it", address="mqtt://127.0.0.1")
    Broker.objects.filter(pk=broker.pk).update(is_active=False)
    expect(admin_page.locator(".readonly").first).to_have_text("off")
    expect(listing.locator("td.field-state")).to_have_text(["off"])
    expect(admin_page.locator("#id_username")).to_have_value("typed")


def test_the_list_of_events_keeps_its_filters_and_follows_acknowledgements(admin_page, live_server):
    critical = factories.EventTypeFactory(level="critical")
    for device in ("r1", "r2"):
        factories.EventFactory(device=device, event_type=critical)
        factories.EventFactory(device=device)
    admin_page.goto(f"{live_server.url}/admin/data_collection/event/")
    rows, filters = admin_page.locator("#result_list td.field-remarks"), admin_page.locator("#filter-form")
    for device, control in [("r1", "Critical"), ("r2", "Apply Filters")]:
        admin_page.get_by_text("Filters filter_list").click()
        filters.locator("[name=device]").fill(device)
        filters.get_by_text(control).click()
        expect(admin_page.locator("#result_list td.field-its_device")).to_have_text([device])
    with admin_page.expect_response(
        lambda answer: "/live/" not in answer.url and answer.request.resource_type == "fetch"
    ):
        admin_page.get_by_role("button", name="Follow live").click()
    Event.objects.acknowledge("ann")
    expect(rows).to_have_text(["acknowledged"])
    admin_page.get_by_role("button", name="Follow live").click()
