"""Parsed points on the bus, so that the cacher does not read line protocol again.

An entry's body is a header, each point's time, each point's place in a table of series, that table (one
series a line), and the payloads as a JSON array.
"""

import struct
from collections.abc import Iterator
from operator import attrgetter

import orjson

from infrastructure.errors import NewerFormatError
from telemetry.bus.contract import Entry
from telemetry.line_protocol.parsing import Parsed, Points
from telemetry.line_protocol.series import read_series
from telemetry.messages import Batch

FORMAT = 1
MAX_ENTRY_SIZE = 3 * 1024 * 1024  # Pulsar takes five megabytes
SENDER = "sender"  # an option: see Batch.sender
_HEADER = struct.Struct("<BII")  # format, points, bytes in the table


def entries_of(parsed: Parsed, sender: str = "") -> list[Entry]:
    options = {SENDER: sender} if sender else {}
    return [
        Entry(topic, body, "lines", options=options)
        for topic, points in parsed.points.items()
        for body in _bodies(points)
    ]


def _bodies(points: Points) -> Iterator[bytes]:
    count = len(points.times)
    series = list(map(attrgetter("series"), points.keys))
    places = {text: place for place, text in enumerate(dict.fromkeys(series))}
    table, payloads = b"\n".join(places), points.payloads_as_json()
    if count > 1 and len(table) + len(payloads) + 12 * count > MAX_ENTRY_SIZE:
        del table, payloads
        yield from _bodies(points.chosen(range(count // 2)))
        yield from _bodies(points.chosen(range(count // 2, count)))
        return
    numbers = struct.pack(f"<{count}q{count}I", *points.times, *map(places.__getitem__, series))
    yield b"".join([_HEADER.pack(FORMAT, count, len(table)), numbers, table, payloads])


def batch_of(entry: Entry, received: int) -> Batch:
    """Raises ValueError for a body that `entries_of` did not make."""
    body = entry.body
    try:
        version, count, table_size = _HEADER.unpack_from(body)
        if FORMAT < version < ord(" "):  # text would be damage, not a version
            raise NewerFormatError(
                "A newer Tidegate has put points on the bus. Upgrade the message cacher too."
            )
        times = struct.unpack_from(f"<{count}q", body, _HEADER.size)
        places = struct.unpack_from(f"<{count}I", body, _HEADER.size + 8 * count)
        table_start = _HEADER.size + 12 * count
        table = list(map(read_series, body[table_start : table_start + table_size].split(b"\n")))
        series = list(map(table.__getitem__, places))
        array = body[table_start + table_size :]
        payloads = orjson.loads(array)
        if type(payloads) is not list or len(payloads) != count:
            raise IndexError(count)
    except (struct.error, IndexError, TypeError):
        raise ValueError("The points are damaged.") from None
    return Batch(
        entry.topic,
        payloads,
        received,
        list(times),
        series,
        entry.origin,
        array,
        sender=entry.options.get(SENDER, ""),
    )
