import re

import pytest

from generators.contract import Config, Output, Runner, Step
from generators.definition import Definition
from generators.simulation import START, Simulation
from infrastructure.errors import InputError
from infrastructure.times import SECOND, parse_duration
from telemetry.topics import TopicSettings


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


class Echo(Config, Runner):
    """A kind that messages fire: it sends each on, with how many it has had."""

    def __init__(self, settings, surroundings):
        self.inputs, self.topics = [settings["hears"]], [TopicSettings(settings["topic"], "none", "none")]

    def runner(self, context, state):
        self.heard = state or 0
        return self

    def receive(self, batch):
        rows = [{**payload, "heard": self.heard + n} for n, payload in enumerate(batch.payloads, 1)]
        self.heard += len(rows)
        return Step([Output(self.topics[0].name, rows, batch.received_each())])

    def state(self):
        return self.heard
