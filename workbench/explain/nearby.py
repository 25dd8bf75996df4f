"""Finds a device's messages around a moment. History is replayed by arrival, and people ask by the device's time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from cacher.engine import Rules
from data_collection.trigger_rule import DURATIONS, TriggerRule
from infrastructure.times import EARLIEST, HOUR, MINUTE, NEVER
from telemetry.devices import device_name
from telemetry.fields import ABSENT, read_field
from telemetry.history.reading import device_field_of, read_records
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


@dataclass(frozen=True, slots=True)
class Senders:
    """Some devices, or with no `names` all. A message that names no device is for each of them."""

    names: frozenset[str] | None = None

    @classmethod
    def only(cls, device: str | None) -> "Senders":
        return cls(frozenset([device or ""]))

    def __contains__(self, sender: str | None) -> bool:
        return sender is None or self.names is None or sender in self.names

    @property
    def lone(self) -> str | None:
        return next(iter(self.names)) if self.names and len(self.names) == 1 else None


def place_of(at: int, rules: Rules, rule: TriggerRule, senders: Senders, now: int, budget: Budget) -> Place:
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
        before += _times(_messages(names[key], senders, budget, EARLIEST, at + 1, newest_first=True))
        after += [
            times for times in _times(_messages(names[key], senders, budget, at + 1, NEVER)) if times[0] > at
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


def first_arrival(rules: Rules, senders: Senders, since: int, budget: Budget) -> int:
    """Of their messages from a time on, which may have been sent long after it."""
    firsts = (
        next(_messages(topic, senders, budget, since, NEVER), None) for topic in topics_read(rules).values()
    )
    return min((one.received for one in firsts if one), default=since)


def last_words(rules: Rules, senders: Senders, before: int, by_time: int, budget: Budget) -> list[Batch]:
    """Each sender's last message to carry each field that the rules read, of those received before a replay begins."""
    found: list[Message] = []
    for key, topic in input_topics(rules).items():
        fields = {use.source.field for use in uses(rules) if use.source.topic_key == key}
        search = partial(_last_words_on, topic, fields, before, by_time, budget)
        if senders.lone is not None:
            found += search(senders, 1)
            continue
        heard = {
            name: last
            for name, last in LastValues.objects.filter(topic=topic).values_list("device", "received")
            if (name or None) in senders
        }
        found += (recent := search(senders, len(heard)))
        # The search of a busy fleet does not get back to a device that has long been quiet.
        for name in sorted(heard.keys() - {one.device or "" for one in recent}):
            found += search(Senders.only(name), 1) if heard[name] < before and not budget.is_spent else []
    found.reverse()  # so that those of one arrival stay in order of time
    return [
        Batch(
            one.topic,
            [one.payload],
            one.received,
            *(([one.time], [one.series]) if one.series else (None, None)),
        )
        for one in sorted(found, key=lambda message: message.received)
    ]


def _last_words_on(
    topic: str, fields: set[str], before: int, by_time: int, budget: Budget, senders: Senders, count: int
) -> list[Message]:
    """Newest first. It stops once `count` senders have given all the fields."""
    found, lacking = [], dict[str | None, set[str]]()
    for message in _messages(topic, senders, budget, EARLIEST, by_time, True, before - 1):
        wanted = lacking.setdefault(message.device, set(fields))
        if carried := {field for field in wanted if read_field(message.payload, field) is not ABSENT}:
            found.append(message)
            wanted -= carried
            if not (count := count - (not wanted)):
                break
    return found


def _times(messages: Iterator[Message]) -> list[tuple[int, int]]:
    """Each one's time as triggers take it, and its arrival."""
    return [(min(one.time, one.received), one.received) for one in islice(messages, NEIGHBOURS)]


def _messages(
    topic: str,
    senders: Senders,
    budget: Budget,
    start: int,
    end: int,
    newest_first: bool = False,
    received_by: int = NEVER,
) -> Iterator[Message]:
    """Theirs and the shared ones, among the first that are searched."""
    is_events = pulsar_name(topic) == pulsar_name(EVENTS_TOPIC)
    field = EVENTS_SETTINGS.device_field if is_events else device_field_of(topic)
    own = LastValues.objects.filter(topic=topic, device=senders.lone or "")
    newest = senders.lone is not None and own.values_list("received", flat=True).first()
    if newest and newest_first and not is_reserved(topic):
        # So that a device that has long been quiet is found in a busy fleet.
        end = min(end, newest + LEAST_MARGIN)
    searched = 0
    devices = None if senders.names is None or is_events else {*senders.names, None}
    for records in read_records(topic, start, end, newest_first, devices, received_by):
        for time, _, received, payload, series, _ in records:
            sender = device_name(read_field(payload, field)) if field else series.device if series else None
            if sender in senders:
                yield Message(topic, payload, received, time, sender, series)
        searched += len(records)
        if searched > MAX_SEARCHED or budget.is_spent:
            return
