"""Adding and changing devices from a table."""

import re
from collections import Counter
from dataclasses import asdict, dataclass
from typing import IO, Any

from django.core.exceptions import ValidationError

from infrastructure.errors import InputError
from infrastructure.models.validated import changing_rules
from telemetry.files.table import TableRow, read_table
from telemetry.models.devices import Device, attributes_in_use

MAX_FILE_SIZE = 20 * 2**20
MAX_ROWS = 200_000
_ANSWERS = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)
_NUMBER_IN_TEXT = re.compile(r"(?:^|[\s(])-?[0-9]+(?:[.,][0-9]+)?(?:$|[\s)°%]|-$)")
_NEXT_TOPIC = re.compile(r"\s*[,;\n]\s*|\s+(?=/)")


@dataclass(frozen=True, slots=True)
class Imported:
    added: int
    changed: int
    unchanged: int


@dataclass(frozen=True, slots=True)
class ImportedDevices(Imported):
    before: dict[str, dict[str, Any] | None]  # the settings of each that was changed, and None for one added


def import_devices(file: IO[bytes], name: str) -> ImportedDevices:
    """All or nothing. Any column but name, expected_on and retired is an attribute.

    A cell that is empty or "n/a" changes nothing, and neither does leaving a device out.
    """
    known = {attribute for _, found in attributes_in_use.send(Device) for attribute in found or ()}
    rows = read_table(
        file, name, required=["name"], text=["name", "expected_on", "retired"], columns=sorted(known)
    )
    if not rows:
        raise InputError("There is no device below the header.", place=name)
    if len(rows) > MAX_ROWS:
        raise InputError(f"A file may list at most {MAX_ROWS:,} devices. Split it.", place=name)
    _check_names(rows)
    _check_numbers(rows)
    with changing_rules():
        stored = {device.name: device for device in Device.objects.all()}
        merged = [_merged(row, stored.get(row.values["name"]) or Device()) for row in rows]
        added = [device for device in merged if device.name not in stored]
        changed = [
            device
            for device in merged
            if device.name in stored and device.to_settings() != stored[device.name].to_settings()
        ]
        Device._base_manager.bulk_create(
            added + changed,
            batch_size=1000,
            update_conflicts=True,
            unique_fields=["name"],
            update_fields=["attributes", "expected_on", "retired"],
        )
    before = {one.name: asdict(stored[one.name].to_settings()) for one in changed}
    new = dict.fromkeys(one.name for one in added)
    return ImportedDevices(len(added), len(changed), len(rows) - len(added) - len(changed), new | before)


def _check_names(rows: list[TableRow]) -> None:
    places: dict[str, str] = {}
    for row in rows:
        if not (name := row.values.get("name")):
            raise InputError("This row has no name. Fill it in, or remove the row.", place=row.place)
        if name in places:
            raise InputError(f'"{name}" is also at {places[name]}. List each device once.', place=row.place)
        places[name] = row.place
    last = rows[-1]
    if (name := last.values["name"]).lower() in ("total", "totals", "sum"):
        raise InputError(f'The last row, "{name}", looks like a total. Remove it.', place=last.place)


def _check_numbers(rows: list[TableRow]) -> None:
    """A limit that was kept as text, such as "4 °C", would leave its device unwatched."""
    numbers = Counter(name for row in rows for name, cell in row.values.items() if type(cell) in (int, float))
    filled = Counter(name for row in rows for name in row.values)
    numeric = [name for name, count in numbers.items() if 2 * count >= filled[name]]
    for row in rows:
        for name in numeric:
            if isinstance(cell := row.values.get(name), str) and _NUMBER_IN_TEXT.search(cell):
                message = f'"{name}" holds numbers, but "{cell}" is not one. Write it like 4 or -18.5.'
                raise InputError(message, place=row.place)


def _merged(row: TableRow, before: Device) -> Device:
    cells = {name: cell for name, cell in row.values.items() if cell is not None}
    name, topics, retired = cells.pop("name"), cells.pop("expected_on", ""), cells.pop("retired", "")
    if retired and retired.lower() not in _ANSWERS:
        raise InputError(f'In "retired", write true or false, not "{retired}".', place=row.place)
    listed = [topic.strip("\"' ") for topic in _NEXT_TOPIC.split(topics.strip("[]")) if topic]
    device = Device(
        name=name,
        attributes=before.attributes | cells,
        expected_on=listed if topics else before.expected_on,
        retired=_ANSWERS.get(retired.lower(), before.retired),
    )
    try:
        device.full_clean(validate_unique=False, validate_constraints=False)
    except ValidationError as refusal:
        column, (message, *_) = next(iter(refusal.message_dict.items()))
        raise InputError(f'In "{column}": {message}', place=row.place) from None
    return device
