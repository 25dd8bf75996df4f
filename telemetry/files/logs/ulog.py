"""PX4's ULog, and the folder that `ulog2csv` makes of one. Both give the same messages at the same times."""

import io
import re
from collections.abc import Iterator
from functools import partial
from os.path import commonprefix
from pathlib import Path
from statistics import median_low
from typing import IO, Any

import numpy as np
import pyulog.core

from infrastructure.times import MICROSECOND, SECOND, YEAR_2000
from telemetry.fields import path_steps
from telemetry.files.logs.formats import PX4_WORDS, csv_files
from telemetry.files.logs.log import CUT_OFF, DAMAGED, ROWS_PER_BLOCK, Log, Source, needed
from telemetry.files.rows import Rows

TEXT_TOPIC = "log"
GPS_TOPICS = ("vehicle_gps_position", "sensor_gps")
STEADY_TOPICS = ("cpuload", "vehicle_status")  # PX4 logs these from start to end, so they show a log's span
# A stamp that a longer gap parts from that span is from before the log began, or from an earlier boot.
MAX_GAP_BEFORE = 5 * SECOND // MICROSECOND
MAX_GAP_AFTER = 60 * SECOND // MICROSECOND
MAX_STAMP = 2**51  # microseconds
HEADER = 16  # bytes. Each record then starts with its length, its kind and, for data, its topic's number
MAX_RECORD_SIZE = 10_000
_RECORD = re.compile(rb"(?s)(?=.[\x00-\x26][ADFILMOPQS])")

Columns = dict[str, np.ndarray]  # by flat names, such as `q[0]` and `current.lat`

pyulog.core.print = lambda *_: None  # its warnings would go to stdout, among the results


class _ULogTables(Log):
    """Each topic as columns."""

    tables: dict[tuple[str, int], Columns]  # by name and instance; also those that give the time

    def is_needed(self, name: str) -> bool:
        return name in (*GPS_TOPICS, *STEADY_TOPICS) or self.wanted.is_at_or_below(f"/{name}")

    def declare_tables(self, start: int) -> None:
        """`start` is in microseconds from boot."""
        offset = self._boot_time()
        self.start = (min(start, MAX_STAMP) + offset) * MICROSECOND
        steady = [_stamps(self.tables[name, 0]) for name in STEADY_TOPICS if (name, 0) in self.tables]
        span = _span(np.sort(np.concatenate(steady))) if steady else None
        self.end = (span[1] + offset) * MICROSECOND if span else 0
        self._sources: list[Source] = []
        with_strays = []
        for (name, instance), columns in sorted(self.tables.items()):
            if not (topic := self.declare(_topic(name, instance), name)):
                continue
            stamps = _stamps(columns)
            if span and (stray := _strays(stamps, *span)).any():
                stamps[stray] = span[0]
                with_strays.append(topic)
            times = (stamps + offset) * MICROSECOND
            self._sources.append(partial(self._rows, topic, columns, times))
        if with_strays:
            self.note(
                f"Messages stamped far outside the log were put at its start, on {', '.join(with_strays)}."
            )

    def sources(self) -> list[Source]:
        return self._sources

    def _boot_time(self) -> int:
        """In microseconds, by the first fix. 0 with none."""
        for columns in (self.tables.get((name, 0), {}) for name in GPS_TOPICS):
            if "time_utc_usec" in columns:
                utc = _stamps(columns, "time_utc_usec")
                is_dated = (utc > YEAR_2000 // MICROSECOND) & (utc < MAX_STAMP)
                for at in np.flatnonzero(is_dated & (columns.get("fix_type", np.array(3)) >= 2))[:1]:
                    return max(0, int(utc[at] - _stamps(columns)[at]))
        return 0

    def _rows(self, topic: str, columns: Columns, times: np.ndarray) -> Iterator[Rows]:
        shape = _shape(columns)
        shape = {name: shape[name] for name in needed(shape, self.topics[topic])}
        order = np.argsort(times, kind="stable")
        for start in range(0, len(order), ROWS_PER_BLOCK):
            places = order[start : start + ROWS_PER_BLOCK]
            self.file.position = self.file.size * start // len(order)
            yield Rows(times[places].tolist(), _values(shape, places), topic)


class ULogFile(_ULogTables):
    def open(self) -> None:
        log = pyulog.core.ULog(self._needed_records())
        self.types |= {f"/{name}": name for name in (*log.message_formats, TEXT_TOPIC)}
        self.tables = {(data.name, data.multi_id): _with_text(data) for data in log.data_list}
        tagged = (line for lines in log.logged_messages_tagged.values() for line in lines)
        if lines := [*log.logged_messages, *tagged]:
            self.tables[TEXT_TOPIC, 0] = {
                "timestamp": np.array([line.timestamp for line in lines], np.uint64),
                "level": np.array([line.log_level_str() for line in lines], object),
                "message": np.array([line.message.strip() for line in lines], object),
            }
        if log.file_corruption:
            self.note(DAMAGED)
        if lost := sum(dropout.duration for dropout in log.dropouts):
            self.note(f"The logger could not keep up, and lost {lost:,} ms.")
        self.declare_tables(log.start_timestamp)

    def _needed_records(self) -> IO[bytes]:
        """Only whole records of what is needed. pyulog is slow past the others, and can loop for ever on damage."""
        content, kept, end = self.mapped(), io.BytesIO(), self.file.size
        is_needed: dict[bytes, bool] = {}  # by a topic's number
        lengths: dict[bytes, int] = {}  # of the others' records, by the bytes that start them
        at = shown = kept.write(content[:HEADER])
        while True:
            while length := lengths.get(head := content[at : at + 5]):
                at += length
            length, kind = 3 + int.from_bytes(head[:2], "little"), head[2:3]
            if at < end and kind and not (kind.isupper() and 3 < length <= MAX_RECORD_SIZE):
                self.note(DAMAGED)
                at = _next_record(content, at + 1)
                continue
            if at + length > end:
                if at != end == self.file.size:
                    self.note(CUT_OFF)
                kept.seek(0)
                return kept
            record, is_kept = content[at : at + length], kind in b"FLCO"
            if kind == b"D" and head[3:] in is_needed:
                if not (is_kept := is_needed[head[3:]]):
                    lengths[head] = length
            elif kind == b"A":
                is_kept = is_needed[record[4:6]] = self.is_needed(record[6:].decode(errors="replace"))
            elif kind == b"B" and at == HEADER:  # flags, then where a crash dump was appended
                end = min(end, int.from_bytes(record[19:27], "little") or end)
                record, is_kept = record[:19].ljust(length, b"\0"), True
            if is_kept:
                kept.write(record)
            if (at := at + length) > shown:
                self.file.reached(at)
                shown += 2**20


def _next_record(content: Any, start: int) -> int:
    """The first place from which several records follow each other."""
    for found in _RECORD.finditer(content, start):
        at = found.start()
        for _ in range(4):
            at += 3 + int.from_bytes(content[at : at + 2], "little")
            if not _RECORD.match(content, at):
                break
        else:
            return found.start()
    return len(content)


class ULogFolder(_ULogTables):
    def open(self) -> None:
        named = (
            (found[1].split("_"), int(found[2]), path)
            for name, path in csv_files(self.file.path).items()
            if (found := re.fullmatch(r"(.+_.+)_([0-9]+)", name))
        )
        words, instances, paths = zip(*named, strict=True)
        skipped = self._words_in_log_name(words)
        names = ["_".join(own[skipped:]) for own in words]
        self.tables = {}
        for name, instance, path in zip(names, instances, paths, strict=True):
            self.types[_topic(name, instance)] = name
            if self.is_needed(name) and len((columns := self._read(path, name, instance))["timestamp"]):
                self.tables[name, instance] = columns
        # The header's start is lost, but most topics are first written then.
        self.declare_tables(median_low(filter(None, map(_first_stamp, paths))))

    def _words_in_log_name(self, names: tuple[list[str], ...]) -> int:
        """A file is named LOG_TOPIC_INSTANCE, and both LOG and TOPIC may hold underscores."""
        shared = len(commonprefix([words[:-1] for words in names]))
        own = [f"_{'_'.join(words[shared:])}" for words in names]
        for topic in ("cpuload", "sensor_combined", "vehicle_attitude"):
            if not shared or len({name for name in own if name.endswith(f"_{topic}")}) > 1:
                raise self.file.error("This folder has the files of several logs. Give each its own folder.")
        starts = (at for at in range(shared, 0, -1) if any(words[at] in PX4_WORDS for words in names))
        return next(starts, shared)

    def _read(self, path: Path, name: str, instance: int) -> Columns:
        import polars as pl

        self.file.on_progress()
        content = path.read_bytes()
        if not content.endswith(b"\n"):
            self.note(f"{path.name} is cut off. It gives what it has.")
            content = content[: content.rfind(b"\n") + 1]
        if not content.startswith(b"timestamp"):
            self.note(f"Left out {path.name}, which is not from ulog2csv.")
            return {"timestamp": np.array([])}
        header = content[: content.index(b"\n")].decode().strip()
        separator = header[len("timestamp") :][:1] or ","
        columns = [column for column in header.split(separator) if "_padding" not in column]
        target = None if self.wanted.all_topics else self.wanted.target(_topic(name, instance))
        first_steps = {column: str(path_steps(column)[0]) for column in columns}
        kept = needed(set(first_steps.values()), target.fields if target else frozenset())
        kept += ["timestamp", "time_utc_usec", "fix_type"]
        texts = pl.read_csv(
            content,
            separator=separator,
            columns=[column for column in columns if first_steps[column] in kept],
            infer_schema=False,
            quote_char=None,
            truncate_ragged_lines=True,
        )
        texts = texts.filter(pl.col("timestamp").cast(pl.UInt64, strict=False).is_not_null())
        return {column.name: _as_logged(column) for column in texts}


def _as_logged(texts: Any) -> np.ndarray:
    """A 32-bit number was written with its fewest digits. It gets back its value, to compare as it did."""
    import polars as pl

    for kind in (pl.Int64, pl.UInt64, pl.Float64):
        if not (numbers := texts.cast(kind, strict=False)).has_nulls():
            values = numbers.to_numpy()
            if kind != pl.Float64:
                return values
            narrow = texts.cast(pl.Float32).to_numpy()
            sample = slice(None, None, 1 + len(values) // 1000)
            is_narrow = np.array_equal(
                narrow[sample].astype(str).astype(float), values[sample], equal_nan=True
            )
            return narrow if is_narrow else values
    return texts.fill_null("").to_numpy()


def _first_stamp(path: Path) -> int | None:
    with path.open("rb") as content:
        found = content.readline() and re.match(rb"[0-9]+", content.readline())
    return int(found[0]) if found else None


def _topic(name: str, instance: int) -> str:
    return f"/{name}/{instance}" if instance else f"/{name}"


def _stamps(columns: Columns, name: str = "timestamp") -> np.ndarray:
    return np.minimum(columns[name].astype(np.uint64), MAX_STAMP).astype(np.int64)


def _span(steady: np.ndarray) -> tuple[int, int] | None:
    """From the first to the last stamp that has a near neighbour."""
    near = np.flatnonzero(np.diff(steady) <= MAX_GAP_BEFORE)
    return (int(steady[near[0]]), int(steady[near[-1] + 1])) if len(near) else None


def _strays(stamps: np.ndarray, first: int, last: int) -> np.ndarray:
    before = np.append(np.sort(stamps[stamps < first]), first)
    after = np.append(last, np.sort(stamps[stamps > last]))
    too_early = before[:-1][np.diff(before) > MAX_GAP_BEFORE].max(initial=-1)
    too_late = after[1:][np.diff(after) > MAX_GAP_AFTER].min(initial=MAX_STAMP + 1)
    return (stamps <= too_early) | (stamps >= too_late)


def _with_text(data: Any) -> Columns:
    """Without padding, and with each array of characters as text."""
    columns: Columns = {}
    letters: dict[str, list[np.ndarray]] = {}
    for field in data.field_data:
        name = field.field_name
        if field.type_str == "char" and name.endswith("]"):
            letters.setdefault(name.rpartition("[")[0], []).append(data.data[name])
        elif "_padding" not in name:
            columns[name] = data.data[name]
    for name, parts in letters.items():
        rows = (row.tobytes().partition(b"\0")[0] for row in np.stack(parts, axis=1))
        columns[name] = np.array([row.decode(errors="replace") for row in rows], object)
    return columns


def _shape(columns: Columns) -> dict[Any, Any]:
    """The columns, nested as their names say. A list is a dict whose keys are numbers."""
    shape: dict[Any, Any] = {}
    for name, column in columns.items():
        *parents, last = path_steps(name)
        holder = shape
        for step in parents:
            holder = holder.setdefault(step, {})
        holder[last] = column
    return shape


def _values(shape: Any, places: np.ndarray) -> list[Any]:
    if not isinstance(shape, dict):
        return shape[places].tolist()
    parts = [_values(part, places) for part in shape.values()]
    if isinstance(next(iter(shape)), int):
        return list(map(list, zip(*parts, strict=True)))
    payloads: list[dict[str, Any]] = [{} for _ in range(len(places))]
    for name, part in zip(shape, parts, strict=True):
        for payload, value in zip(payloads, part, strict=True):
            payload[str(name)] = value
    return payloads
