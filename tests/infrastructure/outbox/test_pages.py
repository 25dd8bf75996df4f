import pytest

from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import enqueue

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def failed(db):
    details = {"kind": "webhook", "state": "failed", "last_error": MARKUP, "device": MARKUP, "event_id": 7}
    enqueue(
        Delivery(destination=f"http://localhost/{name}", payload={"a": MARKUP}, **details) for name in "abc"
    )
    return list(Delivery.objects.order_by("id"))


def pending():
    return sorted(row.destination[-1] for row in Delivery.objects.filter(state="pending"))


def test_the_api_lists_failed_deliveries_and_sends_them_again(api, failed):
    listed = api.get("/api/deliveries/?state=failed&event=7").json()["results"]
    assert [(row["payload"], row["last_error"]) for row in listed] == [({"a": MARKUP}, MARKUP)] * 3
    assert api.post(f"{listed[0]['url']}resend/").json() == {"queued": 1}
    assert api.post("/api/deliveries/resend_failed/?destination=http://localhost/a").json() == {"queued": 1}
    assert pending() == ["a", "c"]


def test_nobody_can_make_up_or_redirect_a_delivery(api, admin_client, failed):
    assert api.post("/api/deliveries/", {}).status_code == 405
    assert api.patch(f"/api/deliveries/{failed[0].id}/", {}).status_code == 405
    assert admin_client.post(f"/admin/outbox/delivery/{failed[0].id}/change/").status_code == 403


@pytest.mark.parametrize(("role", "expected"), [("viewer", []), ("operator", ["a"])])
def test_sending_again_in_the_admin_takes_an_operator(client, user_with, failed, role, expected):
    client.force_login(user_with(role))
    client.post(
        "/admin/outbox/delivery/", {"action": "send_selected_again", "_selected_action": failed[0].id}
    )
    assert pending() == expected


@pytest.mark.long
def test_a_deliverys_page_shows_markup_as_text_and_sends_it_again(admin_page, live_server, failed):
    admin_page.goto(f"{live_server.url}/admin/outbox/delivery/?state__exact=failed")
    assert admin_page.inner_text("#result_list").count(MARKUP) == 6
    admin_page.click("text=http://localhost/b")
    assert MARKUP in admin_page.inner_text("pre")
    admin_page.click("button:has-text('Send again')")
    admin_page.wait_for_selector("text=1 delivery will be sent again")
    assert pending() == ["b"]
