from zipfile import ZipFile

import psycopg
import pytest
from django.apps import apps

from tests.support.services import needs_program
from tests.tidegate.backups.test_archive import rewrite
from tests.tidegate.backups.test_commands import refusal
from tidegate.backups.archive import POSTGRES_FILE, read_manifest

pytestmark = pytest.mark.cluster


def run_sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return {row[0] for row in cursor} if cursor.description else None


def test_every_table_is_named_for_its_app_since_that_is_how_a_backup_finds_it():
    for model in apps.get_models(include_auto_created=True):
        assert model._meta.db_table.startswith((f"{model._meta.app_label}_", "django_"))


def test_a_restore_replaces_all_of_tidegates_tables_or_none_and_no_others(system, own_postgres, backup):
    url = system.environment["DATABASE_URL"] = own_postgres.new_database()
    spy = system.folder / "pg_dump"
    spy.write_text(f'#!/bin/sh\necho "$@" > "$0.arguments"\nexec {needs_program("pg_dump")} "$@"\n')
    spy.chmod(0o700)
    system.environment["PATH"] = f"{system.folder}:{system.environment['PATH']}"
    assert "backup of SQLite" in refusal(system, "restore", backup)
    system.run("token", "before")
    run_sql(url, "CREATE TABLE not_ours (n int)")
    system.run("backup", backup)
    arguments = (system.folder / "pg_dump.arguments").read_text()
    assert "dbname" in arguments and own_postgres.password not in arguments
    run_sql(
        url,
        "UPDATE access_token SET name = 'after'; CREATE TABLE cacher_later (); INSERT INTO not_ours VALUES (1)",
    )

    assert "--replace" in refusal(system, "restore", backup)
    with psycopg.connect(url):
        assert "Something is using" in refusal(system, "restore", backup, "--replace")
    whole = backup.read_bytes()
    with ZipFile(backup) as archive:
        dump = archive.read(POSTGRES_FILE)[:-200]
    rewrite(backup, {POSTGRES_FILE: dump}, sizes=read_manifest(backup).sizes | {POSTGRES_FILE: len(dump)})
    assert "Nothing was restored" in refusal(system, "restore", backup, "--replace")
    assert run_sql(url, "SELECT name FROM access_token") == {"after"}

    backup.write_bytes(whole)
    system.run("restore", backup, "--replace")
    system.run("token", "next")
    assert run_sql(url, "SELECT name FROM access_token") == {"before", "next"}
    assert run_sql(url, "SELECT to_regclass('cacher_later')") == {None}
    assert run_sql(url, "SELECT n FROM not_ours") == {1}
