"""Removing what has expired, and giving its space back."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from infrastructure.checkpoints import checkpoint
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.store import delete_chunks
from telemetry.models import Counter

MAX_REMOVED = 100  # chunks in one transaction, which holds up the cacher on SQLite
_PAGES_AT_ONCE = 2_000
_PAGES_KEPT = 256  # free; new chunks will use them soon


def expire(topic_key: str, before: int) -> int:
    """Removes some chunks whose messages all arrived before `before`, and returns how many."""
    expired = StoredChunk.objects.filter(topic_key=topic_key, kind=Kind.SENT, last_received__lt=before)
    lasts = list(expired.order_by("last_received").values_list("last", flat=True)[:MAX_REMOVED])
    if not lasts:
        return 0
    # Some builds of SQLite overwrite what is deleted, which takes as much room in the write-ahead log.
    with _pragma("secure_delete", "FAST"), transaction.atomic():
        return delete_chunks(lasts)


def free_disk() -> bool:
    """Shrinks SQLite's file by a step, and returns whether more is left. PostgreSQL has autovacuum."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return False
    before = _free_pages()
    if before <= _PAGES_KEPT:
        return False
    with connection.wrap_database_errors:  # only a script runs this pragma to its end
        connection.connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
    checkpoint()  # only then does the file shrink
    with _pragma("journal_size_limit", "0"):
        Counter.add("shrinkings")  # and the write-ahead log does at the next write
    return _PAGES_KEPT < _free_pages() < before


@contextmanager
def _pragma(name: str, value: str) -> Iterator[None]:
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        [(before,)] = cursor.execute(f"PRAGMA {name}").fetchall()
        cursor.execute(f"PRAGMA {name} = {value}").fetchall()
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA {name} = {before}").fetchall()


def _free_pages() -> int:
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA freelist_count")
        return cursor.fetchone()[0]
