"""Getting the database ready, for the commands that need one."""

import fcntl
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.db import (
    DEFAULT_DB_ALIAS,
    DatabaseError,
    InterfaceError,
    OperationalError,
    connection,
    connections,
)
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from infrastructure.checkpoints import checkpoint
from infrastructure.commands import TidegateCommand
from infrastructure.errors import InputError
from infrastructure.home import prepare_home, use_home

_ADVISORY_LOCK = int.from_bytes(b"migrate")
RETRY_AFTER = 1.0
LOCK_TRIED_EVERY = 0.1

logger = logging.getLogger(__name__)


class UnreachableError(InputError):
    """The database does not let this process in."""


class DatabaseCommand(TidegateCommand):
    """A command that finds the database migrated, however new or old it was."""

    def execute(self, *args: Any, **options: Any) -> str | None:
        if getattr(self, "_called_from_command_line", False):  # code that calls a command has a database
            self.prepare()
        return super().execute(*args, **options)

    def prepare(self) -> None:
        prepare_database()


class ServiceCommand(DatabaseCommand):
    """A command that runs until it is stopped. It outlasts a database server that is away, at its start too."""

    def prepare(self) -> None:
        once_reachable(prepare_database)


def once_reachable(work: Callable[[], object]) -> None:
    """Does `work`, again and again while PostgreSQL is away. A file that cannot be opened will stay so."""
    reported = ""
    while True:
        try:
            work()
            return
        except (UnreachableError, OperationalError, InterfaceError) as error:
            if connection.vendor != "postgresql":
                raise
            if str(error) != reported:
                logger.error("Waiting for the database. %s", reported := str(error))
            connection.close()
            time.sleep(RETRY_AFTER)


def prepare_database() -> None:
    prepare_home(settings.TIDEGATE_HOME)
    use_home(settings.TIDEGATE_HOME)
    with _one_at_a_time():
        executor = MigrationExecutor(connection)
        refuse_newer(executor.loader.applied_migrations, executor.loader, "this database")
        allow_shrinking()
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            if executor.loader.applied_migrations:
                print("Updating the database...", file=sys.stderr)
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
            checkpoint()


def allow_shrinking() -> None:
    """Lets retention give disk space back. SQLite takes the setting only when it rewrites the file."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            if cursor.execute("PRAGMA auto_vacuum").fetchone() == (0,):
                cursor.execute("PRAGMA auto_vacuum=INCREMENTAL")
                cursor.execute("VACUUM")


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Both locks die with their process."""
    if connection.vendor == "postgresql":
        connect()
        # Behind a pooler only a transaction keeps its server connection, so one of its own holds the lock.
        with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as holder, holder.cursor() as cursor:
            while True:
                cursor.execute("BEGIN")
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
                if cursor.fetchone() == (True,):
                    break
                cursor.execute("ROLLBACK")  # those who wait must leave the pool to the one who works
                time.sleep(LOCK_TRIED_EVERY)
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
    else:
        with open(settings.TIDEGATE_HOME / "migrate.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            connect()  # under the lock: SQLite does not wait for another process's switch to WAL
            yield


def connect() -> None:
    try:
        connection.ensure_connection()
    except DatabaseError as error:
        reason = str(error).splitlines()[0]
        raise UnreachableError(
            f"Cannot open the database {connection.settings_dict['NAME']}: {reason}. "
            "Check DATABASE_URL and TIDEGATE_HOME."
        ) from None


def refuse_newer(applied: Iterable[tuple[str, str]], loader: MigrationLoader, what: str) -> None:
    for app, name in applied:
        if app in loader.migrated_apps and (app, name) not in loader.disk_migrations:
            raise InputError(
                f"A newer Tidegate wrote {what} (it has the migration {app}.{name}). "
                "Upgrade Tidegate, or restore a backup made by this version."
            )
