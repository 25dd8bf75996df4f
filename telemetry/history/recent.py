"""What arrived last on a topic, and how much."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter

import numpy as np
from django.db.models import F, Sum

from infrastructure.times import EARLIEST, MINUTE, NEVER, SECOND
from telemetry.history.chunks import NONE, RECEIVED, SEQUENCE, Chunk, Numbers
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.reading import device_field_of, read_messages, read_records, sender
from telemetry.history.replay import pieces_of
from telemetry.history.store import Address, InParquet, fetch_chunks
from telemetry.line_protocol.series import read_series
from telemetry.messages import Message
from telemetry.topic_names import pulsar_name

STEP, STEPS = 15 * SECOND, 60  # of counts. Chunks in Parquet store theirs, so these are part of the format.
MAX_MESSAGES = 1_000
MAX_CHUNKS = 400
MAX_BYTES = 4_000_000
_STRETCH = 2_000

_Place = tuple[int, int]  # received, and sequence number


def arrivals(
    topic: str, device: str | None = None, received_by: int | None = None, most: int = MAX_MESSAGES
) -> list[Message]:
    """Newest first. A stream's rows come as they stand after their corrections, and so by their time.

    It reads the newest chunks, and as many again from `received_by`, when a quiet device was last heard.
    """
    if has_corrections(topic):
        return list(islice(read_messages(topic, device=device, newest_first=True), most))
    device_field = device_field_of(topic)
    ends = dict.fromkeys([None, received_by])
    listed = sorted({one for end in ends for one in _newest_chunks(pulsar_name(topic), end)}, reverse=True)
    found: list[tuple[_Place, Message]] = []
    # Chunks overlap in arrival where several shards wrote them.
    for (newest, address), chunk in zip(listed, fetch_chunks(one for _, one in listed), strict=True):
        if len(found) == most and newest < found[-1][0]:
            break
        sequences = range(address.first, address.last + 1)
        pieces = () if chunk is None else pieces_of(chunk, sequences, order="newest first", device=device)
        own = (one for piece in pieces for one in _backwards(topic, piece, address, device_field))
        found += islice((one for one in own if device is None or one[1].device == device), most)
        found = sorted(found, key=itemgetter(0), reverse=True)[:most]
    return [message for _, message in found]


def has_corrections(topic: str) -> bool:
    return StoredChunk.objects.filter(topic_key=pulsar_name(topic), kind=Kind.CORRECTION).exists()


def newest_of(topic: str, devices: Iterable[str | None]) -> Iterator[Message]:
    """Each device's messages of its latest time, as they stand."""
    waiting, end, device_field = set(devices), NEVER, device_field_of(topic)
    while waiting and (page := next(read_records(topic, EARLIEST, end, True, waiting), None)):
        newest: dict[str | None, int] = {}
        for at, _, received, payload, series, origin in page:
            device = sender(payload, series, device_field)
            if newest.setdefault(device, at) == at:
                yield Message(topic, payload, received, at, device, series, origin)
        waiting, end = waiting - newest.keys(), page[-1][0]


def _newest_chunks(topic_key: str, received_by: int | None) -> list[tuple[_Place, Address]]:
    """Each with a place that none of its messages comes after."""
    found: list[tuple[_Place, Address]] = []
    for kind in (Kind.SENT, Kind.DERIVED):
        chunks = StoredChunk.objects.filter(topic_key=topic_key, kind=kind)
        if (written_last := chunks.order_by("-last").values_list("last_received", flat=True).first()) is None:
            continue
        # What a clock that has since been reset put in the future is not the newest.
        chunks = chunks.filter(last_received__lte=max(written_last, time.time_ns()) + MINUTE)
        if received_by is not None:
            chunks = chunks.filter(first_received__lte=received_by)
        rows = chunks.order_by("-last_received", "-last").values_list("last_received", *Address._fields)
        for received, *own in rows[:MAX_CHUNKS]:
            found.append(((received, (address := Address(*own)).last), address))
    found.sort(reverse=True)
    size = 0
    for place, ((received, _), address) in enumerate(found):
        # Each shard may have one that spans `received_by`, and any of those may have the device.
        if size > MAX_BYTES and (received_by is None or received < received_by):
            return found[:place]
        size += address.size
    return found


def _backwards(
    topic: str, chunk: Chunk, address: Address, device_field: str
) -> Iterator[tuple[_Place, Message]]:
    payloads, summary = chunk.payloads(), chunk.summary
    for place in np.argsort(chunk.columns[RECEIVED], kind="stable")[::-1]:
        sequence, received, at, series_index, origin_index = chunk.columns[:, place].tolist()
        if address.first <= sequence <= address.last:  # compaction may have joined it to others
            payload = payloads[place]
            series = None if series_index == NONE else read_series(summary.series[series_index])
            origin = None if origin_index == NONE else summary.origins[origin_index]
            device = sender(payload, series, device_field)
            yield (received, sequence), Message(topic, payload, received, at, device, series, origin)


def arrival_counts(topic: str, now: int) -> list[int]:
    """In each of the last STEPS steps and the present one, oldest first."""
    first_step = now // STEP - STEPS
    chunks = StoredChunk.objects.filter(
        topic_key=pulsar_name(topic), kind__in=[Kind.SENT, Kind.DERIVED], last_received__gte=first_step * STEP
    ).annotate(low=F("first_received") / STEP, high=F("last_received") / STEP)
    counts = Counter(dict(chunks.filter(low=F("high")).values_list("high").annotate(Sum("count"))))
    # At most one for each step. Spreading its count evenly would draw two bursts as a steady trickle.
    straddling = [Address(*row) for row in chunks.exclude(low=F("high")).values_list(*Address._fields)]
    for address, chunk in zip(straddling, fetch_chunks(straddling), strict=True):
        if isinstance(chunk, InParquet) and chunk.address == address:
            counts.update(dict(map(tuple, chunk.summary.arrivals)))  # type: ignore[arg-type]
        else:
            counts.update(dict(map(tuple, last_steps(_received(chunk, address)))))  # type: ignore[arg-type]
    later = sum(count for step, count in counts.items() if step >= first_step + STEPS)
    return [*(counts[first_step + step] for step in range(STEPS)), later]


def last_steps(received: Numbers) -> list[list[int]]:
    """Each of the last steps that has arrivals, and how many."""
    return np.stack(np.unique(received // STEP, return_counts=True), 1)[-STEPS - 2 :].tolist()


def arrival_stretches(topic_key: str, kind: Kind, end: int) -> Iterator[tuple[int, int, int]]:
    """The last arrival, first arrival and count of a few thousand messages at a time, back from `end`."""
    chunks = StoredChunk.objects.filter(topic_key=topic_key, kind=kind, first_received__lt=end)
    rows = chunks.order_by("-last_received").values_list(
        "last_received", "first_received", "count", *Address._fields
    )
    for last, first, count, *own in rows.iterator(200):
        if last < end and count <= 5 * _STRETCH:
            yield last, first, count
            continue
        received = _received(next(fetch_chunks([Address(*own)])), Address(*own))
        received = np.sort(received[received < end])[::-1]
        for low in range(0, len(received), _STRETCH):
            some = received[low : low + _STRETCH]
            yield int(some[0]), int(some[-1]), len(some)


def _received(chunk: Chunk | InParquet | None, address: Address) -> Numbers:
    """When each of the address's messages arrived."""
    sequence = received = np.zeros(0, np.int64)
    if isinstance(chunk, Chunk):
        sequence, received = chunk.columns[SEQUENCE], chunk.columns[RECEIVED]
    elif chunk is not None:
        from telemetry.history.blocks import decoded, fetch_blocks

        if stored := fetch_blocks(chunk.address)[0]:
            sequence, received = decoded(stored, ["sequence", "received"]).to_numpy().T
    return received[(sequence >= address.first) & (sequence <= address.last)]
