"""Strategies that behave like a sensor: `normal`, `walk`, `sine`, `states`, `now` and `expression`."""

import math
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, repeat
from typing import Any

import numpy as np
import orjson
import polars as pl

from generators.datagen.cells import Cells
from generators.datagen.column import Column, Maker
from generators.datagen.column_types import DAY_MS, TIMESTAMP, ColumnType, literal
from generators.settings import Settings, is_number, under
from infrastructure.errors import InputError
from infrastructure.times import DAY, MICROSECOND, MILLISECOND, MINUTE, SECOND
from telemetry.expressions import Unknown, parse_expression

ELAPSED = "elapsed"
MAX_DRAWN = 1e30  # of a signal's settings, so that no sum of them overflows
MAX_RESULT_LENGTH = 1000


def fitted(kind: ColumnType, values: np.ndarray) -> np.ndarray:
    """Floats as the nearest that a number column can hold."""
    least, most = map(float, kind.bounds)
    if kind.family == "integer":
        return np.clip(np.rint(values), least, np.floor(np.nextafter(most, 0)))
    return np.clip(values, least, most - 10.0**-kind.decimals if kind.decimals is not None else most)


def measured(column: Column, signal: Callable[[Cells], np.ndarray], *, within_range: bool = True) -> Maker:
    """A number column from a signal, with the column's `noise`, kept inside its `range`."""
    if not column.type.is_number:
        raise column.refuse_type("numbers")
    noise = column.settings.number("noise", least=0, most=MAX_DRAWN)
    low, high = column.range((-math.inf, math.inf)) if within_range else (-math.inf, math.inf)
    decimals = 0 if column.type.family == "integer" else column.decimals()
    last = np.nextafter(float(high), low) if decimals is None else high - 10.0**-decimals

    def make(cells: Cells) -> pl.Series:
        values = signal(cells).ravel()
        if noise:
            values = values + noise * cells.of("noise").normals()
        return column.numbers(fitted(column.type, np.clip(values, low, last)))

    return Maker(make, 24)


def need_rate(column: Column) -> None:
    if not column.plan.has_rate:
        raise InputError(f'"{column.strategy}" follows the clock, so its plan needs a "rate".', "strategy")


def _middle_and_reach(column: Column) -> tuple[float, float]:
    if not column.type.is_number:
        raise column.refuse_type("numbers")
    low, high = column.range((-1, 1))
    if max(-low, high) > MAX_DRAWN:
        raise InputError(f"A signal stays within {MAX_DRAWN:g} of zero.", "range")
    return (low + high) / 2, (high - low) / 2


def normal(column: Column) -> Maker:
    middle, reach = _middle_and_reach(column)
    mean = column.settings.number("mean", middle, -MAX_DRAWN, MAX_DRAWN)
    stddev = column.settings.number("stddev", reach / 3 if "range" in column.settings else 1, 0, MAX_DRAWN)
    return measured(column, lambda cells: mean + stddev * cells.normals())


def walk(column: Column) -> Maker:
    middle, reach = _middle_and_reach(column)
    bounded = "range" in column.settings
    start = column.settings.number("start", middle, *(column.range((-MAX_DRAWN, MAX_DRAWN))))
    step = column.settings.number("step", reach / 50 if bounded else 1, 0, MAX_DRAWN)
    trend = column.settings.number("trend", 0, -MAX_DRAWN, MAX_DRAWN)

    def signal(cells: Cells) -> np.ndarray:
        ticks = cells.ticks
        position = ticks.state.get(cells.stream) or [start] * ticks.devices
        # The position is the first term of the sum, so that the rounding is the same wherever a batch ends.
        path = np.cumsum(np.vstack([position, ticks.by_device(trend + step * cells.normals())]), axis=0)
        ticks.state[cells.stream] = path[-1].tolist()
        if not bounded:
            return path[:-1]
        return middle + reach - np.abs((path[:-1] - middle + reach) % (4 * reach) - 2 * reach)  # it bounces

    return measured(column, signal)


def sine(column: Column) -> Maker:
    need_rate(column)
    middle, reach = _middle_and_reach(column)
    mean = column.settings.number("mean", middle, -MAX_DRAWN, MAX_DRAWN)
    amplitude = column.settings.number("amplitude", reach, 0, MAX_DRAWN)
    period = column.settings.duration("period", MINUTE)
    if not period:
        raise InputError("A period is longer than 0.", "period")
    phase = column.settings.number("phase", 0, -360, 360) / 360

    def signal(cells: Cells) -> np.ndarray:
        own_phases = cells.ticks.devices > 1 and "phase" not in column.settings
        phases = cells.of_devices().fractions() if own_phases else np.full(cells.ticks.devices, phase)
        return mean + amplitude * np.sin(
            2 * np.pi * (cells.ticks.offsets[:, None] % period / period + phases)
        )

    return measured(column, signal)


def states(column: Column) -> Maker:
    """A Markov chain. What is left of a state's chances is the chance that it stays."""
    column.settings.require("transitions")
    table = column.settings.mapping("transitions")
    with under("transitions"):
        if not table:
            raise InputError("Give each state with its chances to move, such as {idle: {moving: 0.1}}.")
        places = {name: place for place, name in enumerate(table)}
        chances, targets, values = [], [], []
        for name, written in table.items():
            with under(name):
                moves = Settings(written, "this state", written if isinstance(written, dict) else ())
                sums = list(accumulate(moves.number(target, least=0, most=1) for target in moves))
                if sums and sums[-1] > 1 + 1e-9:
                    raise InputError(f"These chances add up to {sums[-1]:g}, which is more than 1.")
                for target in moves:
                    if target not in places:
                        raise InputError(
                            f'"{target}" is not one of the states. List it, even with no moves.', target
                        )
                chances.append(sums)
                targets.append([*(places[target] for target in moves), places[name]])
                values.append(literal(column.type, _state_value(column, name)))
    names = pl.Series(values, dtype=column.type.dtype)

    def make(cells: Cells) -> pl.Series:
        devices = cells.ticks.devices
        path = list(cells.ticks.state.get(cells.stream) or [0] * devices)
        # The list grows as it is read: each row follows that of the same device one tick before.
        for draw, state in zip(cells.fractions().tolist(), path, strict=False):
            path.append(targets[state][bisect_right(chances[state], draw)])
        cells.ticks.state[cells.stream] = path[-devices:]
        return names.gather(path[:-devices])

    return Maker(make, 16 + max(map(len, table)))


def _state_value(column: Column, name: str) -> Any:
    """A state is a key, so it is always written as text."""
    try:
        return name if column.type.family == "text" else orjson.loads(name)
    except orjson.JSONDecodeError:
        return name


def now(column: Column) -> Maker:
    def timestamps(moments: np.ndarray) -> pl.Series:
        return pl.Series(moments // MICROSECOND).cast(TIMESTAMP)

    forms: dict[str, Callable[[np.ndarray], pl.Series]] = {
        "TIMESTAMP": timestamps,
        "VARCHAR": lambda moments: timestamps(moments).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"),
        "BIGINT": lambda moments: pl.Series(moments // MILLISECOND),
        "DOUBLE": lambda moments: pl.Series(moments // MICROSECOND / 1e6),
        "DATE": lambda moments: column.numbers(moments // DAY),
        "TIME": lambda moments: column.numbers(moments // MILLISECOND % DAY_MS),
    }
    if column.type.name not in forms:
        raise column.refuse_type(f"one of {', '.join(forms)}")
    form = forms[column.type.name]
    return Maker(
        lambda cells: form(np.repeat(cells.ticks.offsets + cells.ticks.start, cells.ticks.devices)), 34
    )


def expression(column: Column) -> Maker:
    """Null where the result is unknown, or is not of the column's type."""
    column.settings.require("expression")
    family, columns = column.type.family, column.plan.columns
    if not column.type.is_number and family not in ("text", "boolean"):
        raise column.refuse_type("numbers, text or booleans")
    names = {ELAPSED, *filter(str.isidentifier, columns)}
    try:
        formula = parse_expression(column.settings.get("expression"), names)
    except InputError as mistake:
        raise InputError(f"This {mistake.message}", "expression") from None
    if unusable := sorted(formula.inputs.keys() - names):
        raise InputError(
            f"An expression here sees only its own row, so it cannot use {unusable[0]}.", "expression"
        )
    used = sorted(formula.inputs)
    longest = MAX_RESULT_LENGTH if column.type.longest is None else column.type.longest

    def results(cells: Cells) -> list[Any]:
        ticks = cells.ticks
        elapsed = pl.Series(np.repeat(ticks.offsets / SECOND, ticks.devices))
        inputs = pl.DataFrame({name: ticks.columns.get(name, elapsed) for name in used})
        rows = orjson.loads(inputs.write_json()) if used else repeat({}, len(cells))
        return list(map(formula.evaluate, rows))

    def make(cells: Cells) -> pl.Series:
        if family == "boolean":
            values: list[Any] = [value if type(value) is bool else None for value in results(cells)]
        else:
            values = [None if _is_missing(value) else str(value)[:longest] for value in results(cells)]
        return pl.Series(values, dtype=column.type.dtype)

    def make_numbers(cells: Cells) -> pl.Series:
        values = np.array(
            [one if is_number(one) or type(one) is bool else None for one in results(cells)], float
        )
        known = measured(column, lambda _: np.nan_to_num(values)).make(cells)
        return known.scatter(np.flatnonzero(np.isnan(values)), None)

    if column.type.is_number:
        measured(column, Cells.fractions)  # checks the settings now
    return Maker(make_numbers if column.type.is_number else make, 64, frozenset(used) & frozenset(columns))


def _is_missing(value: object) -> bool:
    return value is None or isinstance(value, Unknown)
