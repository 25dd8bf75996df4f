"""Adding and changing assets from a table."""

from collections import defaultdict
from collections.abc import Collection
from typing import IO

from generators.assets.models import Asset, AssetModel, AssetTree, stored_assets
from generators.assets.registry import AssetSettings, read_tags, unknown
from generators.assets.table import AssetRow, read_assets
from infrastructure.errors import InputError
from infrastructure.models.validated import changing_rules
from telemetry.device_import import Imported
from telemetry.models import Device

_BATCH = 1000


def import_assets(file: IO[bytes], name: str) -> Imported:
    """All or nothing. It only adds and overwrites: an empty cell, or an asset left out, changes nothing."""
    rows = read_assets(
        file, name, {tag for tags in Asset.objects.values_list("tags", flat=True) for tag in tags}
    )
    with changing_rules():
        models = dict(AssetModel.objects.values_list("name", "pk"))
        before = {asset.name: asset for asset in stored_assets()}
        merged = (_merged(row, before.get(row.asset.name), models) for row in rows)
        differing = [asset for asset in merged if asset != before.get(asset.name)]
        _save(differing, models)
        touched = {asset.name for asset in differing} | _join_trees(rows)
    added = len(touched - before.keys())
    return Imported(added, len(touched) - added, len(rows) - len(touched))


def _merged(row: AssetRow, before: AssetSettings | None, models: Collection[str]) -> AssetSettings:
    name = row.asset.name
    before = before or AssetSettings(name, "")
    try:
        if not (model := _as_stored(row.asset.model or before.model, models)):
            raise InputError(f'"{name}" has no model. Fill it in, or remove the row.')
        if model not in models:
            raise unknown(model, models, "asset model")
        return AssetSettings(name, model, read_tags(before.tags | row.asset.tags), before.retired)
    except InputError as mistake:
        raise InputError(mistake.message, place=row.place) from None


def _as_stored(name: str, stored: Collection[str]) -> str:
    """The stored name that differs from it only in letter case, if there is just one."""
    if name in stored:
        return name
    alike = [one for one in stored if one.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def _save(assets: list[AssetSettings], models: dict[str, int]) -> None:
    devices = (Device(name=asset.name) for asset in assets)
    Device._base_manager.bulk_create(devices, _BATCH, ignore_conflicts=True)
    device_ids = dict(Device.objects.values_list("name", "pk"))
    Asset.objects.bulk_create(
        (Asset(device_id=device_ids[one.name], model_id=models[one.model], tags=one.tags) for one in assets),
        _BATCH,
        update_conflicts=True,
        unique_fields=["device"],
        update_fields=["model", "tags"],
    )


def _join_trees(rows: list[AssetRow]) -> set[str]:
    """Makes the trees that are missing. Returns the assets that joined one."""
    trees = dict(AssetTree.objects.values_list("name", "pk"))
    spellings = defaultdict(list)
    for name in trees:
        spellings[name.casefold()].append(name)
    asset_ids = dict(Asset.objects.values_list("device__name", "pk"))
    member = AssetTree.assets.through
    stored = set(member.objects.values_list("assettree_id", "asset_id"))
    joining = {}
    for row in rows:
        for given in row.trees:
            if (name := _as_stored(given, spellings[given.casefold()])) not in trees:
                trees[name] = AssetTree.objects.create(name=name).pk
                spellings[name.casefold()].append(name)
            if (pair := (trees[name], asset_ids[row.asset.name])) not in stored:
                joining[pair] = row.asset.name
    member.objects.bulk_create((member(assettree_id=tree, asset_id=asset) for tree, asset in joining), _BATCH)
    return set(joining.values())
