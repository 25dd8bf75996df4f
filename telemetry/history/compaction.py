"""Joining the small chunks that a quiet system commits into ones that compress and read well."""

from collections.abc import Iterator
from typing import NamedTuple

from django.db import transaction

from telemetry.history.chunks import join_chunks
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.store import FULL_CHUNK, Address, delete_chunks, fetch_chunks, insert_chunks

WORTH_JOINING = 10  # loose chunks; fewer wait for more
MAX_JOINED = 2_000  # chunks in one transaction, which holds up the cacher on SQLite


class _Listed(NamedTuple):
    loose: bool
    first_received: int
    last_received: int
    address: Address


def sources_with_loose_chunks() -> list[tuple[str, int]]:
    return list(StoredChunk.objects.filter(loose=True).values_list("topic_key", "kind").distinct())


def compact(topic_key: str, kind: Kind, longest: int) -> bool:
    """Returns whether more is left. A chunk expires whole, so each spans at most `longest` of arrival."""
    chunks = StoredChunk.objects.filter(topic_key=topic_key, kind=kind).order_by("last")
    oldest = chunks.filter(loose=True).values_list("last", flat=True).first()
    if oldest is None:
        return False
    rows = chunks.filter(last__gte=oldest).values_list(*_Listed._fields[:-1], *Address._fields)
    listed = [_Listed(row[0], row[1], row[2], Address(*row[3:])) for row in rows[:MAX_JOINED]]
    *finished, growing = _runs(listed, longest)
    for run in finished:
        _join(run, loose=False)
    if len(growing) >= WORTH_JOINING:
        _join(growing, loose=True)
    return len(listed) == MAX_JOINED


def _runs(listed: list[_Listed], longest: int) -> Iterator[list[Address]]:
    """Loose neighbours that fit in one chunk. Only the last run, which may be empty, can still grow."""
    run: list[Address] = []
    size = began = 0
    for loose, first_received, last_received, address in listed:
        if run and (not loose or size >= FULL_CHUNK or last_received - began > longest):
            yield run
            run, size = [], 0
        if loose:
            began = began if run else first_received
            run.append(address)
            size += address.size
    yield run


def _join(run: list[Address], loose: bool) -> None:
    if len(run) == 1:
        StoredChunk.objects.filter(last=run[0].last).update(loose=loose)
        return
    parts = [chunk for chunk in fetch_chunks(run) if chunk is not None]
    # Another worker may have joined or removed some of them, before they were read or since.
    if [len(part.body) for part in parts] != [address.size for address in run]:
        return
    joined = join_chunks(parts)
    with transaction.atomic():
        unchanged = StoredChunk.objects.filter(last=run[0].last, first=run[0].first).exists()
        if unchanged and delete_chunks([address.last for address in run]) == len(run):
            insert_chunks([(Kind(run[0].kind), joined)], loose)
        else:
            transaction.set_rollback(True)
