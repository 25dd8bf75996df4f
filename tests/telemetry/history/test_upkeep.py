import random
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.db import connection
from django.db.models import Sum
from django.db.models.functions import Length

from infrastructure.times import DAY, HOUR, MINUTE, NEVER
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import Entry
from telemetry.history import compaction, jobs
from telemetry.history.catalog import catalog_of, fields_seen
from telemetry.history.chunks import JSON, PARQUET
from telemetry.history.jobs import compact_history, expire_history
from telemetry.history.models import Block, StoredCatalog, StoredChunk
from telemetry.history.reading import read_messages
from telemetry.history.retention import hold, release
from telemetry.history.writing import write_history
from telemetry.messages import Batch
from telemetry.models import Topic
from tests.telemetry.history.support import T0, points

pytestmark = pytest.mark.django_db


def values(topic):
    return [message.payload["v"] for message in read_messages(topic)]


def test_single_messages_end_up_small():
    for minute in range(300):
        write_history([Batch("/a", [{"device": "pump", "v": minute}], T0 + minute * MINUTE)])
        if minute % 100 == 99:
            compact_history()

    assert (StoredChunk.objects.count(), Block.objects.count()) == (1, 1)
    assert StoredChunk.objects.aggregate(size=Sum(Length("messages")))["size"] < 300 * 5
    assert values("/a") == list(range(300))


def test_two_workers_that_compact_at_once_repeat_nothing(monkeypatch):
    for number in range(12):
        write_history([Batch("/a", [{"v": number}], T0)])
    join = compaction.join_chunks

    def join_after_a_rival(parts):
        monkeypatch.undo()
        compact_history()
        return join(parts)

    monkeypatch.setattr(compaction, "join_chunks", join_after_a_rival)
    compact_history()

    assert values("/a") == list(range(12))


def test_each_topic_keeps_its_retention_from_arrival_and_stream_rows_stay():
    Topic.objects.create(name="/short", retention="2d")
    Topic.objects.create(name="/for/ever", retention="")
    topics = "/short", "/for/ever", "/default"
    for day in range(40):
        now = T0 + day * DAY
        write_history([Batch(topic, [{"v": day}], now, [day]) for topic in topics])
        write_history([points("/rows", [(day, {}, {"v": day})], now, derived=True)])
    compact_history()

    expire_history(T0 + 40 * DAY)

    assert values("/short") == [38, 39]
    assert values("/default") == list(range(10, 40))
    assert values("/for/ever") == values("/rows") == list(range(40))
    assert Block.objects.filter(topic_key="_short").count() == 2


def test_chunks_in_parquet_expire_unless_they_are_held_by_time_or_by_arrival(monkeypatch):
    monkeypatch.setattr(compaction, "PARQUET_COUNT", 1)
    for day in range(0, 10, 2):
        write_history(
            [Batch(topic, [{"v": day, f"on {day}": 1}], T0 + day * DAY, [day]) for topic in ("/a", "/b")]
        )
    compact_history()
    hold("trial", T0, NEVER)
    hold("trial", T0 + 2 * DAY, T0 + 4 * DAY)
    hold("log", 6, 7, ["a"])

    expire_history(T0 + 37 * DAY)

    assert (values("/a"), values("/b")) == ([2, 6, 8], [2, 8])
    assert "on 2" in fields_seen("/a") and "on 0" not in fields_seen("/a")
    release("trial")
    expire_history(T0 + 37 * DAY)
    assert (values("/a"), values("/b")) == ([6, 8], [8])
    assert Block.objects.filter(parquet__isnull=False).count() == Block.objects.count() == 3


def test_compaction_leaves_what_has_just_come_and_gives_way_to_a_cacher_that_is_behind(monkeypatch):
    for received in (T0, time.time_ns()):
        write_history([Batch("/a", [{}] * 1_000, received)])
    get_bus().publish([Entry("/a", b"{}")])
    formats = StoredChunk.objects.order_by("last").values_list("format", flat=True)

    for backlog, expected in ((1, [JSON, JSON]), (2, [PARQUET, JSON])):
        monkeypatch.setattr(jobs, "MAX_BACKLOG", backlog)
        compact_history()
        assert list(formats.all()) == expected


@pytest.mark.django_db(transaction=True)
def test_retention_gives_disk_back():
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL's autovacuum reuses the space")
    noise = random.Random(1)
    for _ in range(120):
        write_history([Batch("/a", [{"v": noise.randbytes(100_000).hex()}], T0)])
    connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    files = [Path(f"{connection.settings_dict['NAME']}{ending}") for ending in ("", "-wal")]
    before = sum(file.stat().st_size for file in files)

    while expire_history(T0 + 31 * DAY):
        assert files[1].stat().st_size < 2_000_000  # or it could not work on a disk that is nearly full

    assert before - sum(file.stat().st_size for file in files) > 10_000_000


def test_a_clock_that_jumps_ahead_expires_nothing_until_it_has_stayed_there(monkeypatch):
    def pass_time(wall, steady):
        clock.time_ns, clock.monotonic_ns = lambda: T0 + wall, lambda: steady
        expire_history()
        return StoredChunk.objects.count()

    clock = SimpleNamespace()
    monkeypatch.setattr("telemetry.history.clock.time", clock)
    monkeypatch.setattr(jobs, "_clock", jobs.DoubtedClock())
    write_history([Batch("/a", [{"v": 1}], T0)])

    assert pass_time(0, 0) == pass_time(900 * DAY, 0) == pass_time(DAY, DAY) == 1
    assert pass_time(900 * DAY, DAY) == 1
    for _ in range(2):  # a worker starts, and stops after 40 minutes
        monkeypatch.setattr(jobs, "_clock", jobs.DoubtedClock())
        assert pass_time(900 * DAY, 0) == 1
        left = pass_time(900 * DAY, 40 * MINUTE)
    assert left == 0


def test_fields_and_their_types_are_found():
    rare = [{"v": 1.5}] * 50
    rare[17] = {"fault": "jam", "cells": [1], "unset": None}
    write_history([Batch("/a", rare, T0), Batch("/a", [{"v": 1, "battery": {"low": True}}], T0)])

    assert fields_seen("/a") == {
        "battery.low": ["boolean"],
        "cells": ["list"],
        "fault": ["string"],
        "unset": [],
        "v": ["float", "integer"],
    }


def test_the_catalog_follows_what_arrives_and_what_expires():
    write_history([points("/db/cpu", [(0, {"host": "old"}, {"gone": 1})], T0)])
    for hour in range(25):
        write_history([points("/db/cpu", [(hour, {"host": "a"}, {"v": 1.0})], T0 + 10 * DAY + hour * HOUR)])
    expire_history(T0 + 11 * DAY)
    assert StoredCatalog.objects.count() == 1
    write_history([points("/db/cpu", [(0, {"host": "new"}, {"v": 1.0})], T0 + 12 * DAY)])
    assert sorted(series.tags["host"] for series in catalog_of("/db/cpu").series()) == ["a", "new", "old"]

    expire_history(T0 + 31 * DAY)

    assert sorted(series.tags["host"] for series in catalog_of("/db/cpu").series()) == ["a", "new"]
    assert list(fields_seen("/db/cpu")) == ["host", "v"]
