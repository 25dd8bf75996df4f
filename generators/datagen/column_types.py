"""SQL types, and the values that each can hold."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from generators.settings import is_number, not_one_of, shown, under
from infrastructure.errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY_MS = 86_400_000
TIMESTAMP = pl.Datetime("us", "UTC")
TEMPORAL = ("timestamp", "date", "time")


@dataclass(frozen=True, slots=True)
class ColumnType:
    name: str
    family: str
    dtype: pl.DataType
    # The values that it holds, the second excluded. Timestamps and times count milliseconds, and dates days.
    bounds: tuple[float, float] = (0, 0)
    nullable: bool = True
    decimals: int | None = None
    longest: int | None = None
    element: "ColumnType | None" = None  # of an array, or the value of a map
    key: "ColumnType | None" = None
    members: "dict[str, ColumnType] | None" = None

    @property
    def is_number(self) -> bool:
        return self.family in ("integer", "float")


def _integer(name: str, dtype: pl.DataType, bits: int) -> ColumnType:
    low = -(2 ** (bits - 1)) if dtype.is_signed_integer() else 0
    return ColumnType(name, "integer", dtype, (low, low + 2**bits - (bits == 64)))


def _float(name: str, dtype: pl.DataType, largest: Any) -> ColumnType:
    return ColumnType(name, "float", dtype, (-float(largest), float(largest)))


BYTE = replace(_integer("byte", pl.UInt8(), 8), nullable=False)
_SIMPLE = [
    _integer("TINYINT", pl.Int8(), 8),
    _integer("SMALLINT", pl.Int16(), 16),
    _integer("INT", pl.Int32(), 32),
    _integer("BIGINT", pl.Int64(), 64),
    _integer("TINYINT UNSIGNED", pl.UInt8(), 8),
    _integer("SMALLINT UNSIGNED", pl.UInt16(), 16),
    _integer("INT UNSIGNED", pl.UInt32(), 32),
    _integer("BIGINT UNSIGNED", pl.UInt64(), 64),
    _float("REAL", pl.Float32(), np.finfo(np.float32).max),
    _float("DOUBLE", pl.Float64(), np.finfo(np.float64).max),
    _float("DECIMAL", pl.Float64(), 1e38),
    ColumnType("BOOLEAN", "boolean", pl.Boolean(), (0, 2)),
    ColumnType("VARCHAR", "text", pl.String()),
    ColumnType("VARBINARY", "array", pl.List(pl.UInt8), element=BYTE),
    ColumnType("TIMESTAMP", "timestamp", TIMESTAMP, (-719_162 * DAY_MS, 2_932_897 * DAY_MS)),
    ColumnType("DATE", "date", pl.Date(), (-719_162, 2_932_897)),
    ColumnType("TIME", "time", pl.Time(), (0, DAY_MS)),
    ColumnType("UUID", "uuid", pl.String(), (0, 2**64 - 1)),
]
_SYNONYMS = {
    "SMALLINT": ["INT2"],
    "INT": ["INTEGER", "INT4", "SIGNED"],
    "BIGINT": ["INT8", "INT64"],
    "INT UNSIGNED": ["INTEGER UNSIGNED", "UNSIGNED"],
    "REAL": ["FLOAT4", "FLOAT32"],
    "DOUBLE": ["DOUBLE PRECISION", "FLOAT", "FLOAT8", "FLOAT64"],
    "DECIMAL": ["DEC", "NUMERIC", "NUMBER"],
    "BOOLEAN": ["BOOL"],
    "VARCHAR": ["CHAR", "CHARACTER", "CHARACTER VARYING", "STRING", "TEXT"],
    "VARBINARY": ["BINARY", "BINARY VARYING", "BYTEA"],
    "TIMESTAMP": ["DATETIME", "TIMESTAMPTZ"],
}
TYPES = {name: one for one in _SIMPLE for name in (one.name, *_SYNONYMS.get(one.name, ()))}


def simple_type(name: str, sizes: list[int]) -> ColumnType:
    """`sizes` are the numbers in its brackets."""
    if name not in TYPES:
        raise not_one_of(name, TYPES, "a SQL type")
    found = TYPES[name]
    if found.name == "DECIMAL":
        digits, decimals = (*sizes, 0)[:2] if sizes else (38, 0)
        if not (1 <= digits <= 38 and decimals <= digits):
            raise InputError("A DECIMAL has 1 to 38 digits, and no more decimals than digits.")
        size = 10.0 ** (digits - decimals)
        bounds = (10.0**-decimals - size, size)
        return replace(found, name=f"DECIMAL({digits}, {decimals})", bounds=bounds, decimals=decimals)
    if sizes and found.family in ("text", "array"):
        return replace(found, name=f"{found.name}({sizes[0]})", longest=sizes[0])
    return found


def array_type(element: ColumnType) -> ColumnType:
    return ColumnType(f"{element.name} ARRAY", "array", pl.List(element.dtype), element=element)


def map_type(key: ColumnType, value: ColumnType) -> ColumnType:
    if key.dtype.is_nested():
        raise InputError(f"A {key.name} cannot be the key of a MAP, as the keys of a message are text.")
    name = f"MAP<{key.name}, {value.name}>"
    return ColumnType(
        name, "map", pl.Map(pl.String, value.dtype), key=replace(key, nullable=False), element=value
    )


def row_type(members: dict[str, ColumnType]) -> ColumnType:
    dtype = pl.Struct({name: member.dtype for name, member in members.items()})
    return ColumnType("ROW", "row", dtype, members=members)


def find_column(name: object, columns: Collection[str]) -> str:
    """The column as it was declared. As in SQL, letter case does not matter."""
    for declared in columns:
        if declared.casefold() == str(name).casefold():
            return declared
    raise not_one_of(name, columns, "a column")


def temporal_number(column: ColumnType, value: object) -> int:
    """A timestamp, date or time, written as text or as a number, in the units of `ColumnType.bounds`."""
    if type(value) is int:
        return value
    try:
        if column.family == "date":
            return (date.fromisoformat(str(value).strip()) - EPOCH.date()).days
        text = str(value).strip().upper()
        moment = datetime.fromisoformat(f"1970-01-01T{text}" if column.family == "time" else text)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)
    except ValueError:
        example = {"date": "2026-01-05", "time": "10:00:00", "timestamp": "2026-01-05T10:00:00Z"}[
            column.family
        ]
        raise InputError(f'{shown(value)} is not a {column.name}. Write it as "{example}".') from None


def literal(column: ColumnType, value: Any) -> Any:
    """A value from a config, as Polars takes it for this type."""
    if value is None:
        if not column.nullable:
            raise InputError("This column is NOT NULL, so it cannot take null.")
        return None
    if column.family in TEMPORAL:
        return _temporal(column, _within_bounds(column, temporal_number(column, value), value))
    if column.is_number and is_number(value) and (column.family == "float" or value == math.floor(value)):
        return (float if column.family == "float" else int)(_within_bounds(column, value, value))
    if column.family == "boolean" and type(value) is bool:
        return value
    if column.family == "text" and isinstance(value, str):
        return _short_enough(column, value)
    if column.family == "uuid" and isinstance(value, str):
        try:
            return str(UUID(value))
        except ValueError:
            pass
    if column.family == "array" and column.element and isinstance(value, list):
        return [_part(column.element, item, index) for index, item in enumerate(_short_enough(column, value))]
    if column.family == "map" and column.element and isinstance(value, dict):
        return {key: _part(column.element, item, key) for key, item in value.items()}
    if column.members and isinstance(value, dict):
        given = {find_column(name, column.members): item for name, item in value.items()}
        return {name: _part(member, given.get(name), name) for name, member in column.members.items()}
    hint = " Put it in quotes." if column.family == "text" and not isinstance(value, list | dict) else ""
    raise InputError(f"{shown(value)} is not of the column's type, {column.name}.{hint}")


def _part(column: ColumnType, value: Any, step: str | int) -> Any:
    with under(step):
        return literal(column, value)


def _within_bounds(column: ColumnType, number: Any, written: object) -> Any:
    low, high = column.bounds
    # The bounds of 64-bit integers stop one short of the largest, so that their span fits in 64 bits.
    if not (low <= number < high or number == high and high - low == 2**64 - 1):
        raise InputError(f"{shown(written)} does not fit in the column's type, {column.name}.")
    return number


def _short_enough(column: ColumnType, value: Any) -> Any:
    if column.longest is not None and len(value) > column.longest:
        raise InputError(f"{shown(value)} is too long for the column's type, {column.name}.")
    return value


def _temporal(column: ColumnType, number: int) -> datetime | date | time:
    if column.family == "date":
        return EPOCH.date() + timedelta(days=number)
    moment = EPOCH + timedelta(milliseconds=number)
    return moment.time() if column.family == "time" else moment
