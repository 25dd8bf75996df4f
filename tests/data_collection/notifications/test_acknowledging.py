"""The page that a message links to, and what pages say of notifications."""

import re

import pytest
from playwright.sync_api import expect

from data_collection.models import Event
from telemetry.models import Device
from tests.data_collection.notifications.test_delivery import drain, fire, opened
from tests.data_collection.notifications.test_recipients import mail, running  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*(AUTH|login_data)")


@pytest.fixture
def link(notify, receiver):
    """Of the message about two pumps in the north."""
    for name, site in {"p1": "north", "p2": "north", "p3": "north", "s1": "south"}.items():
        Device.objects.create(name=name, attributes={"site": site})
    notify(group_by="site", group_for="0s")
    fire(opened("p1"), opened("p2"), opened("s1"))
    drain()
    return re.search(r"/admin/\S+", receiver.posts[0].json["message"])[0]


def acknowledged():
    return sorted(Event.objects.exclude(acknowledged_at=None).values_list("device", flat=True))


def test_it_needs_a_login_a_role_and_a_tap(link, client, user_with):
    assert client.post(link).url.startswith("/admin/login/?next=")
    client.force_login(user_with("viewer"))
    assert "Your role may not" in client.get(link).text
    assert client.post(link).status_code == 403
    client.force_login(user_with("operator"))
    assert "Only this one" in client.get(link).text
    assert acknowledged() == []
    assert "Acknowledged by" in client.post(link, follow=True).text
    assert acknowledged() == ["p1"]


def test_one_tap_takes_the_group_as_it_was_shown(link, admin_client):
    through = re.search(r'name="through" value="(\d+)">Acknowledge all 2<', admin_client.get(link).text)[1]
    fire(opened("p3"))
    admin_client.post(link, {"through": through})
    assert acknowledged() == ["p1", "p2"]


def test_a_failing_notification_says_so_wherever_it_is_shown(notify, receiver, admin_client, api):
    row, receiver.answer = notify(), lambda post: 503
    fire(event := opened())
    drain()
    own = f"/admin/notifications/notification/{row.pk}/change/"
    for page in (own, f"/admin/events/{event.id}/"):
        assert "it answered HTTP 503" in admin_client.get(page).text
    assert "Waiting to be told that it fired" in admin_client.get(f"/admin/events/{event.id}/").text
    assert "failing" in admin_client.get("/admin/notifications/notification/").text
    assert "HTTP 503" in api.get(f"/api/notifications/{row.pk}/").json()["problem"]
    listed = re.search(r'href="([^"]*lane=[^"]*)">1 waiting', admin_client.get(own).text)[1]
    assert "Night shift" in admin_client.get(listed).text

    receiver.answer = lambda post: 200
    drain(later=True)
    assert "Failing" not in admin_client.get(own).text


def test_a_groups_name_stays_text_in_a_mails_subject(db, notify, mail):  # noqa: F811
    for name in "ab":
        Device.objects.create(name=name, attributes={"site": "north\r\nBcc: eve@example.org {device}"})
    notify(service_url=mail.url("to=ann@x"), group_by="site", group_for="0s")
    fire(opened("a"), opened("b"))
    drain()
    assert mail.subjects == {"ann": ["north Bcc: eve@example.org {device}: 2 devices Hot"]}


@pytest.mark.long
def test_from_the_message_to_the_events_page_on_a_phone(live_server, page, link, django_user_model):
    django_user_model.objects.create_superuser("ann", password="right horse")
    page.set_viewport_size({"width": 390, "height": 760})
    page.goto(live_server.url + link)
    page.fill("[name=username]", "ann")
    page.fill("[name=password]", "right horse")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Acknowledge all 2").click()
    expect(page.get_by_role("status")).to_contain_text("Acknowledged by ann")
    assert acknowledged() == ["p1", "p2"]
    page.get_by_role("link", name="The event's page").click()
    expect(page.locator("#who-was-told")).to_contain_text("Told that it fired")


@pytest.mark.long
def test_who_was_told_appears_with_no_reload(live_server, admin_page, notify):
    fire(opened("p1"))
    admin_page.goto(f"{live_server.url}/admin/events/{Event.objects.get().pk}/")
    expect(heading := admin_page.get_by_role("heading", name="Who was told")).to_have_count(0)
    notify()
    expect(heading).to_be_visible(timeout=30_000)
