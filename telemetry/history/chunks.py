"""A chunk: messages of one topic in order of arrival, and the bytes that a commit stores them as."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import orjson
import zstandard
from numpy.typing import NDArray

from infrastructure.errors import InputError
from infrastructure.times import MINUTE
from telemetry.history.field_types import FieldTypes, field_types, merge_field_types
from telemetry.line_protocol.series import series_text
from telemetry.messages import Batch, Origin, Payload

JSON, PARQUET = 1, 2  # the formats of stored chunks
MAX_SPANS = 8
MIN_GAP = 10 * MINUTE

Numbers = NDArray[np.int64]
# The rows of `Chunk.columns`. A sequence number is a message's place in all of history.
SEQUENCE, RECEIVED, TIME, SERIES, ORIGIN = range(5)
COLUMNS = 5
NONE = -1  # in SERIES and ORIGIN, which index the chunk's tables


@dataclass(slots=True)
class ChunkSummary:
    """What a chunk holds, readable without its payloads."""

    topic: str
    fields: FieldTypes
    series: list[bytes] = field(default_factory=list)  # each as JSON, for `read_series`
    origins: list[Origin] = field(default_factory=list)
    retained: list[list[int]] = field(default_factory=list)  # each a [start, end) of sequence numbers
    arrivals: list[list[int]] = field(default_factory=list)  # of one in Parquet: see `arrival_counts`


@dataclass(slots=True)
class Chunk:
    summary: ChunkSummary
    columns: Numbers
    body: Any  # the payloads: the bytes of a JSON array, or a list if they were read from Parquet

    @property
    def last(self) -> int:
        return int(self.columns[SEQUENCE, -1])

    def payloads(self) -> list[Payload]:
        return self.body if type(self.body) is list else orjson.loads(self.body)


def chunk_of(batch: Batch, first_sequence: int) -> Chunk:
    count = len(batch.payloads)
    summary = ChunkSummary(batch.topic, field_types(batch.payloads))
    columns = np.full((COLUMNS, count), NONE, np.int64)
    columns[SEQUENCE] = np.arange(first_sequence, first_sequence + count)
    columns[RECEIVED] = batch.received
    columns[TIME] = columns[RECEIVED] if batch.times is None else batch.times
    if batch.series is not None:
        identities = np.fromiter(map(id, batch.series), np.int64, count)
        _, firsts, columns[SERIES] = np.unique(identities, return_index=True, return_inverse=True)
        distinct = map(batch.series.__getitem__, firsts.tolist())
        summary.series = list(map(series_text, distinct))
    if batch.origin is not None:
        summary.origins = [batch.origin]
        columns[ORIGIN] = 0
    if batch.retained:
        summary.retained = [[first_sequence, first_sequence + count]]
    body = batch.body.strip() if batch.body else orjson.dumps(batch.payloads)
    return Chunk(summary, columns, body if body.startswith(b"[") else b"[%b]" % body)


def join_chunks(chunks: Sequence[Chunk]) -> Chunk:
    """One chunk with the messages of all, in order. No payload is parsed."""
    if len(chunks) == 1:
        return chunks[0]
    summaries = [chunk.summary for chunk in chunks]
    columns = np.concatenate([chunk.columns for chunk in chunks], axis=1)
    counts = [chunk.columns.shape[1] for chunk in chunks]
    summary = ChunkSummary(
        summaries[-1].topic,
        merge_field_types(summary.fields for summary in summaries),
        _join_tables([summary.series for summary in summaries], counts, columns[SERIES]),
        _join_tables([summary.origins for summary in summaries], counts, columns[ORIGIN]),
        [stretch for summary in summaries for stretch in summary.retained],
    )
    return Chunk(summary, columns, b"[%b]" % b",".join(memoryview(chunk.body)[1:-1] for chunk in chunks))


def _join_tables(tables: list[list[Any]], counts: list[int], indexes: Numbers) -> list[Any]:
    """One table without repeats. `indexes`, which point into the separate tables, are changed to fit it."""
    places: dict[Any, int] = {}
    moved = [places.setdefault(item, len(places)) for item in chain.from_iterable(tables)]
    if moved:
        offsets = np.repeat(np.cumsum([0, *map(len, tables[:-1])]), counts)
        used = indexes != NONE
        indexes[used] = np.array(moved)[(indexes + offsets)[used]]
    return list(places)


def pack_summary(summary: ChunkSummary) -> bytes:
    head = {"topic": summary.topic, "fields": summary.fields, "origins": summary.origins}
    if summary.retained:
        head["retained"] = summary.retained
    if summary.arrivals:
        head["arrivals"] = summary.arrivals
    return compress(b"\n".join([orjson.dumps(head), *summary.series]))


def unpack_summary(version: int, stored: bytes) -> ChunkSummary:
    head, *series = decompress(version, stored).split(b"\n")
    values = orjson.loads(head)
    origins = [Origin(**origin) for origin in values.pop("origins")]
    return ChunkSummary(**values, series=series, origins=origins)


def pack(chunk: Chunk) -> bytes:
    # Differences, with their bytes grouped by weight, are mostly runs of zeros.
    steps = chunk.columns.astype("<i8")
    steps[:, 1:] -= chunk.columns[:, :-1]
    return compress(steps.view(np.uint8).reshape(-1, 8).T.tobytes() + chunk.body)


def unpack(summary: ChunkSummary, last: int, count: int, stored: bytes) -> Chunk:
    """A commit packs its chunks before it has their sequence numbers, so they are shifted to end at `last`."""
    plain = zstandard.decompress(stored)
    size = COLUMNS * count * 8
    steps = np.frombuffer(plain, np.uint8, size).reshape(8, -1).T.copy().view("<i8").reshape(COLUMNS, count)
    chunk = Chunk(summary, np.cumsum(steps, axis=1), plain[size:])
    shift = last - chunk.last
    chunk.columns[SEQUENCE] += shift
    summary.retained = [[start + shift, end + shift] for start, end in summary.retained]
    return chunk


def compress(plain: bytes) -> bytes:
    return zstandard.compress(plain, level=1)


def decompress(version: int, stored: bytes) -> bytes:
    check_format(version)
    return zstandard.decompress(stored)


def check_format(version: int) -> None:
    if version > PARQUET:
        raise InputError(
            f"History is in format {version}, and this Tidegate reads up to {PARQUET}. Upgrade Tidegate."
        )


def spans_of(times: Numbers) -> list[tuple[int, int]]:
    """The first and last time of each cluster, so that one wrong clock stretches no chunk over years."""
    earliest, latest = int(times.min()), int(times.max())
    if latest - earliest <= MIN_GAP:
        return [(earliest, latest)]
    ordered = np.sort(times)
    gaps = np.diff(ordered).view(np.uint64)  # a gap can pass 63 bits
    usual = int(np.sort(gaps)[len(gaps) // 2]) if len(gaps) > MAX_SPANS * 2 else 0
    widest = np.argsort(gaps)[1 - MAX_SPANS :].tolist()
    cuts = sorted(place for place in widest if int(gaps[place]) > max(MIN_GAP, 100 * usual))
    starts, ends = [0, *(cut + 1 for cut in cuts)], [*cuts, -1]
    return list(zip(ordered[starts].tolist(), ordered[ends].tolist(), strict=True))


def runs(changes: NDArray[np.bool_]) -> Iterable[tuple[int, int]]:
    """The [start, end) of each run in a list, given whether each item differs from the one before it."""
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(changes) + 1]
    return zip(edges, edges[1:], strict=False)
