"""Dumping and replacing Tidegate's tables in PostgreSQL, with its own client programs."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db import connection
from psycopg.conninfo import make_conninfo

from infrastructure.database import connect
from infrastructure.errors import InputError
from tidegate.backups.archive import POSTGRES_FILE

# Named for an app that has migrations here, so other tables in a shared database are left alone.
_OWN_TABLES = """
    SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname = current_schema()
    AND EXISTS (SELECT FROM django_migrations WHERE tablename ^@ (app || '_') OR tablename ^@ 'django_')
"""
_OTHER_SESSIONS = """
    SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user
    AND pid <> pg_backend_pid() AND backend_type = 'client backend'
"""


class Postgres:
    member = POSTGRES_FILE

    def __init__(self) -> None:
        self.place = f'the PostgreSQL database "{connection.settings_dict["NAME"]}"'
        for program in ("pg_dump", "pg_restore", "psql"):
            if not shutil.which(program):
                raise InputError(
                    f"{program} is not on PATH. Install PostgreSQL's client programs, in the server's version."
                )
        connect()
        # Those programs empty their session's search_path, and a pooler would hand that session to Tidegate.
        if _column("SELECT pg_backend_pid()") != [connection.connection.info.backend_pid]:
            raise InputError(
                "DATABASE_URL leads to a pooler, such as PgBouncer, whose other clients pg_dump and psql would "
                "break. For this command, set it to PostgreSQL's own host and port."
            )

    def has_data(self) -> bool:
        return bool(_tables())

    def size(self) -> int:
        return int(
            _column("SELECT sum(pg_table_size(name::regclass)) FROM unnest(%s::text[]) name", _tables())[0]
        )

    def freeze(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute("SET idle_in_transaction_session_timeout = 0")
            cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        [self._snapshot] = _column("SELECT pg_export_snapshot()")

    def copy_to(self, path: Path) -> None:
        tables = [f"--table={table}" for table in _tables()]
        command, environment = _client("pg_dump", "--format=custom", f"--snapshot={self._snapshot}", *tables)
        done = subprocess.run([*command, f"--file={path}"], env=environment, capture_output=True)
        connection.close()
        if done.returncode:
            raise InputError(f"No backup was made. {done.stderr.decode(errors='replace').strip()}")

    def refuse_if_in_use(self) -> None:
        if others := _column(_OTHER_SESSIONS)[0]:
            raise InputError(
                f"Something is using {self.place} (connections: {others}). Stop every Tidegate process first."
            )

    def replace_with(self, copy: Path, then: list[str]) -> None:
        """`pg_restore --clean` would keep the tables that are newer than the dump, so psql drops them all.

        It gets the COMMIT only after pg_restore has succeeded. Without that, the server rolls back.
        """
        [schema] = _column("SELECT quote_ident(current_schema())")
        before = ["BEGIN", *(f"DROP TABLE {table} CASCADE" for table in _tables())]
        after = [f"SET search_path = {schema}", *then, "COMMIT"]
        command, environment = _client("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1")
        script = ["pg_restore", "--no-owner", "--no-privileges", "--no-tablespaces", "--file=-", str(copy)]
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            with subprocess.Popen(
                command, 0, env=environment, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors
            ) as psql:
                assert psql.stdin
                failed = True
                with suppress(BrokenPipeError):  # psql has stopped, and has said why
                    psql.stdin.write(_statements(before))
                    if not subprocess.run(script, stdout=psql.stdin, stderr=errors).returncode:
                        psql.stdin.write(_statements(after))
                        failed = False
            if failed or psql.returncode:
                errors.seek(0)
                raise InputError(f"Nothing was restored. {errors.read(2000).strip()}")


def _tables() -> list[str]:
    return _column(_OWN_TABLES) if _column("SELECT to_regclass('django_migrations')")[0] else []


def _column(query: str, *parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(query, parameters or None)
        return [row[0] for row in cursor.fetchall()]


def _statements(statements: list[str]) -> bytes:
    return "".join(
        f"{statement};\n" for statement in ["SET client_min_messages = error", *statements]
    ).encode()


def _client(*command: str) -> tuple[list[str], dict[str, str]]:
    """A command line, which every user of the machine can read, and its environment, which they cannot."""
    given = connection.get_connection_params()
    options = {name: value for name, value in given.items() if isinstance(value, str | int)}
    if "sslpassword" in options:
        raise InputError(
            "pg_dump could take sslpassword only in plain view. Put it in a service file instead."
        )
    password = {"PGPASSWORD": str(options.pop("password"))} if "password" in options else {}
    return [*command, "--no-password", f"--dbname={make_conninfo('', **options)}"], os.environ | password
