"""A batch in parts, one for each device shard, so that a shard unpacks and parses only its own devices' messages.

It only saves work. A shard that meets parts for another plan, or none, reads the whole batch and chooses for itself.
The body is a header, each message's part, each part's size, and the parts as compressed JSON arrays.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import orjson
import zstandard

from telemetry.bus.contract import Entry
from telemetry.messages import Batch
from telemetry.reading.reader import read_devices

BUCKETS = 2**16
MIN_MESSAGES = 8
MAX_SIZE = 3 << 20  # of the batch, so that it is one Pulsar message however badly it compresses
_FIELD = "parts by"  # an option: the device field
_HEADER = struct.Struct(
    "<xBII"
)  # a zero, with which no other body starts; parts, messages and unpacked bytes


def part_of(device: str | None, parts: int) -> int:
    """Stored state is divided by this, so it must never change. No device at all is in part 0."""
    return zlib.crc32(device.encode()) % BUCKETS * parts // BUCKETS if device else 0


def in_parts(entry: Entry, payloads: Sequence[Any], device_field: str, count: int) -> Entry:
    """`payloads` are those of its body."""
    if len(payloads) < MIN_MESSAGES or len(entry.body) > MAX_SIZE or set(map(type, payloads)) != {dict}:
        return entry
    numbers = bytes(
        part_of(device, count) for device in read_devices(Batch("", [*payloads], 0), device_field)
    )
    groups: list[list[Any]] = [[] for _ in range(count)]
    for number, payload in zip(numbers, payloads, strict=True):
        groups[number].append(payload)
    parts = [zstandard.compress(orjson.dumps(group), 1) for group in groups]
    header, sizes = (
        _HEADER.pack(count, len(numbers), len(entry.body)),
        struct.pack(f"<{count}I", *map(len, parts)),
    )
    body = b"".join([header, numbers, sizes, *parts])
    return replace(entry, kind="parts", body=body, options=entry.options | {_FIELD: device_field})


def one_part(entry: Entry, device_field: str, number: int, count: int) -> bytes | None:
    """As a JSON array. None if the batch was divided in another way."""
    _, parts = _unpacked(entry.body)
    return _text(parts[number]) if (entry.options[_FIELD], len(parts)) == (device_field, count) else None


def all_payloads(entry: Entry) -> list[Any]:
    """In the order in which they were sent."""
    numbers, parts = _unpacked(entry.body)
    groups: list[Iterator[Any]] = [iter(orjson.loads(_text(part))) for part in parts]
    return [next(groups[number]) for number in numbers]


def unpacked_size(body: bytes, readers: int) -> int:
    """What any entry's body weighs for one of so many device shards."""
    is_in_parts = len(body) > _HEADER.size and not body[0]
    return _HEADER.unpack_from(body)[2] // readers if is_in_parts else len(body)


def _unpacked(body: bytes) -> tuple[memoryview, list[memoryview]]:
    try:
        count, messages, _ = _HEADER.unpack_from(body)
        sizes = struct.unpack_from(f"<{count}I", body, start := _HEADER.size + messages)
    except struct.error:
        raise ValueError("The batch is damaged.") from None
    view, edges = memoryview(body), list(accumulate(sizes, initial=start + 4 * count))
    return view[_HEADER.size : start], [view[low:high] for low, high in zip(edges, edges[1:], strict=False)]


def _text(part: memoryview) -> bytes:
    try:
        return zstandard.decompress(part)
    except zstandard.ZstdError:
        raise ValueError("The batch is damaged.") from None
