"""Fields of a topic's history as Polars frames, for queries and charts."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from infrastructure.times import EARLIEST, NEVER
from telemetry.history.frames import TYPES, field_in, has_key, key_columns, mapped, read_origin, type_of
from telemetry.history.scanning import Scan
from telemetry.values import number_in

KINDS = {**TYPES, "number": pl.Float64()}
_MAY_BE_A_NUMBER = r"^\W*[0-9][-+.\w]*\W*$"  # spares asking Python about each word and date
_PLACE = pl.col("place")
_ROWS_AT_ONCE = 50_000  # on fewer, setting up a search for peaks costs more than running it
_EXTREMES = {
    "field": pl.String,
    "device": pl.String,
    "time": pl.Int64,
    "number": pl.Float64,
    "string": pl.String,
}


def column(field: str, kind: str = "number") -> pl.Expr:
    return pl.col(f"{kind}:{field}")


def scan(
    topic: str,
    fields: Collection[str],
    start: int = EARLIEST,
    end: int = NEVER,
    devices: Collection[str | None] | None = None,
    also: Collection[str] = (),
    newest_first: bool = False,
    with_nulls: bool = False,
) -> Iterator[pl.DataFrame]:
    """The messages with a time in [start, end), with repeated points joined and corrections made.

    Frames come in order of time, and no time is in two. Their rows are in no order. The columns are:
    - `time`, and any of `device`, `sequence`, `received`, `series` and `generator` that `also` names;
    - for each field, a `column` of each of KINDS. A value is in that of its type, where `json` has lists,
      objects and integers past 63 bits. `number` has floats, integers, and text that spells one.
      `with_nulls` adds the kind `sent`: whether the message has the field, even as a null.

    Only the blocks that can hold `devices` are read. None among them stands for messages with no device.
    """
    stored = ["origin" if name == "generator" else name for name in also]
    keys = [name for field in fields if with_nulls for name in key_columns(field)]
    for frame in Scan(topic, start, end, devices, newest_first, fields, [*stored, *keys]):
        columns: dict[str, pl.Series | pl.Expr] = {"time": frame["time"]}
        for name, source in zip(also, stored, strict=True):
            if source not in frame:
                columns[name] = pl.lit(None, type_of(name))
            elif name == "generator":
                columns[name] = mapped(frame[source], lambda text: read_origin(text).generator)
            else:
                columns[name] = frame[name]
        if with_nulls:
            columns |= {f"sent:{field}": has_key(frame, field) for field in fields}
        own = (values.alias(name) for name, values in columns.items())
        yield pl.select(*own, *(each for field in fields for each in as_field(field, field_in(frame, field))))


def as_field(field: str, found: dict[str, pl.Series]) -> list[pl.Series | pl.Expr]:
    """A `column` of each of KINDS, from those that have values."""
    found = found | _numbers(found)
    return [found.get(kind, pl.lit(None, to)).alias(f"{kind}:{field}") for kind, to in KINDS.items()]


def _numbers(found: dict[str, pl.Series]) -> dict[str, pl.Series]:
    parts = [found[kind].cast(pl.Float64) for kind in ("float", "integer") if kind in found]
    if "json" in found:
        parts.append(found["json"].cast(pl.Float64, strict=False))
    if "string" in found:
        texts = found["string"].unique()
        if len(texts := texts.filter(texts.str.contains(_MAY_BE_A_NUMBER))):
            parts.append(mapped(found["string"], _as_float, pl.Float64, among=texts))
    for part in parts[1:]:
        parts[0] = parts[0].fill_null(part)
    return {"number": parts[0]} if parts else {}


def _as_float(text: str) -> float | None:
    return None if (number := number_in(text)) is None else float(number)


def extremes(
    topic: str,
    fields: Sequence[str],
    start: int,
    end: int,
    buckets: int,
    devices: Collection[str | None] | None = None,
    generator: str = "",
) -> pl.DataFrame:
    """For a chart that keeps its peaks: the first, last, lowest and highest points of each device and time bucket.

    The columns are `field`, `device` and `time`, by which it is sorted; `number`; and `string`, which has text as
    it came, and booleans and lists as JSON. Of the texts that are no number it keeps the least and the greatest,
    so that a brief state shows, and a null, which has neither. With `generator`, only what that one sent.
    """
    width = min(max(1, -(-(end - start) // buckets)), NEVER)
    time = pl.col("time")
    bucket = time // width - (time % width < start % width).cast(pl.Int64)  # from `start`, with no overflow
    parts = []
    also = ["device", "generator"] if generator else ["device"]
    for frame in _joined(scan(topic, fields, start, end, devices, also, with_nulls=True)):
        sent = frame.lazy().filter(pl.col("generator") == generator) if generator else frame.lazy()
        for field in dict.fromkeys(fields):
            string = pl.coalesce(
                column(field, kind).cast(pl.String) for kind in ("string", "boolean", "json")
            )
            points = sent.filter(column(field, "sent") | column(field).is_not_null() | string.is_not_null())
            points = points.select("device", "time", number=column(field), string=string)
            parts.append(_peaks(points.collect(), bucket).select(pl.lit(field).alias("field"), pl.all()))
    found = pl.concat([pl.DataFrame(schema=_EXTREMES), *parts])
    if len(parts) > len(fields):  # a bucket may have had a part in each of several frames
        found = _peaks(found, bucket, "field")
    return found.sort("field", "device", "time")


def _joined(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for frame in frames:
        while frame.height < _ROWS_AT_ONCE and (following := next(frames, None)) is not None:
            frame = frame.vstack(following)
        yield frame


def _peaks(points: pl.DataFrame, bucket: pl.Expr, *more_keys: str) -> pl.DataFrame:
    orders = [pl.col("time"), pl.col("number")]
    if points["number"].has_nulls():
        orders.append(pl.when(pl.col("number").is_null()).then("string").rank("dense"))
        is_null = pl.col("number").is_null() & pl.col("string").is_null()
        orders.append(pl.when(is_null).then("time").alias("null"))
    table = (
        points.lazy().select("device", bucket.alias("bucket"), *more_keys, *orders).with_row_index("place")
    )
    names = [order.meta.output_name() for order in orders]
    ends = [
        pick(name).alias(f"{pick.__name__} {name}")
        for name in names
        for pick in (_PLACE.min_by, _PLACE.max_by)
    ]
    chosen = table.group_by("device", "bucket", *more_keys).agg(ends).collect()
    return points[pl.concat(chosen.get_columns()[-len(ends) :]).drop_nulls().unique()]
