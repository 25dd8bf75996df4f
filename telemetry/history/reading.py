"""One topic's whole messages, by message time. For some of their fields, `columns.scan` is much faster."""

from collections.abc import Collection, Iterator
from itertools import groupby

from infrastructure.times import EARLIEST, NEVER
from telemetry.devices import device_name
from telemetry.fields import read_field
from telemetry.history.repeats import Record
from telemetry.history.store import device_field_at
from telemetry.messages import Batch, Message, Payload, Series
from telemetry.topic_names import pulsar_name, topic_name

_FIRST_PAGE = 1_000


def read_messages(
    topic: str, start: int = EARLIEST, end: int = NEVER, device: str | None = None, newest_first: bool = False
) -> Iterator[Message]:
    """The messages with a time in [start, end), in order of time and then of arrival."""
    topic = topic_name(topic)
    device_field = device_field_of(topic)
    for records in read_records(
        topic, start, end, newest_first, devices=None if device is None else [device]
    ):
        for time, _, received, payload, series, origin in records:
            yield Message(
                topic, payload, received, time, sender(payload, series, device_field), series, origin
            )


def sender(payload: Payload, series: Series | None, device_field: str) -> str | None:
    named = device_name(read_field(payload, device_field)) if device_field else None
    return named or (series.device if series else None)


def read_batches(
    topic: str, start: int = EARLIEST, end: int = NEVER, received_by: int = NEVER
) -> Iterator[Batch]:
    """As `read_messages`, by column, and as history stood at `received_by`. Its times are always given."""
    topic = topic_name(topic)
    for records in read_records(topic, start, end, received_by=received_by):
        for (plain, origin), alike in groupby(records, lambda record: (record[4] is None, record[5])):
            times, _, received, payloads, series, _ = map(list, zip(*alike, strict=True))
            yield Batch(topic, payloads, received, times, None if plain else series, origin)


def device_field_of(topic: str) -> str:
    """Empty if the topic has none."""
    return device_field_at(pulsar_name(topic))


def read_records(
    topic: str,
    start: int,
    end: int,
    newest_first: bool = False,
    devices: Collection[str | None] | None = None,
    received_by: int = NEVER,
) -> Iterator[list[Record]]:
    """Pages of records in order. They start small, since a reader may want only the first few.

    What arrived after `received_by` is left out, before it can replace any value.
    """
    from telemetry.history import scanning  # and with it Polars, which the cacher spares

    for frame in scanning.Scan(topic, start, end, devices, newest_first, received_by=received_by):
        in_order = frame.sort("time", "sequence", descending=newest_first)
        yield from map(scanning.records_of, scanning.whole_times(in_order, _FIRST_PAGE))
