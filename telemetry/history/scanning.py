"""The one way in which history is read by time: blocks in JSON and Parquet alike become frames."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl
from django.db import connection
from django.db.models import Q
from django.db.models.functions import Length

from infrastructure.times import EARLIEST, NEVER
from telemetry.history.blocks import MAX_CELLS, bound_of, decoded, is_among, is_repeat, may_hold, names_in
from telemetry.history.chunks import (
    JSON,
    RECEIVED,
    TIME,
    Chunk,
    check_format,
    join_chunks,
    unpack,
    unpack_summary,
)
from telemetry.history.frames import (
    NUMBERS,
    columns_for,
    columns_of,
    frame_of,
    mapped,
    payloads_of,
    read_origin,
    with_devices,
)
from telemetry.history.models import Block, Kind
from telemetry.history.repeats import Record, later_values_standing
from telemetry.history.store import device_field_at
from telemetry.line_protocol.series import read_series, series_text
from telemetry.topic_names import pulsar_name, topic_name

# How much is read in a step, as the size that the payloads have as JSON.
FIRST_STEP = 256 * 1024
MAX_STEP = 16 * 1024 * 1024
MAX_PARSED = 4 * 1024 * 1024  # as Python's objects, these take ten times as much
MAX_WAITING = 128 * 1024 * 1024  # bytes of rows that were read before their turn
MAX_RECORDS = 16_000
_LEAST_SIZE = 64  # of a message
_LEAST_NAME = 12  # bytes of a column's name
_CORRECTION = "correction"

_FETCH = """
    SELECT b.id, c.format, c.kind, b.device_field, b.columns, b.parquet,
        c."count", CASE WHEN b.parquet IS NULL THEN c.summary END, CASE WHEN b.parquet IS NULL THEN c.messages END
    FROM history_block b LEFT JOIN history_chunk c ON c."last" = b.chunk WHERE b.id IN ({})
"""


class _Listed(NamedTuple):
    id: int
    chunk: int
    earliest: int
    latest: int
    messages: int
    size: int
    may_repeat: bool
    device_field: str | None  # None for JSON
    first_device: Any
    last_device: Any
    names_size: int | None

    @property
    def cost(self) -> int:
        size = max(self.size, self.messages * _LEAST_SIZE)
        return size * (MAX_STEP // MAX_PARSED) if self.device_field is None else size


class _StartAgain(Exception):
    """From the time that has been reached."""


@dataclass
class Scan:
    """Frames as `frames.py` has them, in order of time. No time is in two, and their rows are in no order.

    It holds no transaction open. If compaction replaces a block meanwhile, it lists the blocks again.
    """

    topic: str
    start: int  # these two close in as it goes
    end: int
    devices: Collection[str | None] | None = None
    newest_first: bool = False
    fields: Collection[str] | None = None  # None for all columns
    also: Collection[str] = ()  # `device`; and if `fields` are given, other columns than `time`
    received_by: int = NEVER  # later messages are left out, before they can replace any value

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self._key = pulsar_name(topic_name(self.topic))
        self._device_field = device_field_at(self._key)
        self._step = FIRST_STEP if self.newest_first or self.fields is None else MAX_STEP
        self._fields = self.fields
        self._whole_through = EARLIEST - 1  # up to here, all columns are needed to join repeated points
        self.start, self.end = max(self.start, EARLIEST), min(self.end, NEVER)
        while self.start < self.end and (self.devices is None or self.devices):
            try:
                yield from self._pass()
            except _StartAgain:
                continue

    def _pass(self) -> Iterator[pl.DataFrame]:
        """Opens blocks in order of time, and gives the rows that no unopened one can come before.

        Where so many overlap that memory would grow, it leaves the later times for another pass.
        """
        blocks = self._list()
        contested = _overlaps(blocks)
        # In what follows, time runs in the direction of reading.
        time = -pl.col("time") if self.newest_first else pl.col("time")
        blocks.sort(key=self._near, reverse=True)
        horizon = -self.start if self.newest_first else self.end - 1
        waiting: list[pl.DataFrame] = []
        while blocks and self._near(blocks[-1]) <= horizon:
            reached = 1 - self.end if self.newest_first else self.start
            self._fields = None if reached <= self._whole_through else self.fields
            frames = [*waiting, *self._read(self._next_of(blocks))]
            through = min(self._near(blocks[-1]) - 1, horizon) if blocks else horizon
            frame = ready = pl.concat(frames, how="diagonal") if frames else pl.DataFrame()
            waiting = []
            if frames and frame.select(time.max()).item() > through:
                ready, waiting = (
                    frame.filter(time <= through),
                    [frame.filter(time > through, time <= horizon)],
                )
                while waiting[0].estimated_size() > MAX_WAITING:
                    middle = waiting[0].select(time.sort().get(pl.len() // 2)).item()
                    if middle == horizon:
                        break
                    horizon, waiting = middle, [waiting[0].filter(time <= middle)]
                waiting = [each for each in waiting if each.height]
            ready = self._settled(ready, contested, through)
            self._reach(through)
            if ready.height:
                yield ready
        self._reach(horizon)

    def _near(self, block: _Listed) -> int:
        return -block.latest if self.newest_first else block.earliest

    def _far(self, block: _Listed) -> int:
        return -block.earliest if self.newest_first else block.latest

    def _reach(self, through: int) -> None:
        if self.newest_first:
            self.end = min(self.end, -through)
        else:
            self.start = max(self.start, through + 1)

    def _list(self) -> list[_Listed]:
        chosen = Q() if self.devices is None else may_hold(self.devices, self._device_field)
        rows = Block.objects.filter(
            chosen, topic_key=self._key, latest__gte=self.start, earliest__lt=self.end
        ).annotate(names_size=Length("columns"))
        columns = ("count" if name == "messages" else name for name in _Listed._fields)
        blocks = list(map(_Listed._make, rows.values_list(*columns)))
        if self.devices is None:
            return blocks
        bounds = sorted(map(bound_of, self.devices))
        return [
            block
            for block in blocks
            if block.device_field != self._device_field
            or bounds[bisect_left(bounds, bytes(block.first_device))] <= bytes(block.last_device)
        ]

    def _next_of(self, blocks: list[_Listed]) -> list[_Listed]:
        """Nothing is gained by reading a block without those of its chunk that cover the same times."""
        group: list[_Listed] = []
        cost = rows = width = 0
        while blocks:
            first = blocks[-1]
            run = [blocks.pop()]
            while blocks and blocks[-1].chunk == first.chunk and self._near(blocks[-1]) <= self._far(first):
                run.append(blocks.pop())
            cost, rows = cost + sum(b.cost for b in run), rows + sum(b.messages for b in run)
            if self._fields is None and not (group and group[-1].chunk == first.chunk):
                width += (first.names_size or 0) // _LEAST_NAME  # each chunk may have other keys
            if group and (cost > self._step or rows * width > MAX_CELLS):
                blocks += run[::-1]
                break
            group += run
        self._step = min(4 * self._step, MAX_STEP)
        return group

    def _read(self, blocks: list[_Listed]) -> list[pl.DataFrame]:
        with connection.cursor() as cursor:
            cursor.execute(_FETCH.format(",".join(str(block.id) for block in blocks)))
            rows = {row[0]: row[1:] for row in cursor.fetchall()}
        if len(rows) < len(blocks):
            raise _StartAgain
        in_json: dict[bool, list[tuple[Chunk, Any]]] = defaultdict(list)
        in_parquet: dict[tuple[bool, bool], list[tuple[bytes, bytes]]] = defaultdict(list)
        for block in blocks:
            version, kind, device_field, columns, parquet, count, summary, messages = rows.pop(block.id)
            if version is None:  # its chunk was deleted by hand
                continue
            check_format(version)
            corrects = kind == Kind.CORRECTION
            if version == JSON:
                chunk = unpack(unpack_summary(version, bytes(summary)), block.chunk, count, bytes(messages))
                time = chunk.columns[TIME]
                chosen = (time >= max(block.earliest, self.start)) & (time <= min(block.latest, self.end - 1))
                if (chosen := chosen & (chunk.columns[RECEIVED] <= self.received_by)).any():
                    in_json[corrects].append((chunk, chosen))
            else:
                in_parquet[corrects, device_field == self._device_field].append(
                    (bytes(parquet), bytes(columns))
                )
        cut = self.start > min(block.earliest for block in blocks) or self.end <= max(
            b.latest for b in blocks
        )
        frames = [(corrects, self._parsed(parts)) for corrects, parts in in_json.items()]
        frames += [(key[0], self._decoded(parts, key[1], cut)) for key, parts in in_parquet.items()]
        return [
            frame.with_columns(pl.lit(True).alias(_CORRECTION)) if corrects else frame
            for corrects, frame in frames
            if frame.height
        ]

    def _parsed(self, parts: list[tuple[Chunk, Any]]) -> pl.DataFrame:
        chunks, masks = zip(*parts, strict=True)
        fields = None if self._fields is None else [*self._fields, self._device_field]
        return self._with_devices(frame_of(join_chunks(chunks), np.concatenate(masks), fields))

    def _decoded(self, parts: list[tuple[bytes, bytes]], has_devices: bool, cut: bool) -> pl.DataFrame:
        stored, layouts = zip(*parts, strict=True)
        names = dict.fromkeys(name for layout in dict.fromkeys(layouts) for name in names_in(layout))
        if self._fields is not None:
            fields = [*self._fields, *([] if has_devices else [self._device_field])]
            wanted = {
                "time",
                "series",
                *self.also,
                *(n for field in fields for n in columns_for(field, names)),
            }
            names = {name: None for name in names if name in wanted}
        elif "device" not in self.also:
            names.pop("device", None)
        frame = decoded(stored, names, self.devices if has_devices else None)
        if cut:
            frame = frame.filter(pl.col("time").is_between(self.start, self.end, "left"))
        if self.received_by != NEVER:
            frame = frame.filter(pl.col("received") <= self.received_by)
        return frame if has_devices else self._with_devices(frame)

    def _with_devices(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.devices is None and "device" not in self.also:
            return frame
        frame = with_devices(frame, self._device_field)
        return frame if self.devices is None else frame.filter(is_among(self.devices))

    def _settled(self, frame: pl.DataFrame, contested: Sequence[int], through: int) -> pl.DataFrame:
        """With repeated points joined, and corrections made."""
        if "series" not in frame or not contested or frame.is_empty():
            return frame
        in_overlap = np.searchsorted(contested, frame["time"].to_numpy(), "right") % 2 == 1
        keys = frame.select(name for name in ("time", "series", _CORRECTION) if name in frame)
        keys = keys.with_row_index("place").filter(in_overlap)
        repeats = is_repeat(keys)
        if _CORRECTION in keys:  # which goes by tags alone
            tags = mapped(keys["series"], lambda text: repr(sorted(read_series(text.encode()).tags.items())))
            keys = keys.with_columns(tags=tags)
            repeats |= pl.col(_CORRECTION).any().over("time", "tags")
        places = keys.filter(repeats)["place"]
        if places.is_empty():
            return frame
        if self._fields is not None:  # whether a row is left depends on all its fields
            self._whole_through = through
            raise _StartAgain
        rows = frame[places].sort("time", "sequence")
        corrections = set(rows.filter(_CORRECTION)["sequence"]) if _CORRECTION in rows else set()
        joined = [
            self._with_devices(_frame_from(records))
            for part in whole_times(rows, MAX_RECORDS)
            if (records := later_values_standing(records_of(part), corrections))
        ]
        others = pl.repeat(True, frame.height, eager=True).scatter(places, False)
        return pl.concat([frame.filter(others), *joined], how="diagonal")


def _overlaps(blocks: list[_Listed]) -> list[int]:
    """The [start, end) of each stretch of time in which a point may repeat another, all in one sorted list."""
    edges: list[int] = []
    chunk, reach, others_reach = 0, EARLIEST - 1, EARLIEST - 1  # the chunk that reaches furthest so far
    for block in sorted(blocks, key=lambda block: block.earliest):
        rival = others_reach if block.chunk == chunk else reach
        end = (block.latest if block.may_repeat else min(block.latest, rival)) + 1
        if edges and block.earliest <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        elif block.earliest < end:
            edges += [block.earliest, end]
        if block.latest > reach:
            chunk, reach, others_reach = block.chunk, block.latest, rival
        elif block.chunk != chunk:
            others_reach = max(others_reach, block.latest)
    return edges


def whole_times(frame: pl.DataFrame, size: int) -> Iterator[pl.DataFrame]:
    """A frame that is in order of time, in parts that double from about `size` rows, and split no time."""
    times = frame["time"].to_numpy()
    stops = np.append(np.flatnonzero(times[1:] != times[:-1]) + 1, len(times))
    start = 0
    while start < len(times):
        stop = int(stops[np.searchsorted(stops, min(start + size, len(times)))])
        yield frame[start:stop]
        start, size = stop, min(2 * size, MAX_RECORDS)


def records_of(frame: pl.DataFrame) -> list[Record]:
    def read(name: str, reader: Any) -> Iterator[Any]:
        texts = frame[name].to_list() if name in frame else ()
        table = {text: text and reader(text) for text in set(texts)}
        return map(table.get, texts) if texts else repeat(None)

    numbers = (frame[name].to_list() for name in ("time", "sequence", "received"))
    series = read("series", lambda text: read_series(text.encode()))
    return list(zip(*numbers, payloads_of(frame), series, read("origin", read_origin), strict=False))


def _frame_from(records: list[Record]) -> pl.DataFrame:
    time, sequence, received, payloads, series, origins = zip(*records, strict=True)
    columns = {
        "time": time,
        "sequence": sequence,
        "received": received,
        "series": [each and series_text(each).decode() for each in series],
        "origin": [each and orjson.dumps(each).decode() for each in origins],
    }
    schema = {name: pl.Int64 if name in NUMBERS else pl.String for name in columns}
    return pl.DataFrame(columns, schema).hstack(columns_of(list(payloads)))
