"""Removing what has expired, and giving its space back."""

from django.db import connection, transaction

from telemetry.history.models import Kind, StoredChunk
from telemetry.history.store import delete_chunks

MOST_REMOVED = 100  # chunks in one transaction, which holds up the cacher on SQLite
_PAGES_AT_ONCE = 2_000
_PAGES_KEPT = 256  # free; new chunks will use them soon


def expire(topic_key: str, before: int) -> int:
    """Removes some chunks whose messages all arrived before `before`, and returns how many."""
    expired = StoredChunk.objects.filter(topic_key=topic_key, kind=Kind.SENT, last_received__lt=before)
    lasts = list(expired.order_by("last_received").values_list("last", flat=True)[:MOST_REMOVED])
    if not lasts:
        return 0
    with transaction.atomic():
        return delete_chunks(lasts)


def free_disk() -> bool:
    """Shrinks SQLite's file by a step, and returns whether more is left. PostgreSQL has autovacuum."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return False
    before = _free_pages()
    if before <= _PAGES_KEPT:
        return False
    # Only a script runs this pragma to its end. The file shrinks at the checkpoint.
    connection.connection.executescript(
        f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE}); PRAGMA wal_checkpoint;"
    )
    return _PAGES_KEPT < _free_pages() < before


def _free_pages() -> int:
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA freelist_count")
        return cursor.fetchone()[0]
