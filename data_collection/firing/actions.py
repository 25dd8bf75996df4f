"""What a firing does, and an event's rise and end."""

import re
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import tzinfo
from typing import Any

from data_collection.effects import (
    LEVELS,
    EndReason,
    EventEnded,
    EventOpened,
    LevelRaised,
    MetadataAdded,
    PostRequested,
    TriggerEffects,
    TriggerHealth,
    level_rank,
)
from data_collection.firing.last_values import Row, TopicState
from data_collection.firing.limits import MAX_IN_A_DAY, Quotas, SeenPoints
from data_collection.notifications.template import fill, look_up
from data_collection.requested_data import END, EVENT, FIRE, TEXT, TIME, Placeholder
from data_collection.trigger_rule import ONCE, TriggerRule
from infrastructure.errors import InputError
from infrastructure.times import DAY, SECOND, format_duration, read_time, to_iso
from telemetry.expressions import Unknown
from telemetry.fields import ABSENT, FieldRef
from telemetry.messages import Origin, Payload

MAX_CHAIN_DEPTH = 8
MAX_CHAINED = 1000  # from one event; a few triggers that watch each other would otherwise make millions
MAX_HELD = 20_000  # firings; a batch times its triggers could be more than memory holds
MAX_REASONS = 20
LATE_POSTS_WITHIN = DAY
OVERRIDES = ("event_type", "start_datetime", "provided_pk")
_EVENT_ID = re.compile(r"(?:.*/api/events/)?([0-9]{1,18})(?:\.0|/)?")
OVER_QUOTA = (
    f"Not fired: a trigger fires at most {MAX_IN_A_DAY:,} times a day. "
    "Give it `fire: once` or a cooldown, and it fires again at once."
)
CHAIN_TOO_LONG = (
    f"Not fired: a chain of events is at most {MAX_CHAIN_DEPTH} deep and {MAX_CHAINED:,} long. "
    "Does the trigger fire on its own events?"
)


@dataclass(slots=True)
class Cause:
    """The message for which a trigger is evaluated. A timer or a changed rule has no topic."""

    topic: TopicState | None = None
    payload: Payload = field(default_factory=dict)
    absent: int = 0  # the topic's fields that it lacks
    time: int = 0
    origin: Origin | None = None
    depth: int = 0  # of the event that this message tells of
    is_point: bool = False
    retained: bool = False
    late_row: Row | None = None  # its own values, if it is late
    now: int = 0  # its arrival, for a sample
    late_end: int | None = None  # in place of a message: an episode in late readings, which ended then

    def carries(self, topic: TopicState, place: int) -> bool:
        return topic is self.topic and not self.absent >> place & 1


class Actions:
    def __init__(self, base_url: str, next_event_id: int) -> None:
        self.base_url = base_url
        self.next_event_id = next_event_id
        self.event_types: dict[str, str] = {}  # their levels, by name
        self.effects = TriggerEffects()
        self.unevaluated = defaultdict[tuple[str, str], int](int)  # unknown results, by key and reason
        self.publishes = False  # whether any rule reads /tidegate/events
        self.unpublished: deque[EventOpened] = deque()
        self.chained = 0
        self.quotas = Quotas()
        self.points = SeenPoints()

    @property
    def is_full(self) -> bool:
        effects = self.effects
        return len(effects.opened) + len(effects.posts) + len(effects.metadata) >= MAX_HELD

    def take_effects(self) -> TriggerEffects:
        for (key, reason), count in self.unevaluated.items():
            self.count_unknown(key, Unknown(reason), count)
        self.unevaluated.clear()
        effects, self.effects = self.effects, TriggerEffects()
        return effects

    def health(self, key: str) -> TriggerHealth:
        health = self.effects.health
        return health.get(key) or health.setdefault(key, TriggerHealth())

    def count_unknown(self, key: str, unknown: Unknown, count: int = 1) -> None:
        reasons = self.health(key).unknown
        has_room = unknown.reason in reasons or len(reasons) < MAX_REASONS
        reasons[unknown.reason if has_room else "other"] += count
        if unknown.is_error:
            self._count_error(key, unknown.reason)

    def fire(
        self,
        rule: TriggerRule,
        device: str | None,
        start: int,
        fired: int,
        now: int,
        cause: Cause,
        value_of: Callable[[FieldRef], Any],
        origin: Origin | None,
        zone: tzinfo,
        named: dict[str, Any],
        level: str = "",
    ) -> EventOpened | None:
        """None if a limit stops it. An event that is not recorded has the id 0."""
        self.chained += bool(cause.depth)
        is_too_long = cause.depth and (cause.depth >= MAX_CHAIN_DEPTH or self.chained > MAX_CHAINED)
        if is_too_long or not self.quotas.take(rule, now):
            self._count_error(rule.key, CHAIN_TOO_LONG if is_too_long else OVER_QUOTA)
            return None
        self.health(rule.key).fired += 1
        if "start_datetime" in cause.payload:
            given = read_time(cause.payload["start_datetime"], zone)
            start = start if given is None or given > fired else given
        is_retyped = "event_type" in cause.payload and rule.creates_event
        kind = self._event_type(rule, cause) if is_retyped else rule.event_type
        what = 0, rule.key, rule.version, kind, device, start, fired, now, rule.fire == ONCE
        values = named | values_of(rule, value_of)
        event = EventOpened(*what, {}, values, origin, cause.depth + 1, cause.late_end is not None)
        if level and level_rank(level) > level_rank(self.level_of(rule, kind)):
            event.level = level
        if rule.creates_event:
            event.id = self.new_event_id()
            self.effects.opened.append(event)
            if self.publishes:
                self.unpublished.append(event)
        if rule.requested_data:
            self.request_data(rule, event, None, now, cause, value_of)
        return event

    def new_event_id(self) -> int:
        self.next_event_id += 1
        return self.next_event_id - 1

    def level_of(self, rule: TriggerRule, event_type: str, level: str = "") -> str:
        """An event has at least the level of its trigger's type."""
        of_types = (self.event_types.get(name, LEVELS[0]) for name in (event_type, rule.event_type))
        return max(level, *of_types, key=level_rank)

    def rise(self, rule: TriggerRule, rise: LevelRaised) -> None:
        rise.before = self.level_of(rule, rule.event_type, rise.before)
        if level_rank(rise.level) > level_rank(rise.before):
            self.effects.raised.append(rise)

    def end(self, event_id: int | None, end: int, reason: EndReason, now: int) -> None:
        if event_id is not None:
            self.effects.ended.append(EventEnded(event_id, end, reason, now))

    def request_data(
        self,
        rule: TriggerRule,
        event: EventOpened,
        ended: EventEnded | None,
        now: int,
        cause: Cause,
        value_of: Callable[[FieldRef], Any],
    ) -> None:
        """That for the firing or, with `ended`, that for the end."""
        device, own = event.device, event.id or None
        meant = own or _event_id(cause.payload.get("provided_pk"))

        def filled(ref: FieldRef | Placeholder) -> Any:
            if isinstance(ref, FieldRef):
                return value_of(ref)
            if ref.name == TEXT:
                return fill(ref.text, look_up(ref.text, self._facts(rule, event, ended)))
            if ref.name == EVENT:
                return ABSENT if meant is None else f"{self.base_url}/api/events/{meant}/"
            return to_iso(now) if ref.name == TIME else device

        for data in rule.requested_data:
            if data.when != (END if ended else FIRE):
                continue
            payload, url = data.fill(filled), data.destination_url
            if url != EVENT:
                if cause.late_end is not None and now - cause.late_end > LATE_POSTS_WITHIN:
                    continue
                try:
                    texts = data.url_texts(self._facts(rule, event, ended)) if data.in_url else {}
                except InputError as mistake:
                    self._count_error(rule.key, f'"{data.name}" was not sent: {mistake.message}')
                    continue
                what = rule.key, data.name, url, payload, device, ended.end if ended else event.fired, own
                self.effects.posts.append(
                    PostRequested(*what, event.origin, data.method, texts, rule.acts_on_end)
                )
            elif own and not ended:
                event.metadata |= payload
            elif meant is None:
                self._count_error(
                    rule.key, f"It makes no event, and the message has no provided_pk for {EVENT}."
                )
            else:
                self.effects.metadata.append(MetadataAdded(meant, rule.key, device, payload))

    def _facts(self, rule: TriggerRule, event: EventOpened, ended: EventEnded | None) -> dict[str, Any]:
        """For placeholders. A machine reads these, so times are ISO 8601."""
        facts: dict[str, Any] = {
            "event": f"{event.event_type} on {event.device}" if event.device else event.event_type,
            "state": "fired",
            "event_type": event.event_type,
            "level": self.level_of(rule, event.event_type, event.level),
            "trigger": rule.key,
            "trigger_name": rule.name or rule.key,
            "device": event.device or "",
            "time": to_iso(ended.end if ended else event.fired),
            "start": to_iso(event.start),
            "fired": to_iso(event.fired),
            "values": event.values,
            "metadata": event.metadata,
        }
        if event.id:
            facts |= {"id": event.id, "link": f"{self.base_url}/admin/events/{event.id}/"}
        if ended:
            duration = format_duration(max(0, round((ended.end - event.start) / SECOND)) * SECOND)
            state = "retracted" if ended.retracted else "ended"
            facts |= {"state": state, "end": facts["time"], "duration": duration}
        return facts

    def _event_type(self, rule: TriggerRule, cause: Cause) -> str:
        chosen = cause.payload.get("event_type")
        if isinstance(chosen, str) and chosen in self.event_types:
            return chosen
        if chosen is not None:
            self.health(rule.key).unknown_event_types += 1
        return rule.event_type

    def _count_error(self, key: str, error: str) -> None:
        health = self.health(key)
        health.errors += 1
        health.last_error = error


def values_of(rule: TriggerRule, value_of: Callable[[FieldRef], Any]) -> dict[str, Any]:
    return {name: value for name, ref in rule.variables.items() if (value := value_of(ref)) is not ABSENT}


def kept_of(event: EventOpened) -> dict[str, Any]:
    """For `TriggerState.event`."""
    origin = event.origin and asdict(event.origin)
    names = "event_type", "start", "metadata", "values"
    return {name: getattr(event, name) for name in names} | {"origin": origin}


def _event_id(provided: object) -> int | None:
    """Given as a number, as its digits, or as the event's URL."""
    found = _EVENT_ID.fullmatch(str(provided).strip())
    return int(found[1]) if found else None
