"""Finds the column that names a file's devices: by its name, or else by the evidence of the rows."""

from collections.abc import Iterable
from operator import ne

from telemetry.devices import device_name
from telemetry.fields import read_column
from telemetry.files import ordering
from telemetry.files.look_ahead import LookAhead
from telemetry.files.names import list_columns
from telemetry.files.rows import Rows
from telemetry.files.table import SHEET
from telemetry.files.time_column import TimeColumn
from telemetry.messages import Payload
from telemetry.reading.evidence import MIN_SEEN, DeviceEvidence
from telemetry.reading.names import device_rank
from telemetry.topics import NO_FIELD

ROWS_WEIGHED = 2000
MAX_ROWS_WEIGHED = 100_000  # for a fleet that takes longer to come round


def named_device_column(ahead: LookAhead) -> str:
    """The one that the settings name, or that has a usual name. Empty if there is none."""
    if given := ahead.settings.device_field:
        return "" if given == NO_FIELD else ahead.spelling("device_field", given)
    usual = sorted(filter(device_rank, ahead.paths), key=lambda path: device_rank(path) or ())
    return next((path for path in usual if any(map(device_name, read_column(ahead.payloads, path)))), "")


def evident_device_column(ahead: LookAhead, times: TimeColumn) -> str:
    """Raises InputError if it is in doubt, and a rule's result depends on it."""
    target, settings = ahead.target, ahead.settings
    if settings.device_field and "device_field" not in settings.unconfirmed:
        return ""
    column, candidates = _verdict(ahead, times)
    if column and not target.is_joined and not settings.device_field:
        return column
    candidates = [column] if column else [name for name in candidates if name not in target.compared]
    if candidates and target.needs_devices:
        raise ahead.file.error(
            f"The rows may be of several devices, told apart by {list_columns(candidates)}. Give "
            f'--device-field "{candidates[0]}", or --device-field none if they are of one. '
            f"The device_field of {ahead.topic} in the rules does the same."
        )
    return ""


def _verdict(ahead: LookAhead, times: TimeColumn) -> tuple[str, list[str]]:
    first = _timed(times.anew(), [dict(payload) for payload in ahead.payloads]).in_order()
    evidence = _weighed([first])
    column, candidates = evidence.verdict()
    names = {
        path: set(_names(first.payloads, path))
        for path, one in evidence.candidates.items()
        if not one.may_be_reading
    }
    # A file may list one device after another, and a device may join late.
    few = {path: values for path, values in names.items() if MIN_SEEN * len(values) <= len(first)}
    if not column and not ahead.is_whole_file and (evidence.awaits_repeats or _gains_values(ahead, few)):
        reading = times.anew()
        in_order = ordering.sort(filter(None, (_timed(reading, payloads) for _, payloads in ahead.blocks())))
        evidence = _weighed(rows for rows in in_order if any(_takes_turns(rows, path) for path in names))
        column, later = evidence.verdict()
        candidates = later or candidates
    sheets = evidence.candidates[SHEET].series.values() if SHEET in evidence.candidates else ()
    if any(sheet.after_others for sheet in sheets):  # they overlap in time
        candidates = list(dict.fromkeys([*candidates, SHEET]))
    return column, candidates or [path for path in names if _overlap(first, path)]


def _timed(column: TimeColumn, payloads: list[Payload]) -> Rows:
    """The rows that have a time, which is taken out of them."""
    rows = Rows([], [], "")
    for time, payload in zip(column.read_all(payloads), payloads, strict=True):
        if time is not None:
            payload.pop(column.path, None)
            payload.pop(column.beside, None)
            rows.received.append(time)
            rows.payloads.append(payload)
    return rows


def _weighed(in_order: Iterable[Rows]) -> DeviceEvidence:
    evidence = DeviceEvidence()
    for rows in in_order:
        for time, payload in zip(rows.received, rows.payloads, strict=True):
            evidence.add(payload, time)
        if evidence.count >= (MAX_ROWS_WEIGHED if evidence.awaits_repeats else ROWS_WEIGHED):
            break
    return evidence


def _names(payloads: list[Payload], path: str) -> list[str]:
    return list(map(str, read_column(payloads, path))) if payloads else []


def _gains_values(ahead: LookAhead, known: dict[str, set[str]]) -> bool:
    blocks = ahead.blocks(known) if known else ()
    return any(not known[path].issuperset(_names(rows, path)) for _, rows in blocks for path in known)


def _takes_turns(rows: Rows, path: str) -> bool:
    names = _names(rows.payloads, path)
    return sum(map(ne, names, names[1:])) >= MIN_SEEN


def _overlap(rows: Rows, path: str) -> bool:
    """A file may be too short or too dirty for evidence. A column that tells apart rows of one time raises a doubt."""
    names = _names(rows.payloads, path)
    repeats = 2 * len(set(names)) <= len(rows) and 1 < len(set(rows.received)) <= 0.6 * len(rows)
    return repeats and len(set(zip(rows.received, names, strict=True))) == len(rows)
