"""Leases: one process at a time works on a row, and one that has been replaced can no longer write to it.

Each step is one conditional UPDATE, so it is the same on SQLite, on PostgreSQL and through a pooler. After a
write in a transaction, nobody can take over until that ends.
"""

import fcntl
import time
import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone


class LeaseLostError(Exception):
    """Another process has the row, or the row is gone."""


class Lease:
    """For a short job. It runs out by itself, and its end, in the column `claimed_until`, is also its fence."""

    def __init__(self, row: QuerySet[Any], length: int | timedelta) -> None:
        """`length` is in nanoseconds, or a timedelta if the column holds a datetime."""
        self._row, self._length = row, cast(Any, length)

    def __enter__(self) -> None:
        if not self.take():
            raise LeaseLostError

    def __exit__(self, *failure: object) -> None:
        self.write(claimed_until=0)

    def take(self, **conditions: Any) -> bool:
        with transaction.atomic():  # the time is read after any wait for SQLite's lock
            now = self._now()
            self._end = now + self._length
            return bool(
                self._row.filter(claimed_until__lte=now, **conditions).update(claimed_until=self._end)
            )

    def write(self, **changes: Any) -> bool:
        return bool(self._row.filter(claimed_until=self._end).update(**changes))

    def is_running_out(self) -> bool:
        return self._end - self._now() < self._length * 2 // 3

    def renew(self, **changes: Any) -> None:
        if not self.write(claimed_until=(end := self._now() + self._length), **changes):
            raise LeaseLostError
        self._end = end

    def _now(self) -> Any:
        return timezone.now() if isinstance(self._length, timedelta) else time.time_ns()


class Holder:
    """For a process that keeps rows while it lives: its name, in the column `holder`, and a lock on a file."""

    def __init__(self, folder: str) -> None:
        self.name, self._folder = uuid.uuid4().hex, settings.TIDEGATE_HOME / folder
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._life = (self._folder / self.name).open("w")
        fcntl.flock(self._life, fcntl.LOCK_EX)

    def may_replace(self, holder: str, is_lapsed: bool) -> bool:
        return holder in ("", self.name) or is_lapsed or has_died(self._folder.name, holder)

    def take_over(self, row: QuerySet[Any], last: str, **changes: Any) -> bool:
        if not row.filter(holder=last).update(holder=self.name, **changes):
            return False
        if has_died(self._folder.name, last) and not row.model.objects.filter(holder=last).exists():
            (self._folder / last).unlink(missing_ok=True)
        return True

    def write(self, row: QuerySet[Any], **changes: Any) -> bool:
        return bool(row.filter(holder=self.name).update(**changes))

    def close(self) -> None:
        (self._folder / self.name).unlink(missing_ok=True)
        self._life.close()


def has_died(folder: str, holder: str) -> bool:
    """Known at once, with no wait for its lease to lapse, but only of a holder that shared this data folder."""
    with suppress(OSError), (settings.TIDEGATE_HOME / folder / holder).open() as life:
        fcntl.flock(life, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False
