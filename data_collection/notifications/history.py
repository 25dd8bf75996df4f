"""What became of notifications: who was told of an event and when, and whether a service is taking messages."""

from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q

from data_collection.models import Event
from data_collection.notifications import routing
from data_collection.notifications.deliveries import lane_of
from data_collection.notifications.events import read_alarms
from data_collection.notifications.models import EventProgress, Notification
from data_collection.notifications.routing import Alarm, Progress, Route, Routing
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.times import to_datetime
from telemetry.models.devices import attributes_of

_NEWS = {
    routing.FIRED: "that it fired",
    routing.RAISED: "that it rose to {level}",
    routing.REPEATED: "that it is still open",
    routing.ENDED: "that it ended",
    routing.RESOLVED: "to resolve its alert",
}
_WAITS = {
    routing.AFTER: "Will be told, if it is still open and unacknowledged",
    routing.REPEAT: "Will be told again, if it is still open and unacknowledged",
    routing.GATHERING: "Will be told, with the rest of its group",
    routing.ENDING: "Will be told that it ended, with the rest of its group",
    routing.RECOVERING: "Will be told, unless it has recovered",
}


@dataclass(frozen=True, slots=True)
class Line:
    at: datetime | None
    words: str
    tone: str = ""
    delivery: int | None = None


@dataclass(slots=True)
class Told:
    name: str
    lines: list[Line] = field(default_factory=list)


def who_was_told(event: Event) -> list[Told]:
    """Every notification, those that the event concerned first."""
    rows = EventProgress.objects.filter(event_id=event.pk).values_list("notification_id", *Progress._fields)
    progress = {row[0]: Progress._make(row[1:]) for row in rows}
    notifications = {row.pk: row for row in Notification.objects.prefetch_related("event_types")}
    alarm = next(iter(read_alarms(Event.objects.filter(pk=event.pk))), None)
    told = [
        Told(
            notifications[pk].name if pk in notifications else "A deleted notification",
            _lines(event, pk, one),
        )
        for pk, one in progress.items()
    ]
    rules = Routing((), attributes=attributes_of([event.device]))
    return sorted(told, key=lambda one: one.name) + [
        Told(row.name, [Line(None, _why_not(event, alarm, rules, row.to_route(), row.is_active))])
        for pk, row in notifications.items()
        if pk not in progress
    ]


def _lines(event: Event, notification_id: int, progress: Progress) -> list[Line]:
    entries = [(to_datetime(at), what, why) for at, what, why in progress.entries()]
    deliveries = _deliveries(
        event, notification_id, progress.group, [at for at, what, _ in entries if what in _NEWS]
    )
    lines = [
        _sent(at, _NEWS[what].format(level=why), deliveries.get(at))
        if what in _NEWS
        else Line(at, f"{what.capitalize()}: {why}", "warn" if what == routing.HELD_BACK else "")
        for at, what, why in entries
    ]
    needs_no_answer = progress.waits in (routing.AFTER, routing.REPEAT)
    if needs_no_answer and event.acknowledged_at:
        lines.append(Line(None, f"Will not be told{' again' * bool(progress.told)}: it is acknowledged"))
    elif progress.due and progress.waits in _WAITS:
        is_alone = progress.waits == routing.GATHERING and not progress.group
        words = "Will be told, unless its cause is open" if is_alone else _WAITS[progress.waits]
        lines.append(Line(to_datetime(progress.due), words, "info"))
    return lines


def _deliveries(
    event: Event, notification_id: int, group: str, times: list[datetime]
) -> dict[datetime, Delivery]:
    """By when each was made: the event's own, or else the one that counted it with others."""
    rows = Delivery.with_problems().filter(lane=lane_of(notification_id), created__in=times).defer("body")
    found = {row.created: row for row in rows.filter(event_id=event.pk)}
    if missing := set(times) - found.keys():
        in_group = Q(options__group=group) if group else Q()
        counting = rows.filter(in_group, state__in=Delivery.State.values, event_id=None, created__in=missing)
        found |= {row.created: row for row in counting}
    return found


def _sent(at: datetime, news: str, delivery: Delivery | None) -> Line:
    """A delivery that is gone was delivered long ago, or someone deleted it."""
    if not delivery:
        return Line(at, f"Message queued {news}; its delivery is no longer on record")
    if delivery.state == Delivery.State.DELIVERED:
        return Line(delivery.finished, f"Told {news}", "good", delivery.pk)
    problem = getattr(delivery, "problem", "")
    if delivery.state == Delivery.State.FAILED:
        return Line(at, f"Could not be told {news}. {problem}", "bad", delivery.pk)
    return Line(delivery.due, f"Waiting to be told {news}. {problem}".strip(" ."), "warn", delivery.pk)


def _why_not(event: Event, alarm: Alarm | None, rules: Routing, route: Route, is_active: bool) -> str:
    """With no record, only today's settings can say."""
    if not event.trigger_key:
        return "Not told: the event was entered by hand"
    if not alarm:
        return "Not told: the event is simulated"
    if why := "it is switched off" if not is_active else rules.why_not_for(route, alarm):
        return f"Nothing sent; as it is set now, {why}"
    if not route.rule.on_fire and alarm.is_open:
        return "Nothing sent; it is told only of ends"
    if event.late:
        return "Nothing on record; late readings notify only within a day"
    return "Nothing on record; it may have been added or changed since"


@dataclass(frozen=True, slots=True)
class Health:
    problem: str  # empty if its last message got through
    waiting: int
    failed: int
    last_sent: datetime | None


def health_of(notification_id: int) -> Health:
    lane = lane_of(notification_id)
    pending, delivered, failed = (Delivery.objects.filter(lane=lane, state=state) for state in Delivery.State)
    problem = Lane.objects.filter(id=lane).values_list("last_error", flat=True).first()
    # One recipient may be failing while the others get newer messages.
    problem = problem or pending.filter(setbacks__gt=0).values_list("last_error", flat=True).last()
    last_sent = delivered.filter(setbacks=0).order_by("id").values_list("finished", flat=True).last()
    return Health(problem or "", pending.count(), failed.count(), last_sent)
