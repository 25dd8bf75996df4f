"""Adding to history."""

from collections import defaultdict
from collections.abc import Sequence

from django.db import transaction

from infrastructure.models.counters import Counter
from telemetry.history.chunks import Chunk, chunk_of, join_chunks
from telemetry.history.models import Kind
from telemetry.history.store import SEQUENCE_COUNTER, insert_chunks
from telemetry.messages import Batch, OutageMark


def write_history(accepted: Sequence[Batch | OutageMark]) -> None:
    """Stores what the engine accepted, in the caller's transaction."""
    _write([_with_kind(item) for item in accepted])


def correct_rows(rows: Batch) -> None:
    """Changes a stream's stored rows, field by field. None removes a field, and a row with none is gone."""
    _write([(Kind.CORRECTION, rows)])


def _with_kind(item: Batch | OutageMark) -> tuple[Kind, Batch]:
    if isinstance(item, OutageMark):
        mark = {"source": item.source, "ended": item.ended, "topics": list(item.topics), "kind": item.kind}
        return Kind.OUTAGE, Batch("", [mark], item.at)
    return Kind.DERIVED if item.derived else Kind.SENT, item


def _write(batches: list[tuple[Kind, Batch]]) -> None:
    count = sum(len(batch.payloads) for _, batch in batches)
    if not count:
        return
    with transaction.atomic(savepoint=False):
        # The counter stays locked until the commit, so chunks appear in the order of their numbers.
        sequence = Counter.add(SEQUENCE_COUNTER, count) - count + 1
        parts: dict[tuple[str, Kind], list[Chunk]] = defaultdict(list)
        for kind, batch in batches:
            if batch.payloads:
                parts[batch.topic, kind].append(chunk_of(batch, sequence))
                sequence += len(batch.payloads)
        insert_chunks((kind, join_chunks(chunks)) for (_, kind), chunks in parts.items())
