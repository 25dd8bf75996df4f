"""History as files: envelopes in the order of arrival, or one topic as a table in order of time."""

import tempfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import orjson

from infrastructure.errors import InputError
from infrastructure.spreadsheet import csv_lines
from infrastructure.times import to_iso
from telemetry.files.envelopes import envelope_lines
from telemetry.history.reading import AsOf, read_records
from telemetry.history.replay import newest_position, replay
from telemetry.messages import Batch

MAX_COLUMNS = 10_000
_ROWS_AT_ONCE = 20_000

Row = tuple[int, int, dict[str, Any]]  # time, received, and values by path


def write_envelopes(output: IO[bytes], topics: Collection[str] | None, start: int, end: int) -> int:
    """Returns the number of messages. Stream rows and events are included only for topics that are named."""
    count = 0
    for item in replay(topics, start, end, rows_of=topics or ()):
        output.write(envelope_lines(item))
        count += len(item.payloads) if isinstance(item, Batch) else 0
    return count


def write_csv(output: IO[bytes], topic: str, start: int, end: int) -> int:
    table = _Table(topic, start, end)
    output.write(csv_lines([table.header]).encode())
    for time, received, values in table.rows():
        output.write(csv_lines([[to_iso(time), to_iso(received), *map(values.get, table.types)]]).encode())
    return table.count


def write_parquet(output: IO[bytes], topic: str, start: int, end: int) -> int:
    import polars

    table = _Table(topic, start, end)
    moment = polars.Datetime("ns", "UTC")
    natural = {int: polars.Int64, float: polars.Float64, bool: polars.Boolean, str: polars.String}
    kinds = {path: _column_type(types) for path, types in table.types.items()}
    schema = dict(zip(table.header, [moment, moment, *map(natural.get, kinds.values())], strict=True))
    rows = table.rows()
    with tempfile.TemporaryDirectory() as folder:  # parts, so that memory stays flat
        parts: list[Path] = []
        while (some := list(islice(rows, _ROWS_AT_ONCE))) or not parts:
            columns: list[list[Any]] = [[row[0] for row in some], [row[1] for row in some]]
            columns += [[_as(kind, row[2].get(path)) for row in some] for path, kind in kinds.items()]
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            polars.DataFrame(columns, schema, orient="col").write_parquet(parts[-1])
        polars.scan_parquet(parts, glob=False).sink_parquet(output)
    return table.count


class _Table:
    """It reads the messages twice, first for the columns: the catalog has only samples of nested fields."""

    def __init__(self, topic: str, start: int, end: int) -> None:
        self._range = topic, start, end
        self._position = newest_position()
        self.types: dict[str, set[type]] = {}
        self.count = 0
        for _, _, values in self.rows():
            self.count += 1
            for path, value in values.items():
                is_wide = type(value) is int and not -(2**63) <= value < 2**63
                self.types.setdefault(path, set()).add(object if is_wide else type(value))
            if len(self.types) > MAX_COLUMNS:
                raise InputError(f"{topic} has more than {MAX_COLUMNS} fields. Export it as envelopes.")
        self.header = [self._unused("time"), self._unused("received"), *self.types]

    def rows(self) -> Iterator[Row]:
        for records in read_records(*self._range, as_of=AsOf(position=self._position)):
            yield from ((time, received, _flat(payload)) for time, _, received, payload, _, _ in records)

    def _unused(self, name: str) -> str:
        return self._unused(f"_{name}") if name in self.types else name


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By path. As in a variable, a key that itself holds the dots wins."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if type(value) is dict:
            for path, inner in _flat(value, f"{prefix}{key}.").items():
                flat.setdefault(path, inner)
        else:
            flat[prefix + key] = value
    return flat


def _column_type(types: set[type]) -> type:
    """Text holds what no one type does."""
    types = types - {type(None)}
    if types == {int, float}:
        return float
    return types.pop() if types in ({int}, {float}, {bool}) else str


def _as(kind: type, value: Any) -> Any:
    if value is None or type(value) is kind:
        return value
    if kind is float:
        return float(value)
    return str(value) if type(value) is int else orjson.dumps(value).decode()
