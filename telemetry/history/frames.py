"""Messages as a Polars frame, with a column for each field and type, and back again exactly.

Beside `sequence`, `received`, `time`, `series` and `origin`, a column is named for a kind and a path, as
`float:["battery","volts"]`. A value is in the column of its type, and a null is in none. The kinds are:

    float, integer, boolean, string
    json   a list, or an integer past 63 bits, as text
    keys   an object's keys in their order, as JSON, with a null for each that is in `rest`
    rest   an object's entries that are too rare or too long in name for a column, as JSON
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache, reduce
from itertools import chain, repeat
from types import NoneType
from typing import Any

import numpy as np
import orjson
import polars as pl

from telemetry.devices import device_name
from telemetry.fields import ABSENT, path_steps, read_field
from telemetry.history.chunks import (
    COLUMNS,
    NONE,
    ORIGIN,
    RECEIVED,
    SEQUENCE,
    SERIES,
    TIME,
    Chunk,
    ChunkSummary,
)
from telemetry.line_protocol.series import read_series
from telemetry.messages import Origin, Payload

Path = tuple[str, ...]
_Children = dict[Path, dict[str, list[str]]]  # for each object, the columns of each key

MAX_COLUMNS = 1_000
MAX_PATH_LENGTH = 200  # each column's name repeats the keys above it
RARE = 32  # a key gets no column if fewer than one in so many messages have it
NUMBERS = {"sequence": SEQUENCE, "received": RECEIVED, "time": TIME}
TYPES: dict[str, pl.DataType] = {
    "float": pl.Float64(),
    "integer": pl.Int64(),
    "boolean": pl.Boolean(),
    "string": pl.String(),
    "json": pl.String(),
}
_KINDS = {float: "float", int: "integer", bool: "boolean", str: "string", list: "json", dict: "json"}
_NO_OBJECT: Payload = {}


def name_of(kind: str, path: Sequence[object]) -> str:
    return f"{kind}:{_json(path)}"


@lru_cache(maxsize=10_000)
def parts_of(name: str) -> tuple[str, Path]:
    """Its kind and path. A column that holds no part of the payload has the kind ""."""
    kind, _, path = name.partition(":")
    return (kind, tuple(orjson.loads(path))) if path else ("", ())


def type_of(name: str) -> pl.DataType:
    return pl.Int64() if name in NUMBERS else TYPES.get(parts_of(name)[0], pl.String())


def frame_of(chunk: Chunk, chosen: Any = None, fields: Collection[str] | None = None) -> pl.DataFrame:
    """`chosen` is a mask of the messages. With `fields`, the columns of others may be left out."""
    numbers, payloads, summary = chunk.columns, chunk.payloads(), chunk.summary
    if chosen is not None and not chosen.all():
        numbers, payloads = numbers[:, chosen], [payloads[place] for place in np.flatnonzero(chosen).tolist()]
    columns = {name: pl.Series(np.ascontiguousarray(numbers[row])) for name, row in NUMBERS.items()}
    for name, row, table in (
        ("series", SERIES, [text.decode() for text in summary.series]),
        ("origin", ORIGIN, list(map(_json, summary.origins))),
    ):
        if table:
            columns[name] = pl.Series([*table, None]).gather(numbers[row])
    keys = None if fields is None else {key for field in fields for key in _top_keys(field)}
    _split(payloads, (), columns, keys)
    return pl.DataFrame(columns)


def chunk_from(frame: pl.DataFrame, summary: ChunkSummary) -> Chunk:
    """The reverse of `frame_of`. The summary's tables of series and origins are made anew."""
    numbers = np.full((COLUMNS, frame.height), NONE, np.int64)
    for name, row in NUMBERS.items():
        numbers[row] = frame[name].to_numpy()
    tables: dict[int, list[str]] = {SERIES: [], ORIGIN: []}
    for name, row in (("series", SERIES), ("origin", ORIGIN)):
        if name in frame:
            tables[row] = frame[name].drop_nulls().unique().sort().to_list()
            numbers[row] = (frame[name].rank("dense").cast(pl.Int64) - 1).fill_null(NONE).to_numpy()
    series, origins = [text.encode() for text in tables[SERIES]], list(map(read_origin, tables[ORIGIN]))
    own = ChunkSummary(summary.topic, summary.fields, series, origins, summary.retained)
    return Chunk(own, numbers, payloads_of(frame))


@lru_cache(maxsize=1_000)
def read_origin(text: str) -> Origin:
    return Origin(**orjson.loads(text))


def columns_of(payloads: list[Payload], keys: set[str] | None = None) -> pl.DataFrame:
    """With `keys`, each of those has its columns, however rare it is."""
    columns: dict[str, pl.Series] = {}
    _split(payloads, (), columns, keys)
    return pl.DataFrame(columns)


def _split(
    objects: list[Payload], path: Path, columns: dict[str, pl.Series], only: set[Any] | None = None
) -> None:
    first = tuple(objects[0])
    # Most are, which makes this twice as fast.
    is_uniform = list(chain.from_iterable(objects)) == list(first) * len(objects)
    shapes = [first] * len(objects) if is_uniform else list(map(tuple, objects))
    every_value = list(chain.from_iterable(map(dict.values, objects))) if is_uniform else []
    counts = {first: len(objects)} if is_uniform else Counter(shapes)
    carrying: Counter[str] = Counter()
    for shape, count in counts.items():
        carrying.update(dict.fromkeys(shape, count))
    rare, room = set(), MAX_PATH_LENGTH - sum(map(len, path))
    for place, (key, count) in enumerate(carrying.items()):
        if only is not None and key not in only:
            continue
        if only is None and (count * RARE < len(objects) or len(columns) >= MAX_COLUMNS or len(key) > room):
            rare.add(key)
            continue
        values = every_value[place :: len(first)] if is_uniform else list(map(dict.get, objects, repeat(key)))
        types = set(map(type, values))
        if dict in types:
            inner = values if len(types) == 1 else [v if type(v) is dict else _NO_OBJECT for v in values]
            _split(inner, (*path, key), columns)  # type: ignore[arg-type]
        # A field that is only ever null still has a column, which shows that it is there.
        types = {float} if types == {NoneType} else types - {NoneType}
        columns |= {name_of(kind, (*path, key)): each for kind, each in _by_kind(values, types, dict).items()}
    texts = {
        shape: _json([None if key in rare else key for key in shape if only is None or key in only])
        for shape in counts
    }
    if len(texts) == 1 and () not in texts:
        keys = pl.Series(list(texts.values())).new_from_index(0, len(objects))
    else:
        both = zip(objects, shapes, strict=True)
        keys = pl.Series(
            [None if one is _NO_OBJECT else texts[shape] for one, shape in both], dtype=pl.String
        )
    columns[name_of("keys", path)] = keys
    if rare:
        rests = [
            None if rare.isdisjoint(one) else _json({key: one[key] for key in one if key in rare})
            for one in objects
        ]
        columns[name_of("rest", path)] = pl.Series(rests, dtype=pl.String)


def by_kind(values: list[Any]) -> dict[str, pl.Series]:
    """The values in a column for each kind that they have."""
    return _by_kind(values, set(map(type, values)) - {NoneType})


def _by_kind(values: list[Any], types: set[type], left_out: type | None = None) -> dict[str, pl.Series]:
    columns: dict[str, pl.Series] = {}
    for own_type, kind in _KINDS.items():
        if own_type not in types or own_type is left_out:
            continue
        own: list[Any] = (
            values if len(types) == 1 else [value if type(value) is own_type else None for value in values]
        )
        if kind != "json":
            columns[kind] = pl.Series(own, dtype=TYPES[kind], strict=False)  # an integer may not fit
            nulls = columns[kind].null_count()
            if own_type is not int or not nulls or nulls == own.count(None):
                continue
            own = [value if value is not None and not -(2**63) <= value < 2**63 else None for value in own]
        texts = pl.Series([None if value is None else _json(value) for value in own], dtype=pl.String)
        columns["json"] = columns["json"].fill_null(texts) if "json" in columns else texts
    return columns


def payloads_of(frame: pl.DataFrame) -> list[Payload]:
    children: _Children = defaultdict(lambda: defaultdict(list))
    for name in frame.columns:
        kind, path = parts_of(name)
        if path and kind != "rest" and frame[name].null_count() < frame.height:
            children[path[:-1]][path[-1]].append(name)
    return _joined(frame, (), children) if frame.height else []


def _joined(frame: pl.DataFrame, path: Path, children: _Children) -> list[Any]:
    """The object at `path` in each row, or None."""
    nulls: list[Any] = [None] * frame.height
    values = {key: _merged(frame, names, children) for key, names in children[path].items()}
    texts = frame[name_of("keys", path)].to_list()
    shapes = {text: orjson.loads(text) for text in set(texts) if text}
    if len(shapes) == 1 and None not in texts and (keys := shapes[texts[0]]) and None not in keys:
        rows = zip(*(values.get(key, nulls) for key in keys), strict=True)
        return list(map(dict, map(zip, repeat(keys), rows)))
    sources = {text: [(key, values.get(key, nulls)) for key in keys] for text, keys in shapes.items()}
    rests = listed(frame[name]) if (name := name_of("rest", path)) in frame else nulls
    objects: list[Any] = []
    for place, (text, rest) in enumerate(zip(texts, rests, strict=True)):
        if rest is None:
            objects.append(text and {key: column[place] for key, column in sources[text]})
        else:
            rare = iter(rest.items())
            objects.append(
                dict(next(rare) if key is None else (key, own[place]) for key, own in sources[text])
            )
    return objects


def _merged(frame: pl.DataFrame, names: list[str], children: _Children) -> list[Any]:
    return coalesced(
        _joined(frame, parts_of(name)[1], children) if name.startswith("keys:") else listed(frame[name])
        for name in names
    )


def coalesced(columns: Iterable[list[Any]]) -> list[Any]:
    """In each row, the value of whichever has one."""
    return reduce(
        lambda one, other: [a if b is None else b for a, b in zip(one, other, strict=True)], columns
    )


def listed(column: pl.Series) -> list[Any]:
    """Its values as they came."""
    if column.name.startswith(("json:", "rest:")):
        return orjson.loads(f"[{column.fill_null('null').str.join(',').item()}]")
    return column.to_list()


def columns_for(field: str, names: Collection[str]) -> list[str]:
    """Which of these columns `field_in` needs."""
    if _hiding(field, names):
        return [name for name in names if _is_around(field, name)]
    return [name for kind in TYPES for name in _own_columns(field, kind) if name in names]


def field_in(frame: pl.DataFrame, field: str) -> dict[str, pl.Series]:
    """What `read_field` gives for each message, by kind. A kind that none has may be left out."""
    names, found = frame.columns, {}
    for kind in TYPES:
        if own := [frame[name] for name in _own_columns(field, kind) if name in names]:
            found[kind] = own[0].fill_null(own[1]) if own[1:] else own[0]
    if not (hiding := _hiding(field, names)):
        return found
    places = frame.select(pl.any_horizontal(hiding).fill_null(False)).to_series().arg_true()
    if places.is_empty():
        return found
    payloads = payloads_of(frame[places].select(name for name in names if _is_around(field, name)))
    values = [None if (value := read_field(payload, field)) is ABSENT else value for payload in payloads]
    parsed = by_kind(values)
    indexes = pl.repeat(None, frame.height, dtype=pl.UInt32, eager=True).scatter(places, range(len(places)))
    for kind in found.keys() | parsed.keys():
        nulls = pl.repeat(None, frame.height, dtype=TYPES[kind], eager=True)
        patch = parsed[kind].gather(indexes) if kind in parsed else nulls
        found[kind] = patch.zip_with(indexes.is_not_null(), found.get(kind, nulls))
    return found


def key_columns(field: str) -> list[str]:
    """Those that `has_key` needs."""
    return [name_of(kind, path[:-1]) for path in _plain_paths(field) for kind in ("keys", "rest")]


def has_key(frame: pl.DataFrame, field: str) -> pl.Expr:
    """Whether a message names the field, which tells a null from a field that is missing."""
    own = (name for kind in TYPES for name in _own_columns(field, kind))
    if any(name in frame and not frame[name].has_nulls() for name in own):
        return pl.lit(True)
    tests = [pl.repeat(False, frame.height, eager=True)]
    for *outer, key in _plain_paths(field):
        for name in {name_of("keys", outer), name_of("rest", outer)}.intersection(frame.columns):
            texts = frame[name].unique()
            naming = texts.filter(texts.str.contains(_json(key), literal=True))
            tests.append(frame[name].is_in([text for text in naming if key in orjson.loads(text)]))
    return pl.any_horizontal(tests).fill_null(False)


def _own_columns(field: str, kind: str) -> list[str]:
    return [name_of(kind, path) for path in _plain_paths(field)]


@lru_cache(maxsize=4_096)
def _plain_paths(field: str) -> list[tuple[Any, ...]]:
    steps = path_steps(field)
    return [(field,), steps] if steps != (field,) and all(type(step) is str for step in steps) else [(field,)]


def _top_keys(field: str) -> tuple[Any, ...]:
    return field, path_steps(field)[0]


def _is_around(field: str, name: str) -> bool:
    kind, path = parts_of(name)
    return path[0] in _top_keys(field) if path else bool(kind)


def _hiding(field: str, names: Collection[str]) -> list[pl.Expr]:
    """Tests for the rows in which the field may be elsewhere than in a column of its own."""
    steps, tests, top_keys = path_steps(field), [], set[str]()
    for name in names:
        kind, path = parts_of(name)
        top_keys.update(path[:1])
        leads_to_it = path == steps[: len(path)] and len(path) < len(steps)
        if kind == "rest" and leads_to_it:
            keys = [steps[len(path)], *([] if path else [field])]
            tests += [
                pl.col(name).str.contains(f"{_json(key)}:", literal=True) for key in keys if type(key) is str
            ]
        elif (kind == "json" and leads_to_it) or (kind == "keys" and path in (steps, (field,))):
            tests.append(pl.col(name).is_not_null())
    if steps[0] != field and field in top_keys and (outermost := name_of("keys", steps[:1])) in names:
        tests.append(pl.col(outermost).is_not_null())  # a key that itself holds the dots wins
    return tests


def with_devices(frame: pl.DataFrame, device_field: str) -> pl.DataFrame:
    """Adds `device`: the one that the field names, or else that of the series."""
    names = [
        mapped(column, (lambda text: device_name(orjson.loads(text))) if kind == "json" else device_name)
        for kind, column in (field_in(frame, device_field) if device_field else {}).items()
    ]
    if "series" in frame:
        names.append(mapped(frame["series"], lambda text: read_series(text.encode()).device))
    return frame.with_columns(device=pl.coalesce(*names, pl.lit(None, pl.String)))


def mapped(
    column: pl.Series, read: Callable[[Any], Any], to: Any = pl.String, among: pl.Series | None = None
) -> pl.Series:
    """Calls `read` once for each distinct value, or for each of `among`, which makes the others null."""
    distinct = column.drop_nulls().unique() if among is None else among
    if distinct.is_empty():
        return pl.repeat(None, len(column), dtype=to, eager=True)
    results = pl.Series(list(map(read, distinct.to_list())), dtype=to)
    return column.replace_strict(distinct, results, default=None, return_dtype=to)


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
