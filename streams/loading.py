"""The stored streams, as the engine takes them."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST
from streams.models import Stream
from streams.rule import StreamRule
from telemetry.models import LastValues

logger = logging.getLogger(__name__)


def load_streams() -> tuple[StreamRule, ...]:
    """Each that was changed comes with how far its rows had got. In a shared target, that cannot be told."""
    rules = active_rules()
    writers = Counter(rule.target for rule in rules)
    changes = {
        rule.target: rule.changed_at
        for rule in rules
        if rule.interval and rule.changed_at != EARLIEST and writers[rule.target] == 1
    }
    earlier: dict[str, dict[str, int]] = defaultdict(dict)
    last_rows = LastValues.objects.filter(topic__in=changes, time__lt=max(changes.values(), default=0))
    for topic, device, time in last_rows.values_list("topic", "device", "time"):
        if time < changes[topic]:
            earlier[topic][device] = time
    return tuple(replace(rule, earlier_rows=earlier[rule.target]) for rule in rules)


def active_rules() -> tuple[StreamRule, ...]:
    """One that no longer validates is left out, and shows why."""
    rules = []
    for stream in Stream.objects.filter(is_active=True):
        try:
            rules.append(stream.to_rule())
        except InputError as mistake:
            logger.warning('Stream "%s" is not running: %s', stream.name, mistake.message)
            Stream.objects.filter(pk=stream.pk).update(last_error=f"Not running: {mistake.message}")
    return tuple(rules)
