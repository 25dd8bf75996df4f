"""Seeded random traffic: late, ahead, out of order and sent again, through a chain of streams."""

import random
import statistics
from collections import defaultdict
from dataclasses import replace

import pytest

from infrastructure.times import SECOND
from streams.aggregates import AGGREGATES, aggregate
from streams.windows import checkpoint, open_groups
from telemetry.line_protocol.series import series_of
from telemetry.messages import Origin, OutageMark
from tests.streams.windows.driver import Driver, message, point, stream
from tests.support.effort import EFFORT

CALLS = "sum(v) AS v, count(v), min(w), median(v)"
SEEDS = range(3 * EFFORT)


def streams(delay=""):
    return (
        stream(f'{CALLS} FROM "/m" WHERE v != 3 GROUP BY time(20s, 5s), host {delay}'),
        stream('v FROM "/out" WHERE v > 4', "large", "/large"),
        stream('sum(v) FROM "/large" GROUP BY time(1m) DELAY 0s', "total", "/total"),
        stream('sum(v) FROM "/out" GROUP BY time(1m), count_v', "by_count", "/by_count"),
    )


def traffic(seed):
    chance, received, messages = random.Random(seed), 1000, []
    for _ in range(300):
        received += chance.choice([0.001] * 20 + [1, 2, 5, 70])
        host = chance.choice("abc")
        time = (
            int(received)
            - {"a": 0, "b": 10, "c": 500}[host]
            - chance.choice([0, 1, 2, 3, 5, 8, 60, -20, -400])
        )
        fields = {name: chance.randrange(6) for name in chance.choice(["v", "vw", "vw", "w"])}
        tags = {"host": host, "cpu": chance.choice("01")}
        messages.append(
            point(received, time, tags, **fields) if seed % 3 else message(received, time, **tags, **fields)
        )
    return messages


@pytest.fixture(autouse=True, params=[0, 20_000], ids=["folding", "holding"])
def recent_points(request, monkeypatch):
    monkeypatch.setattr(open_groups, "RECENT_POINTS", request.param)
    monkeypatch.setattr(open_groups.OpenGroups, "_allowance", lambda self: 12)
    monkeypatch.setattr(checkpoint, "SPARE_WEIGHT", 500)


def by_place(rows):
    return {(row.stream, row.time // SECOND, *row.tags.values()): row.fields for row in rows}


@pytest.mark.parametrize("seed", SEEDS)
def test_batch_sizes_and_restarts_change_nothing(seed):
    messages, chance = traffic(seed), random.Random(seed)
    whole, cut = (Driver(*streams("DELAY 7s" * (seed % 2))) for _ in range(2))
    for run in (whole, cut):
        run.outages.mark(OutageMark(1200 * SECOND, "web"))
        run.outages.mark(OutageMark(1210 * SECOND, "web", ended=True))
    whole.feed(*messages)
    while messages:
        size = chance.choice([1, 2, 5, 30])
        cut.feed(*messages[:size])
        del messages[:size]
        if chance.random() < 0.5:
            cut.restart()
    assert by_place(cut.final_rows()) == by_place(whole.final_rows())
    given = [
        [(row.stream, row.time, row.tags, row.fields, row.received) for row in run.rows]
        for run in (whole, cut)
    ]
    assert given[0] == given[1]
    assert cut.counts == whole.counts


@pytest.mark.parametrize("seed", SEEDS)
def test_without_delay_nothing_is_left_out_or_counted_twice(seed):
    messages = traffic(seed)
    run = Driver(*streams())
    run.feed(*messages)
    assert run.corrections
    assert by_place(run.final_rows()) == plainly_computed(messages)


def plainly_computed(messages):
    standing, windows, rows = defaultdict(dict), defaultdict(list), {}
    for number, sent in enumerate(messages):
        standing[sent.time // SECOND, sent.series.device if sent.series else number] |= sent.payload
    for (time, _), payload in standing.items():
        if payload.get("v", 3) != 3:
            windows[time - (time - 5) % 20, payload["host"]].append(payload)
    for (start, host), payloads in windows.items():
        v, w = ([payload[name] for payload in payloads if name in payload] for name in "vw")
        fields = {"v": sum(v), "count_v": len(v), "median_v": statistics.median(v)}
        rows["s", start, host] = fields | ({"min_w": min(w)} if w else {})
        rows.setdefault(("by_count", start - start % 60, str(len(v))), {"sum_v": 0})["sum_v"] += sum(v)
        if sum(v) > 4:
            rows["large", start, host] = {"v": sum(v)}
            rows.setdefault(("total", start - start % 60), {"sum_v": 0})["sum_v"] += sum(v)
    return rows


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fast_way_for_points_equals_the_plain_one(seed):
    floats = stream('mean(v), sum(v), min(w), max(w), count(w) FROM "/m" GROUP BY time(20s), * DELAY 3s')
    tagged = stream("""last(v) FROM "/m" WHERE host != 'a' GROUP BY time(7s), cpu""", "tagged", "/tagged")
    reader = stream('sum(sum_v) FROM "/out" GROUP BY time(1m)', "reader", "/read")
    rules = [(floats, tagged), (floats, reader), (floats, tagged, reader)][seed % 3]
    fast, plain, chance = Driver(*rules), Driver(*rules), random.Random(seed)
    series = [series_of({"host": host, "cpu": cpu}) for host in "ab" for cpu in "01"]
    time = received = 1000
    for _ in range(60):
        received += chance.choice([0, 1, 4, 30])
        origin, batch = chance.choice([None] * 9 + [Origin("g", 1, 1)]), []
        for _ in range(chance.randint(1, 30)):
            time = min(time + chance.choice([0, 1]), received + 2)
            chosen, fields = (
                chance.choice(series),
                {"v": chance.random(), "w": chance.choice([0.1, 0.7] * 30 + [2, None])},
            )
            sent = point(received, time - chance.choice([0] * 20 + [1, 9, 40, -400]), chosen.tags, **fields)
            batch.append(replace(sent, series=chosen, origin=origin))
        fast.feed_points(*batch)
        plain.feed(*batch)
        if chance.random() < 0.2:
            fast.restart()
    assert (fast.finish(), fast.counts) == (plain.finish(), plain.counts)
    assert [replace(row, position=0) for row in fast.rows] == [replace(row, position=0) for row in plain.rows]
    assert fast.corrections == plain.corrections


def test_the_quick_result_of_floats_equals_the_folded_one():
    chance = random.Random(1)
    for name, call in AGGREGATES.items():
        for size in (1, 2, 50) if call.of_floats else ():
            floats = [chance.uniform(-1e9, 1e9) for _ in range(size)]
            assert call.of_floats(floats) == aggregate(name, range(size), floats)
