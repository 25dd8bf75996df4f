"""How many messages arrive, from the counts that history keeps with its chunks."""

import time
from dataclasses import dataclass

from infrastructure.times import MINUTE, SECOND
from telemetry.history.recent import STEP, arrival_counts


@dataclass(frozen=True, slots=True)
class Rate:
    counts: list[float]  # in each STEP, oldest first. The last step is still going on.
    end: int  # of the last whole step

    @property
    def per_second(self) -> float:
        """Over the last minute, or since the first message if that is later, so that a new topic reads true."""
        *whole, current = self.counts
        recent = whole[-(MINUTE // STEP) :]
        if not any(whole[: -len(recent)]):
            first = next((place for place, count in enumerate(recent) if count), len(recent))
            recent = recent[first:]
        seconds = (len(recent) * STEP + max(time.time_ns() - self.end, 0)) / SECOND
        return (sum(recent) + current) / max(seconds, STEP / SECOND)

    @property
    def peak(self) -> float:
        return max(self.counts) * SECOND / STEP


def rate_of(topic: str, now: int) -> Rate:
    return Rate([*arrival_counts(topic, now)], now // STEP * STEP)
