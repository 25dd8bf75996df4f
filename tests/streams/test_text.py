"""Streams and queries give the same for numbers that are sent as text."""

import random

import pytest

from infrastructure.times import SECOND
from streams.aggregates import AGGREGATES
from telemetry.history.writing import write_history
from telemetry.messages import Batch
from telemetry.models import Topic
from tests.streams.influx.conftest import ask, store  # noqa: F401
from tests.streams.windows.driver import Driver, message, stream

NUMERIC = [name for name, call in AGGREGATES.items() if call.summary.takes == "numbers"]
CALLS = ", ".join("percentile(v, 75)" if name == "percentile" else f"{name}(v)" for name in NUMERIC)


def readings():
    """Each as a number or null, and as a device might spell it."""
    chance = random.Random(3)
    for _ in range(200):
        value = chance.choice([chance.randint(-20, 120), round(chance.uniform(-20, 120), 2), None])
        yield value, chance.choice(["unavailable", ""] if value is None else [str(value), str(value), value])


@pytest.mark.parametrize("where", ["", "WHERE v > 9 AND v * 2 <= 200"])
def test_a_stream(where):
    rows = []
    for column in zip(*readings(), strict=True):
        driver = Driver(stream(f'{CALLS} FROM "/m" {where} GROUP BY time(30s)'))
        driver.feed(*(message(time, time, v=value) for time, value in enumerate(column)))
        rows.append([row.fields for row in driver.final_rows()])
    assert len(rows[0]) == 7
    assert repr(rows[1]) == repr(rows[0])


def test_first_and_last_keep_text_as_it_came():
    driver = Driver(stream('first(v), last(v), count(v), max(v) FROM "/m" GROUP BY time(1m)'))
    driver.feed(*(message(time, time, v=value) for time, value in enumerate(["1.10", "E17", "1.9"])))
    assert driver.finish() == [(0, {"first_v": "1.10", "last_v": "1.9", "count_v": 3, "max_v": 1.9})]
    assert driver.counts["skipped"] == 1


@pytest.mark.parametrize(
    "select",
    [
        f"{CALLS} FROM {{}} WHERE time < 200s GROUP BY time(30s)",
        "max(v), n FROM {}",
        "percentile(v, 50), n FROM {}",
        "v * 2 FROM {} WHERE v >= 100",
        "mean(*) FROM {}",
    ],
)
def test_a_query(ask, select):  # noqa: F811
    answers = []
    for topic, column in zip(("/numbers", "/texts"), zip(*readings(), strict=True), strict=True):
        if "*)" in select and topic == "/texts":
            column = map(str, column)
        payloads = [{"v": value, "n": place, "mode": "idle"} for place, value in enumerate(column)]
        Topic.objects.create(name=topic)
        write_history([Batch(topic, payloads, 1, [place * SECOND for place in range(len(payloads))])])
        [table] = ask("SELECT " + select.format(f'"{topic}"'))
        answers.append((table["columns"], table["values"]))
    assert answers[0][1]
    assert answers[1] == answers[0]


def test_a_string_of_line_protocol_is_a_number_only_where_it_is_named(ask, store):  # noqa: F811
    store("db", ['m v=1,s="20" 1', 'm v=3,s="100" 2'])
    assert ask("SELECT mean(s) FROM m WHERE s > 9", "db")[0]["values"] == [[0, 60]]
    assert ask("SELECT mean(*) FROM m", "db")[0]["columns"] == ["time", "mean_v"]
