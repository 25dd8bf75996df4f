"""Parquet files. A row's number stands for its line."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import orjson
import polars as pl

from telemetry.files.input_file import InputFile
from telemetry.files.rows import Block

CELLS_PER_BLOCK = 20_000
BLOCKS_PER_READ = 50


def parquet_blocks(file: InputFile) -> Iterator[Block]:
    file.forget_skipped()
    with ExitStack() as stack:
        path = str(file.path.resolve())
        if file.is_gzipped:
            unpacked = stack.enter_context(tempfile.NamedTemporaryFile())
            with file.open() as content:
                shutil.copyfileobj(content, unpacked)
            unpacked.flush()
            path = unpacked.name
        try:
            yield from _blocks(file, pl.scan_parquet(path, glob=False, hive_partitioning=False))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as fault:
            reason = str(fault).partition("\n")[0]
            raise file.error(f"This Parquet file cannot be read: {reason}") from None


def _blocks(file: InputFile, table: pl.LazyFrame) -> Iterator[Block]:
    schema = table.collect_schema()
    total = table.select(pl.len()).collect().item()
    table = table.select(_as_json(pl.nth(index), kind) for index, kind in enumerate(schema.dtypes()))
    size = max(1, CELLS_PER_BLOCK // max(1, len(schema)))
    done = 0
    while done < total:
        for frame in table.slice(done, size * BLOCKS_PER_READ).collect().iter_slices(size):
            payloads = orjson.loads(frame.write_json())
            for column in frame:
                for index in column.is_null().arg_true() if column.has_nulls() else ():
                    del payloads[index][column.name]
            lines = range(done + 1, (done := done + len(payloads)) + 1)
            file.position = file.size * done // total
            yield lines, payloads


def _as_json(column: pl.Expr, kind: Any) -> pl.Expr:
    """The column as JSON would hold it."""
    if isinstance(kind, pl.Struct):
        return column.struct.with_fields(_as_json(pl.field(part.name), part.dtype) for part in kind.fields)
    if isinstance(kind, pl.List):
        return column.list.eval(_as_json(pl.element(), kind.inner))
    if isinstance(kind, pl.Datetime):
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if kind.time_zone else ""))
    if isinstance(kind, pl.Duration):
        return column.dt.total_microseconds() / 1e6
    if isinstance(kind, pl.Decimal):
        return column.cast(pl.Float64)
    if isinstance(kind, pl.Binary):
        return column.bin.encode("base64")
    return column
