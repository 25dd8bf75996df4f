"""Fields in a frame of history, which has a column for each type that a field can take."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import repeat
from operator import or_
from typing import Any

import polars as pl

from telemetry.history.frames import TYPES, coalesced, listed
from telemetry.line_protocol.series import read_series
from telemetry.messages import Payload


def typed(names: Iterable[str]) -> list[str]:
    """The columns that hold these fields' values as they came."""
    return [f"{kind}:{name}" for name in dict.fromkeys(names) for kind in TYPES]


def in_use(frame: pl.DataFrame, columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name in frame and frame[name].null_count() < frame.height]


def values(frame: pl.DataFrame, name: str) -> list[Any]:
    """As they came. None where a message lacks the field."""
    used = in_use(frame, typed([name]))
    return coalesced(listed(frame[column]) for column in used) if used else [None] * frame.height


def numbers(frame: pl.DataFrame, name: str) -> pl.Series:
    """With those that text spells. They are integers if all are."""
    number, whole = frame[f"number:{name}"], frame[f"integer:{name}"]
    if in_use(frame, [f"json:{name}"]):  # where an integer past Int64 is
        whole = whole.cast(pl.Int128).fill_null(frame[f"json:{name}"].cast(pl.Int128, strict=False))
    return whole if whole.null_count() == number.null_count() else number


def has_field(frame: pl.DataFrame, name: str) -> pl.Series:
    """A point's payload holds its tags too, but a tag is no field."""
    if in_use(frame, ["series"]) and in_use(frame, [f"string:{name}"]):
        return mapped(frame, [name], lambda payload, tags: payload[name] not in (None, tags.get(name)))
    return reduce(
        or_, (frame[column].is_not_null() for column in in_use(frame, typed([name])) or typed([name]))
    )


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


def runs_of(column: pl.Series) -> Iterator[tuple[Any, slice]]:
    """Each value, with the rows that have it in succession."""
    start = 0
    for length, value in column.rle().struct.unnest().iter_rows():
        yield value, slice(start, start := start + length)
