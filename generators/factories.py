"""factory-boy factories. Each makes a valid generator with no arguments, and validates as the admin does."""

import factory
from factory.django import DjangoModelFactory

from generators.models import Generator


class GeneratorFactory(DjangoModelFactory):
    """By default it counts up, once a second."""

    class Meta:
        model = Generator

    key = factory.Sequence(lambda n: f"generator_{n}")
    kind = "datagen"
    config = factory.LazyAttribute(
        lambda one: {"topic": f"/{one.key}", "columns": {"n": "BIGINT"}, "plan": [{"rate": 1}]}
    )


class FleetFactory(GeneratorFactory):
    """Devices whose `value` wanders between 0 and 100. Takes `topic`, `devices`, `rate` and `faults`."""

    class Params:
        topic = factory.LazyAttribute(lambda one: f"/{one.key}")
        devices = 3
        rate = 1
        faults = ()

    config = factory.LazyAttribute(
        lambda one: {
            "topic": one.topic,
            "columns": {"value": "DOUBLE"},
            "plan": [
                {
                    "devices": one.devices,
                    "rate": one.rate,
                    "fields": {"value": {"strategy": "walk", "range": [0, 100], "decimals": 2}},
                }
            ],
            "faults": list(one.faults),
        }
    )
