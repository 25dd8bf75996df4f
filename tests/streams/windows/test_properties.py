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
from tests.support.effort import EFFORT, scaled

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
    monkeypatch.setattr(open_groups.OpenGroups, "max_held", lambda self: request.param + 12)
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


FLOATS = stream('mean(v), sum(v), min(w), max(w), count(w) FROM "/m" GROUP BY time(20s), * DELAY 3s')
OTHERS = [
    stream("""last(v), first(w) FROM "/m" WHERE host != 'a' GROUP BY time(7s), cpu""", "tagged", "/tagged"),
    stream('sum(sum_v) FROM "/out" GROUP BY time(1m) DELAY 0s', "reader", "/read"),
    stream(
        'stddev(v), median("a.x") FROM "/m" WHERE v > 0.3 GROUP BY time(9s), "a.k" DELAY 0s', "deep", "/out"
    ),
    stream('v AS sum_v FROM "/m" WHERE v > 0.9', "filter", "/out"),
    stream('mean(v), max("a.x") FROM "/m" WHERE v < 0.8 GROUP BY time(30s)', "all", "/all"),
]
ODD_VALUES = [2, None, "7", "],[", [[1], [2]], True, {"a": "\n"}, 1e308, "absent"]


def mixed_batches(chance):
    """JSON messages and points, real and simulated, that arrive together or one by one."""
    series = [series_of({"host": host, "cpu": cpu}) for host in "ab" for cpu in "01"]
    time = received = 1000
    share_of_json = chance.choice([0, 0.5, 1])
    for _ in range(50):
        received += chance.choice([0, 1, 4, 30])
        origin, batch = chance.choice([None] * 9 + [Origin("g", 1, 1)]), []
        is_json, gaps = chance.random() < share_of_json, chance.choice([[0], [0, 0.25, 1]])
        for _ in range(chance.randint(1, 40)):
            received += chance.choice(gaps)
            time = min(time + chance.choice([0, 1, 2]), received + 2)
            fields = {"v": chance.random(), "w": chance.choice([0.1, 0.7] * 90 + ODD_VALUES)}
            fields["a"] = {"x": chance.random(), "k": chance.choice(["k", "k", 7])}
            if chance.random() < 0.02:
                del fields[chance.choice("vwa")]
            chosen, sent_at = chance.choice(series), time - chance.choice([0] * 20 + [1, 9, 40, -400])
            sent = message(received, sent_at, **chosen.tags, **fields)
            batch.append(replace(sent, series=None if is_json else chosen, origin=origin))
        yield batch


@pytest.mark.parametrize("seed", range(scaled(12, quick=4)))
def test_the_fast_path_equals_taking_each_message_by_itself(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(open_groups, "MAX_SERIES", chance.choice([5, 1000, 1000]))
    rules = FLOATS, *chance.sample(OTHERS, chance.randint(0, len(OTHERS)))
    device_field = chance.choice(["", "host"])
    fast, plain = (Driver(*rules, fast=is_fast, device_field=device_field) for is_fast in (True, False))
    for batch in mixed_batches(chance):
        fast.feed(*batch)
        plain.feed(*batch)
        if chance.random() < 0.2:
            fast.restart()
        if chance.random() < 0.1:
            kind, has_ended = chance.choice(["outage", "heartbeat"]), chance.random() < 0.7
            for run in (fast, plain):
                run.outages.mark(OutageMark(run.clock, "web", has_ended, kind=kind))
    assert (fast.finish(), fast.counts) == (plain.finish(), plain.counts)
    assert [replace(row, position=0) for row in fast.rows] == [replace(row, position=0) for row in plain.rows]
    assert fast.corrections == plain.corrections


@pytest.mark.parametrize("kinds", [[float], [int], [float, int]])
def test_the_quick_result_of_numbers_equals_the_folded_one(kinds):
    chance = random.Random(1)
    for name, call in AGGREGATES.items():
        for size in (1, 2, 50) if call.of_numbers else ():
            numbers = [chance.choice(kinds)(chance.uniform(-1e16, 1e16) / size) for _ in range(size)]
            assert repr(call.of_numbers(numbers)) == repr(aggregate(name, range(size), numbers))
