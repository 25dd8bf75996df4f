"""The strategies `increment`, `uniform` and `zipf`, for values that have no parts."""

import math
import string

import numpy as np
import polars as pl

from generators.datagen.cells import Cells, Pick, counting, zipf
from generators.datagen.column import Column, Maker
from generators.datagen.column_types import DAY_MS, literal
from generators.settings import shown, under
from infrastructure.errors import InputError

MAX_TEXT_LENGTH = 100_000
_DAYS_TO_2100 = 47_482
_DEFAULT_RANGES = {"timestamp": (0, _DAYS_TO_2100 * DAY_MS), "date": (0, _DAYS_TO_2100), "time": (0, DAY_MS)}
_LETTERS = np.frombuffer((string.ascii_letters + string.digits).encode(), np.uint8)
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def picker(column: Column, count: int, step: int = 1) -> Pick:
    """Chooses among `count` places by the column's strategy."""
    if column.strategy == "increment":
        return counting(count, step)
    if column.strategy == "zipf":
        return zipf(count, column.settings.number("e", 1, least=0, most=50))
    return lambda cells: cells.below(count)


def from_values(column: Column) -> Maker:
    written = column.settings.listed("values")
    if not written:
        raise InputError("The list is empty. Give at least one value.", "values")
    values = []
    for index, value in enumerate(written):
        with under("values", index):
            values.append(literal(column.type, value))
    choices = pl.Series(values, dtype=column.type.dtype)
    pick = picker(column, len(choices))
    return Maker(lambda cells: choices.gather(pick(cells)), 16 + max(len(str(value)) for value in written))


def booleans(column: Column) -> Maker:
    pick = picker(column, 2)
    first = column.strategy == "zipf"  # as in Feldera, zipf leans to true
    return Maker(lambda cells: pl.Series((pick(cells) == 0) == first))


def whole_numbers(column: Column) -> Maker:
    """Integers, and timestamps, dates and times, which count their own units."""
    least, most = map(int, column.type.bounds)
    scale = column.settings.whole("scale", 1, least=-(2**63))
    factor = scale if column.strategy == "uniform" else 1
    if column.strategy == "uniform":
        shrink = max(1, abs(factor))
        whole_type = (-(-(least + (factor < 0)) // shrink), max(1, most // shrink))
    else:
        whole_type = (least if scale < 0 and column.strategy == "increment" else 0, most)
    low, high = column.range(_DEFAULT_RANGES.get(column.type.family, whole_type))
    if not (least <= low * factor < most and least <= (high - 1) * factor < most):
        raise _scale_too_large(column)
    pick = picker(column, high - low, scale)
    if column.strategy == "increment" and "range" not in column.settings:
        pick = counting(high - low, scale, first=-low)
    signed = np.uint64 if column.type.dtype == pl.UInt64 else np.int64

    def make(cells: Cells) -> pl.Series:
        # Unsigned arithmetic wraps, so it is also right for what are negative numbers once they are signed.
        values = pick(cells) + np.uint64(low % 2**64)
        if factor != 1:
            values *= np.uint64(factor % 2**64)
        return column.numbers(values.view(signed))

    return Maker(make, 32)


def fractional_numbers(column: Column) -> Maker:
    least, most = column.type.bounds
    scale = column.settings.number("scale", 1)
    decimals = column.decimals()
    factor = scale if column.strategy == "uniform" else 1
    shrink = max(1, abs(factor))
    low, high = column.range((least / shrink, most / shrink) if column.strategy == "uniform" else (0.0, most))
    if "range" in column.settings and not (least <= low * factor <= most and least <= high * factor <= most):
        raise _scale_too_large(column)
    first, last = _representable(column, low, high)
    pick = picker(column, math.ceil(min(high - low, 2**53)))

    def make(cells: Cells) -> pl.Series:
        if column.strategy == "zipf":
            values = low + pick(cells)
        elif column.strategy == "uniform":
            shares = cells.fractions()
            values = low * (1 - shares) + high * shares
            if decimals is not None:
                values -= 0.5 * 10.0**-decimals  # so that rounding gives each value the same chance
        elif "range" in column.settings:
            # The nudge makes 0.1 * 3 wrap at 0.3, whichever way each was rounded.
            steps, span = cells.counts * float(scale), min(high - low, most)
            values = low + (steps - np.floor(steps / span + 1e-12) * span)
        else:
            return column.numbers(np.fmod(cells.counts * float(scale), most))
        return column.numbers(np.clip(values, first, last) * factor)

    return Maker(make, 24)


def _representable(column: Column, low: float, high: float) -> tuple[float, float]:
    """The first and last value that stay inside the range once they are rounded for the column."""
    number = np.float32 if column.type.dtype == pl.Float32 else np.float64
    last = float(np.nextafter(number(high), number(-np.inf)))
    decimals = column.decimals()
    if decimals is None or max(-low, high) * 10**decimals > 2**52:
        return low, last
    first_unit, end_unit = (math.ceil(round(end * 10**decimals, 6)) for end in (low, high))
    if first_unit == end_unit:
        raise InputError(f"This range holds no number with {decimals} decimals.", "range")
    return first_unit / 10**decimals, min(last, (end_unit - 1) / 10**decimals)


def _scale_too_large(column: Column) -> InputError:
    return InputError(
        f"With uniform, each value is multiplied by {shown(column.settings.get('scale'))}, "
        f"and then does not fit in a {column.type.name}. Narrow the range, or remove the scale.",
        "scale",
    )


def texts(column: Column) -> Maker:
    shortest, end = column.lengths((0, 25), column.type.longest)
    if end > MAX_TEXT_LENGTH + 1:
        raise InputError(f"A text has at most {MAX_TEXT_LENGTH:,} characters.", "range")
    if end == 1:
        return Maker(lambda cells: pl.repeat("", len(cells), eager=True))
    if column.strategy == "increment":
        count = counting(10 ** min(end - 1, 19), column.settings.whole("scale", 1))
        return Maker(lambda cells: pl.Series(count(cells)).cast(pl.String).str.zfill(shortest), 20 + shortest)
    pick = picker(column, end - shortest)

    def make(cells: Cells) -> pl.Series:
        lengths = pick(cells).view(np.int64) + shortest
        characters = np.zeros((len(cells), end - 1), np.uint8)
        letters = _LETTERS[cells.elements(lengths).of("letter").below(len(_LETTERS)).view(np.int64)]
        characters[np.arange(end - 1) < lengths[:, None]] = letters
        return ascii_rows(characters)

    return Maker(make, 4 * end)


def uuids(column: Column) -> Maker:
    if "range" in column.settings:
        raise InputError('A UUID takes no range. Use "values" for a fixed set.', "range")
    pick = picker(column, 2**64 - 1, column.settings.whole("scale", 1))

    def make(cells: Cells) -> pl.Series:
        halves = np.zeros((len(cells), 2), ">u8")
        if column.strategy == "uniform":  # version 4
            halves[:, 0] = cells.of("high").bits() & ~np.uint64(0xF000) | np.uint64(0x4000)
            halves[:, 1] = cells.bits() >> np.uint64(2) | np.uint64(2**63)
        else:
            halves[:, 1] = pick(cells)
        octets = halves.view(np.uint8)
        digits = np.stack([_HEX[octets >> 4], _HEX[octets & 15]], axis=2).reshape(len(cells), 32)
        return ascii_rows(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))

    return Maker(make, 40)


def ascii_rows(characters: np.ndarray) -> pl.Series:
    """One text for each row of a matrix of bytes. Zeros pad the short ones."""
    rows = np.ascontiguousarray(characters, np.uint8).view(f"S{characters.shape[1]}").ravel()
    return pl.Series(rows.tolist(), dtype=pl.Binary).cast(pl.String)
