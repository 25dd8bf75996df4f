import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from infrastructure.outbox.models import Lane

RELEASE = Path(__file__).parents[2] / "releases" / "0.1.0" / "home"


@pytest.mark.long
def test_what_the_first_release_owed_is_hidden_and_in_the_lanes_that_new_deliveries_join(system):
    shutil.copytree(RELEASE, system.home)
    system.run("migrate")
    with closing(sqlite3.connect(system.home / "tidegate.sqlite3")) as database:
        rows = database.execute(
            "SELECT owed.kind, address, lane, owed.destination, outbox_lane.destination "
            "FROM outbox_delivery AS owed JOIN outbox_lane ON outbox_lane.id = lane ORDER BY owed.kind"
        ).fetchall()
    notice, hook = rows
    assert (notice[1], hook[1]) == ("notification 1", "http://receiver.invalid/hook")
    assert hook[3:] == ("http://receiver.invalid/<hidden>",) * 2
    assert all(lane == Lane.id_for(kind, address) for kind, address, lane, *_ in rows)
