import resource
import sqlite3
import stat
import subprocess
from contextlib import closing

from infrastructure.home import RESTORE_MARK, home_alone
from tests.support.services import wait_until


def refusal(system, *arguments):
    done = system.run(*arguments, check=False)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_backup_and_what_is_restored_from_it_are_private_and_have_the_key(filled, elsewhere, tmp_path):
    filled.run("backup", tmp_path / "b.zip")
    elsewhere.run("restore", tmp_path / "b.zip")

    made = [tmp_path / "b.zip", elsewhere.home, *elsewhere.home.iterdir()]
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in made} == {
        "home": 0o700,
        **dict.fromkeys(["b.zip", "tidegate.sqlite3", "log.sqlite3", "secret_key"], 0o600),
    }
    assert contents(elsewhere.home)["secret_key"] == contents(filled.home)["secret_key"]


def test_a_backup_from_the_wrong_folder_is_refused(system):
    assert "nothing to back up" in refusal(system, "backup", "b.zip")
    assert not system.home.exists()


def test_a_backup_replaces_nothing_but_a_backup(filled):
    assert "is not a backup" in refusal(filled, "backup", filled.home / "tidegate.sqlite3")


def test_a_database_without_its_log_is_not_backed_up(filled):
    (filled.home / "log.sqlite3").unlink()
    assert "log that goes with this database" in refusal(filled, "backup", "b.zip")


def test_a_backup_that_fails_leaves_the_last_one(filled, backup):
    before = backup.read_bytes()

    done = subprocess.run(
        [*filled.program, "backup", backup],
        env=filled.environment,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )

    assert done.returncode == 2 and done.stderr.startswith(b"No backup was made")
    assert backup.read_bytes() == before and not list(backup.parent.glob(".*"))


def test_data_is_replaced_only_when_asked_and_only_by_a_whole_backup(filled, backup, tmp_path):
    (filled.home / "tidegate.sqlite3").write_bytes(b"damaged" * 1000)
    (filled.home / "notes.txt").write_text("mine")
    before, whole = contents(filled.home), backup.read_bytes()
    (tmp_path / "bad.zip").write_bytes(whole[:5000] + bytes(10) + whole[5010:])

    assert "--replace" in refusal(filled, "restore", backup)
    assert "damaged" in refusal(filled, "restore", tmp_path / "bad.zip", "--replace")
    assert contents(filled.home) == before and len(list(filled.home.iterdir())) == len(before)

    filled.run("restore", backup, "--replace")
    assert "key: thawed" in filled.run("export").stdout
    assert (filled.home / "notes.txt").read_text() == "mine"


def test_a_folder_in_use_is_refused(filled, backup):
    with closing(sqlite3.connect(filled.home / "tidegate.sqlite3")) as other_program:
        other_program.executescript("PRAGMA journal_mode = WAL; SELECT count(*) FROM sqlite_master")
        assert "has it open" in refusal(filled, "restore", backup, "--replace")
    filled.start("message_cacher")
    wait_until(lambda: "is active" in filled.output)
    assert "Stop every Tidegate process" in refusal(filled, "restore", backup, "--replace")


def test_nothing_starts_during_a_restore_or_after_half_of_one(filled, backup):
    with home_alone(filled.home):
        assert "being restored" in refusal(filled, "up")
    (filled.home / RESTORE_MARK).touch()
    assert "cut short" in refusal(filled, "up")

    filled.run("restore", backup, "--replace")
    assert not (filled.home / RESTORE_MARK).exists()
