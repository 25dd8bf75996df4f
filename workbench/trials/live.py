"""A live trial as a run of `verify`, on the history of its time.

Each message comes at its own time, as in a log, so one that was held up by a cut link is in its place. An evaluator
keeps the run, and gives it only what is new. It starts again if a message turns up in the time that it has passed.
"""

import heapq
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from data_collection.models import Trial
from infrastructure.times import NEVER, SECOND
from telemetry.bus.shards import history_complete_before
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.reading import read_records
from telemetry.history.replay import batches_after
from telemetry.history.store import newest_position
from telemetry.messages import Batch
from telemetry.models import Topic
from telemetry.topic_names import pulsar_name
from workbench.backtest.inputs import input_topics
from workbench.trials.track import live_track
from workbench.verify.results import Run
from workbench.verify.running import GrowingRun, Plan

# A running trial is judged up to this long ago, or its latest messages would be a silence.
IN_TRANSIT = 2 * SECOND
# One that is slower to read than SLOW waits for messages that lag, up to this long, rather than start again.
MAX_IN_TRANSIT = 30 * SECOND
SLOW = 2 * SECOND
MAX_KEPT = 8
MAX_BATCH = 300


def judged_now() -> int:
    """For live trials, time passes only as the slowest shard stores its messages."""
    return min(time.time_ns(), history_complete_before())


class _Kept:
    def __init__(self, run: GrowingRun, key: object, in_transit: int) -> None:
        self.run, self.key, self.in_transit = run, key, in_transit
        self.reached = run.start
        self.position = 0  # in history, before it was last read
        self.took = 0

    def earliest_missed(self, topics: list[Topic]) -> int:
        """The time of the first message that has come since, for a time that the run has passed; or else NEVER."""
        corrections = StoredChunk.objects.filter(kind=Kind.CORRECTION, last__gt=self.position)
        if corrections.filter(topic_key__in=[topic.pulsar_name for topic in topics]).exists():
            return self.run.start
        fresh = batches_after(self.position, [topic.name for topic in topics])
        times = (one for _, batch in fresh for one in batch.times or ())
        return min((one for one in times if self.run.start <= one < self.reached), default=NEVER)


class LiveRuns:
    """Those of running trials, between their evaluations."""

    def __init__(self) -> None:
        self._kept: dict[int, _Kept] = {}

    def run(self, trial: Trial, plan: Plan, digest: str, on_share: Callable[[float], None]) -> Run:
        """`digest` is that of the plan's rules."""
        began, now = time.time_ns(), judged_now()
        (start, end), position, rules = trial.span, newest_position(), plan.file.rules
        topics = list(Topic.objects.filter(pulsar_name__in=input_topics(rules)).order_by("pk"))
        listed = {pulsar_name(topic.name) for topic in rules.topics}
        unlisted = [topic.to_settings() for topic in topics if topic.pulsar_name not in listed]
        key = digest, start, unlisted
        kept, in_transit = self._kept.pop(trial.pk, None), IN_TRANSIT
        if kept and (missed := kept.earliest_missed(topics)) < NEVER:
            lag = kept.in_transit + kept.reached - missed
            is_steady = kept.took > SLOW and lag < MAX_IN_TRANSIT
            in_transit = min(2 * lag, MAX_IN_TRANSIT) if is_steady else kept.in_transit
            kept = None
        if not kept or kept.key != key or kept.reached > end:
            kept = _Kept(
                GrowingRun(replace(rules, topics=(*rules.topics, *unlisted)), start), key, in_transit
            )
        is_over = end <= now - IN_TRANSIT
        until = max(kept.reached, end if is_over else now - kept.in_transit)
        messages = heapq.merge(*(_messages(topic, kept.reached, until) for topic in topics))
        kept.run.take(_batches(messages), until, on_share)
        kept.reached, kept.position, kept.took = until, position, kept.took + time.time_ns() - began
        run = kept.run.judged(plan, is_over)
        run.track = live_track(trial, run, kept.run.devices)
        if not is_over:
            self._kept = dict([*self._kept.items(), (trial.pk, kept)][-MAX_KEPT:])
        return run


def _messages(topic: Topic, start: int, end: int) -> Iterator[tuple[Any, ...]]:
    for records in read_records(topic.name, start, end):
        for at, sequence, _, payload, series, origin in records:
            for name in topic.fields:  # history holds the results of the formulas as they were
                payload.pop(name, None)
            yield at, sequence, (topic.name, origin, series is not None), payload, series


def _batches(messages: Iterator[tuple[Any, ...]]) -> Iterator[Batch]:
    for (topic, origin, has_series), alike in groupby(messages, itemgetter(2)):
        while some := list(islice(alike, MAX_BATCH)):
            times, _, _, payloads, series = map(list, zip(*some, strict=True))
            yield Batch(topic, payloads, times, times[:], series if has_series else None, origin)
