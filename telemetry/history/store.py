"""Chunks in and out of the database."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from django.db import connection

from telemetry.history.chunks import FORMAT, RECEIVED, SEQUENCE, TIME, Chunk, pack, unpack, unpack_summary
from telemetry.history.models import Kind, Span, StoredChunk
from telemetry.history.spans import scale_of, spans_of
from telemetry.topic_names import pulsar_name

SEQUENCE_COUNTER = "history"
FULL_CHUNK = 256 * 1024  # bytes of payloads
MAX_FETCHED = 200  # chunks in one query
MAX_FETCHED_BYTES = 2 * 1024 * 1024

# Written out, because the ORM would cost a small commit more than all the rest of its history.
_INSERT_CHUNK = (
    'INSERT INTO history_chunk ("last", "first", topic_key, kind, size, first_received, last_received,'
    ' "count", loose, format, summary, messages) VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)'
)
_INSERT_SPAN = (
    'INSERT INTO history_span ("last", "first", topic_key, kind, size, scale, earliest, latest)'
    " VALUES (%s, %s, %s, %s, %s, %s, %s, %s)"
)


class Address(NamedTuple):
    """Names a chunk's messages in a way that holds when compaction moves them."""

    last: int
    first: int
    topic_key: str
    kind: int
    size: int


def insert_chunks(chunks: Iterable[tuple[Kind, Chunk]], loose: bool = True) -> None:
    chunk_rows, span_rows = [], []
    for kind, chunk in chunks:
        sequence, received = chunk.columns[SEQUENCE], chunk.columns[RECEIVED]
        topic_key, size = pulsar_name(chunk.summary.topic), len(chunk.body)
        address = Address(int(sequence[-1]), int(sequence[0]), topic_key, int(kind), size)
        facts = int(received.min()), int(received.max()), len(sequence), loose and size < FULL_CHUNK, FORMAT
        chunk_rows.append((*address, *facts, *pack(chunk)))
        span_rows += [(*address, scale_of(*span), *span) for span in spans_of(chunk.columns[TIME])]
    with connection.cursor() as cursor:
        cursor.executemany(_INSERT_CHUNK, chunk_rows)
        cursor.executemany(_INSERT_SPAN, span_rows)


def delete_chunks(lasts: Sequence[int]) -> int:
    """Returns how many were there. Call it in a transaction."""
    deleted, _ = StoredChunk.objects.filter(last__in=lasts).delete()
    Span.objects.filter(last__in=lasts).delete()
    return deleted


def fetch_chunks(addresses: Iterable[Address]) -> Iterator[Chunk | None]:
    """The chunk that now holds each address's messages, perhaps among others; None if they have expired."""
    for group in _groups(addresses):
        stored = StoredChunk.objects.filter(last__in=[address.last for address in group])
        rows = {row[0]: row for row in stored.values_list("last", "format", "summary", "count", "messages")}
        for address in group:
            row = rows.get(address.last) or _moved(address)
            yield unpack(unpack_summary(row[1], bytes(row[2])), row[3], bytes(row[4])) if row else None


def _moved(address: Address) -> tuple[int, int, bytes, int, bytes] | None:
    later = StoredChunk.objects.filter(topic_key=address.topic_key, kind=address.kind, last__gt=address.last)
    row = later.order_by("last").first()
    if row is None or row.first > address.first:
        return None
    return row.last, row.format, bytes(row.summary), row.count, bytes(row.messages)


def _groups(addresses: Iterable[Address]) -> Iterator[list[Address]]:
    """Groups start small and grow, since a reader may want only the first few messages."""
    group: list[Address] = []
    size, most = 0, 4
    for address in addresses:
        group.append(address)
        size += address.size
        if len(group) == most or size >= MAX_FETCHED_BYTES:
            yield group
            group, size, most = [], 0, min(2 * most, MAX_FETCHED)
    if group:
        yield group


def topic_keys() -> list[str]:
    """The topics that have history, found by one step in the index for each."""
    keys = [""]  # that of outage marks
    in_order = StoredChunk.objects.order_by("topic_key").values_list("topic_key", flat=True)
    while (key := in_order.filter(topic_key__gt=keys[-1]).first()) is not None:
        keys.append(key)
    return keys[1:]
