"""Finds a device's messages around a moment. History is replayed by arrival, and people ask by the device's time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from cacher.engine import Rules
from data_collection.trigger_rule import DURATIONS, TriggerRule
from infrastructure.times import EARLIEST, HOUR, MINUTE, NEVER
from telemetry.devices import device_name
from telemetry.fields import ABSENT, read_field
from telemetry.history.reading import AsOf, device_field_of, read_records
from telemetry.messages import Batch, Message
from telemetry.models import LastValues
from telemetry.reading.reader import EVENTS_SETTINGS
from telemetry.topic_names import EVENTS_TOPIC, is_reserved, pulsar_name
from workbench.backtest.inputs import input_topics, topics_read, uses
from workbench.replay.budget import Budget

NEIGHBOURS = 40  # of the device's messages on either side of the moment
MAX_SEARCHED = 100_000  # of a topic's messages, for each search
LEAST_MARGIN = MINUTE
FURTHEST_NEIGHBOUR = 48 * HOUR


@dataclass(frozen=True, slots=True)
class Place:
    at: int
    arrival: int  # of the moment
    start: int  # of the stretch that is shown, on the same clock as `at`
    end: int
    first_arrival: int  # of the stretch's messages
    last_arrival: int


def place_of(at: int, rules: Rules, rule: TriggerRule, device: str | None, now: int, budget: Budget) -> Place:
    margin = max(LEAST_MARGIN, 2 * sum(getattr(rule, name) for name in DURATIONS))
    earliest, latest = max(EARLIEST, at - margin), min(NEVER - 1, at + margin)
    if rule.silence:
        return Place(
            at, min(at, now), earliest, max(at, min(latest, now)), min(earliest, now), min(latest, now)
        )
    before: list[tuple[int, int]] = []
    after: list[tuple[int, int]] = []
    names = topics_read(rules)
    for key in {ref.topic_key for ref in rule.variables.values() if not ref.is_attribute}:
        before += _times(_messages(names[key], device, budget, EARLIEST, at + 1, newest_first=True))
        after += [
            times for times in _times(_messages(names[key], device, budget, at + 1, NEVER)) if times[0] > at
        ]
    before, after = sorted(before)[-NEIGHBOURS:], sorted(after)[:NEIGHBOURS]

    arrival = min(at, now)
    if before:
        time, received = before[-1]
        arrival = max(received, min(received + at - time, now, *(received for _, received in after[:1])))
    elif after:
        arrival = after[0][1] if after[0][1] - after[0][0] > margin else arrival  # sent long after the fact
    near = [(time, received) for time, received in before + after if abs(time - at) < FURTHEST_NEIGHBOUR]
    times, arrivals = [time for time, _ in near], [received for _, received in near + before[-1:]]
    last_arrival = min(now, max([arrival + margin, *arrivals]))
    end = max([min(latest, at + now - arrival), *times])
    return Place(at, arrival, min([earliest, *times]), end, min([arrival - margin, *arrivals]), last_arrival)


def last_words(rules: Rules, device: str | None, before: int, by_time: int, budget: Budget) -> list[Batch]:
    """The last message to carry each field that the rules read, of those received before a replay begins."""
    found: list[Message] = []
    for key, topic in input_topics(rules).items():
        wanted = {use.source.field for use in uses(rules) if use.source.topic_key == key}
        for message in _messages(topic, device, budget, EARLIEST, by_time, True, before - 1):
            carried = {field for field in wanted if read_field(message.payload, field) is not ABSENT}
            found[:0] = [message] if carried else []
            if not (wanted := wanted - carried):
                break
    return [
        Batch(
            one.topic,
            [one.payload],
            one.received,
            *(([one.time], [one.series]) if one.series else (None, None)),
        )
        for one in sorted(found, key=lambda message: message.received)
    ]


def _times(messages: Iterator[Message]) -> list[tuple[int, int]]:
    """Each one's time as triggers take it, and its arrival."""
    return [(min(one.time, one.received), one.received) for one in islice(messages, NEIGHBOURS)]


def _messages(
    topic: str,
    device: str | None,
    budget: Budget,
    start: int,
    end: int,
    newest_first: bool = False,
    received_by: int = NEVER,
) -> Iterator[Message]:
    """The device's own and the shared ones, among the first that are searched."""
    is_events = pulsar_name(topic) == pulsar_name(EVENTS_TOPIC)
    field = EVENTS_SETTINGS.device_field if is_events else device_field_of(topic)
    newest = (
        LastValues.objects.filter(topic=topic, device=device or "").values_list("received", flat=True).first()
    )
    if newest and newest_first and not is_reserved(topic):
        # So that a device that has long been quiet is found in a busy fleet.
        end = min(end, newest + LEAST_MARGIN)
    searched = 0
    for records in read_records(topic, start, end, newest_first, as_of=AsOf(received_by)):
        for time, _, received, payload, series, _ in records:
            sender = device_name(read_field(payload, field)) if field else series and series.device
            if sender in (None, device):
                yield Message(topic, payload, received, time, sender, series)
        searched += len(records)
        if searched > MAX_SEARCHED or budget.is_spent:
            return
