"""The one engine. It has no I/O and no clock: it takes messages and the time, and returns effects.

The live cacher, backtests, rule tests and previews all drive it. However the same messages are cut into
batches, and wherever it is saved and restored, the effects are the same.
"""

from dataclasses import asdict, replace
from itertools import accumulate
from typing import Any

from cacher.effects import Effects
from cacher.flow import Flow
from cacher.rules import Rules
from cacher.state import SavedState, StateChanges
from cacher.topics import Topics
from data_collection.effects import TriggerEffects
from data_collection.firing.actions import Actions
from data_collection.firing.changes import RuleChanges
from data_collection.firing.triggers import Triggers
from data_collection.firing.watch import Surroundings, Watch
from streams.windows.engine import Windows
from telemetry.errors import InputError
from telemetry.messages import Batch, OutageMark
from telemetry.outages import Outage, Outages
from telemetry.times import EARLIEST
from telemetry.topic_names import EVENTS_TOPIC, is_reserved
from telemetry.topics import NO_FIELD
from telemetry.tracks import TopicTracks


class Engine:
    def __init__(
        self,
        rules: Rules,
        base_url: str = "http://localhost:8000",
        first_event_id: int = 1,
        saved: SavedState | None = None,
        shortcuts: bool = True,
        keeps_values: bool = True,
    ) -> None:
        """Without `shortcuts`, every trigger is evaluated for every message: the reference for tests.

        Without `keeps_values`, fields that no rule reads are forgotten, so the rules must not change.
        """
        self.rules = rules
        self.topics = Topics(self._topic_changed, keeps_values)
        self.outages = Outages()
        self.actions = Actions(base_url, first_event_id)
        self.triggers = Triggers(Surroundings(self.topics.by_key), self.actions, self.outages, shortcuts)
        self.windows = Windows(self.outages)
        self._changes = RuleChanges(self.triggers)
        self._flow = Flow(self.topics, self.triggers, self.windows)
        self._admission = self._flow.admission
        self._unsaved: dict[str, Any] = {}
        if saved:
            self._restore(saved)
        self.configure(rules)

    @property
    def clock(self) -> int:
        """The arrival clock."""
        return self._admission.clock

    @property
    def next_due(self) -> int:
        """Until then, the passing of time does nothing."""
        return min(self.triggers.timers.next_due, self.windows.next_due)

    def configure(self, rules: Rules) -> None:
        self.rules = rules
        self.actions.event_types = rules.event_types | {rule.event_type for rule in rules.triggers}
        self.actions.quotas.keep_only({rule.key for rule in rules.triggers})
        surroundings = self.triggers.surroundings
        surroundings.devices = {device.name: device for device in rules.devices}
        surroundings.zones = {zone.name: zone for zone in rules.zones}
        self.topics.configure(rules)
        self._configure_windows()
        watches = [Watch(rule, order, surroundings) for order, rule in enumerate(rules.triggers)]
        self._changes.apply(watches, self.clock, lambda: self.topics.tidy(rules))
        self._unsaved["rules"] = self._changes.saved()
        self._flow.publish_events()
        self.advance(self.clock)

    def advance(self, now: int) -> None:
        """The time is now `now`: runs the timers and closes the windows that are due."""
        if self.clock == EARLIEST < now:
            self._admission.clock = now
            if any(device.expected_on for device in self.rules.devices):
                self.configure(self.rules)  # they are expected from now
        self._flow.advance(now)

    def mark_outage(self, mark: OutageMark) -> None:
        mark = replace(mark, at=max(mark.at, self.clock))
        self.advance(mark.at)
        self.outages.mark(mark)
        self._unsaved["outages"] = [asdict(outage) for outage in self.outages.recent]
        self._admission.effects.accepted.append(mark)

    def feed(self, batch: Batch) -> None:
        if not batch.payloads:
            return
        batch = replace(batch, received=_not_before(self.clock, batch.received))
        self.advance(batch.received_at(0))
        try:
            if is_reserved(batch.topic):
                raise InputError("Only Tidegate publishes under /tidegate/.")
            topic = self.topics.prepared(batch)
        except InputError as mistake:
            for payload, received in zip(batch.payloads, batch.received_each(), strict=True):
                self.reject(batch.topic, received, mistake.message, payload)
        else:
            self._flow.take(topic, batch)
        self.advance(batch.received_at(-1))

    def reject(self, topic: str, received: int, reason: str, payload: Any) -> None:
        self._admission.reject(topic, received, reason, payload)

    def finish(self) -> None:
        """Closes the open windows, as at the end of a backtest. Pending holds are not fired."""
        self._flow.take_rows(self.windows.close_all(self.clock))

    def take_effects(self) -> Effects:
        effects, self._admission.effects = self._admission.effects, Effects()
        effects.triggers, events = self.take_firings()
        effects.accepted += events
        effects.learned, self.topics.learned = self.topics.learned, {}
        effects.streams = self.windows.take_effects()
        self.topics.gather_touched()
        return effects

    def take_firings(self) -> tuple[TriggerEffects, list[Batch]]:
        """The triggers' share of the effects, and their events for history. It may be taken in mid-batch."""
        firings, self.actions.effects = self.actions.effects, TriggerEffects()
        if not (opened := firings.opened):
            return firings, []
        payloads = [event.as_message() for event in opened]
        received, times = [event.received for event in opened], [event.fired for event in opened]
        return firings, [Batch(EVENTS_TOPIC, payloads, received, times, derived=True)]

    def take_changes(self) -> StateChanges:
        """What has changed in the state since this was last called."""
        changes = self.topics.take_changes()
        changes.records["engine"], self._unsaved = self._unsaved | {"clock": self.clock}, {}
        changes.records["episode"] = self.triggers.episodes.take_changes()
        changes.records["quota"] = self.actions.quotas.take_changes()
        changes.records["window"] = self.windows.take_changes()
        return changes

    def _restore(self, saved: SavedState) -> None:
        own = saved.records.get("engine", {})
        self._admission.clock = own.get("clock", EARLIEST)
        self.outages.recent = [Outage(**outage) for outage in own.get("outages", [])]
        if "rules" in own:
            self._changes.restore(own["rules"])
        self.topics.restore(saved)
        self.triggers.episodes.restore(saved.records.get("episode", {}))
        self.actions.quotas.used = dict(saved.records.get("quota", {}))
        self.windows.configure(self.rules.streams, {topic.name: topic for topic in self.rules.topics})
        self.windows.restore(saved.records.get("window", {}))

    def _configure_windows(self) -> None:
        topics = self.topics.by_key.values() if self.rules.streams else ()
        self.windows.configure(self.rules.streams, {topic.settings.name: topic.settings for topic in topics})

    def _topic_changed(self, topic: TopicTracks, was_keyed_by: str) -> None:
        # A topic that has had no message counts as shared.
        if (topic.keyed_by or NO_FIELD) != (was_keyed_by or NO_FIELD):
            self._changes.rekeyed(topic, bool(was_keyed_by), self.clock)
        self.triggers.replan(topic)
        self._configure_windows()


def _not_before(clock: int, received: int | list[int]) -> int | list[int]:
    if not isinstance(received, list):
        return max(clock, received)
    if received[0] >= clock and received == sorted(received):
        return received
    return list(accumulate(received, max, initial=clock))[1:]
