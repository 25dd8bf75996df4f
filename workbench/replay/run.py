"""An engine, and what one of its triggers has done so far."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings

from cacher.engine import Effects, Engine, Rules
from data_collection.firing.states import TriggerState
from data_collection.firing.trigger import TraceStep
from data_collection.models.requested_data import shown_destination
from data_collection.trigger_rule import TriggerRule
from telemetry.messages import Batch, OutageMark
from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from workbench.backtest.inputs import topics_read
from workbench.backtest.summary import Summary, TriggerSummary
from workbench.replay.scope import with_triggers


@dataclass(slots=True)
class Firing:
    device: str | None
    start: int
    fired: int
    end: int | None  # None while it is open; `fired` for an event of `fire: every`
    values: dict[str, Any]


class Run:
    def __init__(self, around: Rules, key: str, trace: list[TraceStep] | None = None) -> None:
        self.around = around
        self.key = key
        self.engine = Engine(around, base_url=settings.TIDEGATE_URL, trace=trace)
        self.summary = Summary(defaultdict(TriggerSummary))
        self.first_payloads: dict[str, Any] = {}  # of its requested data, by destination
        self._firings: dict[int, Firing] = {}

    @property
    def firings(self) -> list[Firing]:
        return sorted(self._firings.values(), key=lambda firing: firing.fired)

    @property
    def health(self) -> TriggerSummary:
        return self.summary.triggers[self.key]

    def install(self, trigger: TriggerRule | None) -> None:
        if trigger is None:
            self.engine.configure(self.around)
            return
        # Its firings are seen as events, unless it could then fire on events that it does not really make.
        sees_events = pulsar_name(EVENTS_TOPIC) in topics_read(with_triggers(self.around, trigger))
        trigger = replace(trigger, key=self.key, creates_event=trigger.creates_event or not sees_events)
        self.engine.configure(with_triggers(self.around, trigger))

    def take_last_words(self, batches: Sequence[Batch]) -> None:
        """Only for their values: a fleet that is half there may fire where the whole does not."""
        for batch in batches:
            self.take(batch)
        for device in dict.fromkeys(one.device for one in self.firings if one.end is None):
            self.engine.resume(self.key, device, TriggerState())
        self.summary, self.first_payloads = Summary(defaultdict(TriggerSummary)), {}
        self.forget_firings()

    def forget_firings(self) -> None:
        self._firings.clear()

    def take(self, item: Batch | OutageMark) -> Effects:
        self.engine.feed(item)
        if isinstance(item, Batch) and self.summary.first is None:
            self.summary.first = item.received_at(0)
        return self.collect()

    def collect(self) -> Effects:
        effects = self.engine.take_effects()
        self.summary.add(effects)
        for event in effects.triggers.opened:
            if event.trigger == self.key:
                end = None if event.stays_open else event.fired
                self._firings[event.id] = Firing(event.device, event.start, event.fired, end, event.values)
                if event.metadata:
                    self.first_payloads.setdefault("$EVENT$", event.metadata)
        for ended in effects.triggers.ended:
            if ended.id in self._firings:
                self._firings[ended.id].end = ended.end
        for post in effects.triggers.posts:
            if post.trigger == self.key:
                self.first_payloads.setdefault(shown_destination(post.url), post.payload)
        return effects
