import pytest

from data_collection.admin.events import merged_note
from data_collection.factories.factories import EventFactory
from data_collection.models import Event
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
