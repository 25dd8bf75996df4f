"""Replays one device's messages around a moment, through the versions of the rule that were in force."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from operator import attrgetter

from django.db.models import QuerySet

from data_collection.firing.states import TriggerState
from data_collection.firing.trigger import TraceStep
from data_collection.models import Event
from data_collection.trigger_rule import EVERY, TriggerRule
from infrastructure.times import EARLIEST, HOUR, from_datetime, to_datetime
from telemetry.fields import ABSENT, read_field
from telemetry.messages import Batch, Message, OutageMark
from telemetry.models import Device, LastValues
from telemetry.outages import Outage
from telemetry.reading.reader import TopicReader
from telemetry.topic_names import pulsar_name
from telemetry.topics import TopicCounts, TopicSettings
from workbench.backtest.inputs import topics_read
from workbench.explain.nearby import Place, last_words, place_of
from workbench.explain.versions import Version
from workbench.replay.budget import Budget
from workbench.replay.readings import Readings
from workbench.replay.run import Run
from workbench.replay.scope import history_for, reach_back, rules_around, with_triggers

WARM_UP_TIME = HOUR
WARM_UP_MESSAGES = 10_000
MAX_OF_A_DEVICE = 60_000  # messages before the moment
MAX_OF_A_FLEET = 1_000_000
MAX_REPLAYED = 200_000


@dataclass(slots=True)
class Trace:
    version: Version  # in force at the moment
    device: str | None
    place: Place
    run: Run
    readings: Readings
    began: int = EARLIEST  # the arrival time, unless it is the beginning of history
    stopped_by: str = ""
    steps: list[TraceStep] = field(default_factory=list)  # in order of time
    messages: list[Message] = field(default_factory=list)  # in order of arrival
    late: list[Message] = field(default_factory=list)

    @property
    def rule(self) -> TriggerRule:
        return self.version.rule

    @property
    def outages(self) -> list[Outage]:
        topics = list(topics_read(with_triggers(self.run.around, self.rule)).values())
        return [outage for outage in self.run.engine.outages.recent if outage.affects(topics)]

    def carries(self, message: Message) -> bool:
        """Whether the message has one of the trigger's fields."""
        key = pulsar_name(message.topic)
        fields = (ref.field for ref in self.rule.variables.values() if ref.topic_key == key)
        return any(read_field(message.payload, field) is not ABSENT for field in fields)


class Replayer:
    def __init__(
        self, key: str, versions: list[Version], device: str | None, now: int, budget: Budget
    ) -> None:
        self.key = key
        self.device = device
        self.now = now
        self.budget = budget
        rules = [version.rule for version in versions]
        self.around = rules_around(rules, key, Device.objects.filter(name=device or ""), with_streams=False)
        self.rules = with_triggers(self.around, *rules)
        self._readers: dict[str, TopicReader] = {}

    def place_of(self, at: int, rule: TriggerRule) -> Place:
        return place_of(at, self.rules, rule, self.device, self.now, self.budget)

    def trace(self, place: Place, versions: list[Version], recorded: QuerySet[Event] | None) -> Trace:
        """`recorded` tells how the trigger stood when the replay begins. One version must be in force."""
        version = [one for one in versions if one.since <= place.arrival][-1]
        steps: list[TraceStep] = []
        run, began = Run(self.around, self.key, trace=steps), self._beginning(place)
        trace = Trace(version, self.device, place, run, Readings(version.rule), began)
        coming = deque(versions)
        prelude = []
        if began > EARLIEST:
            prelude = last_words(self.rules, self.device, began, min(place.at, began) + 1, self.budget)
        self._install_due(coming, prelude[-1].received_at(0) if prelude else began, run, advance=False)
        running = next((rule for rule in run.engine.rules.triggers if rule.key == self.key), None)
        if recorded is not None and prelude and running:
            self._resume(run, running, recorded, began, prelude)
        items = chain(prelude, history_for(self.rules, began, place.last_arrival + 1))
        newest: dict[tuple[str, str | None], int] = {}
        for item in self.budget.in_steps(self._own(items)):
            if isinstance(item, OutageMark):
                run.take(item)
            else:
                self._feed(item, trace, coming, newest)
            self._keep_steps(steps, trace)
            self.budget.limit(len(trace.messages), MAX_REPLAYED, "messages")
        trace.stopped_by = self.budget.stopped_by
        if not trace.stopped_by:
            self._install_due(coming, place.last_arrival, run)
            run.engine.advance(place.last_arrival)
            run.collect()
        self._keep_steps(steps, trace)
        return trace

    def _keep_steps(self, steps: list[TraceStep], trace: Trace) -> None:
        """Those of the stretch that is shown, and the last one before it."""
        place = trace.place
        own = (step for step in steps if (step.rule.key, step.device) == (self.key, self.device))
        trace.steps += (step for step in own if step.time <= place.end)
        trace.steps.sort(key=attrgetter("time"))
        del trace.steps[: max(0, bisect_left(trace.steps, place.start, key=attrgetter("time")) - 1)]
        steps.clear()

    def _beginning(self, place: Place) -> int:
        topics = topics_read(self.rules).values()
        devices = LastValues.objects.filter(topic__in=topics)[: MAX_OF_A_FLEET // MAX_OF_A_DEVICE + 1].count()
        most = min(MAX_OF_A_FLEET, MAX_OF_A_DEVICE * max(1, devices))
        first = max(EARLIEST + WARM_UP_TIME, place.first_arrival)
        wanted = min(first - WARM_UP_TIME, reach_back(self.rules, first, WARM_UP_MESSAGES))
        return max(wanted, reach_back(self.rules, place.arrival, most))

    @staticmethod
    def _install_due(coming: deque[Version], until: int, run: Run, advance: bool = True) -> None:
        while coming and coming[0].since <= until:
            version = coming.popleft()
            if advance and version.since > EARLIEST:
                run.engine.advance(version.since)
            run.install(version.rule if version.is_active else None)

    def _resume(
        self, run: Run, rule: TriggerRule, recorded: QuerySet[Event], began: int, prelude: list[Batch]
    ) -> None:
        """An event that was open, or cooling down, when the replay begins."""
        event = recorded.filter(received_datetime__lt=to_datetime(began)).first()
        if event is None or rule.silence:
            return
        state = TriggerState(fired=(fired := from_datetime(event.fired_datetime)), event_fired=fired)
        own = (batch for batch in self._own(iter(prelude)) if isinstance(batch, Batch))
        last_time = max((message.time for batch in own for message in _messages(batch)), default=EARLIEST)
        if rule.fire != EVERY and (
            event.is_open or event.end_datetime and from_datetime(event.end_datetime) > last_time
        ):
            state.is_open, state.since = True, from_datetime(event.start_datetime)
        run.engine.resume(self.key, self.device, state)

    def _own(self, items: Iterator[Batch | OutageMark]) -> Iterator[Batch | OutageMark]:
        """The device's messages and the shared ones, read. No other can change what the trigger does for it."""
        for item in items:
            if not isinstance(item, Batch):
                yield item
            elif self.budget.is_spent:
                return
            else:
                for read in self._reader(item.topic).read(item, TopicCounts()):
                    if isinstance(read, Batch):
                        senders = enumerate(read.devices or ())
                        yield read.only([place for place, sender in senders if sender in (None, self.device)])

    def _reader(self, topic: str) -> TopicReader:
        if topic not in self._readers:
            listed = (settings for settings in self.around.topics if settings.name == topic)
            self._readers[topic] = TopicReader(next(listed, TopicSettings(topic)))
        return self._readers[topic]

    def _feed(
        self, batch: Batch, trace: Trace, coming: deque[Version], newest: dict[tuple[str, str | None], int]
    ) -> None:
        """A message goes in alone if it may be late, or is the first after a change of the rule."""
        messages, run = _messages(batch), trace.run
        alone = []
        for message in messages:
            sender = message.topic, message.device
            may_be_late = message.time < newest.get(sender, EARLIEST)
            alone.append(may_be_late or (bool(coming) and coming[0].since <= message.received))
            newest[sender] = max(message.time, newest.get(sender, EARLIEST))
        start = 0
        for is_alone, group in groupby(alone):
            count = len(list(group))
            for size in [1] * count if is_alone else [count]:
                self._install_due(coming, messages[start].received, run)
                effects = run.take(batch.part(start, start + size))
                trace.readings.add(effects)
                if (counts := effects.counts.get(batch.topic)) and "late" in counts.oddities:
                    trace.late.append(messages[start])
                start += size
        trace.messages += messages


def _messages(batch: Batch) -> list[Message]:
    """With their times as triggers take them."""
    return [replace(one, time=min(one.time, one.received)) for one in batch.messages()]
