"""The order of things: messages, timers, windows that close, and the rows and events that feed back in.

The live cacher, backtests, rule tests, previews and explanations all drive it. However the same messages are cut
into batches, and wherever it is saved and restored, the effects are the same.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any

from cacher.engine.contract import Effects, Rules, SavedState, StateChanges
from cacher.engine.topics import Topics
from data_collection.effects import TriggerEffects
from data_collection.firing.actions import Actions
from data_collection.firing.changes import RuleChanges
from data_collection.firing.last_values import TopicState
from data_collection.firing.states import TriggerState
from data_collection.firing.trigger import Context, TraceStep
from data_collection.firing.triggers import Triggers
from infrastructure.errors import InputError
from infrastructure.times import EARLIEST
from streams.effects import Row
from streams.windows.engine import Windows
from telemetry.messages import Batch, OutageMark, Rejection
from telemetry.outages import Outage, Outages
from telemetry.reading.reader import read_devices
from telemetry.reading.search import FieldsFound
from telemetry.topic_names import EVENTS_TOPIC, is_reserved, pulsar_name
from telemetry.topics import NO_FIELD, Example, TopicCounts

# Work in progress. It pauses whenever it holds many firings, so that they can be taken before it goes on.
Steps = Iterator[None]


class Engine:
    def __init__(
        self,
        rules: Rules,
        base_url: str = "http://localhost:8000",
        first_event_id: int = 1,
        saved: SavedState | None = None,
        fast: bool = True,
        keeps_values: bool = True,
        trace: list[TraceStep] | None = None,
        measures: bool = False,
    ) -> None:
        """Unless it is `fast`, every trigger is evaluated for every message: the reference for tests.

        Without `keeps_values`, fields that no rule reads are forgotten, so the rules must not change.
        Each evaluation and timer is added to `trace`. With `measures`, the attribute of that name is kept.
        """
        saved = saved or SavedState()
        own = saved.records.get("engine", {})
        self.clock: int = own.get("clock", EARLIEST)  # the arrival clock
        self.topics, self.outages = Topics(keeps_values), Outages()
        self.actions = Actions(base_url, first_event_id)
        self.windows = Windows(self.outages, fast)
        self._context = Context(self.topics.by_key, self.actions, self.outages, trace=trace)
        self._triggers = Triggers(self._context, fast and trace is None, measures)
        self.measures = {} if self._triggers.measures is None else self._triggers.measures
        self._changes = RuleChanges(self._triggers, own.get("rules"))
        self._effects, self._unsaved, self._is_publishing = Effects(), dict[str, Any](), False
        self._restore(saved, rules)
        self.configure(rules)

    @property
    def next_due(self) -> int:
        """Until then, the passing of time does nothing."""
        return min(self._context.timers.next_due, self.windows.next_due)

    def configure(self, rules: Rules) -> None:
        self.rules = rules
        self.actions.event_types = rules.event_levels
        self._changes.begin(rules.triggers, rules.devices, rules.zones, rules.schedules, self.clock)
        evidence = {topic: topic.reader.search.evidence for topic in self.topics.by_key.values()}
        self.topics.configure(rules)
        self._triggers.install(rules.triggers)
        self.topics.drop_retired(rules.devices)
        told_apart = [one for one in evidence if one.keyed_by == NO_FIELD != one.reader.keyed_by]
        for topic in [topic for topic in self.topics.by_key.values() if topic.keyed_by]:
            self._settle(topic)
        self._configure_windows()
        self._changes.finish(self.clock)
        for topic in told_apart:
            self._go_on_from(topic, found.last_messages(topic.keyed_by) if (found := evidence[topic]) else [])
        self._unsaved["rules"] = self._changes.saved()
        deque(self._publish_events(), 0)
        self.advance(self.clock)

    def feed(self, item: Batch | OutageMark | Rejection) -> None:
        deque(self.steps(item), 0)

    def advance(self, now: int) -> None:
        """The time is now `now`: runs the timers and closes the windows that are due."""
        deque(self.steps(now), 0)

    def steps(self, item: Batch | OutageMark | Rejection | int) -> Steps:
        """The one way in. At each pause the caller may `take_firings`, so that memory need not hold a storm."""
        if isinstance(item, int):
            yield from self._advance(item)
        elif isinstance(item, Rejection):
            self._reject(item)
        elif isinstance(item, OutageMark):
            mark = replace(item, at=max(item.at, self.clock))
            yield from self._advance(mark.at)
            self.outages.mark(mark)
            self._unsaved["outages"] = [asdict(outage) for outage in self.outages.recent]
            self._effects.accepted.append(mark)
        elif item.payloads:
            received = _not_before(self.clock, item)
            yield from self._advance(received[0])
            for topic, part in self._read(item.with_columns(received)):
                yield from self._take(topic, part)
            yield from self._advance(received[-1])

    def resume(self, key: str, device: str | None, state: TriggerState) -> None:
        """For a replay that begins in the middle: how a trigger stood then."""
        state = replace(state, border=self._context.states.get(key, device).border)
        self._context.states.restore({f"{key} {device or ''}": state.saved()})
        self._triggers.by_key[key].on_change(device, self.clock, is_edited=False)

    def finish(self) -> None:
        """As at the end of a backtest: late readings and open windows are complete. Pending holds do not fire."""
        for topic in self.topics.by_key.values():
            for state in [state for state in topic.states.values() if state.late]:
                self._triggers.end_late_run(topic, state, self.clock)
        deque(self._publish_events(), 0)
        deque(self._take_rows(self.windows.close_all(self.clock)), 0)

    def take_effects(self) -> Effects:
        effects, self._effects = self._effects, Effects()
        effects.triggers, events = self.take_firings()
        effects.accepted += events
        effects.learned, self.topics.learned = self.topics.learned, {}
        effects.streams = self.windows.take_effects()
        self._triggers.samples.trim()
        for series in (series for measure in self.measures.values() for series in measure.series):
            series.journal.clear()
        return effects

    def take_firings(self) -> tuple[TriggerEffects, list[Batch]]:
        """The triggers' share of the effects, and their events for history."""
        firings = self.actions.take_effects()
        if not (opened := firings.opened):
            return firings, []
        firings.devices = self._context.devices
        payloads, devices = [event.as_message() for event in opened], [event.device for event in opened]
        received, times = [event.received for event in opened], [event.fired for event in opened]
        return firings, [Batch(EVENTS_TOPIC, payloads, received, times, derived=True, devices=devices)]

    def take_changes(self) -> StateChanges:
        """What has changed in the state since this was last called."""
        changes = self.topics.take_changes()
        changes.records["engine"], self._unsaved = self._unsaved | {"clock": self.clock}, {}
        changes.records |= {section: part.take_changes() for section, part in self._stored_parts().items()}
        return changes

    def _stored_parts(self) -> dict[str, Any]:
        context, actions = self._context, self.actions
        states = {"episode": context.states, "late": context.late_states, "spans": context.spans}
        states |= {"samples": self._triggers.samples}
        return states | {"quota": actions.quotas, "points": actions.points, "window": self.windows}

    def _restore(self, saved: SavedState, rules: Rules) -> None:
        self.outages.recent = [Outage(**one) for one in saved.records.get("engine", {}).get("outages", [])]
        self.topics.restore(saved, rules)
        self.windows.configure(rules.streams, {topic.name: topic for topic in rules.topics})
        for section, part in self._stored_parts().items():
            part.restore(saved.records.get(section, {}))

    def _read(self, batch: Batch) -> Iterator[tuple[TopicState, Batch]]:
        """The messages that are accepted, in parts. Take each before asking for the next."""
        try:
            if is_reserved(batch.topic) and not batch.derived:
                raise InputError("Only Tidegate publishes under /tidegate/.")
            topic = self.topics.named(batch.topic)
        except InputError as mistake:
            for payload, received in zip(batch.payloads, batch.received_each(), strict=True):
                self._reject(Rejection(batch.topic, received, mistake.message, payload))
            return
        counts = self._counts(batch.topic)
        for read in topic.reader.read(batch, counts):
            for item in self.topics.with_room(topic, read) if isinstance(read, Batch) else [read]:
                if isinstance(item, Rejection):
                    self._reject(item)
                elif isinstance(item, FieldsFound):
                    if item.received > self.clock:
                        deque(self._advance(item.received), 0)
                    self._take_fields(topic, item, counts)
                else:
                    counts.messages += len(item.payloads)
                    counts.last_received = item.received_at(-1)
                    counts.longest_lag = max(counts.longest_lag, topic.reader.lag_of(item))
                    self._effects.accepted.append(item)
                    yield topic, item
        counts.doubts = topic.reader.search.doubts

    def _take(self, topic: TopicState, batch: Batch) -> Steps:
        """Cuts the batch wherever a window closes, so that its row comes in its place among the messages."""
        arrivals, start, windows = batch.received_each(), 0, self.windows
        if batch.new_clock and (state := topic.states.get((batch.devices or [None])[0])):
            state.trusts_next = True
        while start < len(arrivals):
            yield from self._advance(arrivals[start])
            if windows.watches(batch.topic):
                stop, rows = windows.take(batch, start)
            else:  # an event may open a window, so with a stream on events each moment is taken by itself
                due = arrivals[start] + 1 if windows.watches(EVENTS_TOPIC) else windows.next_due
                stop, rows = max(start + 1, bisect_left(arrivals, due, start)), []
            watched = self._watched_topics(rows)
            for row in [row for row in rows if row.topic in watched] if watched else ():
                yield from self._evaluate(topic, batch, start, row.position)
                yield from self._take_rows([row])
                start = max(start, row.position)
            yield from self._evaluate(topic, batch, start, stop)
            if rows:
                yield from self._take_rows([row for row in rows if row.topic not in watched])
            start = stop

    def _evaluate(self, topic: TopicState, batch: Batch, start: int, stop: int, depth: int = 0) -> Steps:
        counts, arrivals, timers = self._counts(batch.topic), batch.received_each(), self._context.timers
        while start < stop:
            if not depth and timers.next_due <= arrivals[start]:
                yield from self._run_timers(arrivals[start])
            start = self._triggers.take(topic, batch, start, stop, counts, depth)
            self.clock = max(self.clock, arrivals[start - 1])
            if self.actions.unpublished or self.actions.is_full:
                yield from self._publish_events()
        self.topics.count_devices(topic)

    def _advance(self, now: int) -> Iterable[None]:
        if now < self._context.timers.next_due and now < self.windows.next_due and self.clock > EARLIEST:
            self.clock = now if now > self.clock else self.clock
            return ()
        return self._run_due(now)

    def _run_due(self, now: int) -> Steps:
        if self.clock == EARLIEST < now:
            self.clock = now
            if any(device.expected_on for device in self.rules.devices):
                self.configure(self.rules)  # they are expected from now
        timers, windows = self._context.timers, self.windows
        while self.next_due <= now:
            if (due := windows.next_due) <= timers.next_due:
                self.clock = max(due, self.clock)
                yield from self._take_rows(windows.run_due(self.clock, until=now))
            elif windows.watches(EVENTS_TOPIC):  # a timer's event may open a window that closes sooner
                yield from self._run_timers(timers.next_due)
            else:
                yield from self._run_timers(min(due - 1, now))
        self.clock = max(self.clock, now)

    def _run_timers(self, until: int) -> Steps:
        timers, actions = self._context.timers, self.actions
        while timers.next_due <= until:
            self.clock = max(self.clock, timers.next_due)
            self._triggers.run_next_timer(self.clock)
            if actions.unpublished or actions.is_full:
                yield from self._publish_events()
        self.clock = max(self.clock, until)

    def _take_rows(self, rows: list[Row], depth: int = 0) -> Steps:
        watched = self._watched_topics(rows)
        # No trigger sees the order of the others, and few batches are cheaper.
        rows = sorted(rows, key=lambda row: "" if row.topic in watched else row.topic)
        for (name, origin), group in groupby(rows, attrgetter("topic", "origin")):
            run = list(group)
            payloads, received = [row.payload for row in run], [row.received for row in run]
            batch = Batch(
                name, payloads, received, [row.time for row in run], [row.series for row in run], origin
            )
            batch.derived = True
            if name in watched and not depth:
                yield from self._run_timers(received[0])
            for topic, part in self._read(batch):
                yield from self._evaluate(topic, part, 0, len(part.payloads), depth)

    def _publish_events(self) -> Steps:
        """Gives new events to the triggers and streams that read /tidegate/events."""
        actions = self.actions
        if actions.unpublished and not self._is_publishing:
            firsts, actions.unpublished, self._is_publishing = actions.unpublished, deque(), True
            topic = self.topics.named(EVENTS_TOPIC)
            topic.reader.keyed_by = topic.settings.device_field
            self._settle(topic)
            for first in firsts:
                actions.chained = 0
                actions.unpublished.append(first)
                while actions.unpublished:
                    event = actions.unpublished.popleft()
                    batch = Batch(EVENTS_TOPIC, [event.as_message()], [event.received], [event.fired])
                    batch.origin, batch.devices = event.origin, [event.device]
                    if self.windows.watches(EVENTS_TOPIC):
                        yield from self._take_rows(self.windows.take(batch, 0)[1], event.depth)
                    yield from self._evaluate(topic, batch, 0, 1, event.depth)
            self._is_publishing = False
        if actions.is_full:
            yield

    def _take_fields(self, topic: TopicState, found: FieldsFound, counts: TopicCounts) -> None:
        is_switch = topic.keyed_by == NO_FIELD != found.keyed_by
        self._settle(topic)
        if any(stream.source == topic.settings.name for stream in self.rules.streams):
            self._configure_windows()
        if is_switch:
            counts.examples["found"] = Example(
                None, self.clock, f'"{found.keyed_by}" was found to name the device.', None
            )
        self._go_on_from(topic, found.last_messages)

    def _go_on_from(self, topic: TopicState, last_messages: list[list[Any]]) -> None:
        """Of the devices that have just been told apart."""
        for payload, time, received in last_messages:
            [payload] = topic.settings.formulas.applied([payload])
            [device] = read_devices(Batch("", [payload], received), topic.keyed_by)
            if not ((listed := self._context.devices.get(device or "")) and listed.retired):
                topic.store(topic.add_state(device, time, received), payload, time, received, None)
        if last_messages:
            self._changes.begin_devices(topic, self.clock)
            deque(self._publish_events(), 0)

    def _settle(self, topic: TopicState) -> None:
        """Brings a topic's state in line with how its reader now reads it. One with no message counts as shared."""
        if (topic.reader.keyed_by or NO_FIELD) != (topic.keyed_by or NO_FIELD):
            self._changes.end_devices(topic, self.clock)
            self._triggers.rewrite(topic)
        self.topics.settle(topic)

    def _configure_windows(self) -> None:
        sources = (self.topics.by_key.get(pulsar_name(stream.source)) for stream in self.rules.streams)
        self.windows.configure(
            self.rules.streams, {one.settings.name: one.settings for one in sources if one}
        )
        self.actions.publishes = self._has_triggers(EVENTS_TOPIC) or self.windows.watches(EVENTS_TOPIC)

    def _watched_topics(self, rows: list[Row]) -> set[str]:
        return {name for name in {row.topic for row in rows} if self._has_triggers(name)}

    def _has_triggers(self, name: str) -> bool:
        topic = self.topics.by_key.get(pulsar_name(name))
        return bool(topic and topic.places)

    def _counts(self, topic: str) -> TopicCounts:
        counts = self._effects.counts
        return counts.get(topic) or counts.setdefault(topic, TopicCounts())

    def _reject(self, rejection: Rejection) -> None:
        counts = self._counts(rejection.topic)
        counts.note("rejected", rejection.device, rejection.received, rejection.reason, rejection.payload)
        self._effects.rejections.append(rejection)


def _not_before(clock: int, batch: Batch) -> list[int]:
    if isinstance(received := batch.received, int):
        return [max(clock, received)] * len(batch.payloads)
    if received[0] >= clock and received == sorted(received):
        return received
    return list(accumulate(received, max, initial=clock))[1:]
