"""A chunk in Parquet: its messages sorted by device and time, and cut into blocks."""

import io
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from django.db.models import Q

from telemetry.history.chunks import Chunk, spans_of
from telemetry.history.frames import NUMBERS, chunk_from, type_of
from telemetry.history.models import Block, Kind
from telemetry.history.store import Address, InParquet, Order, device_field_at, fetch_chunks

BLOCK_ROWS = 8_192  # fewer would spare a query of one device little, and cost all the others
MAX_BLOCK_BYTES = 8_000_000  # as JSON
BOUND_BYTES = 100  # of a device's name
MAX_CELLS = 40_000_000  # in a frame. Messages whose keys keep changing would leave most of them null.
MAX_REPLAYED = 32 * 1024 * 1024  # what a replay holds at once, as JSON
MAX_PASSES = 8  # over a chunk, to stay within that
_LEAST_REPLAYED = 128  # for a message
_PIECE = 2_000
_BLOCKS_AT_ONCE = 16
# Times and sequence numbers are stored as the step from the row before, which takes a quarter of the room.
# They start anew at each device, so that a device can be read alone.
_STARTS = "starts"


def blocks_of(frame: pl.DataFrame, address: Address, device_field: str) -> list[Block]:
    """The frame has its devices. Messages far in time from the rest get blocks of their own."""
    times = frame["time"].to_numpy()
    span = np.searchsorted([earliest for earliest, _ in spans_of(times)], times, "right")
    keys = pl.DataFrame({"span": span, "device": frame["device"], "time": times}).with_row_index("place")
    device = pl.col("device").fill_null("").rank("dense")
    keys = keys.sort("span", device, "time", maintain_order=True)
    may_repeat = address.kind == Kind.CORRECTION or frame.select(is_repeat(frame).any()).item()
    most = max(1, min(BLOCK_ROWS, MAX_BLOCK_BYTES * frame.height // address.size))
    frame, blocks = frame.rechunk(), []
    for part in keys.partition_by("span"):
        even = -(-part.height // -(-part.height // most))
        for some in part.iter_slices(even):
            rows, names = frame[some["place"]], some["device"]
            block = Block(
                chunk=address.last,
                topic_key=address.topic_key,
                earliest=rows["time"].min(),  # type: ignore[misc]
                latest=rows["time"].max(),
                count=rows.height,
                size=address.size * rows.height // frame.height,
                may_repeat=may_repeat,
                device_field=device_field,
                first_device=bound_of(names[0]),
                last_device=bound_of(names[-1]),
                columns="\n".join(rows.columns).encode(),
                parquet=_encoded(rows),
            )
            blocks.append(block)
    return blocks


def is_repeat(frame: pl.DataFrame) -> pl.Expr:
    """Whether another point has the same series and time. JSON messages repeat none, even once filtered."""
    if "series" not in frame:
        return pl.lit(False)
    is_point = ~pl.col("series").str.ends_with(",true]").fill_null(True)
    return is_point & pl.struct("time", "series").is_duplicated()


def bound_of(device: str | None) -> bytes:
    return (device or "").encode()[:BOUND_BYTES]


def may_hold(devices: Collection[str | None], device_field: str) -> Q:
    """For blocks. One that was sorted by another device field, or not at all, may hold any."""
    bounds = list(map(bound_of, devices))
    between = Q(first_device__lte=max(bounds), last_device__gte=min(bounds))
    return between | ~Q(device_field=device_field)


def _encoded(rows: pl.DataFrame) -> bytes:
    starts = rows["device"].ne_missing(rows["device"].shift()).to_numpy(writable=True)
    starts[0] = True
    steps = [pl.Series(_STARTS, starts)]
    for name in NUMBERS:
        numbers = rows[name].to_numpy()
        steps.append(pl.Series(name, np.where(starts, numbers, np.diff(numbers, prepend=0))))
    stored = io.BytesIO()
    rows.hstack(steps[:1]).with_columns(steps[1:]).write_parquet(stored, statistics=False)
    return stored.getvalue()


def decoded(
    stored: Sequence[bytes], names: Collection[str], devices: Collection[str | None] | None = None
) -> pl.DataFrame:
    """These columns of the blocks, for these devices. One that a block lacks is null there."""
    schema = {name: type_of(name) for name in (*names, *(() if devices is None else ["device"]))}
    rows = pl.scan_parquet(
        list(stored),
        schema=schema | {_STARTS: pl.Boolean()},
        missing_columns="insert",
        extra_columns="ignore",
    )
    frame = (rows if devices is None else rows.filter(is_among(devices))).collect()
    starts = frame.drop_in_place(_STARTS).arg_true().to_numpy()
    for name in NUMBERS.keys() & schema.keys() if len(starts) else ():
        steps = frame[name].to_numpy(writable=True)
        steps[starts[1:]] -= np.add.reduceat(steps, starts)[:-1]
        frame.replace_column(frame.get_column_index(name), pl.Series(name, np.cumsum(steps, out=steps)))
    return frame


def is_among(devices: Collection[str | None]) -> pl.Expr:
    device, names = pl.col("device"), [name for name in devices if name is not None]
    named = (
        device == names[0] if len(names) == 1 else device.is_in(pl.Series(names, dtype=pl.String).implode())
    )
    return named | device.is_null() if None in devices else named


def names_in(columns: bytes | memoryview | None) -> list[str]:
    return bytes(columns or b"").decode().split("\n")


def fetch_blocks(address: Address, device: str | None = None) -> tuple[list[bytes], list[str]]:
    """Those of the chunk that now holds the address's messages, and their columns. None if it has expired."""
    chosen = Q() if device is None else may_hold([device], device_field_at(address.topic_key))
    while True:
        rows = list(Block.objects.filter(chosen, chunk=address.last).values_list("parquet", "columns"))
        if rows:
            return [bytes(parquet or b"") for parquet, _ in rows], names_in(rows[0][1])
        [now] = fetch_chunks([address])
        if not isinstance(now, InParquet) or now.address.last == address.last:
            return [], []
        address = now.address


def in_order_of_arrival(
    chunk: InParquet, sequences: range, received: range, order: Order, device: str | None, sharers: int
) -> Iterator[Chunk]:
    """It holds a part of the chunk at a time, which is the smaller the more `sharers` of memory there are."""
    address, sequence, backwards = chunk.address, pl.col("sequence"), order == "newest first"
    keys = ["sequence"] if order == "sequence" else ["received", "sequence"]
    wanted = sequence.is_between(max(sequences.start, address.first), min(sequences.stop - 1, address.last))
    wanted &= pl.col("received").is_between(received.start, received.stop, "left")
    for part in _parts(address, device, wanted, keys, sharers)[:: -1 if backwards else 1]:
        for piece in _rows(address, device, part).sort(keys, descending=backwards).iter_slices(_PIECE):
            yield chunk_from(piece.sort("sequence"), chunk.summary)


def _parts(
    address: Address, device: str | None, wanted: pl.Expr, keys: list[str], sharers: int
) -> list[pl.Expr]:
    """A test for the messages of each, in order."""
    if not (stored := fetch_blocks(address, device)[0]):
        return []
    every = decoded(stored, ["sequence", "received"])
    fitting = MAX_REPLAYED // sharers // max(address.size // every.height, _LEAST_REPLAYED)
    firsts = every.filter(wanted).sort(keys).gather_every(max(fitting, every.height // MAX_PASSES + 1))
    major, minor = pl.col(keys[0]), pl.col(keys[-1])
    reached = [
        (major > row[0]) | ((major == row[0]) & (minor >= row[-1])) for row in firsts.select(keys).iter_rows()
    ]
    return [wanted & own & ~following for own, following in pairwise([*reached, pl.lit(False)])]


def _rows(address: Address, device: str | None, chosen: pl.Expr) -> pl.DataFrame:
    stored, names = fetch_blocks(address, device)
    groups = (stored[low : low + _BLOCKS_AT_ONCE] for low in range(0, len(stored), _BLOCKS_AT_ONCE))
    frames = [
        decoded(group, names).drop("device").filter(chosen)
        for group in groups
        if len(stored) <= _BLOCKS_AT_ONCE or decoded(group, ["sequence", "received"]).filter(chosen).height
    ]
    return pl.concat(frames) if frames else pl.DataFrame(schema=dict.fromkeys(NUMBERS, pl.Int64))
