"""From what the outbox holds to the words of one message."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from heapq import nlargest
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from data_collection.effects import LEVELS
from data_collection.notifications.pace import MAX_LISTED
from data_collection.notifications.routing import ENDED, FIRED, RAISED, REPEATED, Alarm, gravity
from data_collection.notifications.rule import NotificationRule
from data_collection.notifications.template import MAX_VALUE_LENGTH, fill, look_up, names_in
from infrastructure.times import MICROSECOND, SECOND, format_duration, from_datetime, parse_time, to_datetime

if TYPE_CHECKING:
    from data_collection.models import Event

FORMAT = 2
MAX_NAMED = 20  # devices, in a group's message
_LATE = "found in late readings"
Payload = dict[str, Any]
Tally = Counter[tuple[str, str, str]]  # events by state, type and level


@dataclass(frozen=True, slots=True)
class Words:
    title: str
    body: str
    level: str  # the highest that is open; empty if all ended


@dataclass(frozen=True, slots=True)
class Alert:
    """One event, for a paging service."""

    key: str
    has_ended: bool
    level: str
    title: str
    body: str
    trigger: str = ""
    device: str = ""
    fired: str = ""  # ISO 8601
    link: str = ""
    event_type: str = ""
    has_risen: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)  # of its device


def event_payload(rule: NotificationRule, event: "Event", state: str, link: str) -> Payload:
    """Templates and values stay apart until the service is known, since only the values are escaped."""
    facts = _facts(event, state, ZoneInfo(rule.timezone)) | {"link": link}
    title, body = rule.title, rule.body
    texts = look_up(title, facts) | look_up(body, facts)
    if state in (ENDED, REPEATED):
        title, body = _date_values(title, texts), _date_values(body, texts)
    if event.late and "event" not in names_in(f"{title}\n{body}", texts):
        body = f"{_LATE.capitalize()}.\n{body}"
    alert = {
        # With the time, since another Tidegate, or this one after a restore, may use the same id.
        "key": f"tidegate-{event.id}-{from_datetime(event.received_datetime) // MICROSECOND}",
        "trigger": event.trigger_key,
        "device": event.device,
        "fired": event.fired_datetime.isoformat(),
        "link": link,
        "event_type": facts["event_type"],
        "has_risen": state == RAISED,
    }
    tally = Counter([(state, facts["event_type"], facts["level"])])
    return tally_payload(tally) | {"title": title, "body": body, "texts": texts, "alert": alert}


def tally_payload(tally: Tally) -> Payload:
    return {"format": FORMAT, "counts": [[*kind, count] for kind, count in tally.items()]}


def group_payload(group: str, notices: list[tuple[str, Alarm]]) -> Payload:
    """What the first delivery of a group's message adds."""
    devices = list({alarm.device: None for _, alarm in notices if alarm.device})
    named = [device[:MAX_VALUE_LENGTH] for device in devices[:MAX_NAMED]]
    return {"group": {"name": group, "devices": len(devices), "named": named}}


def headline(group: str, notices: list[tuple[str, Alarm]]) -> str:
    """A message in one line, whatever its templates are."""
    if len(notices) > 1:
        tally = Counter((state, alarm.event_type, alarm.level) for state, alarm in notices)
        return _headline(tally, [group_payload(group, notices)["group"]] if group else [], str)
    state, alarm = notices[0]
    event = f"{alarm.event_type} on {alarm.device}" if alarm.device else alarm.event_type
    return ": ".join(filter(None, (group, event, _state_words(state, alarm.level))))


def alert_of(payload: Payload, spare_key: str, escape: Callable[[str], str]) -> Alert:
    """`spare_key` is for a payload that names no one event, as when it was queued for another service."""
    words = put_in_words([payload], escape)
    title = words.title or words.body.partition("\n")[0]
    about = payload.get("alert", {"key": f"tidegate-{spare_key}"})
    return Alert(
        has_ended=not words.level, level=words.level or LEVELS[0], title=title, body=words.body, **about
    )


def put_in_words(payloads: list[Payload], escape: Callable[[str], str]) -> Words:
    tally: Tally = Counter()
    for payload in payloads:
        for state, event_type, level, count in payload["counts"]:
            tally[state, event_type, level] += count
    level = max((level for state, _, level in tally if state != ENDED), key=LEVELS.index, default="")
    ranks = {
        place: gravity(state, level)
        for place, payload in enumerate(payloads)
        if "texts" in payload
        for state, _, level, _ in payload["counts"]
    }
    listed = [payloads[place] for place in sorted(nlargest(MAX_LISTED, ranks, key=ranks.__getitem__))]
    events = [
        (_filled(each, "title", escape).replace("\n", " "), _filled(each, "body", escape)) for each in listed
    ]
    groups = [payload["group"] for payload in payloads if "group" in payload]
    if events and tally.total() == 1:
        title, body = events[0]
        named = ": ".join(filter(None, (escape(groups[0]["name"]) if groups else "", title)))
        return Words(named, body or title or _summary(tally, escape), level)
    paragraphs = [_summary(tally, escape), *(f"{title}\n{body}".strip() for title, body in events)]
    if others := tally.total() - len(events):
        paragraphs[1:1] = [_devices(groups, escape)] if groups and groups[0]["named"] else []
        paragraphs += [f"And {others:,} more."] if events else []
    return Words(_headline(tally, groups, escape), "\n\n".join(paragraphs), level)


def _facts(event: "Event", state: str, zone: ZoneInfo) -> dict[str, Any]:
    def spelled(moment: datetime | None) -> str:
        return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}" if moment else ""

    end = event.end_datetime if state == ENDED else None
    time, values = end or event.fired_datetime, event.values
    if event.rises and state in (FIRED, RAISED):  # for some, the rise is the first that they hear of it
        time, values = to_datetime(parse_time(event.rises[-1]["time"])), event.rises[-1]["values"]
    seconds = max(0, round((end - event.start_datetime).total_seconds())) if end else 0
    return {
        "event": f"{event}{' (simulated)' * event.simulated}{f' ({_LATE})' * event.late}",
        "state": "retracted" if end and event.retracted else _state_words(state, event.level),
        "event_type": event.event_type.name,
        "level": event.level,
        "trigger": event.trigger_key,
        "trigger_name": event.trigger.name if event.trigger else event.trigger_key,
        "device": event.device,
        "time": spelled(time),
        "start": spelled(event.start_datetime),
        "fired": spelled(event.fired_datetime),
        "end": spelled(end),
        "duration": format_duration(seconds * SECOND) if end else "",
        "values": values,
        "metadata": event.metadata,
        "id": event.id,
    }


def _date_values(template: str, texts: dict[str, str]) -> str:
    """In a repeat or an end, values would be read as those of its own time."""
    lines = template.split("\n")
    for place, line in enumerate(lines):
        names = names_in(line, texts)
        if names & {"values", "metadata"} and ("time" in names or not names & {"fired", "start"}):
            lines[place] = f"{line.rstrip()} (values from when it fired)"
    return "\n".join(lines)


def _filled(payload: Payload, part: str, escape: Callable[[str], str]) -> str:
    return fill(payload[part], payload["texts"], escape).replace("\r", "").strip()


def _state_words(state: str, level: str) -> str:
    return f"raised to {level}" if state == RAISED else state


def _headline(tally: Tally, groups: list[Payload], escape: Callable[[str], str]) -> str:
    name = escape(groups[0]["name"]) if groups else "Events"
    if len(groups) == 1 and len(tally) == 1 and groups[0]["devices"] == tally.total():
        ((state, event_type, level),) = tally
        line = f"{name}: {tally.total():,} devices {escape(' '.join(event_type.split()))}"
        return line if state == FIRED else f"{line}: {_state_words(state, level)}"
    states = (FIRED, RAISED, REPEATED, ENDED)
    totals = {state: sum(tally[kind] for kind in tally if kind[0] == state) for state in states}
    return f"{name}: " + ", ".join(f"{count:,} {state}" for state, count in totals.items() if count)


def _devices(groups: list[Payload], escape: Callable[[str], str]) -> str:
    named = groups[0]["named"]
    has_more = len(groups) > 1 or groups[0]["devices"] > len(named)
    return f"Devices: {', '.join(map(escape, named))}{', ...' * has_more}"


def _summary(tally: Tally, escape: Callable[[str], str]) -> str:
    """The gravest first, so that a flood of small events hides none and a short message keeps it."""
    kinds = sorted(tally, key=lambda kind: (kind[0] == ENDED, -LEVELS.index(kind[2]), kind[1]))
    return "\n".join(
        f"{escape(name)} ({level}): {tally[state, name, level]:,} {state}"
        for state, name, level in kinds[:MAX_LISTED]
    )
