"""An engine for each group of topics that triggers join. It stands beside one plain engine, and fires as that does.

A log's topics take turns, so one engine gets its messages one or two at a time, which costs more than decoding them.
Topics that no trigger joins need no common order, and so can be taken in long batches.
That holds only for messages that come in the order of their own times.
"""

from collections.abc import Callable
from dataclasses import replace

from cacher.engine import Effects, Engine, Rules
from infrastructure.times import EARLIEST
from telemetry.messages import Batch, OutageMark
from telemetry.topic_names import is_reserved, pulsar_name

IDS_EACH = 2**40  # of events, for each engine


def topic_groups(rules: Rules) -> list[set[str]]:
    """Of topics' keys. There are none if the rules have something else that ties topics together."""
    fields = (source for trigger in rules.triggers for source in trigger.fields)
    if (
        rules.streams
        or any(trigger.requested_data for trigger in rules.triggers)  # it may name any event, by its id
        or any(device.expected_on for device in rules.devices)  # from the first message on any topic
        or any(is_reserved(source.topic_key) for source in fields)
    ):
        return []
    groups: list[set[str]] = []
    for trigger in rules.triggers:
        keys = set(trigger.topic_keys)
        joined = keys.union(*(group for group in groups if group & keys))
        groups = [*(group for group in groups if not group & keys), joined]
    return groups


class SplitEngine:
    def __init__(self, rules: Rules, groups: list[set[str]], make: Callable[..., Engine]) -> None:
        types = rules.event_levels
        self.engines = []
        for place, group in enumerate(groups):
            own = tuple(trigger for trigger in rules.triggers if trigger.topic_keys[0] in group)
            part = replace(rules, triggers=own, event_types=types)
            self.engines.append(make(part, first_event_id=place * IDS_EACH + 1))
        self.measures = {key: one for engine in self.engines for key, one in engine.measures.items()}
        self.clock = EARLIEST
        self._places = {key: place for place, group in enumerate(groups) for key in group}
        self._waiting: list[list[Batch]] = [[] for _ in groups]
        self._by_name: dict[str, list[Batch]] = {}

    def feed(self, item: Batch | OutageMark) -> None:
        if isinstance(item, OutageMark):
            self.advance(item.at)
            for engine in self.engines:
                engine.feed(item)
            return
        if not item.payloads:
            return
        received = item.received_each()
        if received[0] < self.clock:
            received = [max(time, self.clock) for time in received]
        self.clock = max(received)
        waiting = self._by_name.get(item.topic)
        if waiting is None:
            waiting = self._by_name[item.topic] = self._waiting[self._places.get(pulsar_name(item.topic), 0)]
        last = waiting[-1] if waiting else None
        if last and last.topic == item.topic and last.times and item.times and _is_plain(last, item):
            last.payloads += item.payloads
            last.times += item.times
            last.received += received  # type: ignore[operator]
        else:
            own = item.payloads[:], received[:], item.times and item.times[:]
            waiting.append(Batch(item.topic, *own, item.series, item.origin, retained=item.retained))

    def advance(self, now: int) -> None:
        self.clock = max(self.clock, now)
        for engine, waiting in zip(self.engines, self._waiting, strict=True):
            for batch in waiting:
                engine.feed(batch)
            waiting.clear()
            engine.advance(self.clock)

    def finish(self) -> None:
        for engine in self.engines:
            engine.finish()

    def take_effects(self) -> Effects:
        self.advance(self.clock)
        effects, *others = (engine.take_effects() for engine in self.engines)
        for other in others:
            effects.triggers.opened += other.triggers.opened
            effects.triggers.raised += other.triggers.raised
            effects.triggers.ended += other.triggers.ended
            effects.triggers.health |= other.triggers.health
            effects.rejections += other.rejections
            effects.counts |= other.counts
            effects.learned |= other.learned
            effects.accepted += other.accepted
        return effects


def _is_plain(one: Batch, other: Batch) -> bool:
    return not (one.series or one.origin or one.retained or other.series or other.origin or other.retained)
