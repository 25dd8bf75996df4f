"""A factory-boy factory. It makes a valid board with no arguments, and validates as the admin does."""

import factory
from factory.django import DjangoModelFactory

from workbench.boards.models import Board


class BoardFactory(DjangoModelFactory):
    class Meta:
        model = Board

    name = factory.Sequence(lambda n: f"Board {n}")
    charts = factory.LazyFunction(lambda: ["/readings.v"])
