"""Data frames on their way in and out."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from infrastructure.errors import InputError
from workbench.backtest.records import Records

TIME = "time"
MOMENT = pl.Datetime("ns", "UTC")
_EVENT_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("run", "trigger", "level", "event_type", "device"), pl.String),
    **dict.fromkeys(("start", "fired", "end"), MOMENT),
    "seconds": pl.Float64,
    **dict.fromkeys(("retracted", "late"), pl.Boolean),
}


def is_frame(data: object) -> bool:
    """pandas is no dependency, so its frames and series are known by their attributes."""
    return isinstance(data, pl.DataFrame | pl.LazyFrame) or hasattr(data, "iloc")


def as_polars(frame: Any, time_column: str) -> tuple[pl.DataFrame, bool]:
    """An index of times becomes `time_column`. Also gives whether that column holds times."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        table = frame.lazy().collect()
    else:
        table = _from_pandas(frame.to_frame() if frame.ndim == 1 else frame, time_column)
    if table.schema.get(time_column) == pl.Duration:  # it counts from boot
        table = table.with_columns(pl.col(time_column).dt.total_nanoseconds().cast(MOMENT))
    objects = [_column(one.name, one.to_list()) for one in table if one.dtype == pl.Object]
    return table.with_columns(objects), table.schema.get(time_column) == pl.Datetime


def _from_pandas(frame: Any, time_column: str) -> pl.DataFrame:
    """Polars's own conversion would need PyArrow."""
    columns = {}
    for name, values in frame.items():
        name = ".".join(map(str, name)) if isinstance(name, tuple) else str(name)
        if name in columns:
            raise InputError(f'The frame has two columns named "{name}". Rename one.')
        columns[name] = values
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        values = (index.to_timestamp() if hasattr(index, "start_time") else index).to_series()  # of periods
        if values.dtype.kind in "mM":
            columns[time_column] = values
        elif name is not None:
            columns.setdefault(str(name), values)
    return pl.DataFrame([_from_series(name, values) for name, values in columns.items()])


def _from_series(name: str, values: Any) -> pl.Series:
    kind = values.dtype.kind
    if kind in "mM":
        if getattr(values.dtype, "tz", None):
            return _from_series(name, values.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        return pl.Series(name, values.to_numpy("datetime64[ns]" if kind == "M" else "timedelta64[ns]"))
    if kind in "biuf" and not hasattr(values.dtype, "na_value"):
        return pl.Series(name, values.to_numpy(), nan_to_null=True)  # to pandas, NaN is an empty cell
    items = zip(values.tolist(), values.isna().tolist(), strict=True)
    return _column(name, [None if is_empty else _plain(value) for value, is_empty in items])


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers and arrays


def _column(name: str, values: list[Any]) -> pl.Series:
    """Text holds what no one type does."""
    kinds = set(map(type, values)) - {type(None)}
    with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        if kinds == {int, float}:
            return pl.Series(name, values, pl.Float64)
        if kinds in ({list}, {dict}):  # whose items may differ in type, or in their keys
            return pl.DataFrame([{name: value} for value in values], infer_schema_length=None).to_series()
        if len(kinds) <= 1 and (column := pl.Series(name, values)).dtype != pl.Object:
            return column
    texts = [json.dumps(one, default=str) if type(one) in (dict, list, bool) else one for one in values]
    return pl.Series(name, [None if one is None else str(one) for one in texts], pl.String)


def _columns(rows: Sequence[Mapping[str, Any]], prefix: str = "") -> Iterable[pl.Series]:
    """Nested fields are named by their paths, as rules name them."""
    for name in {name: None for row in rows for name in row}:
        values = [row.get(name) for row in rows]
        if set(map(type, values)) - {type(None)} == {dict}:
            yield from _columns([value or {} for value in values], f"{prefix}{name}.")
        else:
            yield _column(prefix + name, values)


def _beside(own: list[pl.Series], rows: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """A field that is named as an earlier column gets `own_` before its name."""
    columns = {column.name: column for column in own}
    for column in _columns(rows):
        name = column.name
        while name in columns:
            name = f"own_{name}"
        columns[name] = column
    return pl.DataFrame(columns)


def messages_frame(times: list[int], payloads: list[dict[str, Any]]) -> pl.DataFrame:
    return _beside([pl.Series(TIME, times, MOMENT)], payloads)


def rows_frame(records: Records) -> pl.DataFrame:
    rows = list(records.rows())
    own = [
        pl.Series("stream", [row.stream for row in rows], pl.String),
        pl.Series(TIME, [row.time for row in rows], MOMENT),
    ]
    return _beside(own, [row.tags | row.fields for row in rows])


def events_frame(records: Iterable[Records]) -> pl.DataFrame:
    events = [event for one in records for event in one.events()]
    columns = [
        pl.Series(name, [getattr(one, name) for one in events], kind) for name, kind in _EVENT_COLUMNS.items()
    ]
    for name in ("values", "metadata"):
        fields = _beside([], [getattr(event, name) for event in events])
        columns.append(fields.to_struct(name) if fields.width else pl.Series(name, [None] * len(events)))
    return pl.DataFrame(columns)
