"""Labels from a table, or from a field of the data."""

from collections.abc import Iterable, Sequence
from typing import Any

from data_collection.trigger_rule import ONCE, TriggerRule, build_trigger
from infrastructure.errors import InputError
from infrastructure.times import DAY, SECOND, YEAR_2000, read_time, to_iso
from telemetry.devices import device_name
from telemetry.fields import FieldRef, parse_field_ref
from telemetry.files import dates
from telemetry.files.cells import read_name
from telemetry.files.names import shown
from telemetry.files.table import TableRow, read_table
from telemetry.reading.names import DEVICE_FIELDS, OTHER_DEVICE_FIELDS
from telemetry.topics import NO_FIELD, TopicSettings
from workbench.backtest.records import EventRecord
from workbench.tuning.scoring import Label

MAX_LABELS = 100_000
LABELLING = "label-field"  # the key of the trigger whose events are the labels
_EDGES = ("start", "end")


def read_labels(
    path: str, topic: TopicSettings, time_format: str, zero: int | None, last: int
) -> list[Label]:
    """As the data on `topic` is read. `zero` is where it starts, if it is a log, and `last` where it ends."""
    own = [topic.device_field] if topic.device_field not in ("", NO_FIELD) else []
    device_columns = ["device", *own, *DEVICE_FIELDS, *OTHER_DEVICE_FIELDS]
    rows = read_table(path, required=_EDGES, text=device_columns)
    if not 0 < len(rows) <= MAX_LABELS:
        problem = (
            f"There may be at most {MAX_LABELS:,} labels." if rows else "There is no label below the header."
        )
        raise InputError(problem, place=path)
    cells = [row.values.get(edge) for row in rows for edge in _EDGES]
    is_order = time_format in (dates.DAY_FIRST, dates.MONTH_FIRST)
    formats = [time_format, "" if is_order else dates.find_order(cells) or ""]
    if last >= YEAR_2000 and all(dates.respell(cell, dates.SERIAL) for cell in cells):
        formats = [dates.SERIAL]  # as epoch times they would be in 1970
    labels = []
    for row in rows:
        start, end = (_moment(row, edge, topic, formats, zero) for edge in _EDGES)
        if end < start:
            raise InputError(f"This label ends at {to_iso(end)}, before it starts.", place=row.place)
        name = next((row.values[column] for column in device_columns if column in row.values), None)
        if name and not name.isprintable():  # it would otherwise stand for any device
            raise InputError(f"{name!r} cannot name a device. Use printable characters.", place=row.place)
        labels.append(Label(start, end, name and device_name(read_name(name))))
    return list(dict.fromkeys(labels))


def _moment(row: TableRow, edge: str, topic: TopicSettings, formats: Sequence[str], zero: int | None) -> int:
    if (cell := row.values.get(edge)) is None:
        raise InputError(f"This label has no {edge}. Fill it in, or remove the row.", place=row.place)
    if zero is not None and type(cell) in (int, float) and abs(cell) * SECOND < YEAR_2000:
        return zero + round(cell * SECOND)
    is_pattern = formats[0] == dates.SERIAL or "%" in formats[0]
    spellings: list[Any] = [dates.respell(cell, one) for one in formats]
    spellings.insert(int(is_pattern), cell)
    for spelling in spellings:
        if (moment := read_time(spelling, topic.zone, topic.time_unit)) is not None:
            is_whole_day = edge == "end" and type(cell) is str and dates.date_alone(cell) == cell.strip()
            return moment + (DAY - 1) * is_whole_day
    problem = (
        "may have the day or the month first. Give --time-format day-first or --time-format month-first."
        if dates.needs_order(cell)
        else "is not a time. Write it as 2026-01-05T10:00:00Z."
    )
    raise InputError(f'{shown(cell)} in "{edge}" {problem}', place=row.place)


def labelling_trigger(field: str, topic: str) -> TriggerRule:
    """Its events are the stretches in which the field is true. The field is on `topic` unless it names its own."""
    source = parse_field_ref(field) if field.startswith("/") else FieldRef(topic, field)
    return build_trigger(LABELLING, {"label": source}, condition="label", fire=ONCE)


def labels_from(events: Iterable[EventRecord], field: str, last: int) -> list[Label]:
    """Each lasts until the message that says otherwise, or else until `last`."""
    own = [event for event in events if event.trigger == LABELLING]
    if not any(event.end is not None for event in own):
        found = "never turns false once it is true" if own else "is never true"
        raise InputError(
            f'"{field}" {found}. It must be 1 or true where the trigger should fire, and 0 or false elsewhere.',
            place="--label-field",
        )
    return [
        Label(one.fired, last if one.end is None else max(one.fired, one.end - 1), one.device) for one in own
    ]
