"""Replays the messages that bear on one device around a moment, through the versions of the rule then in force."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

from django.db.models import QuerySet

from data_collection.firing.expect import MAX_WAITS, wait_name
from data_collection.firing.states import TriggerState
from data_collection.firing.trigger import TraceStep
from data_collection.models import Event
from data_collection.trigger_rule import EVERY, TriggerRule
from infrastructure.times import EARLIEST, HOUR, NEVER, from_datetime, to_datetime
from telemetry.bus.shards import history_complete_before
from telemetry.devices import device_name
from telemetry.expressions import Kind
from telemetry.fields import ABSENT, read_field
from telemetry.messages import Batch, Message, OutageMark
from telemetry.models import LastValues
from telemetry.outages import Outage
from telemetry.reading.reader import TopicReader
from telemetry.topic_names import pulsar_name
from telemetry.topics import TopicCounts, TopicSettings
from workbench.backtest.inputs import topics_read
from workbench.changes.past import SettingsThen, settings_at, settings_over
from workbench.explain.nearby import Place, Senders, first_arrival, last_words, place_of
from workbench.explain.versions import Version
from workbench.replay.budget import Budget
from workbench.replay.readings import Readings
from workbench.replay.run import Run
from workbench.replay.scope import history_for, memory_of, reach_back, rules_around, window_of, with_triggers

WARM_UP_TIME = HOUR
WARM_UP_MESSAGES = 10_000
MAX_OF_A_DEVICE = 60_000  # messages before the moment
MAX_OF_A_FLEET = 1_000_000
MAX_REPLAYED = 200_000
Change = Version | SettingsThen


@dataclass(slots=True)
class Trace:
    version: Version  # in force at the moment
    device: str | None  # or the group, for a trigger that judges groups
    own: Senders  # at whose messages it is evaluated
    place: Place
    run: Run
    readings: Readings
    settings: SettingsThen  # at the moment
    began: int = EARLIEST  # the arrival time, unless it is the beginning of history
    full_at: int = EARLIEST  # from when its windows lack none of the samples that the replay left out
    stopped_by: str = ""
    steps: list[TraceStep] = field(default_factory=list)  # in order of time
    messages: list[Message] = field(default_factory=list)  # in order of arrival
    late: list[Message] = field(default_factory=list)

    @property
    def rule(self) -> TriggerRule:
        return self.version.rule

    @property
    def attributes(self) -> dict[str, Any]:
        """The device's, at the moment."""
        return self.settings.devices.get(self.device or "", {}).get("attributes", {})

    @property
    def outages(self) -> list[Outage]:
        topics = list(topics_read(with_triggers(self.run.around, self.rule)).values())
        return [outage for outage in self.run.engine.outages.recent if outage.affects(topics)]

    def carries(self, message: Message) -> bool:
        """Whether the message is the device's or shared, and has one of the trigger's fields."""
        key = pulsar_name(message.topic)
        fields = (ref.field for ref in self.rule.variables.values() if ref.topic_key == key)
        return message.device in self.own and any(
            read_field(message.payload, field) is not ABSENT for field in fields
        )


class Replayer:
    def __init__(
        self, key: str, versions: list[Version], device: str | None, then: int, now: int, budget: Budget
    ) -> None:
        """Who is in a device's group is taken from the time `then`."""
        self.key = key
        self.device = device
        self.budget = budget
        rules = [version.rule for version in versions]
        around = rules_around(rules, key, (), with_streams=False)
        is_fleet = any(rule.uses(Kind.FLEET) for rule in (*rules, *around.triggers))
        self.now = min(now, history_complete_before()) if is_fleet else now  # or a part of it is missing
        self._only_device = None if is_fleet else device or ""
        self.around = settings_at(then, self._only_device).applied_to(around)
        self.rules = with_triggers(self.around, *rules)
        fleets = {self._fleet(rule) for rule in self.rules.triggers if rule.uses(Kind.FLEET)}
        self.senders = Senders() if len(fleets) > 1 else next(iter(fleets), Senders.only(device))
        self._readers: dict[str, TopicReader] = {}

    def place_of(self, at: int, rule: TriggerRule) -> Place:
        return place_of(at, self.rules, rule, self._evaluated_at(rule), self.now, self.budget)

    def place_over(self, start: int, end: int, rule: TriggerRule) -> Place:
        """Its moment is the start, and has the settings under which its first message came."""
        first, last = self.place_of(start, rule), self.place_of(end, rule)
        heard = first_arrival(self.rules, self._evaluated_at(rule), start, self.budget)
        arrivals = first.first_arrival, first.last_arrival, last.first_arrival, last.last_arrival
        return Place(
            start, max(first.arrival, min(heard, last.arrival)), start, end, min(arrivals), max(arrivals)
        )

    def trace(self, place: Place, versions: list[Version], recorded: QuerySet[Event] | None) -> Trace:
        """`recorded` tells how the trigger stood when the replay begins. One version must be in force."""
        version = [one for one in versions if one.since <= place.arrival][-1]
        steps: list[TraceStep] = []
        began = self._beginning(place, version.rule)
        settings = settings_over(began, place.last_arrival, self._only_device)
        run = Run(settings[0].applied_to(self.around), self.key, trace=steps)
        own, readings = (
            self._evaluated_at(version.rule),
            Readings(version.rule, self.around, len(settings) > 1),
        )
        at_the_moment = [one for one in settings if one.since <= place.arrival][-1]
        trace = Trace(version, self.device, own, place, run, readings, at_the_moment, began)
        coming: deque[Change] = deque(sorted([*versions, *settings[1:]], key=attrgetter("since")))
        prelude = []
        if began > EARLIEST:
            prelude = last_words(self.rules, self.senders, began, min(place.at, began) + 1, self.budget)
        self._install_due(coming, prelude[-1].received_at(0) if prelude else began, run, advance=False)
        running = next((rule for rule in run.engine.rules.triggers if rule.key == self.key), None)
        words = [batch for batch in self._own(iter(prelude)) if isinstance(batch, Batch)]
        times = (one.time for batch in words for one in _messages(batch))
        left_out = max(times, default=EARLIEST)  # the time of the newest message before the replay
        newest: dict[tuple[str, str | None], int] = {}

        def feed(items: Iterable[Batch | OutageMark]) -> None:
            for item in self.budget.in_steps(items):
                if isinstance(item, OutageMark):
                    run.take(item)
                else:
                    self._feed(item, trace, coming, newest)
                self._keep_steps(steps, trace)
                self.budget.limit(len(trace.messages), MAX_REPLAYED, "messages")

        history = self._own(history_for(self.rules, began, place.last_arrival + 1))
        if running and words and not running.silence:
            self._resume(trace, running, recorded, left_out, began)
        feed(words)
        if running and words and not running.silence and (memory_of(running) or running.uses(Kind.FLEET)):
            # Half a window or half a fleet may fire where the whole did not, so the record has the word until then.
            trace.full_at = min(NEVER - 1, left_out + window_of(running))
            rest: list[Batch] = []
            feed(_until(history, trace.full_at, rest))
            history = chain(rest, history)
            reached = max([left_out, *(step.time for step in trace.steps[-1:])])
            self._resume(trace, running, recorded, reached, max(began, run.engine.clock + 1))
        feed(history)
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
        shown = [step for step in own if step.time <= place.end]
        trace.steps += shown
        trace.readings.add_steps(step for step in shown if step.time >= max(place.start, trace.full_at))
        trace.steps.sort(key=attrgetter("time"))
        del trace.steps[: max(0, bisect_left(trace.steps, place.start, key=attrgetter("time")) - 1)]
        steps.clear()

    def _fleet(self, rule: TriggerRule) -> Senders:
        """The devices that its fleet functions read for this device or group."""
        if not rule.per or rule.key != self.key:
            return Senders()
        groups = {one.name: device_name(read_field(one.attributes, rule.per)) for one in self.around.devices}
        group = self.device if rule.judges_groups else groups.get(self.device or "")
        members = frozenset(name for name, its in groups.items() if its == group is not None)
        return Senders(members) if members else Senders.only(self.device)

    def _evaluated_at(self, rule: TriggerRule) -> Senders:
        return self._fleet(rule) if rule.judges_groups else Senders.only(self.device)

    def _beginning(self, place: Place, rule: TriggerRule) -> int:
        topics = topics_read(self.rules).values()
        devices = LastValues.objects.filter(topic__in=topics)[: MAX_OF_A_FLEET // MAX_OF_A_DEVICE + 1].count()
        most = min(MAX_OF_A_FLEET, MAX_OF_A_DEVICE * (1 if self.senders.names is None else max(1, devices)))
        first = max(EARLIEST + WARM_UP_TIME, place.first_arrival)
        wanted = min(first - WARM_UP_TIME, reach_back(self.rules, first, WARM_UP_MESSAGES))
        needed = NEVER
        if memory := memory_of(rule) + max(map(memory_of, self.around.triggers), default=0):
            since = max(EARLIEST, place.start - memory - rule.hold)  # a hold begins on a full window
            needed = first_arrival(self.rules, self.senders, since, self.budget)
            wanted = max(EARLIEST, min(wanted, needed - WARM_UP_TIME))
        if any(name.startswith("since(") for one in rule.expressions for name in one.inputs):
            wanted = EARLIEST  # its last true sample may be any time ago
        needed = max(needed, reach_back(self.rules, place.arrival, MAX_OF_A_FLEET)) if memory else needed
        return max(wanted, min(needed, reach_back(self.rules, place.arrival, most)))

    @staticmethod
    def _install_due(coming: deque[Change], until: int, run: Run, advance: bool = True) -> None:
        while coming and coming[0].since <= until:
            change = coming.popleft()
            if advance and change.since > EARLIEST:
                run.engine.advance(change.since)
            if isinstance(change, Version):
                run.install(change.rule if change.is_active else None)
            else:
                run.around = change.applied_to(run.around)
                run.engine.configure(replace(run.around, triggers=run.engine.rules.triggers))

    def _resume(
        self, trace: Trace, rule: TriggerRule, recorded: QuerySet[Event] | None, time: int, arrival: int
    ) -> None:
        """Sets it as its events say that it stood after the message of that time: open, cooling down or waiting."""
        recorded = Event.objects.none() if recorded is None else recorded
        state = TriggerState(woke=time if rule.uses(Kind.WINDOW) else EARLIEST)
        if rule.expect:
            moment = to_datetime(time)
            unanswered = recorded.filter(start_datetime__lte=moment, fired_datetime__gt=moment)
            for one in unanswered.order_by("start_datetime")[:MAX_WAITS]:
                sent = one.values.get(rule.match[0]) if rule.match else ""
                state.waits[wait_name(sent)] = [
                    from_datetime(one.start_datetime),
                    {},
                    {},
                    0,
                ]
        elif event := recorded.filter(received_datetime__lt=to_datetime(arrival)).first():
            state.fired = state.event_fired = from_datetime(event.fired_datetime)
            if rule.fire != EVERY and (
                event.is_open or event.end_datetime and from_datetime(event.end_datetime) > time
            ):
                state.is_open, state.since = True, from_datetime(event.start_datetime)
        trace.run.engine.resume(self.key, self.device, state)
        trace.run.forget_firings()

    def _own(self, items: Iterator[Batch | OutageMark]) -> Iterator[Batch | OutageMark]:
        """The senders' messages and the shared ones, read. No other can change what the trigger does for it."""
        for item in items:
            if not isinstance(item, Batch):
                yield item
            elif self.budget.is_spent:
                return
            else:
                for read in self._reader(item.topic).read(item, TopicCounts()):
                    if isinstance(read, Batch):
                        senders = enumerate(read.devices or ())
                        yield read.only([place for place, sender in senders if sender in self.senders])

    def _reader(self, topic: str) -> TopicReader:
        if topic not in self._readers:
            listed = (settings for settings in self.around.topics if settings.name == topic)
            self._readers[topic] = TopicReader(next(listed, TopicSettings(topic)))
        return self._readers[topic]

    def _feed(
        self, batch: Batch, trace: Trace, coming: deque[Change], newest: dict[tuple[str, str | None], int]
    ) -> None:
        """A message goes in alone if it may be late, or is the first after a change."""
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


def _until(items: Iterator[Batch | OutageMark], end: int, rest: list[Batch]) -> Iterator[Batch | OutageMark]:
    """Stops before the first message with that time or a later one, and puts what is left of its batch in `rest`."""
    for item in items:
        if isinstance(item, Batch):
            stop = next((place for place, one in enumerate(_messages(item)) if one.time >= end), None)
            if stop is not None:
                rest.append(item.part(stop, len(item.payloads)))
                yield item.part(0, stop)
                return
        yield item


def _messages(batch: Batch) -> list[Message]:
    """With their times as triggers take them."""
    return [replace(one, time=min(one.time, one.received)) for one in batch.messages()]
