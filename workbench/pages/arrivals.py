"""The messages that arrived last on a topic."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from telemetry.devices import device_name
from telemetry.fields import read_field
from telemetry.history.chunks import NONE, Chunk
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.reading import device_field_of
from telemetry.history.store import Address, fetch_chunks
from telemetry.line_protocol.series import read_series
from telemetry.messages import Message, Payload, Series
from telemetry.topic_names import pulsar_name

MAX_MESSAGES = 1_000
MAX_CHUNKS = 400
MAX_BYTES = 4_000_000


def arrivals(
    topic: str, device: str | None = None, received_by: int | None = None, most: int = MAX_MESSAGES
) -> list[Message]:
    """Newest first. `received_by`, when the device was last heard, spares reading all that came since."""
    device_field = device_field_of(topic)
    addresses = _newest_chunks(pulsar_name(topic), received_by)
    messages = (
        message
        for address, chunk in zip(addresses, fetch_chunks(addresses), strict=True)
        if chunk is not None
        for message in _backwards(topic, chunk, address, device_field)
        if device is None or message.device == device
    )
    return list(islice(messages, most))


def sender(payload: Payload, series: Series | None, device_field: str) -> str | None:
    named = device_name(read_field(payload, device_field)) if device_field else None
    return named or (series.device if series else None)


def _newest_chunks(topic_key: str, received_by: int | None) -> list[Address]:
    found: list[Address] = []
    for kind in (Kind.SENT, Kind.DERIVED):
        chunks = StoredChunk.objects.filter(topic_key=topic_key, kind=kind)
        if received_by is not None:
            later = chunks.filter(last_received__gt=received_by).order_by("last_received", "last")
            if last := later.values_list("last", flat=True).first():
                chunks = chunks.filter(last__lte=last)
        found += map(Address._make, chunks.order_by("-last").values_list(*Address._fields)[:MAX_CHUNKS])
    found.sort(key=attrgetter("last"), reverse=True)
    size = 0
    for place, address in enumerate(found):
        if size > MAX_BYTES:
            return found[:place]
        size += address.size
    return found


def _backwards(topic: str, chunk: Chunk, address: Address, device_field: str) -> Iterator[Message]:
    payloads, summary = chunk.payloads(), chunk.summary
    for place in reversed(range(len(payloads))):
        sequence, received, time, series_index, origin_index = chunk.columns[:, place].tolist()
        if address.first <= sequence <= address.last:  # compaction may have joined it to others
            payload = payloads[place]
            series = None if series_index == NONE else read_series(summary.series[series_index])
            origin = None if origin_index == NONE else summary.origins[origin_index]
            yield Message(
                topic, payload, received, time, sender(payload, series, device_field), series, origin
            )
