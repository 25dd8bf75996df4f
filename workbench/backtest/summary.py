"""The counts at the end of a backtest."""

from collections import Counter
from dataclasses import dataclass, field

from cacher.engine import Effects
from data_collection.firing.measures import Measure
from telemetry.messages import Batch, Rejection
from telemetry.topics import Example
from workbench.backtest.records import EventRecord

REJECTIONS_KEPT = 5


@dataclass(slots=True)
class TriggerSummary:
    fired: int = 0  # also where it creates no event
    events: int = 0
    still_open: int = 0
    time_open: int = 0  # from each event's start to its end, or to the end of the backtest
    posts: int = 0  # requested data that a live run would have sent
    unknown: Counter[str] = field(default_factory=Counter)  # evaluations, by the reason
    errors: int = 0
    last_error: str = ""
    unknown_event_types: int = 0


@dataclass(slots=True)
class StreamSummary:
    points: int = 0
    rows: int = 0
    late: int = 0
    skipped: int = 0  # values that were no number
    over_limit: int = 0
    last_error: str = ""


@dataclass(slots=True)
class Summary:
    triggers: dict[str, TriggerSummary]  # by key
    first: int | None = None  # `received` of the first message
    last: int | None = None  # where the clock stopped
    messages: Counter[str] = field(default_factory=Counter)  # accepted, by topic
    oddities: Counter[str] = field(default_factory=Counter)
    examples: dict[tuple[str, str], Example] = field(default_factory=dict)  # by topic and oddity
    fields: dict[str, tuple[str, str]] = field(default_factory=dict)  # by topic: the device's and the time's
    doubts: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by topic and setting
    impossible: list[str] = field(default_factory=list)  # why triggers can never fire
    rejections: list[Rejection] = field(default_factory=list)  # the first of them
    streams: dict[str, StreamSummary] = field(default_factory=dict)  # by name
    measures: dict[str, Measure] = field(default_factory=dict)  # by trigger key, if they were asked for

    @property
    def late(self) -> int:
        return self.oddities["late"]

    @property
    def rejected(self) -> int:
        return self.oddities["rejected"]

    def add(self, effects: Effects) -> None:
        for batch in effects.accepted:
            if isinstance(batch, Batch) and not batch.derived:
                self.messages[batch.topic] += len(batch.payloads)
        for topic, counts in effects.counts.items():
            self.oddities.update(counts.oddities)
            self.examples |= {(topic, oddity): example for oddity, example in counts.examples.items()}
            self.doubts |= {topic: counts.doubts} if counts.doubts else {}
        self.rejections += effects.rejections[: REJECTIONS_KEPT - len(self.rejections)]
        for key, health in effects.triggers.health.items():
            trigger = self.triggers[key]
            trigger.fired += health.fired
            trigger.unknown += health.unknown
            trigger.errors += health.errors
            trigger.last_error = health.last_error or trigger.last_error
            trigger.unknown_event_types += health.unknown_event_types
        for post in effects.triggers.posts:
            self.triggers[post.trigger].posts += 1
        for name, seen in effects.streams.counts.items():
            stream = self.streams.setdefault(name, StreamSummary())
            stream.points += seen.points
            stream.late += seen.late
            stream.skipped += seen.skipped
            stream.over_limit += seen.over_limit
            stream.last_error = seen.last_error or stream.last_error

    def add_event(self, event: EventRecord) -> None:
        trigger = self.triggers[event.trigger]
        trigger.events += 1
        if event.stays_open:
            trigger.still_open += event.end is None
            trigger.time_open += max(0, ((self.last or 0) if event.end is None else event.end) - event.start)
