"""Turning neighbouring chunks, in either format, into one in Parquet."""

from collections.abc import Iterator, Sequence

import polars as pl

from telemetry.history.blocks import MAX_CELLS, blocks_of, decoded, fetch_blocks
from telemetry.history.chunks import PARQUET, Chunk, ChunkSummary, join_chunks, pack_summary
from telemetry.history.field_types import merge_field_types
from telemetry.history.frames import MAX_COLUMNS, frame_of, with_devices
from telemetry.history.models import Block, StoredChunk
from telemetry.history.recent import last_steps
from telemetry.history.store import Address, device_field_at, fetch_chunks, removing

_PARSED_AT_ONCE = 1024 * 1024  # bytes

_Part = tuple[list[Address], ChunkSummary, pl.DataFrame]


def convert(addresses: Sequence[Address], loose: bool) -> bool:
    """Returns whether all were converted. If not, it took the first few, or another worker was quicker."""
    taken: list[Address] = []
    summaries, frames, names, count = [], [], set[str](), 0
    for own, summary, frame in _parts(addresses):
        names, count = names.union(frame.columns), count + frame.height
        if taken and (len(names) > 2 * MAX_COLUMNS or len(names) * count > MAX_CELLS):
            loose = False
            break
        taken += own
        summaries.append(summary)
        frames.append(frame)
    if not taken:
        return False
    first, last = taken[0], taken[-1]
    address = last._replace(first=first.first, size=sum(each.size for each in taken))
    device_field = device_field_at(address.topic_key)
    frame = with_devices(pl.concat(frames, how="diagonal", rechunk=True), device_field)
    frames.clear()
    blocks, received = blocks_of(frame, address, device_field), frame["received"].to_numpy()
    summary = ChunkSummary(
        summaries[-1].topic,
        merge_field_types(each.fields for each in summaries),
        list(dict.fromkeys(text for each in summaries for text in each.series)),
        retained=[stretch for each in summaries for stretch in each.retained],
        arrivals=last_steps(received),
    )
    chunk = StoredChunk(
        **address._asdict(),
        first_received=int(received.min()),
        last_received=int(received.max()),
        count=frame.height,
        loose=loose,
        format=PARQUET,
        summary=pack_summary(summary),
        messages=b"",
    )
    with removing(taken) as removed:
        if removed:
            chunk.save(force_insert=True)
            Block.objects.bulk_create(blocks, batch_size=16)
        return removed and len(taken) == len(addresses)


def _parts(addresses: Sequence[Address]) -> Iterator[_Part]:
    """It ends early at a chunk that is no longer as it was listed."""
    own: list[Address] = []
    chunks: list[Chunk] = []
    size = 0
    for address, chunk in zip(addresses, fetch_chunks(addresses), strict=True):
        if chunks and (size >= _PARSED_AT_ONCE or not isinstance(chunk, Chunk)):
            yield _parsed(own, chunks)
            own, chunks, size = [], [], 0
        if isinstance(chunk, Chunk):
            if len(chunk.body) != address.size:
                return
            own.append(address)
            chunks.append(chunk)
            size += address.size
            continue
        if chunk is None or chunk.address != address:
            return
        stored, names = fetch_blocks(address)
        frame = decoded(stored, names) if stored else None
        if frame is None or (frame["sequence"].min(), frame["sequence"].max()) != (
            address.first,
            address.last,
        ):
            return
        yield [address], chunk.summary, frame
    if chunks:
        yield _parsed(own, chunks)


def _parsed(addresses: list[Address], chunks: list[Chunk]) -> _Part:
    chunk = join_chunks(chunks)
    return addresses, chunk.summary, frame_of(chunk)
