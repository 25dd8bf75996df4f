"""Chunks in and out of the database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from django.db import connection, transaction

from infrastructure.bulk import insert_rows
from infrastructure.models.counters import Counter
from telemetry.history.chunks import (
    JSON,
    RECEIVED,
    SEQUENCE,
    TIME,
    Chunk,
    ChunkSummary,
    pack,
    pack_summary,
    spans_of,
    unpack,
    unpack_summary,
)
from telemetry.history.models import Block, Kind, StoredChunk
from telemetry.models import Topic
from telemetry.models.last_values import LastHeard
from telemetry.topic_names import pulsar_name
from telemetry.topics import NO_FIELD

SEQUENCE_COUNTER = "history"
MAX_FETCHED = 200  # chunks in one query
MAX_FETCHED_BYTES = 2 * 1024 * 1024

_REST_OF_CHUNK = ("first_received", "last_received", "count", "loose", "format", "summary", "messages")
_BLOCK_COLUMNS = ("chunk", "topic_key", "earliest", "latest", "count", "size", "may_repeat")


Order = Literal["sequence", "received", "newest first"]


class Address(NamedTuple):
    """Names a chunk's messages in a way that holds when compaction moves them."""

    last: int
    first: int
    topic_key: str
    kind: int
    size: int


class InParquet(NamedTuple):
    """A chunk whose messages are still to be read from its blocks, by `replay.pieces_of`."""

    address: Address
    summary: ChunkSummary

    @property
    def last(self) -> int:
        return self.address.last


class Packed(NamedTuple):
    """A chunk in JSON, ready to be stored."""

    address: Address
    rest: tuple[Any, ...]  # of its row
    blocks: list[tuple[int, int, int, int]]


def packed(kind: Kind, chunk: Chunk, loose: bool = True) -> Packed:
    sequence, received = chunk.columns[SEQUENCE], chunk.columns[RECEIVED]
    topic_key, count, size = pulsar_name(chunk.summary.topic), len(sequence), len(chunk.body)
    facts = int(received.min()), int(received.max()), count, loose, JSON
    return Packed(
        Address(int(sequence[-1]), int(sequence[0]), topic_key, int(kind), size),
        (*facts, pack_summary(chunk.summary), pack(chunk)),
        [(*span, count, size) for span in spans_of(chunk.columns[TIME])],
    )


def insert_chunks(chunks: Iterable[Packed], shift: int = 0) -> None:
    """`shift` is added to their sequence numbers."""
    chunk_rows: list[tuple[Any, ...]] = []
    block_rows: list[tuple[Any, ...]] = []
    for (last, first, topic_key, kind, size), rest, blocks in chunks:
        chunk_rows.append((last + shift, first + shift, topic_key, kind, size, *rest))
        block_rows += [(last + shift, topic_key, *block, True) for block in blocks]
    insert_rows(StoredChunk, (*Address._fields, *_REST_OF_CHUNK), chunk_rows)
    insert_rows(Block, _BLOCK_COLUMNS, block_rows)


def newest_position() -> int:
    """The sequence number of the newest message in history."""
    return Counter.read(SEQUENCE_COUNTER)


@contextmanager
def removing(addresses: Sequence[Address]) -> Iterator[bool]:
    """A transaction that deletes these chunks; or, giving False, none, since another worker changed one."""
    lasts, firsts = [each.last for each in addresses], [each.first for each in addresses]
    # Some builds of SQLite overwrite what is deleted, which takes as much room in the write-ahead log.
    with pragma("secure_delete", "FAST"), transaction.atomic():
        deleted, _ = StoredChunk.objects.filter(last__in=lasts, first__in=firsts).delete()
        Block.objects.filter(chunk__in=lasts).delete()
        yield deleted == len(lasts)
        if deleted != len(lasts):
            transaction.set_rollback(True)


def fetch_chunks(addresses: Iterable[Address]) -> Iterator[Chunk | InParquet | None]:
    """The chunk that now holds each address's messages, perhaps among others; None if they have expired."""
    columns = *Address._fields, "format", "summary", "count", "messages"
    for group in _groups(addresses):
        stored = StoredChunk.objects.filter(last__in=[address.last for address in group])
        rows = {row[0]: row for row in stored.values_list(*columns)}
        for address in group:
            if (row := rows.get(address.last)) is None:
                source = StoredChunk.objects.filter(topic_key=address.topic_key, kind=address.kind)
                row = source.filter(last__gte=address.last).order_by("last").values_list(*columns).first()
            if row is None or row[1] > address.first:
                yield None
                continue
            *own, version, head, count, messages = row
            summary, now = unpack_summary(version, bytes(head)), Address(*own)
            yield (
                unpack(summary, now.last, count, bytes(messages))
                if version == JSON
                else InParquet(now, summary)
            )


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


def device_field_at(topic_key: str) -> str:
    """Empty if the topic has none. One that was renamed or deleted keeps the one that it had."""
    field = Topic.objects.filter(pulsar_name=topic_key).values_list("device_field", flat=True).first()
    if field is None:
        field = LastHeard.objects.filter(topic_key=topic_key).values_list("device_field", flat=True).last()
    return "" if field in (None, NO_FIELD) else str(field)


@contextmanager
def pragma(name: str, value: str) -> Iterator[None]:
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
