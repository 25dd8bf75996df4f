"""`assets:` gives devices their model and tags."""

from collections.abc import Iterator
from typing import Any

from generators.assets.registry import AssetSettings, Tags, read_tags, unknown
from workbench.rules.nodes import Node, NodeSettings
from workbench.rules.section import RulesFile, Section, save_changes, without_defaults


class Assets(Section[AssetSettings]):
    key = "assets"
    noun = "asset"
    order = 33
    by_name = True
    skips_unchanged = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, AssetSettings]]:
        given = node.settings("an asset", ("model", "tags"), required=("model",))
        yield node.key, AssetSettings(node.key, given["model"].text(), tags_in(given))

    def stored(self) -> dict[str, Any]:
        from generators.assets.models import stored_assets

        return {one.name: without_defaults({"model": one.model, "tags": one.tags}) for one in stored_assets()}

    def save(self, item: AssetSettings) -> None:
        from generators.assets.models import Asset, AssetModel

        model = AssetModel.objects.filter(name=item.model).first()
        if model is None:
            raise unknown(
                item.model, AssetModel.objects.values_list("name", flat=True), "asset model", "model"
            )
        asset = Asset.objects.filter(device__name=item.name).first() or Asset(name=item.name)  # type: ignore[misc]
        save_changes(asset, model_id=model.pk, tags=item.tags)

    def prune(self, names: list[str], file: RulesFile) -> None:
        from generators.assets.models import Asset

        for name in names:
            Asset.objects.filter(device__name=name).delete()


def tags_in(settings: NodeSettings) -> Tags:
    if (node := settings.get("tags")) is None:
        return {}
    with node.locating():
        return read_tags({name: value.text() for name, value in node.mapping().items()})


SECTION = Assets()
