"""A backtest's records as a table, JSON Lines or CSV."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

import orjson

from infrastructure.spreadsheet import csv_lines
from infrastructure.value_text import pairs_text
from workbench.backtest.records import EventRecord, Records, RowRecord
from workbench.backtest.text_table import counted, shown_length, shown_time, table_lines

if TYPE_CHECKING:
    from generators.fault_report import FaultReport

EVENT_COLUMNS = ("kind", "trigger", "event_type", "device", "start", "fired", "end", "metadata")
ROW_COLUMNS = ("stream", "time", "tags", "fields")
LAST_COLUMNS = ("level", "values", "run", "seconds")


def write_jsonl(records: Iterable[dict[str, Any]], out: TextIO) -> None:
    out.writelines(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE).decode() for record in records)


def write_csv(records: Records, out: TextIO, with_rows: bool) -> None:
    columns = (*EVENT_COLUMNS, *(ROW_COLUMNS if with_rows else ()), *LAST_COLUMNS)
    out.write(",".join(columns) + "\n")
    for record in records:
        out.write(csv_lines([map(record.as_json().get, columns)], quoted=True, ending="\n"))


def record_lines(records: Records, with_rows: bool = True) -> Iterator[str]:
    """Each table is followed by an empty line."""
    yield from event_lines(records.events)
    if with_rows:
        header = ("stream", "time (UTC)", "tags", "fields")
        yield from _spaced(table_lines(header, lambda: map(_row_cells, records.rows())))


def event_lines(events: Callable[[], Iterable[EventRecord]], is_brief: bool = False) -> Iterator[str]:
    times = ("start (UTC)", "into log", "fired", "end", "lasted")
    header = ("run", "trigger", "level", "device", *times, "values", "metadata")
    return _spaced(table_lines(header, lambda: (_event_cells(event, is_brief) for event in events())))


def _spaced(lines: Iterator[str]) -> Iterator[str]:
    if header := next(lines, None):
        yield header
        yield from lines
        yield ""


def fault_lines(report: "FaultReport") -> Iterator[str]:
    injections = report.injections()
    caught = sum(bool(injection.caught) for injection in injections)
    unmatched = counted(len(report.unmatched), "event")
    yield f"Caught {caught:,} of {counted(len(injections), 'fault')}; {unmatched} matched no fault."
    rows = [
        (
            injection.fault.name,
            injection.device or "",
            shown_time(injection.start),
            ", ".join(f"{key} after {shown_length(wait)}" for key, wait in injection.caught.items())
            or "MISSED",
        )
        for injection in injections
    ]
    rows += [("(no fault)", one.device or "", shown_time(one.at), one.trigger) for one in report.unmatched]
    yield from table_lines(("fault", "device", "at (UTC)", "caught by"), lambda: rows)


def _event_cells(event: EventRecord, is_brief: bool) -> tuple[str, ...]:
    end = lasted = ""
    if event.end is not None:
        end = shown_time(event.end)
        length = shown_length(event.end - event.start) + " (late)" * event.late
        lasted = "retracted" if event.retracted else length
    elif event.stays_open:
        end = "open"
    into_log = "" if event.seconds is None else f"{event.seconds:.3f}s"
    times = shown_time(event.start), into_log, shown_time(event.fired), end, lasted
    if is_brief:
        times = *times[:2], "", "", lasted or end
    names = event.run, event.trigger, event.level, event.device or ""
    return *names, *times, _pairs(event.values), _pairs(event.metadata)


def _row_cells(row: RowRecord) -> tuple[str, ...]:
    tags = " ".join(f"{name}={text}" for name, text in row.tags.items())  # names, as a device's is
    return row.stream, shown_time(row.time), tags, _pairs(row.fields)


def _pairs(values: dict[str, Any]) -> str:
    return pairs_text(values, rounded=True)
