import sqlite3
from pathlib import Path

import pytest

from config import environment
from infrastructure.errors import InputError


@pytest.mark.parametrize(
    ("given", "host", "expected"),
    [
        ("", "127.0.0.1", "http://localhost:9000"),
        ("", "0.0.0.0", "http://localhost:9000"),
        ("", "192.0.2.7", "http://192.0.2.7:9000"),
        ("", "::1", "http://[::1]:9000"),
        (" HTTPS://Gate.Example.org/ ", "127.0.0.1", "https://gate.example.org"),
    ],
)
def test_the_public_address_follows_the_variable_or_else_the_host_and_port(given, host, expected):
    assert environment.public_url(given, host, 9000) == expected


@pytest.mark.parametrize(
    "given", ["gate.example", "ftp://gate.example", "https://gate.example/app", "http://a:b", "http://u:p@a"]
)
def test_an_unusable_public_address_is_explained(given):
    with pytest.raises(InputError, match="TIDEGATE_URL must be"):
        environment.public_url(given, "127.0.0.1", 8000)


def test_any_host_name_is_taken_only_on_every_interface_without_tls():
    assert environment.allowed_hosts("http://localhost:8000", "0.0.0.0", []) == ["*"]
    assert "*" not in environment.allowed_hosts("http://localhost:8000", "127.0.0.1", [])
    behind_tls = environment.allowed_hosts("https://gate.example", "0.0.0.0", ["web"])
    assert {"gate.example", "localhost", "web"} <= set(behind_tls) and "*" not in behind_tls


def test_postgresql_is_checked_before_use_and_keeps_the_options_of_its_url():
    chosen = environment.database("postgres://u:p%40ss@db/tide?sslmode=require&connect_timeout=9", Path("."))
    assert chosen["PASSWORD"] == "p@ss" and chosen["CONN_HEALTH_CHECKS"]
    assert chosen["OPTIONS"].items() >= {"sslmode": "require", "connect_timeout": 9}.items()


@pytest.mark.parametrize(
    "url", ["mysql://u:hunter2@db/tide", "postgres://u:hunter2#x@db/tide", "postgres://u:hunter2@db"]
)
def test_a_wrong_database_url_is_explained_without_repeating_it(url):
    with pytest.raises(InputError, match="DATABASE_URL must") as mistake:
        environment.database(url, Path("."))
    assert "hunter2" not in str(mistake.value)


@pytest.mark.parametrize(
    "url", ["localhost:6379", "http://:hunter2@localhost", "redis://:hunter2#x@localhost", "redis://r?db=2"]
)
def test_a_wrong_redis_url_is_explained_without_repeating_it(url):
    with pytest.raises(InputError, match="REDIS_URL must") as mistake:
        environment.redis_url(url)
    assert "hunter2" not in str(mistake.value)


def test_a_sqlite_without_returning_is_refused_at_the_start(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InputError, match=r"needs 3\.35 or later"):
        environment.database("", Path("."))
    assert environment.database("postgres://db/tide", Path("."))["NAME"] == "tide"


def test_sqlite_syncs_every_commit_to_its_write_ahead_log(db):
    from django.db import connection

    if connection.vendor != "sqlite":
        pytest.skip("about SQLite")
    pragmas = ["journal_mode", "synchronous", "busy_timeout", "auto_vacuum"]
    found = [connection.cursor().execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas]
    assert found == ["wal", 2, 30_000, 2]
