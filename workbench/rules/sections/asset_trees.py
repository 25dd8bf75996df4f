"""`asset_trees:` groups assets, and tags the groups."""

from collections.abc import Iterator
from typing import Any

from generators.assets.registry import TreeSettings, unknown
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes, without_defaults
from workbench.rules.sections.assets import tags_in


class AssetTrees(Section[TreeSettings]):
    key = "asset_trees"
    noun = "asset tree"
    order = 34
    by_name = True
    skips_unchanged = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, TreeSettings]]:
        given = node.settings("an asset tree", ("tags", "assets"))
        assets = given["assets"].texts() if "assets" in given else []
        yield node.key, TreeSettings(node.key, tuple(assets), tags_in(given))

    def stored(self) -> dict[str, Any]:
        from generators.assets.models import stored_trees

        return {
            one.name: without_defaults({"tags": one.tags, "assets": list(one.assets)})
            for one in stored_trees()
        }

    def save(self, item: TreeSettings) -> None:
        from generators.assets.models import Asset, AssetTree

        ids = dict(Asset.objects.values_list("device__name", "pk"))
        for index, name in enumerate(item.assets):
            if name not in ids:
                raise unknown(name, ids, "asset", "assets", index)
        tree = AssetTree.objects.filter(name=item.name).first() or AssetTree(name=item.name)
        save_changes(tree, tags=item.tags)
        tree.assets.set([ids[name] for name in item.assets])

    def prune(self, names: list[str], file: RulesFile) -> None:
        from generators.assets.models import AssetTree

        AssetTree.objects.filter(name__in=names).delete()


SECTION = AssetTrees()
