import sqlite3
import subprocess
from contextlib import closing

import pytest
from django.db import connection
from django.utils import timezone

from cacher.live import Cacher, loop
from infrastructure import checkpoints
from infrastructure.worker.runner import declared_jobs
from telemetry.bus.intake import publish
from telemetry.models import RejectedMessage

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite needs them"),
]


def is_in_the_main_file(text):
    # In another process, since closing the file here would drop this one's locks on it.
    return subprocess.run(["grep", "-qF", text, connection.settings_dict["NAME"]]).returncode == 0


def test_no_commit_starts_a_checkpoint_and_the_worker_makes_them(tmp_path):
    RejectedMessage.objects.create(topic="/a", received=timezone.now(), payload=str(tmp_path) + "x" * 2**23)
    assert not is_in_the_main_file(str(tmp_path))
    [job] = [job for job in declared_jobs() if job.run is checkpoints.checkpoint]
    job.run()
    assert is_in_the_main_file(str(tmp_path))


def test_nobody_can_write_during_one():
    outcomes = []

    def try_to_write(execute, *arguments):
        with closing(sqlite3.connect(connection.settings_dict["NAME"], 0)) as other:
            with pytest.raises(sqlite3.OperationalError) as refusal:
                other.execute("BEGIN IMMEDIATE")
            outcomes.append(str(refusal.value))
        return execute(*arguments)

    with connection.execute_wrapper(try_to_write):
        checkpoints.checkpoint()
    assert outcomes == ["database is locked"]


def test_a_cacher_makes_its_own(monkeypatch, tmp_path):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 0)
    with closing(Cacher()) as cacher:
        cacher.start()
        publish("/m", {"text": str(tmp_path)})
        cacher.step()
        assert is_in_the_main_file(str(tmp_path))
