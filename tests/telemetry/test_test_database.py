from pathlib import Path

import pytest
from django.db import connection

from infrastructure.errors import InputError
from telemetry.bus.intake import publish


def test_a_users_test_cannot_publish_to_their_real_data_folder(db, home, monkeypatch):
    if connection.vendor != "sqlite":
        pytest.skip("only a data folder tells a test's database from the real one")
    Path(home, "tidegate.sqlite3").touch()
    monkeypatch.setitem(connection.settings_dict, "NAME", home / "test.sqlite3")
    with pytest.raises(InputError, match=r"settings\.TIDEGATE_HOME = tmp_path"):
        publish("/a", {"v": 1})
    assert not (home / "log.sqlite3").exists()
