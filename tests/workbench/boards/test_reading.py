import pytest

from telemetry.history import columns
from tests.workbench.boards.test_boards import lines
from workbench.boards.factories import BoardFactory

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(("devices", "scans"), [(3, 1), (10, 3)])
def test_a_boards_charts_share_their_reading_of_history(send, admin_client, monkeypatch, devices, scans):
    """With too many devices, one scan finds who sent what, and one follows for each set of those."""
    fields = dict(zip("abcde", range(5), strict=True))
    send("/m", *({"device": f"r{number}", **fields} for number in range(devices - 1)))
    send("/m", {"device": "z", "f": 9})
    BoardFactory(name="b", charts=[f"/m.{name}" for name in "abcdef"], map=False)
    made, scan = [], columns.Scan
    monkeypatch.setattr(columns, "Scan", lambda *given: made.append(given) or scan(*given))

    page = admin_client.get("/admin/board/?name=b")

    drawn = [f"r{number}" for number in range(min(devices - 1, 8))]
    assert lines(page) == [*({name: [value] for name in drawn} for value in range(5)), {"z": [9]}]
    assert len(made) == scans
