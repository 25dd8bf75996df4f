"""Adding to history."""

from collections import defaultdict
from collections.abc import Sequence

from django.db import transaction

from infrastructure.models.counters import Counter
from telemetry.history.chunks import Chunk, chunk_of, join_chunks
from telemetry.history.models import Kind
from telemetry.history.store import SEQUENCE_COUNTER, Packed, insert_chunks, packed
from telemetry.messages import Batch, OutageMark


def write_history(accepted: Sequence[Batch | OutageMark]) -> None:
    """Stores what the engine accepted, in the caller's transaction."""
    store_history(prepare_history(accepted))


def correct_rows(rows: Batch) -> None:
    """Changes a stream's stored rows, field by field. None removes a field, and a row with none is gone."""
    store_history(_prepare([(Kind.CORRECTION, rows)]))


def prepare_history(accepted: Sequence[Batch | OutageMark]) -> list[Packed]:
    """The part of `write_history` that needs no database, and so no lock."""
    return _prepare([_with_kind(item) for item in accepted])


def store_history(prepared: Sequence[Packed]) -> int:
    """Returns the last sequence number, or 0 if there was nothing to store."""
    if not prepared:
        return 0
    count = max(chunk.address.last for chunk in prepared)
    with transaction.atomic(savepoint=False):
        # The counter stays locked until the commit, so chunks appear in the order of their numbers.
        last = Counter.add(SEQUENCE_COUNTER, count)
        insert_chunks(prepared, shift=last - count)
    return last


def _with_kind(item: Batch | OutageMark) -> tuple[Kind, Batch]:
    if isinstance(item, OutageMark):
        mark = {"source": item.source, "ended": item.ended, "topics": list(item.topics), "kind": item.kind}
        return Kind.OUTAGE, Batch("", [mark], item.at)
    return Kind.DERIVED if item.derived else Kind.SENT, item


def _prepare(batches: list[tuple[Kind, Batch]]) -> list[Packed]:
    sequence = 1
    parts: dict[tuple[str, Kind], list[Chunk]] = defaultdict(list)
    for kind, batch in batches:
        if batch.payloads:
            parts[batch.topic, kind].append(chunk_of(batch, sequence))
            sequence += len(batch.payloads)
    return [packed(kind, join_chunks(chunks)) for (_, kind), chunks in parts.items()]
