"""One topic's history, by message time."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import groupby, repeat
from operator import itemgetter, or_
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Q

from infrastructure.times import EARLIEST, NEVER
from telemetry.devices import device_name
from telemetry.fields import read_field
from telemetry.history.chunks import ORIGIN, RECEIVED, SEQUENCE, SERIES, TIME, Chunk, Numbers
from telemetry.history.models import Kind, Span
from telemetry.history.spans import SCALES
from telemetry.history.store import Address, fetch_chunks
from telemetry.line_protocol.series import read_series
from telemetry.messages import Batch, Message, Origin, Payload, Series
from telemetry.models import Topic
from telemetry.topic_names import pulsar_name, topic_name
from telemetry.topics import NO_FIELD

# time, sequence, received, payload, series, origin
Record = tuple[int, int, int, Payload, Series | None, Origin | None]
SeriesTest = Callable[[Series], bool]


class AsOf(NamedTuple):
    """Leaves out what came later, before it can replace any value."""

    received: int = NEVER
    position: int = NEVER


NOW = AsOf()


def read_messages(
    topic: str, start: int = EARLIEST, end: int = NEVER, device: str | None = None, newest_first: bool = False
) -> Iterator[Message]:
    """The messages with a time in [start, end), in order of time and then of arrival."""
    topic = topic_name(topic)
    device_field = device_field_of(topic)
    by_series = None if device is None or device_field else lambda series: series.device == device
    for records in read_records(topic, start, end, newest_first, by_series):
        for time, _, received, payload, series, origin in records:
            if device_field and (named := device_name(read_field(payload, device_field))):
                sender: str | None = named
            else:
                sender = series.device if series else None
            if device is None or sender == device:
                yield Message(topic, payload, received, time, sender, series, origin)


def read_batches(
    topic: str, start: int = EARLIEST, end: int = NEVER, received_by: int = NEVER
) -> Iterator[Batch]:
    """As `read_messages`, by column, and as history stood at `received_by`. Its times are always given."""
    topic = topic_name(topic)
    for records in read_records(topic, start, end, as_of=AsOf(received_by)):
        for (plain, origin), alike in groupby(records, lambda record: (record[4] is None, record[5])):
            times, _, received, payloads, series, _ = map(list, zip(*alike, strict=True))
            yield Batch(topic, payloads, received, times, None if plain else series, origin)


def device_field_of(topic: str) -> str:
    """Empty if the topic has none."""
    field = (
        Topic.objects.filter(pulsar_name=pulsar_name(topic)).values_list("device_field", flat=True).first()
    )
    return "" if field in (None, NO_FIELD) else str(field)


def read_records(
    topic: str,
    start: int,
    end: int,
    newest_first: bool = False,
    wanted: SeriesTest | None = None,
    as_of: AsOf = NOW,
) -> Iterator[list[Record]]:
    """Pages of records in order. `wanted` chooses among points and rows, and spares reading the others.

    Chunks are opened in order of time, so only those that overlap are in memory together.
    """
    start, end = max(start, EARLIEST), min(end, NEVER)
    spans = _spans(pulsar_name(topic), start, end)
    spans.sort(key=itemgetter(1 if newest_first else 0), reverse=newest_first)
    waiting: list[Record] = []
    corrections: set[int] = set()
    sort_at = 0
    for place, chunk in enumerate(fetch_chunks(address for _, _, address in spans)):
        earliest, latest, address = spans[place]
        if chunk is not None:
            times = range(max(earliest, start), min(latest + 1, end))
            records = _records(chunk, address, times, wanted, as_of)
            waiting += records
            if address.kind == Kind.CORRECTION:
                corrections.update(map(itemgetter(1), records))
        following = spans[place + 1] if place + 1 < len(spans) else None
        if following and len(waiting) < sort_at:
            continue
        waiting.sort(key=itemgetter(0, 1))
        if following is None:
            ready, waiting = waiting, []
        elif newest_first:
            cut = bisect_right(waiting, following[1], key=itemgetter(0))
            waiting, ready = waiting[:cut], waiting[cut:]
        else:
            cut = bisect_left(waiting, following[0], key=itemgetter(0))
            ready, waiting = waiting[:cut], waiting[cut:]
        sort_at = 2 * len(waiting)  # or chunks that all overlap would be sorted again for each one
        if ready := _later_values_standing(ready, corrections):
            yield ready[::-1] if newest_first else ready


def _spans(topic_key: str, start: int, end: int) -> list[tuple[int, int, Address]]:
    if start >= end:
        return []
    searches = (
        Q(topic_key=topic_key, scale=scale, earliest__gte=max(start - 2**scale, EARLIEST), earliest__lt=end)
        for scale in SCALES
    )
    found = Span.objects.filter(reduce(or_, searches), latest__gte=start)
    return [
        (row[0], row[1], Address(*row[2:]))
        for row in found.values_list("earliest", "latest", *Address._fields)
    ]


def _records(
    chunk: Chunk, address: Address, times: range, wanted: SeriesTest | None, as_of: AsOf
) -> list[Record]:
    sequence, time = chunk.columns[SEQUENCE], chunk.columns[TIME]
    chosen = (time >= times.start) & (time < times.stop) & (chunk.columns[RECEIVED] <= as_of.received)
    chosen &= (sequence >= address.first) & (sequence <= min(address.last, as_of.position))
    if wanted is not None:
        passes = [*(wanted(read_series(series)) for series in chunk.summary.series), True]
        chosen &= np.array(passes)[chunk.columns[SERIES]]
    places = np.flatnonzero(chosen)
    if not len(places):
        return []
    columns = chunk.columns[:, places]
    payloads, series, origins = chunk.payloads(), chunk.summary.series, chunk.summary.origins
    return list(
        zip(
            *columns[[TIME, SEQUENCE, RECEIVED]].tolist(),
            map(payloads.__getitem__, places.tolist()),
            _looked_up([*map(read_series, series)], columns[SERIES]),
            _looked_up(origins, columns[ORIGIN]),
            strict=False,
        )
    )


def _looked_up(table: list[Any], indexes: Numbers) -> Iterator[Any]:
    return map([*table, None].__getitem__, indexes.tolist()) if table else repeat(None)


def _later_values_standing(records: list[Record], corrections: set[int]) -> list[Record]:
    """Joins the points of one series and time. JSON messages are all kept, even once filtered."""
    keys = [(time, series.device) if series else sequence for time, sequence, _, _, series, _ in records]
    if not corrections and len(set(keys)) == len(keys):
        return records
    joined: dict[object, Record] = {}
    distinct: dict[object, list[int]] = {}
    for record in records:
        time, sequence, received, payload, series, origin = record
        if series is None:
            joined[sequence] = record
            continue
        key = time, frozenset(series.tags.items())
        if series.distinct:
            if sequence not in corrections or not payload.keys() <= series.tags.keys():
                joined[sequence] = record
                distinct.setdefault(key, []).append(sequence)
            else:  # a correction with no field removes all the rows of its series and time
                for earlier in distinct.pop(key, ()):
                    del joined[earlier]
            corrections.discard(sequence)
            continue
        if key in joined:
            payload = joined[key][3] | payload
        if sequence in corrections:
            corrections.remove(sequence)
            payload = {name: value for name, value in payload.items() if value is not None}
            if payload.keys() <= series.tags.keys():
                joined.pop(key, None)
                continue
        joined[key] = time, sequence, received, payload, series, origin
    return list(joined.values())
