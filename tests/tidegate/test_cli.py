import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tidegate.cli import STANDALONE


def test_help_lists_our_commands_first_and_creates_nothing(system):
    listed = dict(re.findall(r"^  (\w+) +(.*)", system.run("--help").stdout, re.MULTILINE))
    assert next(iter(listed)) == "up" and "makemigrations" not in listed
    assert [name for name, summary in listed.items() if len(summary) < 10] == []
    assert "--scope" in system.run("help", "token").stdout
    assert not system.home.exists()


@pytest.mark.parametrize("command", STANDALONE)
def test_a_standalone_command_loads_no_models_and_creates_nothing(system, command):
    system.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    needed = {
        "tune": ["log.csv", "--trigger", "hot", "--labels", "labels.csv"],
        "bridge": ["--url", system.url, "--token", "unused"],
    }.get(command, [])
    done = system.run(command, "missing.yaml", *needed, check=False)
    assert done.returncode == 2 and "missing.yaml" in done.stderr and "Traceback" not in done.stderr
    assert "django.contrib.auth" not in done.stderr
    assert not system.home.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["tokn"], 'Did you mean "token"?'), (["up", "--port", "80000"], '"80000" is not a port')],
)
def test_a_mistake_gets_one_line(system, arguments, message):
    done = system.run(*arguments, check=False)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1


def test_the_deployment_checks_are_clean_behind_tls(system):
    system.environment["TIDEGATE_URL"] = "https://gate.example.org"
    assert "no issues" in system.run("check", "--deploy", "--fail-level=WARNING").stdout


def test_commands_that_start_together_migrate_once_and_a_newer_database_is_refused(system):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda name: system.run("token", name, "--scope", "read"), "abc"))
    assert all(re.fullmatch(r"tg_[0-9a-f]{64}\n", done.stdout) and not done.stderr for done in runs)
    with closing(sqlite3.connect(system.home / "tidegate.sqlite3")) as database, database:
        assert database.execute("SELECT count(*) FROM access_token WHERE scope = 'read'").fetchone() == (3,)
        database.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('outbox', '0099_x', '')")
    refused = system.run("token", check=False)
    assert refused.returncode == 2 and "A newer Tidegate wrote this database" in refused.stderr


@pytest.mark.cluster
def test_commands_that_start_together_migrate_postgresql_once(system, own_postgres):
    system.environment["DATABASE_URL"] = own_postgres.new_database()
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(lambda name: system.run("token", name).stdout, "abc"))) == 3
    own_postgres.stop()
    refused = system.run("token", check=False)
    assert refused.returncode == 2 and refused.stderr.startswith("Cannot open the database")


def test_the_migrations_match_the_models(db):
    from django.core.management import call_command

    call_command("makemigrations", check=True, dry_run=True)
