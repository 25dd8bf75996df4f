"""What backing up and restoring need from a database."""

from pathlib import Path
from typing import Protocol

from django.db import connection

from tidegate.backups.postgres import Postgres
from tidegate.backups.sqlite import Sqlite


class Database(Protocol):
    member: str  # the name of its copy in a backup
    place: str

    def has_data(self) -> bool: ...

    def size(self) -> int:
        """About the most bytes that a copy takes."""

    def freeze(self) -> None:
        """Until `copy_to`, Django's connection sees the database as it is now. Writers are not held up."""

    def copy_to(self, path: Path) -> None: ...

    def refuse_if_in_use(self) -> None: ...

    def replace_with(self, copy: Path, then: list[str]) -> None:
        """All or nothing, with the statements in `then` run on the new data."""


def configured_database() -> Database:
    return Sqlite() if connection.vendor == "sqlite" else Postgres()
