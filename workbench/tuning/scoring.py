"""How well some firings match the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infrastructure.times import EARLIEST, NEVER, SECOND

Integers = NDArray[np.int64]


class Label(NamedTuple):
    """A stretch in which the trigger should fire. Both ends are inside it."""

    start: int
    end: int
    device: str | None = None  # None: a firing of any device catches it


class Firings(NamedTuple):
    """In order of device, and then of time."""

    devices: Integers  # places in the list of devices
    times: Integers


@dataclass(frozen=True, slots=True)
class Score:
    caught: int
    missed: int
    false: int
    delay: int | None  # the mean, from the start of a label that is caught to its first firing

    @property
    def mistakes(self) -> tuple[int, int]:
        return self.missed, self.false

    @property
    def rank(self) -> tuple[int, int, int]:
        return self.missed, self.false, self.delay or 0

    def as_json(self) -> dict[str, Any]:
        delay = None if self.delay is None else round(self.delay / SECOND, 3)
        return {"caught": self.caught, "missed": self.missed, "false": self.false, "delay": delay}


class Scorer:
    """Scores the labels that start in a span of time, and the false firings in it."""

    def __init__(
        self, labels: Sequence[Label], devices: Sequence[str | None], start: int = EARLIEST, end: int = NEVER
    ) -> None:
        places = {device: place for place, device in enumerate(devices)}
        self._span = start, end
        self._starts = np.array([label.start for label in labels], np.int64)
        self._counted = (start <= self._starts) & (self._starts < end)
        self._is_own = np.array([label.device is not None for label in labels], bool)
        # A time becomes its place among the labels' edges, so that it fits in one number with its device.
        edges = np.array([(label.start, label.end + 1) for label in labels], np.int64).reshape(-1, 2)
        self._edges = np.unique(edges)
        owners = np.array([places.get(label.device, -1) if label.device else 0 for label in labels], np.int64)
        self._keys = self._key(owners[:, None], edges)

    def score(self, firings: Firings) -> Score:
        times = firings.times
        delays, is_false = np.full(len(self._starts), -1), np.ones(len(times), bool)
        for by_device in (True, False):
            if not len(times) or not (chosen := self._is_own == by_device).any():
                continue
            order = np.arange(len(times)) if by_device else times.argsort(kind="stable")
            keys = self._key(firings.devices if by_device else 0, times[order])
            first, after = keys.searchsorted(self._keys[chosen]).T
            caught_at = times[order[np.minimum(first, len(times) - 1)]]
            delays[chosen] = np.where(first < after, caught_at - self._starts[chosen], -1)
            opened, closed = (np.bincount(edge, minlength=len(times) + 1) for edge in (first, after))
            is_false[order] &= (opened - closed).cumsum()[:-1] == 0
        waits = [delay for delay in delays[self._counted].tolist() if delay >= 0]
        false = np.count_nonzero(is_false & (self._span[0] <= times) & (times < self._span[1]))
        missed = int(self._counted.sum()) - len(waits)
        return Score(len(waits), missed, int(false), sum(waits) // len(waits) if waits else None)

    def _key(self, devices: Integers | int, times: Integers) -> Integers:
        return devices * (len(self._edges) + 1) + self._edges.searchsorted(times, "right")
