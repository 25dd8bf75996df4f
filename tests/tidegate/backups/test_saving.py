import sqlite3
import threading
from contextlib import closing
from zipfile import ZipFile

import pytest
from django.db import connection

from cacher.live import Cacher
from telemetry.bus.connection import get_bus
from telemetry.bus.intake import publish
from tidegate.backups import saving


@pytest.mark.skipif(connection.vendor != "sqlite", reason="reads the copy as a file")
def test_what_is_committed_and_trimmed_during_a_backup_is_not_in_it(transactional_db, monkeypatch, tmp_path):
    def work():
        publish("/m", {"n": 3})
        with closing(Cacher()) as cacher:
            cacher.start()
            cacher.step()
        connection.close()

    def copy_after_more_work(source, path):
        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
        assert get_bus().backlog() == 0
        copy_file(source, path)

    with closing(Cacher()) as cacher:
        cacher.start()
        publish("/m", {"n": 1})
        cacher.step()
    publish("/m", {"n": 2})
    copy_file = saving.copy_file
    monkeypatch.setattr(saving, "copy_file", copy_after_more_work)

    saving.back_up(tmp_path / "b.zip")

    with ZipFile(tmp_path / "b.zip") as archive:
        archive.extractall(tmp_path)
    with closing(sqlite3.connect(tmp_path / "tidegate.sqlite3")) as copy:
        copy.execute("ATTACH ? AS log", [str(tmp_path / "log.sqlite3")])
        assert copy.execute("SELECT messages FROM telemetry_topic").fetchall() == [(1,)]
        assert copy.execute("SELECT body FROM log.entries").fetchall() == [(b'{"n":2}',)]
