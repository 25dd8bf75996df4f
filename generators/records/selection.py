"""Which points of which assets a generator is about."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from generators.assets.registry import AssetSettings, PointSettings, Registry, Tags, as_text, unknown
from generators.settings import Settings, not_one_of, under
from infrastructure.errors import InputError

MAX_RECORDS = 100_000  # of one firing
BY_MODELS = "By ModelIDs"
SELECTORS = {
    "assets": "By AssetIDs",
    "models": BY_MODELS,
    "asset_tags": "By Asset Tags",
    "trees": "By Asset Tree",
    "tree_tags": "By Asset Tree",
}


@dataclass(frozen=True, slots=True)
class AssetTarget:
    asset: str
    model: str
    point: PointSettings


@dataclass(frozen=True, slots=True)
class Selection:
    label: str
    targets: list[AssetTarget]


def read_selection(settings: Settings, registry: Registry) -> Selection:
    selector, *others = [name for name in SELECTORS if name in settings] or [""]
    if others:
        raise InputError(f'Choose assets by "{selector}" or by "{others[0]}", not by both.', others[0])
    with under(selector):
        chosen = _choose(selector, settings.get(selector), registry) if selector else registry.assets.keys()
    assets = [asset for asset in registry.assets.values() if asset.name in chosen and not asset.retired]
    if selector and not assets:
        raise InputError("No asset in service matches this.", selector)
    settings.require("points")
    with under("points"):
        points = _points_by_model(names_in(settings.get("points")), assets, registry, bool(selector))
        if sum(len(points[asset.model]) for asset in assets) > MAX_RECORDS:
            raise InputError(f"A generator covers at most {MAX_RECORDS:,} points of assets. Split it.")
    targets = [
        AssetTarget(asset.name, asset.model, point) for asset in assets for point in points[asset.model]
    ]
    return Selection(SELECTORS.get(selector, BY_MODELS), targets)


def names_in(given: Any) -> list[str]:
    """A list, where one alone needs no brackets."""
    names = []
    for index, name in enumerate(given if isinstance(given, list) else [given]):
        with under(index):
            if type(name) is float:  # 1.10 has lost its zero by now
                raise InputError("A name or a tag's value is text. Put it in quotes.")
            names.append(as_text(name))
    if not names:
        raise InputError("This list is empty.")
    return names


def _choose(selector: str, given: Any, registry: Registry) -> Collection[str]:
    assets, trees = registry.assets, registry.trees
    if selector == "assets":
        return _known(given, assets, "asset")
    if selector == "models":
        models = _known(given, registry.models, "asset model")
        return {asset.name for asset in assets.values() if asset.model in models}
    if selector == "trees":
        return {asset for tree in _known(given, trees, "asset tree") for asset in trees[tree].assets}
    matches = _tag_test(given)
    if selector == "asset_tags":
        return {asset.name for asset in assets.values() if matches(asset.tags)}
    return {asset for tree in trees.values() if matches(tree.tags) for asset in tree.assets}


def _known(given: Any, known: Mapping[str, Any], what: str) -> set[str]:
    for index, name in enumerate(names := names_in(given)):
        if name not in known:
            raise unknown(name, known, what, index)
    return set(names)


def _tag_test(given: Any) -> Callable[[Tags], bool]:
    if not isinstance(given, dict) or not given:
        raise InputError('Tags are "name: value" pairs, such as {site: north}.')
    wanted = {}
    for name, values in given.items():
        with under(name):
            wanted[name] = set(names_in(values))
    return lambda tags: all(tags.get(name) in values for name, values in wanted.items())


def _points_by_model(
    names: list[str], assets: list[AssetSettings], registry: Registry, has_selector: bool
) -> dict[str, list[PointSettings]]:
    models = {asset.model: registry.models[asset.model] for asset in assets}
    offered = {name: {point.name: point for point in model.points} for name, model in models.items()}
    chosen: dict[str, dict[str, PointSettings]] = {name: {} for name in models}
    for index, name in enumerate(names):
        model, _, point = name.rpartition("::")
        if not model and not has_selector:
            raise InputError(f"Write it as Model::{point}, or choose by: {', '.join(SELECTORS)}.", index)
        if model and model not in registry.models:
            raise unknown(model, registry.models, "asset model", index)
        if model and model not in models:
            raise InputError(f'None of the assets is of the model "{model}".', index)
        among = [model] if model else list(models)
        if not (having := [one for one in among if point in offered[one]]):
            known = dict.fromkeys(known for one in among for known in offered[one])
            raise not_one_of(point, known, f"a point of {' or '.join(among[:5])}", index)
        for one in having:
            chosen[one][point] = offered[one][point]
    return {model: list(points.values()) for model, points in chosen.items()}
