"""The engine's rules, state and firings, from and to the database."""

from collections.abc import Iterator

import orjson
from django.db import connection

from cacher.engine import Engine
from cacher.engine.contract import Records, Rules, SavedDevice, SavedState, StateChanges
from cacher.models import StateRecord
from data_collection import storing as event_storing
from data_collection.effects import TriggerEffects
from data_collection.firing.last_values import DeviceState, TopicState
from data_collection.loading import load_event_types, load_triggers
from infrastructure.bulk import insert_rows
from infrastructure.outbox.queue import enqueue
from streams.loading import load_streams
from telemetry.bus.connection import get_bus
from telemetry.cache.layout import Row
from telemetry.deliveries import event_deliveries
from telemetry.history.writing import write_history
from telemetry.messages import Batch, OutageMark, Rejection
from telemetry.models import LastValues, Schedule, Topic, Zone
from telemetry.models.devices import load_devices

CacheUpdate = tuple[Iterator[Row], list[tuple[str, str]]]  # the last values written, and those removed

MAX_VALUES_SIZE = 64 * 2**20  # bytes, of one device. Neither database takes a row of 1 GB.

_DEVICE_COLUMNS = ("topic", "device", "received", "time", "values", "simulated", "readings")
_REPLACE_DEVICE = """ON CONFLICT (topic, device) DO UPDATE SET
    received = excluded.received, time = excluded.time, "values" = excluded."values",
    readings = excluded.readings, simulated = excluded.simulated"""
_REPLACE_RECORD = "ON CONFLICT (section, key) DO UPDATE SET value = excluded.value"


def load_rules() -> Rules:
    return Rules(
        topics=tuple(topic.to_settings() for topic in Topic.objects.all()),
        triggers=load_triggers(),
        event_types=load_event_types(),
        devices=load_devices(),
        zones=tuple(zone.to_shape() for zone in Zone.objects.all()),
        schedules=tuple(schedule.to_times() for schedule in Schedule.objects.all()),
        streams=load_streams(),
    )


def load_state() -> SavedState:
    records: Records = {}
    for section, key, value in (
        StateRecord.objects.order_by("id").values_list("section", "key", "value").iterator()
    ):
        records.setdefault(section, {})[key] = orjson.loads(value)
    return SavedState(records, _devices())


def _devices() -> Iterator[SavedDevice]:
    rows = LastValues.objects.exclude(readings="").values_list(
        "topic", "device", "values", "readings", "simulated"
    )
    for topic, device, values, readings, simulated in rows.iterator():
        yield SavedDevice(topic, device or None, values, orjson.loads(readings), simulated)


def feed(engine: Engine, item: Batch | OutageMark | Rejection | int) -> None:
    """Writes a storm into the open transaction in parts, so that memory need not hold it all."""
    for _ in engine.steps(item):
        firings, events = engine.take_firings()
        save_firings(firings)
        write_history(events)


def save_firings(firings: TriggerEffects) -> None:
    event_storing.record(firings)
    if firings.opened and get_bus().has_outside_producers:
        enqueue(event_deliveries(event.as_message() for event in firings.opened))


def save_state(changes: StateChanges) -> CacheUpdate:
    records = [
        (section, key, value) for section, some in changes.records.items() for key, value in some.items()
    ]
    _delete(StateRecord._meta.db_table, "section = %s AND key = %s", [r[:2] for r in records if r[2] is None])
    kept = [(section, key, orjson.dumps(value)) for section, key, value in records if value is not None]
    insert_rows(StateRecord, ("section", "key", "value"), kept, _REPLACE_RECORD)

    dropped = [(topic, device or "") for topic, device in changes.dropped]
    _delete(LastValues._meta.db_table, "topic = %s AND device = %s", dropped)
    rows = [_row(topic, state) for topic, states in changes.devices.items() for state in states]
    insert_rows(LastValues, _DEVICE_COLUMNS, rows, _REPLACE_DEVICE)
    return (Row(*row[:-1]) for row in rows), dropped


def _row(topic: TopicState, state: DeviceState) -> tuple[str, str, int, int, str, bool, str]:
    state.simulated &= state.origin is not None and state.origin.simulated
    if isinstance(values := state.values, dict):
        # Large values under ever new keys would pile up, so the oldest make way.
        while len(text := orjson.dumps(values)) > MAX_VALUES_SIZE:
            values, state.keys = dict(list(values.items())[len(values) // 2 or 1 :]), None
        state.values = values = text.decode()
    readings = orjson.dumps(topic.saved(state)).decode()
    return (
        topic.settings.name,
        state.device or "",
        state.received,
        state.time,
        values,
        state.simulated,
        readings,
    )


def _delete(table: str, where: str, keys: list[tuple[str, str]]) -> None:
    if keys:
        with connection.cursor() as cursor:
            cursor.executemany(f"DELETE FROM {table} WHERE {where}", keys)
