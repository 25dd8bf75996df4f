"""Polars answers queries and Python computes streams. One statement gives the same in both."""

import random

import pytest

from streams.language.formulas import CALLS
from telemetry.history.writing import write_history
from telemetry.models import Topic
from tests.streams.windows.driver import Driver, batches, message, point, stream
from tests.support.effort import EFFORT

ODD = [None, True, False, "12", " 3.5", "unavailable", "E17", "ON", "0x1f", 7, 7.0]
CONDITIONS = [
    *("v > 3", "v != 7", "v = 'E17'", "v = true", "v > w", "v * 2 <= 9.5", "v::field !~ /E/"),
    *(
        "unit = '7'",
        "unit = 7",
        "unit =~ /^(7|b)$/",
        "(unit = 'b' OR w < 0)",
        "site::field != 'north'",
        "site = 'south'",
    ),
]


def readings(chance, as_points):
    for number in range(200):
        time = number // 2  # in pairs, so that some tie
        fields = {
            name: chance.choice([chance.randint(-9, 9), chance.uniform(-9, 9), chance.choice(ODD)])
            for name in chance.sample(["v", "w"], chance.choice([1, 2, 2, 2]))
        }
        site = chance.choice([{}, {"site": "north"}, {"site": "south"}])
        if not as_points:
            yield message(time, time, unit=chance.choice([7, "7", "b"]), **site, **fields)
        elif fields := {name: value for name, value in fields.items() if value is not None}:
            yield point(time, time, {"unit": "7b"[number % 2], **site}, **fields)


@pytest.mark.parametrize("as_points", [False, True])
@pytest.mark.parametrize("seed", range(EFFORT))
def test_every_call_on_values_of_every_type(ask, small_frames, seed, as_points):
    chance, device_field = random.Random(seed), "" if as_points else "unit"
    sent = list(readings(chance, as_points))
    Topic.objects.create(name="/m", device_field=device_field)
    write_history(list(batches(*sent)))
    rows = 0
    for condition in CONDITIONS if EFFORT > 1 else CONDITIONS[as_points::2]:
        argument = chance.choice(["v", "v", "v + w", "w > 0"])
        columns = ", ".join(
            f"{call}({argument}{', 70' * (call == 'percentile')}) AS {call}" for call in CALLS
        )
        keys = chance.choice(["", ", unit", ", site, unit"])
        select = f'{columns} FROM "/m" WHERE {condition} GROUP BY time(30s){keys} fill(none)'
        driver = Driver(stream(select), device_field=device_field)
        driver.feed(*sent)
        of_stream = {(row.time, *row.tags.values()): pytest.approx(row.fields) for row in driver.final_rows()}

        of_query = {
            (time, *table.get("tags", {}).values()): {
                name: value for name, value in zip(CALLS, values, strict=True) if value is not None
            }
            for table in ask(f"SELECT {select}")
            for time, *values in table["values"]
        }
        assert of_query == of_stream, select
        rows += len(of_query)
    assert rows > (30 if EFFORT > 1 else 15)
