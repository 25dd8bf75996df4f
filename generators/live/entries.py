"""A step's messages as entries for the bus, and those entries as they wait in the database."""

from collections.abc import Iterator
from itertools import groupby

import orjson
import zstandard

from generators.contract import Output
from generators.definition import Definition
from generators.models import Run
from infrastructure.errors import InputError, NewerFormatError
from telemetry.bus.contract import Entry
from telemetry.devices import device_name
from telemetry.fields import read_field
from telemetry.messages import Origin
from telemetry.topics import NO_FIELD

FORMAT = 1
MAX_ENTRY_SIZE = 2**20


def entries_of(outputs: list[Output], run: Run) -> list[Entry]:
    entries: list[Entry] = []
    for output in _joined(outputs):
        for body in _bodies(output):
            key = f"generator:{run.token.hex}:{run.entries + len(entries)}"
            entries.append(Entry(output.topic, body, key=key, origin=run.origin()))
    return entries


def _joined(outputs: list[Output]) -> Iterator[Output]:
    """Neighbours for one topic as one output."""
    for topic, group in groupby(filter(None, outputs), lambda one: one.topic):
        first, *rest = group
        rows = [row for one in (first, *rest) for row in one.payloads()] if rest else first.rows
        yield Output(topic, rows, [])


def _bodies(output: Output) -> Iterator[bytes]:
    body = output.json()
    if len(body) <= MAX_ENTRY_SIZE:
        yield body
    elif len(output) == 1:
        raise InputError(
            f"A message for {output.topic} has {len(body):,} bytes; the most is {MAX_ENTRY_SIZE:,}."
        )
    else:
        size = max(1, len(output) // (len(body) // MAX_ENTRY_SIZE + 2))
        for first in range(0, len(output), size):
            yield from _bodies(Output(output.topic, output.rows[first : first + size], []))


def devices_in(outputs: list[Output], definition: Definition) -> set[str]:
    """Those that its messages name."""
    names: set[str | None] = set()
    for output in outputs:
        topic = definition.surroundings.topic(output.topic)
        if not len(output) or topic.device_field == NO_FIELD:
            continue
        if not isinstance(output.rows, list) and topic.device_field in output.rows.columns:
            names.update(map(device_name, output.rows[topic.device_field].unique()))
            continue
        payloads = output.payloads()
        field = topic.device_field or topic.completed_from(payloads[0]).device_field
        names.update(device_name(read_field(payload, field)) for payload in payloads)
    return {name for name in names if name is not None}


def pack(entries: list[Entry]) -> bytes:
    listed = [[entry.topic, entry.body.decode(), entry.key, entry.origin] for entry in entries]
    return zstandard.compress(orjson.dumps([FORMAT, listed]), 1)


def unpack(packed: bytes) -> list[Entry]:
    version, listed = orjson.loads(zstandard.decompress(packed))
    if version > FORMAT:
        raise NewerFormatError("A newer Tidegate saved this run's messages. Upgrade Tidegate.")
    return [
        Entry(topic, body.encode(), key=key, origin=Origin(**origin)) for topic, body, key, origin in listed
    ]
