"""Turns a column's settings into its maker: the table of strategies, and the types that have parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from generators.datagen import draws, named_texts, signals
from generators.datagen.cells import Cells, in_lists
from generators.datagen.column import Column, Maker, PlanFacts
from generators.datagen.column_types import ColumnType, find_column
from generators.datagen.route import route
from generators.settings import Settings, under
from infrastructure.errors import InputError

HEAVIEST_VALUE = 1_000_000
_DRAWN = ("range", "values", "scale", "e", "decimals", "fields", "key", "value")
_MEASURED = ("range", "noise", "decimals")


@dataclass(frozen=True, slots=True)
class Strategy:
    build: Callable[[Column], Maker]
    settings: Sequence[str]
    by_tick: bool = False  # it makes one value for each row, so it cannot fill an array


def _drawn(column: Column) -> Maker:
    return (
        draws.from_values(column) if "values" in column.settings else _BY_FAMILY[column.type.family](column)
    )


def _named(column: Column) -> Maker:
    return draws.from_values(column) if "values" in column.settings else named_texts.named_text(column)


STRATEGIES = {
    "increment": Strategy(_drawn, _DRAWN),
    "uniform": Strategy(_drawn, _DRAWN),
    "zipf": Strategy(_drawn, _DRAWN),
    "normal": Strategy(signals.normal, ("mean", "stddev", *_MEASURED)),
    "walk": Strategy(signals.walk, ("start", "step", "trend", *_MEASURED), by_tick=True),
    "sine": Strategy(signals.sine, ("mean", "amplitude", "period", "phase", *_MEASURED), by_tick=True),
    "states": Strategy(signals.states, ("transitions",), by_tick=True),
    "route": Strategy(route, ("waypoints", "speed", "part", "noise", "decimals"), by_tick=True),
    "now": Strategy(signals.now, (), by_tick=True),
    "expression": Strategy(signals.expression, ("expression", *_MEASURED), by_tick=True),
    **dict.fromkeys(named_texts.NAMES, Strategy(_named, ("range", "values", "scale", "e"))),
}


def strategy_of(written: Any) -> str:
    given = {"strategy": written.get("strategy")} if isinstance(written, dict) else written
    return Settings(given, "a field", ["strategy"]).choice("strategy", STRATEGIES, "a strategy", "increment")


def build_maker(
    path: Sequence[str], kind: ColumnType, written: Any, plan: PlanFacts, is_element: bool = False
) -> Maker:
    name = strategy_of(written)
    strategy = STRATEGIES[name]
    settings = Settings(written, f"the strategy {name}", ("strategy", *strategy.settings, "null_percentage"))
    if strategy.by_tick and is_element:
        raise InputError(
            f'"{name}" makes one value for each row, so it cannot fill an array or a map.', "strategy"
        )
    for part, families in {"fields": ["row"], "key": ["map"], "value": ["array", "map"]}.items():
        if part in settings and kind.family not in families:
            hint = ' Did you mean "values"?' if part == "value" else ""
            raise InputError(f"A {kind.name} has no parts to set.{hint}", part)
    nulls = settings.number("null_percentage", least=0, most=100) / 100
    if nulls and not kind.nullable:
        raise InputError("This column is NOT NULL, so it cannot have nulls.", "null_percentage")
    maker = strategy.build(Column(path, kind, name, settings, plan, is_element))
    if maker.weight > HEAVIEST_VALUE:
        raise InputError(f"One value could take over {HEAVIEST_VALUE:,} bytes. Shorten its ranges.")

    def make(cells: Cells) -> pl.Series:
        cells = cells.of(path[-1])
        values = maker.make(cells)
        return with_nulls(values, cells.of("null").fractions() < nulls) if nulls else values

    return replace(maker, make=make)


def with_nulls(values: pl.Series, where: np.ndarray) -> pl.Series:
    return values.gather(pl.Series(np.arange(len(values))).scatter(np.flatnonzero(where), None))


def by_column(fields: dict[str, Any], columns: dict[str, ColumnType]) -> dict[str, str]:
    """The key under which each column's settings were written."""
    keys: dict[str, str] = {}
    for key in fields:
        with under("fields", key):
            if keys.setdefault(find_column(key, columns), key) != key:
                raise InputError("This column is given twice. Keep one.")
    return keys


def _part(column: Column, setting: str, kind: ColumnType | None) -> Maker:
    assert kind
    with under(setting):
        return build_maker((*column.path, setting), kind, column.settings.get(setting), column.plan, True)


def _lists(column: Column, weight: int, make_elements: Callable[[Cells], pl.Series]) -> Maker:
    shortest, end = column.lengths((0, 5), column.type.longest)
    pick = draws.picker(column, end - shortest)

    def make(cells: Cells) -> pl.Series:
        lengths = pick(cells).view(np.int64) + shortest
        return in_lists(make_elements(cells.elements(lengths)), lengths).cast(column.type.dtype)

    return Maker(make, weight * end)


def _arrays(column: Column) -> Maker:
    element = _part(column, "value", column.type.element)
    return _lists(column, element.weight, element.make)


def _maps(column: Column) -> Maker:
    """A key that is drawn twice keeps its last value."""
    key, value = _part(column, "key", column.type.key), _part(column, "value", column.type.element)

    def entries(cells: Cells) -> pl.Series:
        keys = key.make(cells).cast(pl.String)
        return pl.DataFrame({"key": keys, "value": value.make(cells)}).to_struct()

    return _lists(column, key.weight + value.weight, entries)


def _rows(column: Column) -> Maker:
    members, fields = column.type.members or {}, column.settings.mapping("fields")
    keys = by_column(fields, members)
    makers = {}
    for name, kind in members.items():
        with under("fields", key := keys.get(name, name)):
            makers[name] = build_maker(
                (*column.path, name), kind, fields.get(key), column.plan, column.is_element
            )
    return Maker(
        lambda cells: pl.DataFrame({name: maker.make(cells) for name, maker in makers.items()}).to_struct(),
        sum(len(name) + maker.weight for name, maker in makers.items()),
        frozenset().union(*(maker.needs for maker in makers.values())),
    )


_BY_FAMILY: dict[str, Callable[[Column], Maker]] = {
    "integer": draws.whole_numbers,
    "timestamp": draws.whole_numbers,
    "date": draws.whole_numbers,
    "time": draws.whole_numbers,
    "float": draws.fractional_numbers,
    "boolean": draws.booleans,
    "text": draws.texts,
    "uuid": draws.uuids,
    "array": _arrays,
    "map": _maps,
    "row": _rows,
}
