"""A private folder for files that are not ready yet."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import Error as DatabaseError

from infrastructure.errors import InputError
from telemetry.bus.contract import BusUnavailableError

PREFIX = ".tidegate-unfinished-"


@contextmanager
def scratch_folder(parent: Path, needed: int) -> Iterator[Path]:
    """It lies where its files are to go, since only a move within one disk is atomic."""
    if (free := shutil.disk_usage(parent).free) < needed:
        raise InputError(f"This needs {needed >> 20:,} MB free in {parent}, which has {free >> 20:,} MB.")
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as folder:
        yield Path(folder)


@contextmanager
def explaining_failure(what: str) -> Iterator[None]:
    """For faults of the disk and the database, which the operator can mend."""
    try:
        yield
    except (OSError, sqlite3.Error, DatabaseError, BusUnavailableError) as error:
        raise InputError(f"{what}: {error}") from None
