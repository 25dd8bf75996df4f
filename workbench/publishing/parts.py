"""Cuts a recording into the parts that are sent one by one."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from infrastructure.errors import InputError
from telemetry.files.json_rows import message_json
from telemetry.line_protocol.writing import to_line
from telemetry.messages import Batch, Origin, OutageMark

MAX_ROWS = 5_000
MAX_PART_SIZE = 2**20  # bytes; a longer row goes by itself


class PartAddress(NamedTuple):
    topic: str  # for points, the topic above their measurements
    is_points: bool
    origin: Origin | None


@dataclass(frozen=True, slots=True)
class Part:
    address: PartAddress
    count: int
    body: bytes  # a JSON array, or line protocol


@dataclass(slots=True)
class LeftOut:
    other_topics: Counter[str] = field(default_factory=Counter)
    not_json: int = 0


def parts_of(
    items: Iterable[Batch | OutageMark], topic: str, left_out: LeftOut, unread: Collection[str] = ()
) -> Iterator[Part]:
    """Of a file that names its own topics, only `topic` and those below it are sent. "" is all.

    Rows keep their order across topics, but for the `unread` ones, which no rule sees: those fill whole parts.
    """
    waiting: dict[PartAddress, list[bytes]] = {}
    sizes: Counter[PartAddress] = Counter()
    in_turn = None

    def take(address: PartAddress) -> Part:
        del sizes[address]
        return _part(address, waiting.pop(address))

    for address, rows in _encoded(items, topic, left_out):
        if address.topic not in unread and address != in_turn:
            if in_turn and in_turn in waiting:
                yield take(in_turn)
            in_turn = address
        for row in rows:
            if address in waiting and is_full(len(waiting[address]), sizes[address] + len(row)):
                yield take(address)
            waiting.setdefault(address, []).append(row)
            sizes[address] += len(row) + 1
    yield from map(take, list(waiting))


def is_full(rows: int, size: int) -> bool:
    return rows >= MAX_ROWS or size > MAX_PART_SIZE


def is_at_or_below(name: str, topic: str) -> bool:
    return f"{name}/".startswith(f"{topic}/")


def _part(address: PartAddress, rows: list[bytes]) -> Part:
    return Part(address, len(rows), b"\n".join(rows) if address.is_points else b"[%b]" % b",".join(rows))


def _encoded(
    items: Iterable[Batch | OutageMark], topic: str, left_out: LeftOut
) -> Iterator[tuple[PartAddress, list[bytes]]]:
    for batch in (item for item in items if isinstance(item, Batch)):
        if not is_at_or_below(batch.topic, topic):
            left_out.other_topics[batch.topic] += len(batch.payloads)
        elif batch.series is not None:
            yield _points(batch)
        else:
            rows = list(filter(None, map(message_json, batch.payloads)))
            left_out.not_json += len(batch.payloads) - len(rows)
            yield PartAddress(batch.topic, False, batch.origin), rows


def _points(batch: Batch) -> tuple[PartAddress, list[bytes]]:
    database, _, measurement = batch.topic.rpartition("/")
    if not database:
        raise InputError(f"Points with tags need a topic such as /database/measurement, not {batch.topic}.")
    lines = []
    times = batch.times or batch.received_each()
    for payload, series, time in zip(batch.payloads, batch.series or (), times, strict=True):
        if type(payload) is not dict:
            raise InputError(f"The payload of a point on {batch.topic} is not a JSON object.")
        fields = {name: value for name, value in payload.items() if series.tags.get(name) != value}
        lines.append(to_line(measurement, series.tags, fields or payload, time).encode())
    return PartAddress(database, True, batch.origin), lines
