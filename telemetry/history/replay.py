"""History in the order in which the engine took it."""

import heapq
from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np

from infrastructure.times import EARLIEST, NEVER
from telemetry.history.chunks import NONE, ORIGIN, RECEIVED, SEQUENCE, SERIES, TIME, Chunk, runs
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.store import Address, InParquet, Order, fetch_chunks, newest_position, topic_keys
from telemetry.line_protocol.series import read_series
from telemetry.messages import Batch, OutageMark
from telemetry.outages import OUTAGE
from telemetry.topic_names import pulsar_name, topic_name

_LARGE = 1024 * 1024  # bytes of payloads
_OVERLAPPING = 100  # of the last chunks, any may have the newest message, since each shard writes its own

_Batches = Iterator[tuple[int, Batch]]  # each with its first sequence number
_Place = tuple[int, int]  # received, and sequence number


def replay(
    topics: Collection[str] | None, start: int = EARLIEST, end: int = NEVER, rows_of: Collection[str] = ()
) -> Iterator[Batch | OutageMark]:
    """What was received in [start, end) on `topics` (None for all), with the outages of that time.

    Stream rows and events are left out, since the engine makes them again, but for the topics in `rows_of`.
    """
    newest = newest_position()
    sent = topic_keys() if topics is None else _keys(topics)
    sources = [(key, Kind.SENT) for key in sent] + [(key, Kind.DERIVED) for key in _keys(rows_of)]
    yield from _outages_under_way(start, newest)
    every = range(1, newest + 1)
    sharers = _large_sources(sources, start, end)
    sources.append(("", Kind.OUTAGE))
    chunks = (_chunks(*source, every, "received", start, end, sharers) for source in sources)
    for _, batch in _by_arrival(heapq.merge(*chunks, key=itemgetter(0))):
        if batch.series is None:
            batch.times = None  # a JSON message's time is for the replay's own rules to find
        yield from [batch] if batch.topic else _marks_in(batch)


def newest_received() -> int:
    """When the newest message in history arrived."""
    newest = StoredChunk.objects.order_by("-last").values_list("last_received", flat=True)
    return max(newest[:_OVERLAPPING], default=EARLIEST)


def batches_after(position: int, topics: Collection[str]) -> Iterator[tuple[int, Batch]]:
    """For following history: each batch, with its last message's position. Each message adds one."""
    sequences = range(position + 1, newest_position() + 1)
    kinds = Kind.SENT, Kind.DERIVED
    batches = [_batches(key, kind, sequences) for key in _keys(topics) for kind in kinds]
    for first, batch in heapq.merge(*batches, key=itemgetter(0)):
        yield first + len(batch.payloads) - 1, batch


def _keys(topics: Collection[str]) -> list[str]:
    return sorted({pulsar_name(topic_name(topic)) for topic in topics})


def _large_sources(sources: list[tuple[str, Kind]], start: int, end: int) -> int:
    """How many have large chunks, which a replay holds side by side. It is at least 1."""
    large = StoredChunk.objects.filter(last_received__gte=start, first_received__lt=end, size__gt=_LARGE)
    return sum(large.filter(topic_key=key, kind=kind).exists() for key, kind in sources) or 1


def _outages_under_way(start: int, newest: int) -> list[OutageMark]:
    """An outage that began before `start` and lasts past it is shown as beginning then."""
    earlier = _by_arrival(_chunks("", Kind.OUTAGE, range(1, newest + 1), "received", EARLIEST, start))
    last = {(mark.source, mark.kind): mark for _, batch in earlier for mark in _marks_in(batch)}
    return [replace(mark, at=start) for mark in last.values() if not mark.ended]


def _marks_in(batch: Batch) -> list[OutageMark]:
    return [
        OutageMark(at, mark["source"], mark["ended"], tuple(mark["topics"]), mark.get("kind", OUTAGE))
        for at, mark in zip(batch.received_each(), batch.payloads, strict=True)
    ]


def _batches(key: str, kind: Kind, sequences: range) -> _Batches:
    for _, batches in _chunks(key, kind, sequences, "sequence"):
        yield from batches


def _chunks(
    key: str,
    kind: Kind,
    sequences: range,
    order: Order,
    start: int = EARLIEST,
    end: int = NEVER,
    sharers: int = 1,
) -> Iterator[tuple[_Place, _Batches]]:
    """Each chunk's batches, which are read when they are asked for, and a place that none comes before."""
    stored = StoredChunk.objects.filter(
        topic_key=key, kind=kind, last__gte=sequences.start, first__lt=sequences.stop
    )
    if order == "received":
        stored = stored.filter(last_received__gte=start, first_received__lt=end)
    rows = stored.order_by("last").values_list("first_received", *Address._fields)
    listed = [(row[0], rank, Address(*row[1:])) for rank, row in enumerate(rows)]
    if order == "received":
        listed.sort()
    reached = 0
    for place, chunk in enumerate(fetch_chunks(address for _, _, address in listed)):
        if chunk is None or place < reached:
            continue
        received, rank, address = listed[place]
        last, reached = address.last, place + 1
        # If compaction has joined it to the next ones meanwhile, they are read at once.
        while reached < len(listed) and listed[reached][1] == (rank := rank + 1) and last < chunk.last:
            last, reached = listed[reached][2].last, reached + 1
        own = range(max(sequences.start, address.first), min(sequences.stop, last + 1))
        pieces = pieces_of(chunk, own, start, end, order, sharers=sharers)
        yield (received, own.start), _cut_all(pieces, kind, own, start, end, order)


def pieces_of(
    chunk: Chunk | InParquet,
    sequences: range,
    start: int = EARLIEST,
    end: int = NEVER,
    order: Order = "sequence",
    device: str | None = None,
    sharers: int = 1,
) -> Iterator[Chunk]:
    """Its messages of these numbers, times of arrival and device, perhaps among others.

    `order` is that of the pieces. Within each, messages go by their numbers.
    """
    if isinstance(chunk, Chunk):
        yield chunk
    else:
        from telemetry.history import blocks  # and with it Polars, which the cacher spares

        yield from blocks.in_order_of_arrival(chunk, sequences, range(start, end), order, device, sharers)


def _by_arrival(chunks: Iterator[tuple[_Place, _Batches]]) -> _Batches:
    """Chunks overlap in arrival where they are of several topics, or one cacher was behind another."""
    heap: list[tuple[_Place, int, Batch, _Batches]] = []  # with the part of the batch that has been given

    def push(batches: _Batches) -> None:
        if following := next(batches, None):
            heapq.heappush(heap, ((following[1].received_at(0), following[0]), 0, following[1], batches))

    unopened = next(chunks, None)
    while heap or unopened:
        if unopened and not (heap and heap[0][0] < unopened[0]):
            push(unopened[1])
            unopened = next(chunks, None)
            continue
        (_, sequence), low, batch, batches = heapq.heappop(heap)
        rival = min(heap[0][0] if heap else (NEVER, NEVER), unopened[0] if unopened else (NEVER, NEVER))
        received, first = batch.received_each(), sequence - low
        high = len(received)
        if (received[-1], first + high - 1) > rival:
            high = bisect_left(range(high), rival, low + 1, key=lambda at: (received[at], first + at))
        yield sequence, batch.part(low, high)
        if high < len(received):
            heapq.heappush(heap, ((received[high], first + high), high, batch, batches))
        else:
            push(batches)


def _cut_all(
    pieces: Iterator[Chunk], kind: Kind, sequences: range, start: int, end: int, order: Order
) -> _Batches:
    for piece in pieces:
        if order == "received" and (np.diff(piece.columns[RECEIVED]) < 0).any():
            places, payloads = np.argsort(piece.columns[RECEIVED], kind="stable"), piece.payloads()
            piece = Chunk(piece.summary, piece.columns[:, places], [payloads[place] for place in places])
        yield from _cut(piece, kind, sequences, start, end)


def _cut(chunk: Chunk, kind: Kind, sequences: range, start: int, end: int) -> _Batches:
    """A batch ends where another topic's message came between, or the origin or `retained` changes."""
    sequence, received = chunk.columns[SEQUENCE], chunk.columns[RECEIVED]
    wanted = (
        (sequence >= sequences.start) & (sequence < sequences.stop) & (received >= start) & (received < end)
    )
    if not wanted.any():
        return
    plain = chunk.columns[SERIES] == NONE
    changes = (
        (np.diff(sequence) != 1) | (np.diff(chunk.columns[ORIGIN]) != 0) | np.diff(plain) | np.diff(wanted)
    )
    retained = np.searchsorted(np.ravel(chunk.summary.retained), sequence, "right") % 2 == 1
    changes |= np.diff(retained)
    summary, payloads = chunk.summary, chunk.payloads()
    series_table, origins = [*map(read_series, summary.series)], [*summary.origins, None]
    for low, high in runs(changes):
        if wanted[low]:
            columns = chunk.columns[:, low:high]
            batch = Batch(
                summary.topic, payloads[low:high], columns[RECEIVED].tolist(), columns[TIME].tolist()
            )
            batch.origin, batch.derived = origins[columns[ORIGIN, 0]], kind == Kind.DERIVED
            batch.retained = bool(retained[low])
            if not plain[low]:
                batch.series = [series_table[index] for index in columns[SERIES].tolist()]
            yield int(sequence[low]), batch
