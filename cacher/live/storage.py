"""The engine's rules, state and firings, from and to the database."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import orjson
from django.db import connection, transaction
from django.db.models import QuerySet

from cacher.engine import Engine
from cacher.engine.contract import Records, Rules, SavedDevice, SavedState, StateChanges
from cacher.live.following import topics_to_follow
from cacher.live.members import Members
from cacher.models import Lease, StateRecord
from cacher.sharding.share import HandedEvent, Share
from data_collection import storing as event_storing
from data_collection.effects import TriggerEffects
from data_collection.firing.last_values import DeviceState, TopicState
from data_collection.loading import load_event_types, load_triggers
from infrastructure.bulk import insert_rows
from infrastructure.models.counters import RULES_REVISION, Counter
from infrastructure.outbox.queue import enqueue
from infrastructure.times import EARLIEST
from streams.loading import load_streams
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import MAIN_SHARD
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
_REPLACE_RECORD = "ON CONFLICT (section, key, shard) DO UPDATE SET value = excluded.value"


class RulesNow(NamedTuple):
    revision: int
    rules: Rules
    followed: set[str]  # see `topics_to_follow`
    if_used: set[str]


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


def load_rules_now(members: Members) -> RulesNow:
    with transaction.atomic():
        members.name_transaction()
        Counter.lock(RULES_REVISION)  # so that they are all of one revision
        rules = load_rules()
        return RulesNow(Counter.read(RULES_REVISION), rules, *topics_to_follow(rules))


def load_state(share: Share) -> SavedState:
    plan, rows = share.plan, LastValues.objects.all()
    if share.number == MAIN_SHARD:
        rows = rows.exclude(topic__in=[*plan.split, *plan.of_events])
    else:
        rows = rows.filter(topic__in=plan.split if share.is_by_device else plan.of_events)
    return SavedState(
        load_records(share.number), _devices(rows, lambda *key: plan.owner(*key) == share.number)
    )


def load_records(shard: int) -> Records:
    records: Records = {}
    rows = StateRecord.objects.filter(shard=shard).order_by("id")
    for section, key, value in rows.values_list("section", "key", "value").iterator():
        records.setdefault(section, {})[key] = orjson.loads(value)
    return records


def load_clocks() -> dict[int, int]:
    """Each shard's arrival clock, as committed."""
    stored = StateRecord.objects.filter(section="engine", key="clock").values_list("shard", "value")
    clocks = {shard: orjson.loads(value) for shard, value in stored}
    return {shard: clocks.get(shard, EARLIEST) for shard in Lease.objects.values_list("pk", flat=True)}


def load_devices_on(topics: Collection[str]) -> Iterator[SavedDevice]:
    return _devices(LastValues.objects.filter(topic__in=topics), lambda *key: True)


def _devices(rows: QuerySet[LastValues], is_wanted: Callable[[str, str], bool]) -> Iterator[SavedDevice]:
    columns = rows.exclude(readings="").values_list("topic", "device", "values", "readings", "simulated")
    for topic, device, values, readings, simulated in columns.iterator():
        if is_wanted(topic, device):
            yield SavedDevice(topic, device or None, values, orjson.loads(readings), simulated)


def feed(engine: Engine, item: Batch | OutageMark | Rejection | HandedEvent | int) -> None:
    """Writes a storm into the open transaction in parts, so that memory need not hold it all."""
    for _ in engine.steps(item):  # type: ignore[arg-type]
        Counter.lock(RULES_REVISION)
        firings, events = engine.take_firings()
        save_firings(firings)
        write_history(events)


def save_firings(firings: TriggerEffects) -> None:
    event_storing.record(firings)
    if firings.opened and get_bus().has_outside_producers:
        enqueue(event_deliveries(event.as_message() for event in firings.opened))


def save_records(shard: int, changes: Records) -> None:
    records = [(section, key, value) for section, some in changes.items() for key, value in some.items()]
    gone = [(section, key) for section, key, value in records if value is None]
    _delete(StateRecord._meta.db_table, f"section = %s AND key = %s AND shard = {shard:d}", gone)
    kept = [
        (section, key, shard, orjson.dumps(value)) for section, key, value in records if value is not None
    ]
    insert_rows(StateRecord, ("section", "key", "shard", "value"), kept, _REPLACE_RECORD)


def save_state(shard: int, changes: StateChanges) -> CacheUpdate:
    save_records(shard, changes.records)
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
