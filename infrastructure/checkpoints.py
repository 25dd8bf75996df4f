"""Moves SQLite's write-ahead log into the database, at a moment when nobody can write.

Before 3.51.3, SQLite can lose a commit that meets another connection's checkpoint (sqlite.org/wal.html, "The
WAL-Reset Bug"). Its automatic checkpoints run outside the write lock, so the settings turn them off.
"""

import sqlite3
from contextlib import closing, suppress

from django.db import OperationalError, connection

MAX_WAIT = 1.0  # seconds, for the write lock


def checkpoint() -> None:
    """It is put off if the database is busy or the disk is full: the commits are safe in the log."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with (
        suppress(sqlite3.OperationalError, OperationalError),
        closing(sqlite3.connect(connection.settings_dict["NAME"], MAX_WAIT)) as guard,
        connection.cursor() as cursor,
    ):
        guard.execute("BEGIN IMMEDIATE")
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
