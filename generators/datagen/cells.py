"""The places for which a column makes values, and their random numbers.

A random number is a hash of the seed, the column and the cell's address. No generator object is advanced,
so a value is the same however the rows are cut into batches, and whatever the other columns do.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_EXACT_RANKS = 4096


@dataclass(frozen=True, slots=True)
class Ticks:
    """The ticks of one batch. Each has one row for each device."""

    offsets: np.ndarray  # of each tick from the run's start
    start: int
    devices: int
    state: dict[str, Any]  # what signals and faults carry from one batch to the next
    columns: dict[str, pl.Series]  # those made so far

    def by_device(self, values: np.ndarray) -> np.ndarray:
        """One row for each tick, one column for each device."""
        return values.reshape(len(self.offsets), self.devices)

    def seconds(self) -> np.ndarray:
        return self.offsets[:, None] / 1e9


@dataclass(frozen=True, slots=True)
class Cells:
    counts: np.ndarray  # what `increment` counts: the tick, or the place in an array
    addresses: np.ndarray  # unique within the column
    stream: str  # the seed and the column
    ticks: Ticks

    def __len__(self) -> int:
        return len(self.counts)

    def of(self, part: str) -> "Cells":
        """The same cells with other random numbers."""
        return replace(self, stream=f"{self.stream}/{part}")

    def of_devices(self) -> "Cells":
        """One cell for each device, the same in every batch."""
        numbers = np.arange(self.ticks.devices, dtype=np.uint64)
        return Cells(numbers, numbers, f"{self.stream}/devices", self.ticks)

    def elements(self, lengths: np.ndarray) -> "Cells":
        """The cells inside arrays of these lengths."""
        firsts = np.repeat(np.cumsum(lengths) - lengths, lengths)
        places = (np.arange(len(firsts)) - firsts).astype(np.uint64)
        addresses = np.repeat(self.of("elements").bits(), lengths) + places
        return Cells(places, addresses, self.stream, self.ticks)

    def bits(self) -> np.ndarray:
        """64 random bits for each cell, by SplitMix64."""
        bits = self.addresses * _GOLDEN_RATIO
        bits += np.uint64(int.from_bytes(hashlib.blake2b(self.stream.encode(), digest_size=8).digest()))
        bits ^= bits >> np.uint64(30)
        bits *= np.uint64(0xBF58476D1CE4E5B9)
        bits ^= bits >> np.uint64(27)
        bits *= np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
        return bits

    def fractions(self) -> np.ndarray:
        """Uniform from 0 up to 1."""
        return (self.bits() >> np.uint64(11)).view(np.int64) * 2.0**-53

    def below(self, count: int) -> np.ndarray:
        """Uniform whole numbers from 0 up to `count`."""
        if count <= 2**32:
            return (self.fractions() * count).astype(np.int64).view(np.uint64)
        wide = pl.Series(self.bits()).cast(pl.UInt128) * pl.Series([count], dtype=pl.UInt128)
        return (wide // pl.Series([2**64], dtype=pl.UInt128)).cast(pl.UInt64).to_numpy()

    def normals(self) -> np.ndarray:
        """With mean 0 and deviation 1, by Box and Muller."""
        return np.sqrt(-2 * np.log1p(-self.fractions())) * np.cos(2 * np.pi * self.of("angle").fractions())


Pick = Callable[[Cells], np.ndarray]


def counting(count: int, step: int = 1, first: int = 0) -> Pick:
    """Goes from `first` by `step`, and wraps at `count`."""
    step %= count

    def pick(cells: Cells) -> np.ndarray:
        highest = first + int(cells.counts.max(initial=0)) * step
        if highest >= 2**64:
            return ((first + cells.counts.astype(object) * step) % count).astype(np.uint64)
        places = cells.counts * np.uint64(step) + np.uint64(first)
        return places if highest < count else places % np.uint64(count)

    return pick


def zipf(count: int, exponent: float) -> Pick:
    """Place k has a chance in proportion to (k + 1) ** -exponent.

    The first places are looked up in a table. Past it, the sum is as good as its integral, which is inverted.
    """
    exact = min(count, _EXACT_RANKS)
    head = np.cumsum(np.arange(1.0, exact + 1) ** -exponent)
    edge, power = exact + 0.5, 1 - exponent
    log_span = np.log((count + 0.5) / edge)
    tail = edge**power * (np.expm1(power * log_span) / power if power else log_span)

    def pick(cells: Cells) -> np.ndarray:
        mass = cells.fractions() * (head[-1] + tail)
        places = np.searchsorted(head, mass, side="right").astype(np.uint64)
        if (beyond := places == exact).any():
            extra = (mass[beyond] - head[-1]) / edge**power
            ranks = edge * np.exp(np.log1p(power * extra) / power if power else extra)
            places[beyond] = np.fmin(ranks - 0.5, np.nextafter(float(count), 0)).astype(np.uint64)
        return places

    return pick


def in_lists(values: pl.Series, lengths: np.ndarray) -> pl.Series:
    """The values, cut into lists of these lengths."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    grouped = pl.DataFrame({"owner": owners, "value": values}).set_sorted("owner")
    filled = grouped.group_by("owner", maintain_order=True).agg("value")["value"]
    with_empty = pl.concat([filled, pl.Series([[]], dtype=filled.dtype)])
    return with_empty.gather(np.where(lengths > 0, np.cumsum(lengths > 0) - 1, len(filled)))
