"""The table of a topic's fields, with their types and last values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from infrastructure.bulk import any_of
from infrastructure.times import EARLIEST, NEVER
from telemetry.history.field_types import FieldTypes, field_types
from telemetry.messages import Message, Payload
from telemetry.models import LastValues
from telemetry.values import as_number

MAX_ROWS = 300
ITEMS_SHOWN = 8  # of a list
_MAX_DEPTH = 8
_NUMBERS = {"float", "integer"}


@dataclass(slots=True)
class FieldRow:
    path: str
    types: list[str]
    has_value: bool = False
    value: Any = None
    received: int | None = None  # None if the value is older than the messages that were read
    device: str | None = None

    @property
    def is_number(self) -> bool:
        return not _NUMBERS.isdisjoint(self.types) or type(as_number(self.value)) in (int, float)


def field_rows(known: FieldTypes, messages: Sequence[Message], earlier: Payload) -> list[FieldRow]:
    """`messages` are newest first. `earlier` has values for the fields that none of them carries."""
    rows = {path: FieldRow(path, types) for path, types in known.items()}
    sources = [(one.payload, one.received, one.device) for one in messages]
    for payload, received, device in [*sources, (earlier, None, None)]:
        for path, value in _leaves(payload, "", _MAX_DEPTH):
            row = rows.get(path)
            if row is None or not row.has_value:
                types = row.types if row else field_types([{"": value}]).get("", ["object"])
                rows[path] = FieldRow(path, types, True, value, received, device)
    return [rows[path] for path in sorted(rows, key=str.casefold)]


def with_lateness(topic: str, messages: Sequence[Message]) -> list[tuple[Message, bool]]:
    """Newest first. A late one came after a newer one of its device, and so replaced no last value."""
    rows = LastValues.objects.filter(topic=topic, device__in=any_of({one.device or "" for one in messages}))
    lasts = {device or None: rest for device, *rest in rows.values_list("device", "received", "time")}
    newest: dict[str | None, int] = {}
    marked = []
    for one in reversed(messages):
        time, before = min(one.time, one.received), newest.get(one.device, EARLIEST)
        last_received, last_time = lasts.get(one.device, (NEVER, NEVER))
        if one.received > last_received:
            before = max(before, last_time)
        elif time > last_time:  # the device's clock was set back since
            time = before
        newest[one.device] = max(before, time)
        marked.append((one, time < before))
    return marked[::-1]


def worth_charting(rows: Sequence[FieldRow], keys: Sequence[str]) -> list[str]:
    """Measurements first. `keys` name the device and the time, which make dull charts."""
    dull = {"lat", "lon", "latitude", "longitude", "id", "seq"}
    others = [row for row in rows if not any(f"{row.path}.".startswith(f"{key}.") for key in keys)]
    others.sort(key=lambda row: (not row.is_number, row.path.lower() in dull, "float" not in row.types))
    return [row.path for row in others]


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if type(value) is dict and depth >= 0:
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key, depth - 1)
        return
    yield path, value
    if type(value) is list and depth >= 0 and len(value) <= ITEMS_SHOWN:
        for place, item in enumerate(value):
            yield from _leaves(item, f"{path}[{place}]", depth - 1)
