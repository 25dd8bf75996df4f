"""From what the outbox holds to the words of one message."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from data_collection.notifications.levels import LEVELS
from data_collection.notifications.pace import MOST_LISTED
from data_collection.notifications.rule import ENDED, FIRED, NotificationRule
from data_collection.notifications.template import fill, look_up
from telemetry.times import SECOND, format_duration

if TYPE_CHECKING:
    from data_collection.models import Event

FORMAT = 1
Payload = dict[str, Any]
Tally = Counter[tuple[str, str, str]]  # events by state, type and level


@dataclass(frozen=True, slots=True)
class Words:
    title: str
    body: str
    level: str  # the highest that fired; empty if all ended


def event_payload(rule: NotificationRule, event: "Event", state: str, link: str) -> Payload:
    """Templates and values stay apart until the service is known, since only the values are escaped."""
    facts = _facts(event, state, ZoneInfo(rule.timezone)) | {"link": link}
    return tally_payload(Counter([(state, facts["event_type"], facts["level"])])) | {
        "title": rule.title,
        "body": rule.body,
        "texts": look_up(rule.title, facts) | look_up(rule.body, facts),
    }


def tally_payload(tally: Tally) -> Payload:
    return {"format": FORMAT, "counts": [[*kind, count] for kind, count in tally.items()]}


def put_in_words(payloads: list[Payload], escape: Callable[[str], str]) -> Words:
    tally: Tally = Counter()
    for payload in payloads:
        for state, event_type, level, count in payload["counts"]:
            tally[state, event_type, level] += count
    level = max((level for state, _, level in tally if state == FIRED), key=LEVELS.index, default="")
    listed = [payload for payload in payloads if "texts" in payload][:MOST_LISTED]
    events = [
        (_filled(each, "title", escape).replace("\n", " "), _filled(each, "body", escape)) for each in listed
    ]
    if events and tally.total() == 1:
        title, body = events[0]
        return Words(title, body or title or _summary(tally, escape), level)
    paragraphs = [_summary(tally, escape), *(f"{title}\n{body}".strip() for title, body in events)]
    if events and (others := tally.total() - len(events)):
        paragraphs.append(f"And {others:,} more.")
    return Words(_headline(tally), "\n\n".join(paragraphs), level)


def _facts(event: "Event", state: str, zone: ZoneInfo) -> dict[str, Any]:
    def spelled(moment: datetime | None) -> str:
        return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}" if moment else ""

    end = event.end_datetime if state == ENDED else None
    seconds = max(0, round((end - event.start_datetime).total_seconds())) if end else 0
    return {
        "event": f"{event} (simulated)" if event.simulated else str(event),
        "state": "retracted" if end and event.retracted else state,
        "event_type": event.event_type.name,
        "level": event.event_type.level,
        "trigger": event.trigger_key,
        "trigger_name": event.trigger.name if event.trigger else event.trigger_key,
        "device": event.device,
        "time": spelled(end or event.fired_datetime),
        "start": spelled(event.start_datetime),
        "fired": spelled(event.fired_datetime),
        "end": spelled(end),
        "duration": format_duration(seconds * SECOND) if end else "",
        "values": event.values,
        "metadata": event.metadata,
        "id": event.id,
    }


def _filled(payload: Payload, part: str, escape: Callable[[str], str]) -> str:
    return fill(payload[part], payload["texts"], escape).replace("\r", "").strip()


def _headline(tally: Tally) -> str:
    totals = {state: sum(tally[kind] for kind in tally if kind[0] == state) for state in (FIRED, ENDED)}
    return "Events: " + ", ".join(f"{count:,} {state}" for state, count in totals.items() if count)


def _summary(tally: Tally, escape: Callable[[str], str]) -> str:
    """The gravest first, so that a flood of small events hides none and a short message keeps it."""
    kinds = sorted(tally, key=lambda kind: (kind[0] == ENDED, -LEVELS.index(kind[2]), kind[1]))
    return "\n".join(
        f"{escape(name)} ({level}): {tally[state, name, level]:,} {state}"
        for state, name, level in kinds[:MOST_LISTED]
    )
