"""How many messages arrive, from the counts that history keeps with its chunks."""

import time
from dataclasses import dataclass

import numpy as np
from django.db.models import F, Sum

from infrastructure.times import MINUTE, SECOND
from telemetry.history.chunks import RECEIVED, SEQUENCE
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.store import Address, fetch_chunks
from telemetry.topic_names import pulsar_name

STEP = 15 * SECOND
STEPS = 60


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
    def outline(self) -> str:
        """An SVG path of bars, in a box STEPS wide and 1 high."""
        highest = max(self.counts) or 1
        bars = [(place, max(count / highest, 0.05)) for place, count in enumerate(self.counts[1:]) if count]
        return "".join(f"M{place} 1h.75v-{height:.2f}h-.75z" for place, height in bars)

    @property
    def peak(self) -> float:
        return max(self.counts) * SECOND / STEP


def rate_of(topic: str, now: int) -> Rate:
    first_step = now // STEP - STEPS
    counts = np.zeros(STEPS + 1)
    chunks = StoredChunk.objects.filter(
        topic_key=pulsar_name(topic), kind__in=[Kind.SENT, Kind.DERIVED], last_received__gte=first_step * STEP
    ).annotate(low=F("first_received") / STEP, high=F("last_received") / STEP)
    within_a_step = chunks.filter(low=F("high")).values_list("high").annotate(Sum("count"))
    for step, count in within_a_step:
        counts[min(step - first_step, STEPS)] += count
    # At most one for each step. Spreading its count evenly would draw two bursts as a steady trickle.
    straddling = [Address(*row) for row in chunks.exclude(low=F("high")).values_list(*Address._fields)]
    for address, chunk in zip(straddling, fetch_chunks(straddling), strict=True):
        if chunk is not None:
            sequence, steps = chunk.columns[SEQUENCE], chunk.columns[RECEIVED] // STEP - first_step
            own = (sequence >= address.first) & (sequence <= address.last) & (steps >= 0)
            counts += np.bincount(np.minimum(steps[own], STEPS), minlength=STEPS + 1)
    return Rate(counts.tolist(), now // STEP * STEP)
