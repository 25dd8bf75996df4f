"""InfluxDB's annotated CSV, which holds one field of one point on each row."""

from collections.abc import Iterable, Iterator
from typing import Any

from telemetry.files.input_file import InputFile
from telemetry.files.rows import Rows, join
from telemetry.files.sections import Header
from telemetry.messages import Payload

SERIES = "series"  # the field that is added, such as `floor=2,room=attic`
_OF_THE_QUERY = ("result", "table", "_start", "_stop")


def is_annotated(header: Header) -> bool:
    return "_time" in header.names and bool(header.annotations or {"_field", "_value"} <= set(header.names))


def annotation(header: Header, name: str) -> dict[str, str]:
    row = next((row for row in header.annotations if row[0] == name), ())
    return {column: cell for column, cell in zip(header.names, row, strict=False) if column and cell}


def tags_of(header: Header) -> list[str]:
    """Once fields are pivoted into columns, only the group key tells the tags from them."""
    others = [name for name in header.names if name and name[0] != "_" and name not in _OF_THE_QUERY]
    grouped = annotation(header, "#group")
    return sorted(name for name in others if "_value" in header.names or grouped.get(name) == "true")


def text_columns(header: Header) -> set[str]:
    typed = {column for column, kind in annotation(header, "#datatype").items() if kind == "string"}
    return {"_field", "_measurement", *tags_of(header), *typed}


def make_messages(header: Header, payloads: list[Payload]) -> None:
    tags, defaults = tags_of(header), annotation(header, "#default")
    for payload in payloads:
        for column, default in defaults.items():
            payload.setdefault(column, default)
        for column in _OF_THE_QUERY:
            payload.pop(column, None)
        if series := ",".join(f"{tag}={payload[tag]}" for tag in tags if tag in payload):
            payload[SERIES] = series
        if "_field" in payload:
            payload[payload.pop("_field")] = payload.pop("_value", None)


def whole_points(in_order: Iterable[Rows], file: InputFile, wanted: frozenset[str]) -> Iterator[Rows]:
    """Joins the fields of one series and time, so that no rule sees half of a point."""
    held: list[Rows] = []
    measurements: dict[tuple[Any, str], Any] = {}  # by series and field
    for rows in in_order:
        for payload in rows.payloads:
            measurement = payload.get("_measurement")
            for field in wanted.intersection(payload) - {"_measurement"}:
                other = measurements.setdefault((payload.get(SERIES), field), measurement)
                if other != measurement and f"{field}=" not in payload.get(SERIES, ""):
                    raise file.error(
                        f'"{other}" and "{measurement}" both have "{field}", and would be mixed on one topic. '
                        "Export one measurement to a file."
                    )
        last = rows.received.index(rows.received[-1])  # rows of that time may go on in the next part
        if last:
            yield _joined(join([*held, rows.part(0, last)]))
            held = []
        held.append(rows.part(last))
    if held:
        yield _joined(join(held))


def _joined(rows: Rows) -> Rows:
    points: dict[tuple[int, Any, Any], Payload] = {}
    joined = Rows([], [], rows.labels)
    for time, payload in zip(rows.received, rows.payloads, strict=True):
        key = time, payload.get(SERIES), payload.get("_measurement")
        point = points.get(key)
        if point is not None and all(point.get(name, value) == value for name, value in payload.items()):
            point.update(payload)
        else:
            points[key] = payload
            joined.received.append(time)
            joined.payloads.append(payload)
    return joined
