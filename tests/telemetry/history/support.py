import math
import random

import pytest

from infrastructure.times import DAY, EARLIEST, HOUR, SECOND
from telemetry.history import blocks, compaction, conversion, frames, scanning
from telemetry.history.jobs import compact_history
from telemetry.history.writing import write_history
from telemetry.line_protocol.series import series_of
from telemetry.messages import Batch, Origin, OutageMark
from telemetry.models import Topic

T0 = 1_767_607_200 * SECOND  # 2026-01-05T10:00:00Z


def points(topic, rows, received=T0, **more):
    """Each row is a time, tags and fields."""
    times = [time for time, _, _ in rows]
    series = [series_of(tags) for _, tags, _ in rows]
    return Batch(topic, [tags | fields for _, tags, fields in rows], received, times, series, **more)


def one_by_one(items):
    """Batches and outage marks as a list in which the batches' bounds do not show."""
    flat = []
    for item in items:
        if isinstance(item, OutageMark):
            flat.append(item)
            continue
        for place, received in enumerate(item.received_each()):
            point = (item.times[place], item.series[place]) if item.series else None
            flat.append((item.topic, received, item.payloads[place], point, item.origin))
    return flat


def write_at_random(seed, commits=120):
    """Small commits of JSON and points on several topics, with wrong clocks. Returns all that was written."""
    chance = random.Random(seed)
    written, now, number = [], T0, 0
    for _ in range(commits):
        accepted = []
        for _ in range(chance.randint(1, 4)):
            now += chance.choice([0, 0, SECOND, HOUR])
            if chance.random() < 0.05:
                accepted.append(OutageMark(now, "mqtt", chance.random() < 0.5, ("/a",)))
                continue
            count = chance.randint(1, 5)
            times = [now + chance.choice([0, 0, -SECOND, -HOUR, -20_000 * DAY, DAY]) for _ in range(count)]
            values = [{chance.choice("vw"): (number := number + 1)} for _ in times]
            topic = chance.choice(["/a", "/b/c", "/db/cpu"])
            if topic == "/db/cpu":
                rows = [
                    (time, {"host": chance.choice("xy")}, value)
                    for time, value in zip(times, values, strict=True)
                ]
                accepted.append(points(topic, rows, now))
            else:
                accepted.append(
                    Batch(topic, values, now, times, origin=chance.choice([None, Origin("g", 1, 2)]))
                )
        write_history(accepted)
        written += accepted
    return written


KEYS = ["a", "b", "a.b", "", "*", "^a$", "time", "device", "é\0\n", 'q"\\', "a[0]"]
FIELDS = [*KEYS, "id", "a.a", "a.b.a", "b[0]", "b[-1].a", "b[a=1].b", "a.*", "rare7", "a.rare3", "missing"]
LEAVES = [
    *(None, True, False, 0, 1, -7, 2**53 + 1, 2**63 - 1, -(2**63), 2**63, 2**64 - 1),
    *(
        0.0,
        -0.0,
        1.0,
        0.1,
        5e-324,
        1.7976931348623157e308,
        "",
        "null",
        "N/A",
        " 12.5 ",
        "-.5e1",
        "0x1F",
        "1_0",
    ),
    *("inf", "on", "\0", "=1+1", 'a,"b"\n', "x;y", "😀", "[1]"),
]
DEVICES = ["a", "b", "B", "é", 7, 7.0, "7", "x" * 120, "x" * 120 + "y", 2**63, None]


def awkward(chance, leaves, depth=0):
    """An object. Now and then it has a key that few others have."""
    keys = chance.sample(KEYS[:3] if chance.random() < 0.7 else KEYS, chance.randint(0, 3))
    if chance.random() < 0.15:
        keys.insert(chance.randint(0, len(keys)), f"rare{chance.randrange(10)}")
    return {key: value_of(chance, leaves, depth) for key in keys}


def value_of(chance, leaves, depth):
    pick = chance.random()
    if depth < 2 and pick < 0.15:
        return awkward(chance, leaves, depth + 1)
    if depth < 2 and pick < 0.25:
        return [value_of(chance, leaves, depth + 1) for _ in range(chance.randrange(3))]
    return chance.choice(leaves)


def write_awkward(seed, lag=0, largest=math.inf):
    """Yields all that has been written after every few commits. With `lag`, a second cacher is behind."""
    chance, written, now = random.Random(seed), [], T0
    leaves = [leaf for leaf in LEAVES if type(leaf) not in (int, float) or abs(leaf) <= largest]
    Topic.objects.create(name="/a", device_field="id")
    for commit in range(1, 37):
        now += chance.choice([0, 1, SECOND, HOUR, 5 * HOUR])
        count, behind = chance.randint(1, 16), lag * (commit % 2)
        received = sorted(now - behind + chance.choice([0, lag]) // 2 for _ in range(count))
        times = [chance.choice([now, now, now - place, now - HOUR, 5, EARLIEST]) for place in range(count)]
        payloads = [awkward(chance, leaves) | {"id": chance.choice(DEVICES)} for _ in times]
        origin, retained = chance.choice([None, None, Origin("g", 1, 2)]), chance.random() < 0.2
        batch = Batch("/a", payloads, received, times, origin=origin, retained=retained)
        accepted = [
            batch.part(0, 1),
            Batch("/b", [awkward(chance, leaves)], received[0]),
            batch.part(1, count),
        ]
        write_history(accepted)
        written += accepted
        if commit % 6 == 0:
            yield written


@pytest.fixture
def small(monkeypatch):
    """So that a few hundred messages take every path."""
    for module, name, value in [
        (compaction, "PARQUET_COUNT", 10),
        (conversion, "_PARSED_AT_ONCE", 3_000),
        (blocks, "BLOCK_ROWS", 30),
        (blocks, "MAX_REPLAYED", 70 * 128),
        (blocks, "_BLOCKS_AT_ONCE", 4),
        (blocks, "_PIECE", 50),
        (frames, "RARE", 8),
        (scanning, "FIRST_STEP", 2_000),
        (scanning, "MAX_WAITING", 30_000),
    ]:
        monkeypatch.setattr(module, name, value)


def settle():
    while compact_history():
        pass
