"""Copying and replacing SQLite files."""

import sqlite3
from contextlib import closing
from pathlib import Path

from django.db import connection

from infrastructure.errors import InputError
from tidegate.backups.archive import SQLITE_FILE, sync


class Sqlite:
    member = SQLITE_FILE

    def __init__(self) -> None:
        self._path = Path(connection.settings_dict["NAME"])
        self.place = str(self._path)

    def has_data(self) -> bool:
        return self.size() > 0

    def size(self) -> int:
        return size_of(self._path)

    def freeze(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")
            cursor.execute("SELECT count(*) FROM sqlite_master").fetchall()

    def copy_to(self, path: Path) -> None:
        copy_file(connection.connection, path)
        connection.close()

    def refuse_if_in_use(self) -> None:
        if not self._path.exists():
            return
        try:
            with closing(sqlite3.connect(self._path, timeout=1)) as alone:
                alone.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
        except sqlite3.DatabaseError as error:  # a damaged file is the usual reason to restore
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"{self.place} is in use. Stop the program that has it open.") from None

    def replace_with(self, copy: Path, then: list[str]) -> None:
        with closing(sqlite3.connect(copy)) as new:
            new.executescript(";".join(then))
        replace_file(self._path, copy)


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in _files_of(path) if file.exists())


def copy_file(source: sqlite3.Connection, path: Path) -> None:
    """Copies what the connection's open transaction sees."""
    with closing(sqlite3.connect(path)) as copy:
        source.backup(copy)
        verdict = copy.execute("PRAGMA quick_check(1)").fetchone()[0]
    if verdict != "ok":
        raise InputError(f"{path.name} is damaged, so no backup was made: {' '.join(verdict.split())}")


def replace_file(path: Path, new: Path) -> None:
    """Removes the file if there is no new one. SQLite would apply an old write-ahead log to the new file."""
    for old in reversed(_files_of(path)):
        old.unlink(missing_ok=True)
    if new.exists():
        sync(new)
        new.rename(path)


def _files_of(path: Path) -> list[Path]:
    return [path.with_name(path.name + ending) for ending in ("", "-wal", "-shm", "-journal")]
