"""The engine's rules and state, from and to the database."""

from collections.abc import Iterator

import orjson
from django.db import connection

from cacher.models import StateRecord
from cacher.rules import Rules
from cacher.state import Records, SavedState, StateChanges
from data_collection.loading import load_event_types, load_triggers
from streams.loading import load_streams
from telemetry.bulk import insert_rows
from telemetry.cache.layout import Row
from telemetry.models import Device, LastValues, Topic, Zone
from telemetry.tracks import Track

CacheUpdate = tuple[Iterator[Row], list[tuple[str, str]]]  # the last values written, and those removed

LARGEST_VALUES = 64 * 2**20  # bytes, of one device. Neither database takes a row of 1 GB.

_TRACK_COLUMNS = ("topic", "device", "received", "time", "values", "simulated", "readings")
_REPLACE_TRACK = """ON CONFLICT (topic, device) DO UPDATE SET
    received = excluded.received, time = excluded.time, "values" = excluded."values",
    readings = excluded.readings, simulated = excluded.simulated"""
_REPLACE_RECORD = "ON CONFLICT (section, key) DO UPDATE SET value = excluded.value"


def load_rules() -> Rules:
    return Rules(
        topics=tuple(topic.to_settings() for topic in Topic.objects.all()),
        triggers=load_triggers(),
        event_types=load_event_types(),
        devices=tuple(device.to_settings() for device in Device.objects.all()),
        zones=tuple(zone.to_shape() for zone in Zone.objects.all()),
        streams=load_streams(),
    )


def load_state() -> SavedState:
    records: Records = {}
    for section, key, value in (
        StateRecord.objects.order_by("id").values_list("section", "key", "value").iterator()
    ):
        records.setdefault(section, {})[key] = orjson.loads(value)
    return SavedState(records, _tracks())


def _tracks() -> Iterator[tuple[str, Track]]:
    rows = LastValues.objects.exclude(readings="").values_list(*_TRACK_COLUMNS)
    for topic, device, _, _, values, simulated, readings in rows.iterator():
        track = Track.restored(device or None, orjson.loads(values), orjson.loads(readings))
        track.simulated = simulated
        yield topic, track


def save_state(changes: StateChanges) -> CacheUpdate:
    records = [
        (section, key, value) for section, some in changes.records.items() for key, value in some.items()
    ]
    _delete(StateRecord._meta.db_table, "section = %s AND key = %s", [r[:2] for r in records if r[2] is None])
    kept = [(section, key, orjson.dumps(value)) for section, key, value in records if value is not None]
    insert_rows(StateRecord, ("section", "key", "value"), kept, _REPLACE_RECORD)

    dropped = [(topic, device or "") for topic, device in changes.dropped]
    _delete(LastValues._meta.db_table, "topic = %s AND device = %s", dropped)
    rows = [_row(topic, track) for topic, tracks in changes.tracks.items() for track in tracks]
    insert_rows(LastValues, _TRACK_COLUMNS, rows, _REPLACE_TRACK)
    return (Row(*row[:-1]) for row in rows), dropped


def _row(topic: str, track: Track) -> tuple[str, str, int, int, str, bool, str]:
    stamp = track.stamp
    track.simulated &= stamp.origin is not None and stamp.origin.simulated
    values, readings = _values(track).decode(), orjson.dumps(track.saved()).decode()
    return topic, track.device or "", stamp.received, stamp.time, values, track.simulated, readings


def _values(track: Track) -> bytes:
    """Large values under ever new keys would pile up, so the oldest make way."""
    while len(text := orjson.dumps(track.values)) > LARGEST_VALUES:
        track.values = dict(list(track.values.items())[len(track.values) // 2 or 1 :])
    return text


def _delete(table: str, where: str, keys: list[tuple[str, str]]) -> None:
    if keys:
        with connection.cursor() as cursor:
            cursor.executemany(f"DELETE FROM {table} WHERE {where}", keys)
