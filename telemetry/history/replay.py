"""History in the order in which the engine took it."""

import heapq
from collections.abc import Collection, Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np

from infrastructure.models.counters import Counter
from infrastructure.times import EARLIEST, NEVER
from telemetry.history.chunks import NONE, ORIGIN, RECEIVED, SEQUENCE, SERIES, TIME, Chunk, runs
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.store import MAX_FETCHED, SEQUENCE_COUNTER, Address, fetch_chunks, topic_keys
from telemetry.line_protocol.series import read_series
from telemetry.messages import Batch, OutageMark
from telemetry.outages import OUTAGE
from telemetry.topic_names import pulsar_name, topic_name


def replay(
    topics: Collection[str] | None, start: int = EARLIEST, end: int = NEVER, rows_of: Collection[str] = ()
) -> Iterator[Batch | OutageMark]:
    """What was received in [start, end) on `topics` (None for all), with the outages of that time.

    Stream rows and events are left out, since the engine makes them again, but for the topics in `rows_of`.
    """
    newest = newest_position()
    sent = topic_keys() if topics is None else _keys(topics)
    sources = [(key, Kind.SENT) for key in sent] + [(key, Kind.DERIVED) for key in _keys(rows_of)]
    batches = [
        _batches(key, kind, range(_first_received(key, kind, start) or newest + 1, newest + 1), start, end)
        for key, kind in sources
    ]
    for _, item in heapq.merge(_outage_marks(start, end, newest), *batches, key=itemgetter(0)):
        if isinstance(item, Batch) and item.series is None:
            item.times = None  # a JSON message's time is for the replay's own rules to find
        yield item


def newest_position() -> int:
    """The sequence number of the newest message in history."""
    return Counter.read(SEQUENCE_COUNTER)


def newest_received() -> int:
    """When the newest message in history arrived."""
    return StoredChunk.objects.order_by("-last").values_list("last_received", flat=True).first() or EARLIEST


def batches_after(position: int, topics: Collection[str]) -> Iterator[tuple[int, Batch]]:
    """For following history: each batch, with its last message's position. Each message adds one."""
    sequences = range(position + 1, newest_position() + 1)
    kinds = Kind.SENT, Kind.DERIVED
    batches = [_batches(key, kind, sequences) for key in _keys(topics) for kind in kinds]
    for first, batch in heapq.merge(*batches, key=itemgetter(0)):
        yield first + len(batch.payloads) - 1, batch


def _keys(topics: Collection[str]) -> list[str]:
    return sorted({pulsar_name(topic_name(topic)) for topic in topics})


def _outage_marks(start: int, end: int, newest: int) -> Iterator[tuple[int, Batch | OutageMark]]:
    """An outage that began before `start` and lasts past it is shown as beginning then."""
    marks = [
        (
            sequence,
            OutageMark(at, mark["source"], mark["ended"], tuple(mark["topics"]), mark.get("kind", OUTAGE)),
        )
        for sequence, batch in _batches("", Kind.OUTAGE, range(1, newest + 1))
        for at, mark in zip(batch.received_each(), batch.payloads, strict=True)
    ]
    before = {(mark.source, mark.kind): mark for _, mark in marks if mark.at < start}
    yield from ((0, replace(mark, at=start)) for mark in before.values() if not mark.ended)
    yield from ((sequence, mark) for sequence, mark in marks if start <= mark.at < end)


def _first_received(key: str, kind: Kind, start: int) -> int | None:
    reaching = StoredChunk.objects.filter(topic_key=key, kind=kind, last_received__gte=start)
    return reaching.order_by("last_received", "last").values_list("first", flat=True).first()


def _batches(
    key: str, kind: Kind, sequences: range, start: int = EARLIEST, end: int = NEVER
) -> Iterator[tuple[int, Batch]]:
    """Each with its first sequence number."""
    while sequences:
        chunks = StoredChunk.objects.filter(topic_key=key, kind=kind, last__gte=sequences.start).order_by(
            "last"
        )
        listed = chunks.values_list("first_received", *Address._fields)[:MAX_FETCHED]
        addresses = [Address(*row[1:]) for row in listed if row[0] < end]
        for address, chunk in zip(addresses, fetch_chunks(addresses), strict=True):
            if chunk is not None and address.last >= sequences.start:
                yield from _cut(chunk, kind, sequences, start, end)
                sequences = range(int(chunk.columns[SEQUENCE, -1]) + 1, sequences.stop)
        if len(addresses) < MAX_FETCHED:
            return
        sequences = range(max(sequences.start, addresses[-1].last + 1), sequences.stop)


def _cut(chunk: Chunk, kind: Kind, sequences: range, start: int, end: int) -> Iterator[tuple[int, Batch]]:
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
    retained = np.zeros(len(sequence), bool)
    for stretch in chunk.summary.retained:
        retained[slice(*np.searchsorted(sequence, stretch))] = True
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
