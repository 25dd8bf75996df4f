"""factory-boy factories. Each makes a valid row with no arguments, and validates as the admin does."""

from typing import Any

import factory
from factory.django import DjangoModelFactory

from generators.assets.models import Asset, AssetModel, AssetTree
from generators.assets.registry import PointSettings


class AssetModelFactory(DjangoModelFactory):
    """`points` is a list of names, or a dict from each name to its `/topic.field` or None."""

    class Meta:
        model = AssetModel
        skip_postgeneration_save = True

    name = factory.Sequence(lambda n: f"Model{n}")

    @factory.post_generation
    def points(self: Any, create: bool, given: Any, **_: Any) -> None:
        sources = given if isinstance(given, dict) else dict.fromkeys(["temp"] if given is None else given)
        if create:
            self.set_points([PointSettings(name, source or "") for name, source in sources.items()])


class AssetFactory(DjangoModelFactory):
    class Meta:
        model = Asset

    name = factory.Sequence(lambda n: f"asset-{n}")
    model = factory.SubFactory(AssetModelFactory)


class AssetTreeFactory(DjangoModelFactory):
    class Meta:
        model = AssetTree
        skip_postgeneration_save = True

    name = factory.Sequence(lambda n: f"tree-{n}")

    @factory.post_generation
    def assets(self: Any, create: bool, given: Any, **_: Any) -> None:
        if create and given:
            self.assets.set(given)
