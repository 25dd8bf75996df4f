"""Fields in a frame of history, which has a column for each type that a field can take."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import orjson
import polars as pl

from telemetry.line_protocol.series import read_series
from telemetry.messages import Payload
from telemetry.values import as_number

_KINDS = {
    "float": pl.Float64,
    "integer": pl.Int64,
    "boolean": pl.Boolean,
    "string": pl.String,
    "json": pl.String,
}
_KIND_OF = {float: "float", bool: "boolean", str: "string", type(None): ""}


def typed(names: Iterable[str]) -> list[str]:
    """The columns that hold these fields' values as they came."""
    return [f"{kind}:{name}" for name in dict.fromkeys(names) for kind in _KINDS]


def in_use(frame: pl.DataFrame, columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name in frame and frame[name].null_count() < frame.height]


def values(frame: pl.DataFrame, name: str) -> list[Any]:
    """As they came. None where a message lacks the field."""
    found = None
    for column in in_use(frame, typed([name])):
        its = frame[column].to_list()
        if column.startswith("json:"):
            its = [text and orjson.loads(text) for text in its]
        found = its if found is None else [a if b is None else b for a, b in zip(found, its, strict=True)]
    return found or [None] * frame.height


def numbers(frame: pl.DataFrame, name: str) -> pl.Series:
    """With those that text spells. They are integers if all are."""
    number, whole = frame[f"number:{name}"], frame[f"integer:{name}"]
    if in_use(frame, [f"json:{name}"]):  # where an integer past Int64 is
        wide = frame[f"json:{name}"].cast(pl.Int128, strict=False)
        number, whole = number.fill_null(wide.cast(pl.Float64)), whole.cast(pl.Int128).fill_null(wide)
    return whole if whole.null_count() == number.null_count() else number


def has_field(frame: pl.DataFrame, name: str) -> pl.Series:
    """A point's payload holds its tags too, but a tag is no field."""
    if in_use(frame, ["series"]) and in_use(frame, [f"string:{name}"]):
        return mapped(frame, [name], lambda payload, tags: payload[name] not in (None, tags.get(name)))
    first, *others = (frame[column].is_not_null() for column in in_use(frame, typed([name])) or typed([name]))
    for other in others:
        first |= other
    return first


def tag_sets(frame: pl.DataFrame) -> Iterator[Mapping[str, str]]:
    """A JSON message has none."""
    texts = frame["series"].to_list() if "series" in frame else repeat(None, frame.height)
    return (read_series(text.encode()).tags if text else {} for text in texts)


def mapped(
    frame: pl.DataFrame, names: Sequence[str], work: Callable[[Payload, Mapping[str, str]], Any]
) -> pl.Series:
    """`work` of each row's named fields and its tags. It is called once for all rows that are alike in those."""
    inputs = in_use(frame, [*typed(names), "series"]) or typed(names)[:1]
    # History keeps a device's rows together, and comparing neighbours costs far less than hashing.
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in inputs)
    starts_run = frame.select(differs).to_series().scatter(0, True)
    runs = frame.select(inputs).filter(starts_run)
    distinct = runs.unique()
    rows = zip(*(values(distinct, name) for name in names), strict=True)
    payloads = (dict(zip(names, row, strict=True)) for row in rows)
    known = distinct.with_columns(result=pl.Series(list(map(work, payloads, tag_sets(distinct)))))
    results = runs.join(known, on=inputs, how="left", nulls_equal=True, maintain_order="left")["result"]
    return results.gather(starts_run.cum_sum() - 1)


def as_field(name: str, results: list[Any]) -> list[pl.Series]:
    """The columns that history would give for these values."""
    if set(map(type, results)) <= {float, type(None)}:
        by_kind = {"float": results, "number": results}
    else:
        kinds = list(map(_kind, results))
        by_kind = {
            kind: [value if its == kind else None for value, its in zip(results, kinds, strict=True)]
            for kind in set(kinds)
        }
        by_kind["json"] = [None if v is None else orjson.dumps(v).decode() for v in by_kind.get("json", [])]
        by_kind["number"] = [float(v) if type(v) in (int, float) else None for v in map(as_number, results)]
    return [
        pl.Series(f"{kind}:{name}", by_kind.get(kind) or [], dtype).extend_constant(
            None, 0 if by_kind.get(kind) else len(results)
        )
        for kind, dtype in (_KINDS | {"number": pl.Float64}).items()
    ]


def _kind(value: Any) -> str:
    return "integer" if type(value) is int and value < 2**63 else _KIND_OF.get(type(value), "json")


def runs_of(column: pl.Series) -> Iterator[tuple[Any, slice]]:
    """Each value, with the rows that have it in succession."""
    start = 0
    for length, value in column.rle().struct.unnest().iter_rows():
        yield value, slice(start, start := start + length)
