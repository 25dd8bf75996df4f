"""History as files: envelopes in the order of arrival, or one topic as a table in order of time."""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from infrastructure.errors import InputError
from infrastructure.spreadsheet import csv_lines, csv_rows, safe_text
from infrastructure.times import SECOND
from telemetry.files.envelopes import envelope_lines
from telemetry.history.frames import TYPES, columns_of, name_of, parts_of, payloads_of
from telemetry.history.replay import replay
from telemetry.history.scanning import Scan
from telemetry.messages import Batch

MAX_COLUMNS = 10_000
MAX_HEADER_LENGTH = 1_000_000
_FIRST_ROWS = 1_000
_CELLS_AT_ONCE = 4_000_000
_TIMES = "time", "received"


def write_envelopes(output: IO[bytes], topics: Collection[str] | None, start: int, end: int) -> int:
    """Returns the number of messages. Stream rows and events are included only for topics that are named."""
    count = 0
    for item in replay(topics, start, end, rows_of=topics or ()):
        output.write(envelope_lines(item))
        count += len(item.payloads) if isinstance(item, Batch) else 0
    return count


def write_csv(output: IO[bytes], topic: str, start: int, end: int) -> int:
    with _table(topic, start, end) as table:
        output.write(csv_lines([table.header]).encode())
        times = [_iso(pl.col(name)) for name in _TIMES]
        for part in table.parts:
            rows = table.read([part]).select(*times, *(table.cells(path, safe=True) for path in table.kinds))
            output.write(csv_rows(rows.collect()))
        return table.count


def write_parquet(output: IO[bytes], topic: str, start: int, end: int) -> int:
    with _table(topic, start, end) as table:
        times = [pl.col(name).cast(pl.Datetime("ns", "UTC")) for name in _TIMES]
        columns = [*times, *map(table.cells, table.kinds)]
        named = (column.alias(name) for column, name in zip(columns, table.header, strict=True))
        table.read(table.parts).select(named).sink_parquet(output)
        return table.count


@dataclass
class _Table:
    """Its rows wait in files, since its columns and their types are known only once all have been read."""

    parts: list[Path] = field(default_factory=list)
    kinds: dict[str, set[str]] = field(default_factory=dict)  # by path
    count: int = 0

    @property
    def header(self) -> list[str]:
        return [*map(self._unused, _TIMES), *self.kinds]

    def _unused(self, name: str) -> str:
        return self._unused(f"_{name}") if name in self.kinds else name

    def read(self, parts: list[Path]) -> pl.LazyFrame:
        schema: dict[str, Any] = dict.fromkeys(_TIMES, pl.Int64)
        schema |= {name_of(kind, [path]): TYPES[kind] for path, kinds in self.kinds.items() for kind in kinds}
        if not parts:
            return pl.LazyFrame(schema=schema)
        return pl.scan_parquet(parts, schema=schema, missing_columns="insert", glob=False)

    def cells(self, path: str, safe: bool = False) -> pl.Expr:
        """Text holds what no one type does. For a spreadsheet, each value stays as it is, but is no formula."""
        own = {kind: pl.col(name_of(kind, [path])) for kind in self.kinds[path]}
        if safe and "string" in own:
            own["string"] = safe_text(own["string"])
        if len(own) == 1:
            return own.popitem()[1]
        to = pl.Float64 if own.keys() == {"float", "integer"} and not safe else pl.String
        return pl.coalesce(*(column.cast(to) for column in own.values()), pl.lit(None, to)).alias(
            name_of("all", [path])
        )


@contextmanager
def _table(topic: str, start: int, end: int) -> Iterator[_Table]:
    table, rows = _Table(), _FIRST_ROWS
    with tempfile.TemporaryDirectory() as folder:
        for frame in Scan(topic, start, end):
            order = np.argsort(frame["sequence"].to_numpy())  # which leaves the times nearly in order
            order = order[np.argsort(frame["time"].to_numpy()[order], kind="stable")]
            frame = frame.drop("sequence", "device", "series", "origin", strict=False).rechunk()
            while len(order):
                part, order = _flattened(frame[order[:rows]], table.kinds), order[rows:]
                table.count += part.height
                table.parts.append(Path(folder, str(len(table.parts))))
                # Far quicker to write and read back than compressed Arrow, and half the size of plain Arrow.
                part.write_parquet(table.parts[-1], compression="uncompressed", statistics=False)
                rows = min(4 * rows, _CELLS_AT_ONCE // (len(table.kinds) + len(_TIMES)))
        yield table


def _flattened(frame: pl.DataFrame, kinds: dict[str, set[str]]) -> pl.DataFrame:
    """With each field's dotted path as its only key. Notes the fields, in order of their first appearance."""
    names = [name for name in frame.columns if frame[name].null_count() < frame.height]
    paths = defaultdict(set)
    for kind, path in map(parts_of, names):
        if kind in TYPES:
            paths[".".join(path)].add(path)
    # Python reads the first message of each shape, which shows its nulls too, and those that have rare keys.
    shapes = [
        name for name in names if parts_of(name)[0] == "keys" and frame[name].ne_missing(frame[name][0]).any()
    ]
    is_first = pl.struct(shapes).is_first_distinct() if shapes else pl.int_range(pl.len()) == 0
    is_odd = pl.any_horizontal(
        False, *(pl.col(name).is_not_null() for name in names if parts_of(name)[0] == "rest")
    )
    if any(len(spellings) > 1 for spellings in paths.values()):
        is_odd = pl.lit(True)
    frame = frame.with_columns(read=is_first | is_odd, odd=is_odd).with_row_index("place")
    read = frame.filter("read")
    payloads = list(map(_flat, payloads_of(read)))
    for payload in payloads:
        kinds.update((path, set()) for path in payload if path not in kinds)
        if len(kinds) > MAX_COLUMNS:
            raise InputError(f"The topic has more than {MAX_COLUMNS} fields. Export it as envelopes.")
    if sum(map(len, kinds)) > MAX_HEADER_LENGTH:
        raise InputError("The names of the topic's fields are too long for a header. Export it as envelopes.")
    fields = {
        name_of(kind, [".".join(path)]): pl.col(name)
        for name in names
        for kind, path in [parts_of(name)]
        if kind in TYPES
    }
    flat = frame.select("place", *_TIMES, **fields)
    if read["odd"].any():
        parsed = (
            read.select("place", *_TIMES).hstack(columns_of(payloads, set(kinds))).drop(name_of("keys", ()))
        )
        flat = pl.concat([flat.filter(~frame["read"]), parsed], how="diagonal").sort("place")
    flat = flat.select(name for name in flat.columns[1:] if flat[name].null_count() < flat.height)
    for kind, (dotted,) in map(parts_of, flat.columns[len(_TIMES) :]):
        kinds[dotted].add(kind)
    return flat


def _iso(time: pl.Expr) -> pl.Expr:
    """As `to_iso`."""
    fraction = (time % SECOND + SECOND).cast(pl.String).str.slice(1).str.strip_chars_end("0")
    whole = (time // SECOND * 1000).cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S")
    return pl.concat_str(
        whole, pl.when(fraction != "").then("." + fraction).otherwise(pl.lit("")), pl.lit("Z")
    )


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
