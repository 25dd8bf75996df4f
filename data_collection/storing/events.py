"""Writing events in bulk. Model instances would cost several times what the database does."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

from django.apps import apps
from django.db import connection
from django.db.models import F, QuerySet, Value
from django.db.models.functions import Greatest
from django.utils import timezone

from data_collection.effects import (
    EndReason,
    EventEnded,
    EventOpened,
    LevelRaised,
    MetadataAdded,
    TriggerHealth,
)
from data_collection.models import Event, EventType, Trigger
from data_collection.models.event_types import Level
from data_collection.models.events import still_open
from infrastructure.bulk import any_of, insert_rows
from infrastructure.storable import storable_json, storable_text
from infrastructure.times import MICROSECOND, SECOND, from_datetime, to_datetime, to_iso
from telemetry.devices import MAX_DEVICE_LENGTH

# In characters. As jsonb it can be several times larger, and PostgreSQL stops at 256 MB.
MAX_JSON_SIZE = 8_000_000

_TABLE = Event._meta.db_table
_COLUMNS = (
    *("id", "event_type_id", "trigger_id", "trigger_key", "rule_version", "device"),
    *("start_datetime", "fired_datetime", "received_datetime", "is_open", "metadata", "values"),
    *("simulated", "origin_generator", "origin_version", "origin_run", "origin_deliver"),
    *("late", "retracted", "acknowledged_by", "note", "min_level"),
)
# One that was ended by hand keeps that end.
_END = f"""UPDATE {_TABLE} SET end_datetime = %s, retracted = %s, end_reason = %s, is_open = FALSE
    WHERE id = %s AND end_datetime IS NULL"""
_RISE = f"UPDATE {_TABLE} SET min_level = %s, rises = %s, acknowledged_by = '', acknowledged_at = NULL WHERE id = %s"
_SET_METADATA = f"UPDATE {_TABLE} SET metadata = %s WHERE id = %s"
_IDS_IN_A_QUERY = 10_000


def insert_events(events: Sequence[EventOpened]) -> None:
    if not events:
        return
    types = _type_ids({event.event_type for event in events})
    triggers = _ids(Trigger, "key", {event.trigger for event in events})
    insert_rows(Event, _COLUMNS, list(_rows(events, types, triggers)))


def keep_trigger_levels(events: Sequence[EventOpened]) -> None:
    """A message may name its event's type, but that never lowers the level that the trigger gives."""
    if not events:
        return
    triggers = Trigger.objects.filter(
        key__in={event.trigger for event in events}, event_type__level__in=Level.values[1:]
    )
    rows = triggers.order_by().values_list("key", "event_type__name", "event_type__level")
    types = {key: (name, level) for key, name, level in rows}
    retyped = defaultdict(list)
    for event in events:
        if (own := types.get(event.trigger)) and own[0] != event.event_type and not event.level:
            retyped[own[1]].append(event.id)
    for level, ids in retyped.items():
        for some in _in_parts(ids):
            Event.objects.filter(id__in=some).update(min_level=level)


def raise_levels(rises: Sequence[LevelRaised]) -> list[LevelRaised]:
    """Returns those whose events are still open. Whoever acknowledged one has not seen it at this level."""
    events: dict[int, dict[str, Any]] = {}
    for some in _in_parts([rise.id for rise in rises]):
        rows = Event.objects.select_for_update().filter(id__in=some, is_open=True)
        events |= {
            row["id"]: dict(row) for row in rows.values("id", "rises", "acknowledged_by", "acknowledged_at")
        }
    applied, updates = [rise for rise in rises if rise.id in events], []
    for rise in applied:
        event = events[rise.id]
        by, at = event.pop("acknowledged_by", ""), event.pop("acknowledged_at", None)
        entry = {"level": rise.level, "time": to_iso(rise.time), "values": json.loads(_column(rise.values))}
        entry |= {"acknowledged_by": by, "acknowledged_at": at and to_iso(from_datetime(at))}
        event["rises"] = [*(event["rises"] or ()), entry]
        updates.append((rise.level, storable_json(event["rises"]), rise.id))
    if updates:
        with connection.cursor() as cursor:
            cursor.executemany(_RISE, updates)
    return applied


def end_events(ends: Sequence[EventEnded]) -> None:
    if not ends:
        return
    with connection.cursor() as cursor:
        cursor.executemany(_END, [(_stamp(end.end), end.retracted, end.reason.value, end.id) for end in ends])
    for some in _in_parts([end.id for end in ends if end.reason is EndReason.TRIGGER_DELETED]):
        events = Event.objects.filter(id__in=some, end_reason=EndReason.TRIGGER_DELETED.value)
        for is_active, reason in ((False, EndReason.TRIGGER_OFF), (True, EndReason.TRIGGER_CHANGED)):
            events.filter(trigger__in=Trigger.objects.filter(is_active=is_active)).update(
                end_reason=reason.value
            )


def end_retired(devices: Sequence[str]) -> None:
    """Their open events that no trigger holds, such as those entered by hand."""
    for some in _in_parts(devices):
        events = still_open(Event.objects.filter(device__in=some))
        if held := _held(events):
            events = events.exclude(id__in=any_of(held))
        events.update(
            is_open=False,
            end_datetime=Greatest(F("fired_datetime"), Value(timezone.now())),
            end_reason=EndReason.DEVICE_RETIRED.value,
        )


def _held(events: QuerySet[Event]) -> list[int]:
    """Those that a trigger on another shard holds, and will end. The cacher's app lies above this one."""
    names = [f"{key} {device}" for key, device in events.values_list("trigger_key", "device")]
    states = apps.get_model("cacher", "StateRecord").objects.filter(section="episode", key__in=any_of(names))
    return [json.loads(bytes(state)).get("event_id") or 0 for state in states.values_list("value", flat=True)]


def _in_parts(keys: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (keys[first : first + _IDS_IN_A_QUERY] for first in range(0, len(keys), _IDS_IN_A_QUERY))


def add_metadata(additions: Sequence[MetadataAdded]) -> dict[str, TriggerHealth]:
    """Returns the errors, by trigger: each `provided_pk` that names no event of its message's device."""
    ids = {addition.id for addition in additions}
    events = Event.objects.select_for_update().only("device", "metadata").in_bulk(ids)
    mistakes: dict[str, TriggerHealth] = defaultdict(TriggerHealth)
    merged: dict[int, dict[str, Any]] = {}
    for addition in additions:
        event = events.get(addition.id)
        if event and event.device == (addition.device or ""):
            merged.setdefault(event.id, event.metadata).update(json.loads(storable_json(addition.metadata)))
        else:
            whose = f'of the device "{addition.device}"' if addition.device else "without a device"
            health = mistakes[addition.trigger]
            health.errors += 1
            health.last_error = f"provided_pk {addition.id} is not an event {whose}."
    if merged:
        with connection.cursor() as cursor:
            cursor.executemany(_SET_METADATA, [(_column(data), key) for key, data in merged.items()])
    return mistakes


def _rows(events: Sequence[EventOpened], types: dict[str, int], triggers: dict[str, int]) -> Iterator[Any]:
    no_origin = (False, "", None, None, False)
    for event in events:
        origin, fired = event.origin, _stamp(event.fired)
        yield (
            event.id,
            types[event.event_type],
            triggers.get(event.trigger),
            event.trigger,
            event.rule_version,
            storable_text(event.device[:MAX_DEVICE_LENGTH]) if event.device else "",
            fired if event.start == event.fired else _stamp(event.start),
            fired,
            _stamp(event.received),
            event.stays_open,
            _column(event.metadata) if event.metadata else "{}",
            _column(event.values),
            *(
                (origin.simulated, origin.generator, origin.version, origin.run, origin.deliver)
                if origin
                else no_origin
            ),
            event.late,
            False,
            "",
            "",
            event.level or None,
        )


def _column(document: dict[str, Any]) -> str:
    text = storable_json(document)
    if len(text) <= MAX_JSON_SIZE:
        return text
    share = MAX_JSON_SIZE // len(document)
    return storable_json(
        {
            name: "(too large)" if len(storable_json(value)) > share else value
            for name, value in document.items()
        }
    )


@lru_cache(maxsize=16)
def _stamp(moment: int) -> str:
    """As Django spells it for SQLite, which compares the text. PostgreSQL reads it as UTC, Django's zone."""
    seconds, microseconds = divmod(moment // MICROSECOND, 1_000_000)
    return f"{_whole_second(seconds)}.{microseconds:06d}" if microseconds else _whole_second(seconds)


@lru_cache(maxsize=64)
def _whole_second(seconds: int) -> str:
    return to_datetime(seconds * SECOND).isoformat(" ")[:19]


def _type_ids(names: set[str]) -> dict[str, int]:
    """A type that was deleted or renamed a moment ago comes back, since the event needs one."""
    ids = _ids(EventType, "name", names)
    if missing := names - set(ids):
        EventType._base_manager.bulk_create(EventType(name=name) for name in sorted(missing))
        ids |= _ids(EventType, "name", missing)
    return ids


def _ids(model: Any, field: str, names: Collection[str]) -> dict[str, int]:
    return dict(model.objects.filter(**{f"{field}__in": names}).order_by().values_list(field, "id"))
