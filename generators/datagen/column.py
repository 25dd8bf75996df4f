"""A column with its settings, and what a strategy makes of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from generators.datagen.cells import Cells
from generators.datagen.column_types import TEMPORAL, ColumnType, temporal_number
from generators.settings import Settings, is_number, shown, under
from infrastructure.errors import InputError


@dataclass(frozen=True, slots=True)
class Maker:
    make: Callable[[Cells], pl.Series]
    weight: int = 16  # about the most bytes of one value
    needs: frozenset[str] = frozenset()  # the columns that it reads


@dataclass(frozen=True, slots=True)
class PlanFacts:
    """What a column may need to know of its plan."""

    columns: dict[str, ColumnType]
    fields: dict[str, Any]  # each column's settings, as they were written
    has_rate: bool


@dataclass(frozen=True, slots=True)
class Column:
    path: Sequence[str]
    type: ColumnType
    strategy: str
    settings: Settings
    plan: PlanFacts
    is_element: bool = False  # inside an array or a map, so that it has no place in time

    def refuse_type(self, wanted: str) -> InputError:
        return InputError(
            f'"{self.strategy}" makes {wanted}, but the column is {self.type.name}.', "strategy"
        )

    def range(self, default: tuple[Any, Any]) -> tuple[Any, Any]:
        """In the type's own units, its end excluded."""
        if "range" not in self.settings:
            return default
        low, high = self._ends(self.type.family)
        least, most = self.type.bounds
        if low < least or high > most + (most - least == 2**64 - 1):
            raise InputError(f"This range does not fit in the column's type, {self.type.name}.", "range")
        return low, min(high, most)

    def lengths(self, default: tuple[int, int], longest: int | None = None) -> tuple[int, int]:
        """The range of a text, array or map, its end excluded."""
        low, high = self._ends("integer") if "range" in self.settings else default
        if low < 0:
            raise InputError("Here the range is a length, so it starts at 0 or more.", "range")
        if longest is not None and low > longest:
            raise InputError(f"This is longer than the column's type, {self.type.name}.", "range")
        return low, high if longest is None else min(high, longest + 1)

    def numbers(self, values: np.ndarray) -> pl.Series:
        """Numbers in the type's own units, as a column of that type."""
        if self.type.family == "timestamp":
            values = values * 1000
        elif self.type.family == "time":
            values = values * 1_000_000
        elif self.type.family == "float" and (decimals := self.decimals()) is not None:
            with np.errstate(over="ignore"):
                rounded = np.round(values, decimals) + 0.0  # adding zero turns -0.0 into 0.0
            values = np.where(np.abs(values) < 2**52, rounded, values)
        return pl.Series(values).cast(self.type.dtype)

    def decimals(self) -> int | None:
        most = 15 if self.type.decimals is None else self.type.decimals
        return (
            self.settings.whole("decimals", most=most) if "decimals" in self.settings else self.type.decimals
        )

    def _ends(self, family: str) -> tuple[Any, Any]:
        written = self.settings.get("range")
        with under("range"):
            if not isinstance(written, list) or len(written) != 2:
                raise InputError(f"A range is a start and an end, such as [0, 100], not {shown(written)}.")
            low, high = (self._end(family, end) for end in written)
            if low >= high:
                raise InputError(
                    f"{shown(written)} is empty. A range excludes its end, so end above the start."
                )
        return low, high

    def _end(self, family: str, written: Any) -> Any:
        if family in TEMPORAL:
            return temporal_number(self.type, written)
        if not is_number(written) or (family != "float" and written != math.floor(written)):
            raise InputError(
                f"{shown(written)} is not a {'number' if family == 'float' else 'whole number'}."
            )
        return float(written) if family == "float" else int(written)
