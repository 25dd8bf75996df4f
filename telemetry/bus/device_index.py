"""An index of a batch by device, so that each of several cachers parses only the messages of its own devices.

It only saves work. A cacher that gets no index, or one for another device field, parses the whole batch.
"""

import zlib
from base64 import b64decode, b64encode
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from telemetry.bus.contract import DEVICE_INDEX, Entry
from telemetry.messages import Batch
from telemetry.reading.reader import read_devices

BUCKETS = 2**16
MIN_INDEXED = 8  # messages
MAX_INDEXED = 100_000  # so that the index fits in a Pulsar message, beside the largest body
_ROW = np.dtype([("bucket", "<u2"), ("size", "<u4")])


def bucket_of(device: str | None) -> int:
    """Stored state is divided by this, so it must never change. No device at all is bucket 0."""
    return zlib.crc32(device.encode()) % BUCKETS if device else 0


def with_index(entry: Entry, payloads: list[Any], device_field: str) -> Entry:
    """`payloads` are those of its body, which is written again so that the size of each is known."""
    if not MIN_INDEXED <= len(payloads) <= MAX_INDEXED or set(map(type, payloads)) != {dict}:
        return entry
    bodies, index = list(map(orjson.dumps, payloads)), np.empty(len(payloads), _ROW)
    index["bucket"] = list(map(bucket_of, read_devices(Batch("", payloads, 0), device_field)))
    index["size"] = list(map(len, bodies))
    options = entry.options | {DEVICE_INDEX: f"{b64encode(index.tobytes()).decode()} {device_field}"}
    return replace(entry, body=b"[%b]" % b",".join(bodies), options=options)


def body_of_buckets(entry: Entry, device_field: str, buckets: range) -> bytes:
    """The entry's body, with only those buckets' messages if it has an index by that field."""
    text, _, indexed_by = entry.options.get(DEVICE_INDEX, "").partition(" ")
    if not text or indexed_by != device_field:
        return entry.body
    index, body = np.frombuffer(b64decode(text), _ROW), memoryview(entry.body)
    ends = np.cumsum(index["size"] + 1, dtype=np.int64)
    wanted = (index["bucket"] >= buckets.start) & (index["bucket"] <= buckets[-1])
    spans = map(slice, (ends - index["size"])[wanted].tolist(), ends[wanted].tolist())
    return b"[%b]" % b",".join(map(body.__getitem__, spans))
