import pytest

from data_collection.factories import factories
from data_collection.models import Event


@pytest.mark.parametrize(("role", "status"), [("viewer", 403), ("operator", 302), ("editor", 302)])
def test_acknowledging_and_noting_need_an_operator(client, user_with, role, status):
    client.force_login(user_with(role))
    url = f"/admin/events/{factories.EventFactory(is_open=True).pk}/follow-up/"
    assert client.post(url, {"acknowledge": "", "note": "Looked.\r\nFine."}).status_code == status
    expected = ("", "", True) if role == "viewer" else (role, "Looked.\nFine.", True)
    assert Event.objects.values_list("acknowledged_by", "note", "is_open").get() == expected


def test_acknowledging_keeps_the_note_and_returns_only_to_a_page_of_ours(admin_client):
    event = factories.EventFactory(note="Kept.")
    url = f"/admin/events/{event.pk}/follow-up/"
    assert admin_client.get(url).status_code == 405
    for asked, given in [
        ("/admin/?last=1h", "/admin/?last=1h"),
        ("//example.org/", f"/admin/events/{event.pk}/"),
    ]:
        assert admin_client.post(url, {"acknowledge": "", "next": asked})["Location"] == given
    admin_client.post(url, {"note": "a\0b"})
    assert Event.objects.get().note == "Kept."


def test_an_operator_enters_an_event_by_hand_but_is_offered_no_new_trigger(client, user_with, send):
    client.force_login(user_with("operator"))
    form = {"event_type": factories.EventTypeFactory().pk, "device": "r1", "note": "Hit a cone."}
    assert client.post("/admin/data_collection/event/add/", form).status_code == 302
    assert Event.objects.get().note == "Hit a cone."
    send("/m", {"device": "r1", "t": 1})
    assert "/trigger/add/" not in client.get("/admin/device/?name=r1").text


def test_a_login_with_no_role_sees_no_data(client, django_user_model, send):
    send("/m", {"device": "hush", "t": 1})
    factories.EventFactory(device="hush", is_open=True)
    client.force_login(django_user_model.objects.create_user("nobody", is_staff=True))
    for page in (
        "topic/?name=/m",
        "device/?name=hush",
        "devices/",
        "system/",
        "output/stream/1/",
        "output/generator/1/",
    ):
        assert client.get(f"/admin/{page}").status_code == 403
    assert "hush" not in client.get("/admin/").text + client.get("/admin/?part=overview").text


@pytest.mark.parametrize(
    ("page", "action"),
    [("events/{}/", "follow-up/"), ("data_collection/event/{}/change/", "")],
)
@pytest.mark.parametrize(("typed", "kept"), [("First.", "Theirs."), ("Mine.", "Theirs.\n\nMine.")])
def test_a_page_that_was_left_open_keeps_a_note_written_meanwhile(admin_client, page, action, typed, kept):
    event = factories.EventFactory(trigger=factories.TriggerFactory(), note="First.")
    url = f"/admin/{page.format(event.pk)}"
    assert 'name="initial-note" value="First."' in admin_client.get(url).text
    Event.objects.update(note="Theirs.")
    admin_client.post(url + action, {"initial-note": "First.", "note": typed, "acknowledge": ""})
    assert Event.objects.get().note == kept
    admin_client.post(url + action, {"initial-note": kept.replace("\n", "\r\n"), "note": "Both."})
    assert Event.objects.get().note == "Both."
