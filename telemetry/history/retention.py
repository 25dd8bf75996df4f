"""Removing what has expired, and giving its space back."""

from collections.abc import Collection

from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from infrastructure.checkpoints import checkpoint
from infrastructure.times import NEVER
from telemetry.history.models import Block, Hold, Kind, StoredChunk
from telemetry.history.store import Address, pragma, removing
from telemetry.models import Counter
from telemetry.topic_names import pulsar_name, topic_name

# In one transaction, which holds up the cacher on SQLite.
MAX_REMOVED = 100  # chunks
MAX_REMOVED_BYTES = 100_000_000
_PAGES_AT_ONCE = 2_000
_PAGES_KEPT = 256  # free; new chunks will use them soon


def hold(name: str, start: int, end: int = NEVER, topics: Collection[str] | None = None) -> None:
    """Until `release(name)`, retention spares the messages whose time or arrival is in [start, end)."""
    keys = [""] if topics is None else {pulsar_name(topic_name(topic)) for topic in topics}
    with transaction.atomic():
        release(name)
        Hold.objects.bulk_create(Hold(name=name, topic_key=key, start=start, end=end) for key in keys)


def release(name: str) -> None:
    Hold.objects.filter(name=name).delete()


def expire(topic_key: str, before: int) -> int:
    """Removes some chunks whose messages all arrived before `before`, and returns how many."""
    holds = Hold.objects.filter(topic_key__in=["", topic_key])
    by_arrival = holds.filter(start__lte=OuterRef("last_received"), end__gt=OuterRef("first_received"))
    by_time = holds.filter(start__lte=OuterRef("latest"), end__gt=OuterRef("earliest"))
    expired = StoredChunk.objects.filter(
        ~Exists(by_arrival),
        ~Exists(Block.objects.filter(Exists(by_time), chunk=OuterRef("last"))),
        topic_key=topic_key,
        kind=Kind.SENT,
        last_received__lt=before,
    )
    some: list[Address] = []
    for row in expired.order_by("last_received").values_list(*Address._fields)[:MAX_REMOVED]:
        if sum(address.size for address in some) < MAX_REMOVED_BYTES:
            some.append(Address(*row))
    if not some:
        return 0
    with removing(some) as removed:
        return len(some) if removed else 0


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
    with pragma("journal_size_limit", "0"):
        Counter.add("shrinkings")  # and the write-ahead log does at the next write
    return _PAGES_KEPT < _free_pages() < before


def _free_pages() -> int:
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA freelist_count")
        return cursor.fetchone()[0]
