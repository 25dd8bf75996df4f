import re

import pytest

from generators.definition import Definition
from generators.simulation import START, Simulation
from telemetry.errors import InputError
from telemetry.times import SECOND, parse_duration


def datagen(**settings):
    return Definition("test", "datagen", {"topic": "/t", "seed": 1, **settings})


def sent(definition, duration=None):
    """Each message as (seconds after the start, payload)."""
    simulation = Simulation([definition], duration and parse_duration(duration))
    return [
        ((received - START) / SECOND, payload)
        for batch in simulation.batches()
        for received, payload in zip(batch.received, batch.payloads, strict=True)
    ]


def rows(definition, duration=None):
    return [payload for _, payload in sent(definition, duration)]


def column(sql_type, count, plan=None, **field):
    plans = [{"limit": count, "fields": {"x": field}, **(plan or {})}]
    return [row["x"] for row in rows(datagen(columns={"x": sql_type}, plan=plans))]


def refusal(**settings):
    with pytest.raises(InputError) as refused:
        datagen(**settings)
    return refused.value


def feldera_sql(shared):
    page = (shared / "reference" / "feldera-datagen.txt").read_text()
    return "\n".join(re.findall(r"(?ms)^create table.*?^\);", page))
