import pytest

from data_collection.admin.events import merged_note
from data_collection.factories.factories import EventFactory, TriggerFactory
from data_collection.models import Event
from infrastructure.times import parse_time, to_datetime
from tests.support.forms import form_on


@pytest.mark.parametrize(
    ("shown", "theirs", "mine", "kept"),
    [
        ("Seen.", "Seen.\nFuse.", "Seen.\r\nCable.", "Seen.\nFuse.\n\nCable."),
        ("Seen.", "Seen. Fuse.", "Cable.\nSeen.", "Cable.\n\nSeen. Fuse."),
        ("Sen.", "Sen.\nFuse.", "Seen.", "Seen.\n\nFuse."),
        ("a\nb", "a\nc", "a\nd", "a\nc\n\nd"),
        ("", "Fuse.", "Cable.", "Fuse.\n\nCable."),
        ("Seen.", "Seen.\nFuse.\n\nCable.", "Seen.\nCable.", "Seen.\nFuse.\n\nCable."),
    ],
)
def test_what_each_wrote_stands_once(shown, theirs, mine, kept):
    assert merged_note(theirs, shown, mine) == kept


def test_two_notes_are_no_clash(admin_client):
    url = f"/admin/data_collection/event/{EventFactory(note='Seen.').pk}/change/"
    opened = form_on(admin_client.get(url))
    for added in ("Fuse.", "Cable."):
        assert admin_client.post(url, opened | {"note": f"Seen.\n{added}"}).status_code == 302
    assert Event.objects.get().note == "Seen.\nFuse.\n\nCable."


def test_a_note_on_a_deleted_event_comes_back_in_a_form_that_adds_it_anew(client, user_with):
    client.force_login(user_with("operator"))
    client.cookies["tidegate_zone"] = "Asia/Kolkata"
    times = {
        f"{name}_datetime": to_datetime(parse_time(f"2026-01-05T20:00:0{second}Z"))
        for second, name in enumerate(["start", "fired", "end"])
    }
    event = EventFactory(trigger=TriggerFactory(), device="r1", note="Seen.", **times)
    url = f"/admin/events/{event.pk}/"
    opened = form_on(client.get(url))
    Event.objects.all().delete()

    typed = {"note": "Seen.\r\n<b>Fuse.", "acknowledge": ""}
    kept = client.post(f"{url}follow-up/", opened | typed, follow=True)
    assert "This event was deleted while you were editing" in kept.text and "<b>Fuse" not in kept.text
    assert not Event.objects.exists()
    assert client.post(kept.request["PATH_INFO"], form_on(kept)).status_code == 302
    assert Event.objects.values("event_type", "device", "note", *times).get() == {
        "event_type": event.event_type_id,
        "device": "r1",
        "note": "Seen.\n<b>Fuse.",
        **times,
    }


def test_acknowledging_a_deleted_event_says_so(admin_client):
    page = admin_client.post(
        "/admin/events/7/follow-up/", {"acknowledge": "", "next": "/admin/"}, follow=True
    )
    assert "Event 7 was deleted meanwhile." in page.text
