"""Committing what streams did. Their rows reach history with the other messages."""

from django.db import connection

from streams.effects import Correction, StreamCounts, StreamEffects
from streams.forwarding import forward
from streams.models import OwedCorrection, Stream

_ADD_COUNTS = f"""
    UPDATE {Stream._meta.db_table} SET
        points = points + %s, "rows" = "rows" + %s, late_points = late_points + %s,
        skipped_values = skipped_values + %s, over_limit = over_limit + %s, open_windows = %s,
        lag = COALESCE(%s, lag), last_error = COALESCE(%s, last_error)
    WHERE id = %s
"""
_MAX_LAG = 2**62


def record(effects: StreamEffects) -> None:
    """In the cacher's transaction."""
    if effects.counts:
        _add_counts(effects.counts, effects.serials)
    if effects.corrections:
        _add_corrections(effects.corrections, effects.serials)
    if effects.rows:
        for stream in Stream.objects.exclude(forward_url=""):
            forward(stream, (row for row in effects.rows if effects.serials[row.stream] == stream.pk))


def _add_counts(by_stream: dict[str, StreamCounts], ids: dict[str, int]) -> None:
    additions = [
        (
            *(counts.points, counts.rows, counts.late),
            *(counts.skipped, counts.over_limit, counts.open_windows),
            None if counts.lag is None else min(max(counts.lag, 0), _MAX_LAG),
            counts.last_error or None,
            ids[name],
        )
        for name, counts in by_stream.items()
    ]
    with connection.cursor() as cursor:
        cursor.executemany(_ADD_COUNTS, additions)


def _add_corrections(corrections: list[Correction], ids: dict[str, int]) -> None:
    stored = set(Stream.objects.values_list("pk", flat=True))
    pending = [
        OwedCorrection(
            stream_id=ids[correction.stream],
            start=correction.start,
            keys=correction.stored_keys,
            received_by=correction.received_by,
        )
        for correction in corrections
        if ids.get(correction.stream) in stored
    ]
    OwedCorrection.objects.bulk_create(pending, batch_size=1000)
