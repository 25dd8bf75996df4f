"""The stored rules that one trigger depends on, and the history that they read."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cacher.engine import Rules
from data_collection.loading import load_event_types, load_triggers
from data_collection.trigger_rule import TriggerRule
from infrastructure.times import EARLIEST, NEVER, SECOND
from streams.loading import load_streams
from telemetry.history.models import Kind
from telemetry.history.recent import arrival_stretches
from telemetry.history.replay import replay
from telemetry.messages import Batch, OutageMark
from telemetry.models import Device, Schedule, Topic, Zone
from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from telemetry.values import number_in
from workbench.backtest.inputs import input_topics, topics_read
from workbench.replay.readings import comparisons

MAX_CHUNKS = 10_000


def rules_around(
    triggers: Iterable[TriggerRule], in_place_of: str, devices: Iterable[Device], with_streams: bool
) -> Rules:
    """All but `triggers` themselves, which are versions of one. Without streams, their stored rows serve."""
    own, streams = tuple(triggers), load_streams() if with_streams else ()
    rules = Rules(triggers=own)
    read: dict[str, str] = {}
    while read != (read := topics_read(rules)):
        rules = replace(rules, streams=tuple(one for one in streams if pulsar_name(one.target) in read))
        if pulsar_name(EVENTS_TOPIC) in read and rules.triggers == own:
            taken = {in_place_of, *(trigger.key for trigger in own)}
            others = (one for one in load_triggers() if one.creates_event and one.key not in taken)
            rules = replace(rules, triggers=(*own, *others))
    return replace(
        rules,
        triggers=rules.triggers[len(own) :],
        topics=tuple(topic.to_settings() for topic in Topic.objects.filter(pulsar_name__in=read)),
        event_types=load_event_types(),
        devices=tuple(device.to_settings() for device in devices),
        zones=tuple(zone.to_shape() for zone in Zone.objects.all()),
        schedules=tuple(schedule.to_times() for schedule in Schedule.objects.all()),
    )


def with_triggers(rules: Rules, *triggers: TriggerRule) -> Rules:
    return replace(rules, triggers=(*rules.triggers, *triggers))


def window_of(rule: TriggerRule) -> int:
    """The longest of its windows. For `since`, that is the most seconds that it is compared with."""
    lengths = [one.window for expression in rule.expressions for one in expression.inputs.values()]
    for expression in rule.expressions:
        for one in comparisons(expression, lambda node: getattr(node, "id", "").startswith("since(")):
            lengths.append(int(min(abs(number_in(one.other.evaluate({})) or 0) * SECOND, NEVER)))
    return max(lengths, default=0)


def memory_of(rule: TriggerRule) -> int:
    """How long before a moment a replay must begin, for its windows to be full and its waits to be running."""
    return window_of(rule) + (rule.within if rule.expect else 0)


def history_for(rules: Rules, start: int, end: int) -> Iterator[Batch | OutageMark]:
    return replay(topics_read(rules).values(), start, end, rows_of=input_topics(rules).values())


def reach_back(rules: Rules, end: int, messages: int) -> int:
    """The arrival time from which about so many messages came before `end`; EARLIEST if that is all."""
    sources = [(key, Kind.SENT) for key in topics_read(rules)]
    sources += [(key, Kind.DERIVED) for key in input_topics(rules)]
    newest_first = (arrival_stretches(key, kind, end) for key, kind in sources)
    start = end
    for place, (_, first_received, count) in enumerate(heapq.merge(*newest_first, reverse=True)):
        if messages <= 0 or place == MAX_CHUNKS:
            return start
        start, messages = first_received, messages - count
    return EARLIEST
