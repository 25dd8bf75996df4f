"""What a firing does."""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

from data_collection.effects import (
    EventEnded,
    EventOpened,
    MetadataAdded,
    PostRequested,
    TriggerEffects,
    TriggerHealth,
)
from data_collection.firing.episodes import Episode
from data_collection.firing.quota import MOST_IN_A_DAY, Quotas
from data_collection.firing.watch import Cause, Watch
from data_collection.requested_data import EVENT, TIME, Placeholder
from data_collection.trigger_rule import ONCE
from telemetry.expressions import Unknown
from telemetry.fields import ABSENT, FieldRef
from telemetry.messages import Origin
from telemetry.times import read_time, to_iso

DEEPEST_CHAIN = 8
MOST_CHAINED = 1000  # from one event; a few triggers that watch each other would otherwise make millions
MOST_HELD = 20_000  # firings; a batch times its triggers could be more than memory holds
MOST_REASONS = 20
OVERRIDES = ("event_type", "start_datetime", "provided_pk")
_EVENT_ID = re.compile(r"(?:.*/api/events/)?([0-9]{1,18})(?:\.0|/)?")
OVER_QUOTA = (
    f"Not fired: a trigger fires at most {MOST_IN_A_DAY:,} times a day. "
    "Give it `fire: once` or a cooldown, and it fires again at once."
)


class Actions:
    def __init__(self, base_url: str, next_event_id: int) -> None:
        self.base_url = base_url
        self.next_event_id = next_event_id
        self.event_types: frozenset[str] = frozenset()
        self.effects = TriggerEffects()
        self.unpublished: deque[EventOpened] = deque()
        self.chained = 0
        self.quotas = Quotas()
        self.on_full: Callable[[], None] | None = None  # takes the effects so far

    def health(self, key: str) -> TriggerHealth:
        health = self.effects.health
        return health.get(key) or health.setdefault(key, TriggerHealth())

    def count_unknown(self, key: str, unknown: Unknown) -> None:
        reasons = self.health(key).unknown
        reasons[unknown.reason if unknown.reason in reasons or len(reasons) < MOST_REASONS else "other"] += 1
        if unknown.is_error:
            self.count_error(key, unknown.reason)

    def count_error(self, key: str, error: str) -> None:
        health = self.health(key)
        health.errors += 1
        health.last_error = error

    def fire(
        self, watch: Watch, device: str | None, start: int, fired: int, now: int, cause: Cause
    ) -> int | None:
        """Returns the id of the event, if one is made."""
        rule, held = watch.rule, self.effects
        if len(held.opened) + len(held.posts) + len(held.metadata) >= MOST_HELD and self.on_full:
            self.on_full()
        if cause.depth:
            self.chained += 1
            if cause.depth >= DEEPEST_CHAIN or self.chained > MOST_CHAINED:
                self.count_error(
                    rule.key,
                    f"Not fired: a chain of events is at most {DEEPEST_CHAIN} deep and {MOST_CHAINED:,} long. "
                    "Does the trigger fire on its own events?",
                )
                return None
        if not self.quotas.take(rule, now):
            self.count_error(rule.key, OVER_QUOTA)
            return None
        self.health(rule.key).fired += 1
        origin = watch.origin(device, cause)
        event = None
        if rule.creates_event:
            values = {}
            for name, ref in rule.variables.items():
                if (value := _value(watch, ref, device, cause)) is not ABSENT:
                    values[name] = value
            event_type, start = self._event_type(watch, cause), _start(watch, start, cause)
            event = EventOpened(
                self.next_event_id,
                rule.key,
                rule.version,
                event_type,
                device,
                start,
                fired,
                now,
                rule.fire == ONCE,
                {},
                values,
                origin,
                cause.depth + 1,
            )
            self.next_event_id += 1
            self.effects.opened.append(event)
            self.unpublished.append(event)
        if rule.requested_data:
            self._request_data(watch, device, fired, now, cause, event, origin)
        return event.id if event else None

    def _request_data(
        self,
        watch: Watch,
        device: str | None,
        fired: int,
        now: int,
        cause: Cause,
        event: EventOpened | None,
        origin: Origin | None,
    ) -> None:
        rule = watch.rule
        meant = event.id if event else _event_id(cause.payload.get("provided_pk"))

        def value_of(ref: FieldRef | Placeholder) -> Any:
            if isinstance(ref, FieldRef):
                return _value(watch, ref, device, cause)
            if ref.name == EVENT:
                return ABSENT if meant is None else f"{self.base_url}/api/events/{meant}/"
            return to_iso(now) if ref.name == TIME else device

        for data in rule.requested_data:
            payload = data.fill(value_of)
            if data.destination_url != EVENT:
                post = PostRequested(
                    rule.key,
                    data.name,
                    data.destination_url,
                    payload,
                    device,
                    fired,
                    event.id if event else None,
                    origin,
                )
                self.effects.posts.append(post)
            elif event:
                event.metadata |= payload
            elif meant is None:
                self.count_error(
                    rule.key, f"It makes no event, and the message has no provided_pk for {EVENT}."
                )
            else:
                self.effects.metadata.append(MetadataAdded(meant, rule.key, device, payload))

    def end(self, episode: Episode, end: int, retracted: bool = False) -> None:
        if episode.event_id is not None:
            self.effects.ended.append(EventEnded(episode.event_id, max(end, episode.event_fired), retracted))

    def _event_type(self, watch: Watch, cause: Cause) -> str:
        chosen = cause.payload.get("event_type")
        if isinstance(chosen, str) and chosen in self.event_types:
            return chosen
        if chosen is not None:
            self.health(watch.key).unknown_event_types += 1
        return watch.rule.event_type


def _value(watch: Watch, ref: FieldRef, device: str | None, cause: Cause) -> Any:
    if ref.field in cause.carried and watch.surroundings.topics.get(ref.topic_key) is cause.topic:
        return cause.carried[ref.field]
    return watch.surroundings.last_value(ref, device)


def _start(watch: Watch, start: int, cause: Cause) -> int:
    if "start_datetime" not in cause.payload:
        return start
    given = read_time(cause.payload["start_datetime"], (cause.topic or watch.sources[0].topic).settings.zone)
    return start if given is None else given


def _event_id(provided: object) -> int | None:
    """Given as a number, as its digits, or as the event's URL."""
    found = _EVENT_ID.fullmatch(str(provided).strip())
    return int(found[1]) if found else None
