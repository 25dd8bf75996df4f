"""`asset_models:` gives each model of asset its points."""

from collections.abc import Iterator
from typing import Any

from generators.assets.registry import ModelSettings, PointSettings
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes, without_defaults


class AssetModels(Section[ModelSettings]):
    key = "asset_models"
    noun = "asset model"
    order = 32
    by_name = True
    skips_unchanged = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, ModelSettings]]:
        given = node.settings("an asset model", ("description", "points"))
        points: dict[str, PointSettings] = {}
        for name, source, place in _points(given["points"]) if "points" in given else ():
            if name in points:
                raise place.error(f'The point "{name}" is given twice. Keep one.')
            with place.locating():
                points[name] = PointSettings(name, source)
        description = given.text("description")
        yield node.key, ModelSettings(node.key, tuple(points.values()), description)

    def stored(self) -> dict[str, Any]:
        from generators.assets.models import stored_models

        return {model.name: _as_entry(model) for model in stored_models()}

    def save(self, item: ModelSettings) -> None:
        from generators.assets.models import AssetModel

        model = AssetModel.objects.filter(name=item.name).first() or AssetModel(name=item.name)
        save_changes(model, description=item.description)
        model.set_points(list(item.points))

    def prune(self, names: list[str], file: RulesFile) -> None:
        from generators.assets.models import AssetModel

        for model in AssetModel.objects.filter(name__in=names):
            model.delete()


def _points(node: Node) -> list[tuple[str, str, Node]]:
    """A list of names, or `name: /topic.field` pairs in which the field may be left out."""
    if node.is_mapping:
        return [(name, source.text(), source) for name, source in node.mapping().items()]
    return [(name.text(), "", name) for name in (node.items() if node.is_list else [node])]


def _as_entry(model: ModelSettings) -> dict[str, Any]:
    sources = {point.name: point.source or None for point in model.points}
    points = sources if any(sources.values()) else list(sources)
    return without_defaults({"description": model.description, "points": points})


SECTION = AssetModels()
