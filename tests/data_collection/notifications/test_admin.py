import pytest
from playwright.sync_api import expect

from data_collection.notifications.models import Mute, Notification

LIST = "/admin/notifications/notification/"


@pytest.mark.parametrize("role", ["viewer", "editor"])
def test_no_page_gives_the_url_away(client, user_with, notify, role):
    notification = notify()
    client.force_login(user_with(role))
    for page in (LIST, f"{LIST}{notification.pk}/change/"):
        text = client.get(page).text
        assert "Night shift" in text
        assert "hunter2" not in text
    assert client.get(LIST, {"service_url__contains": "hunter"}).status_code == 400


@pytest.mark.long
def test_a_notification_is_made_and_tested_and_a_device_muted_in_the_browser(
    admin_page, live_server, receiver
):
    page, url = admin_page, f"json://127.0.0.1:{receiver.port}/hunter2"
    page.goto(f"{live_server.url}{LIST}add/")
    page.fill("[name=name]", "Night <b>shift</b>")
    page.fill("[name=new_service_url]", "slak://hunter2")
    page.click("[name=_continue]")
    expect(page.get_by_text('Did you mean "slack"?')).to_be_visible(timeout=30_000)
    assert "hunter2" not in page.content()

    page.fill("[name=new_service_url]", url)
    page.fill("[name=where]", "site: north")
    page.get_by_role("button", name="Save and send a test").click()
    expect(page.get_by_text('The test of "Night <b>shift</b>" was sent.')).to_be_visible(timeout=30_000)
    expect(page.get_by_text("No device has site:north")).to_be_visible()
    page.goto(f"{live_server.url}{LIST}{Notification.objects.get().pk}/change/")
    page.fill("[name=title]", "Hello {device}")
    page.get_by_role("button", name="Save and send a test").click()
    expect(page.get_by_text('The test of "Night <b>shift</b>" was sent.')).to_be_visible(timeout=30_000)
    assert receiver.posts[1].json["title"] == "Hello test-device"
    assert Notification.objects.get().service_url == url

    page.goto(f"{live_server.url}/admin/notifications/mute/add/?device=r7")
    page.click("[name=_save]")
    expect(page.get_by_role("link", name="every trigger on r7").first).to_be_visible(timeout=30_000)
    assert Mute.objects.get().device == "r7"
