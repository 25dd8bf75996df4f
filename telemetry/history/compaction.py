"""Joining the chunks that commits write into large ones in Parquet.

Chunks are joined in tiers: new ones first with each other, then with older ones of a like size. So a query
finds little JSON and few chunks, and a message is rewritten only a few times. Each step is one transaction.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from infrastructure.times import EARLIEST, NEVER
from telemetry.history.chunks import JSON, Chunk, join_chunks
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.store import Address, fetch_chunks, insert_chunks, newest_position, packed, removing

WORTH_JOINING = 10  # chunks in JSON; fewer wait for more
# Less than both of these is smaller and no slower as JSON.
PARQUET_COUNT = 1_000
PARQUET_SIZE = 256 * 1024
# A chunk is written in one transaction, which holds up the cacher on SQLite.
MAX_COUNT = 1_000_000
MAX_SIZE = 128 * 1024 * 1024
MAX_JOINED = 2_000  # chunks


class _Listed(NamedTuple):
    loose: bool
    format: int
    messages: int
    first_received: int
    last_received: int
    address: Address


def sources_with_loose_chunks() -> list[tuple[str, int]]:
    return list(StoredChunk.objects.filter(loose=True).values_list("topic_key", "kind").distinct())


def compact(topic_key: str, kind: Kind, longest: int, fresh: range = range(0)) -> bool:
    """Returns whether more is left. A chunk expires whole, so each spans at most `longest` of arrival.

    It stops at the first chunk that arrived within `fresh`.
    """
    chunks = StoredChunk.objects.filter(topic_key=topic_key, kind=kind).order_by("last")
    oldest = chunks.filter(loose=True).values_list("last", flat=True).first()
    if oldest is None:
        return False
    rows = chunks.filter(last__gte=oldest, last__lte=newest_position()).values_list(
        "loose", "format", "count", "first_received", "last_received", *Address._fields
    )
    every = (_Listed._make((*row[:5], Address(*row[5:]))) for row in rows[:MAX_JOINED])
    listed = list(takewhile(lambda chunk: chunk.last_received not in fresh, every))
    *finished, growing = _runs(listed, longest)
    done = 0
    for run in finished:
        done += _count(run)
        if not _join(run, loose=False) or done > MAX_COUNT // 4:
            return True
    new = list(takewhile(lambda chunk: chunk.format == JSON, growing[::-1]))[::-1]
    if _is_worth_parquet(new):
        while len(new) < len(growing) and growing[-len(new) - 1].messages <= 2 * _count(new):
            new = growing[-len(new) - 1 :]
    elif len(new) < WORTH_JOINING:
        return len(listed) == MAX_JOINED
    return not _join(new, loose=True) or len(listed) == MAX_JOINED


def _runs(listed: list[_Listed], longest: int) -> Iterator[list[_Listed]]:
    """Loose neighbours that fit in one chunk. Only the last run, which may be empty, can still grow."""
    run: list[_Listed] = []
    count = size = 0
    began, ended = NEVER, EARLIEST
    for chunk in listed:
        is_full = count + chunk.messages > MAX_COUNT or size + chunk.address.size > MAX_SIZE
        span = max(ended, chunk.last_received) - min(began, chunk.first_received)
        if run and (not chunk.loose or is_full or span > longest):
            yield run
            run, count, size, began, ended = [], 0, 0, NEVER, EARLIEST
        if chunk.loose:
            run.append(chunk)
            count, size = count + chunk.messages, size + chunk.address.size
            began, ended = min(began, chunk.first_received), max(ended, chunk.last_received)
    yield run


def _count(run: list[_Listed]) -> int:
    return sum(chunk.messages for chunk in run)


def _is_worth_parquet(run: list[_Listed]) -> bool:
    if run and run[0].address.kind == Kind.OUTAGE:
        return False
    return _count(run) >= PARQUET_COUNT or sum(chunk.address.size for chunk in run) >= PARQUET_SIZE


def _join(run: list[_Listed], loose: bool) -> bool:
    """False if some are left, or another worker has joined or removed some since they were listed."""
    addresses, formats = [chunk.address for chunk in run], {chunk.format for chunk in run}
    in_parquet = formats != {JSON} or _is_worth_parquet(run)
    if len(run) == 1 and in_parquet != (JSON in formats):
        StoredChunk.objects.filter(last=addresses[0].last, format=run[0].format).update(loose=loose)
        return True
    if in_parquet:
        from telemetry.history.conversion import convert  # and with it Polars, which a quiet system spares

        return convert(addresses, loose)
    parts = [chunk for chunk in fetch_chunks(addresses) if isinstance(chunk, Chunk)]
    if [len(part.body) for part in parts] != [address.size for address in addresses]:
        return False
    joined = packed(Kind(addresses[0].kind), join_chunks(parts), loose)
    with removing(addresses) as removed:
        if removed:
            insert_chunks([joined])
        return removed
