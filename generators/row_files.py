"""Writes a generator's messages as a file, one payload a row, without holding them all."""

import io
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, takewhile
from typing import IO, Any

import orjson
import polars as pl
from polars.io.plugins import register_io_source

from generators.contract import Output
from infrastructure.errors import InputError

ROWS_A_GROUP = 250_000
_CSV_TIMES: dict[str, Any] = {"datetime_format": "%Y-%m-%dT%H:%M:%S%.fZ", "time_format": "%T%.f"}


def write_jsonl(outputs: Iterator[Output], file: IO[bytes]) -> None:
    for output in outputs:
        if isinstance(output.rows, list):
            file.write(b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in output.rows))
        else:
            with _buffered(file) as buffer:
                output.rows.write_ndjson(buffer)


def write_csv(outputs: Iterator[Output], file: IO[bytes]) -> None:
    """An array, map or row is one cell of JSON."""
    for number, frame in enumerate(_frames(map(_with_text_values, outputs))):
        nested = [_as_json(frame[name]) for name, dtype in frame.schema.items() if dtype.is_nested()]
        if frame.width:
            with _buffered(file) as buffer:
                frame.with_columns(nested).write_csv(buffer, include_header=not number, **_CSV_TIMES)


def _with_text_values(output: Output) -> Output:
    """A field of plain payloads may hold any type in any row, which a column cannot."""
    if not isinstance(output.rows, list):
        return output
    return replace(
        output, rows=[{name: _as_text(value) for name, value in row.items()} for row in output.rows]
    )


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()


def write_parquet(outputs: Iterator[Output], file: IO[bytes]) -> None:
    try:
        _sink_parquet(_frames(outputs), file)
    except pl.exceptions.PolarsError as problem:
        reason = str(problem).partition("\n")[0].rstrip(".")
        raise InputError(
            f"These rows cannot be written as Parquet, where a column has one type ({reason}). "
            "Use --format jsonl or csv."
        ) from None


def _sink_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    first = next(frames, pl.DataFrame())
    failures: list[Exception] = []
    stopped = threading.Event()

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        try:
            yield from takewhile(lambda _: not stopped.is_set(), chain([first], frames))
        except Exception as failure:  # Polars would turn it into one of its own
            failures.append(failure)

    rows = register_io_source(source, schema=first.schema)
    with ThreadPoolExecutor(1) as writer:  # inside Polars, the main thread would never hear of a signal
        try:
            writing = writer.submit(rows.sink_parquet, file, row_group_size=ROWS_A_GROUP)
            while wait([writing], 0.1).not_done:  # a signal that another thread takes wakes no wait
                pass
            writing.result()
        finally:
            stopped.set()
    if failures:
        raise failures[0]


WRITERS: dict[str, Callable[[Iterator[Output], IO[bytes]], None]] = {
    "jsonl": write_jsonl,
    "csv": write_csv,
    "parquet": write_parquet,
}


@contextmanager
def _buffered(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Given the file itself, Polars would write past Python's buffer, and hide a closed pipe."""
    buffer = io.BytesIO()
    yield buffer
    file.write(buffer.getbuffer())


def _as_json(column: pl.Series) -> pl.Series:
    wrapped = column.to_frame("v").to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None).alias(column.name)


def _frames(outputs: Iterator[Output]) -> Iterator[pl.DataFrame]:
    """Plain payloads may bring a new field at any row, so they go through a file that is read whole."""
    first = next(outputs, None)
    if first is None:
        return
    if not isinstance(first.rows, list):
        yield from (output.rows for output in chain([first], outputs))  # type: ignore[misc]
        return
    with tempfile.NamedTemporaryFile() as spool:
        write_jsonl(chain([first], outputs), spool)
        spool.flush()
        yield from pl.scan_ndjson(spool.name, infer_schema_length=None).collect_batches()
