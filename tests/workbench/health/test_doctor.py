import pytest
from django.core.management import call_command

from infrastructure.errors import InputError
from tests.support.services import free_port
from tests.support.system import System


def test_a_working_system_has_no_fault(heartbeat, capsys):
    call_command("doctor")

    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    parts = ("database", "bus", "cacher", "worker", "mqtt", "disk", "clock", "devices", "events", "messages")
    assert lines == [["ok", part] for part in parts]


def test_a_misspelt_part_gets_a_suggestion():
    with pytest.raises(InputError, match='Did you mean "cacher"'):
        call_command("doctor", "cachr")


def test_it_makes_no_data_folder(system):
    done = system.run("doctor", check=False)

    assert done.returncode == 1
    assert "There is no data folder" in done.stdout
    assert not system.home.exists()


@pytest.mark.long
def test_each_service_that_is_away_gets_a_fix_and_no_password_is_shown(tmp_path):
    system = System(
        tmp_path,
        DATABASE_URL=f"postgres://user:hunter2@127.0.0.1:{free_port()}/tidegate",
        REDIS_URL=f"redis://:hunter2@127.0.0.1:{free_port()}/0",
        PULSAR_URL=f"pulsar://127.0.0.1:{free_port()}",
    )

    done = system.run("doctor", check=False)

    assert (done.returncode, done.stderr) == (1, "")
    assert all(fix in done.stdout for fix in ("Start PostgreSQL", "Start Redis", "Start the broker"))
    assert "hunter2" not in done.stdout
