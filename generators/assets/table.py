"""Reads assets from a table."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import IO

from generators.assets.registry import AssetSettings, TreeSettings, read_tags
from generators.settings import with_path
from infrastructure.errors import InputError
from telemetry.files.input_file import open_input
from telemetry.files.names import find_column
from telemetry.files.table import Table
from telemetry.reading.names import folded

MAX_ROWS = 100_000
_SPELLINGS = {
    "name": ("assetId", "asset", "name", "device"),
    "model": ("modelId", "model"),
    "trees": ("trees", "treeId", "tree"),
}
_NEXT_TREE = re.compile(r"\s*[,;\n]\s*")


@dataclass(frozen=True, slots=True)
class AssetRow:
    place: str
    asset: AssetSettings  # its model is empty if the cell is
    trees: tuple[str, ...]


def read_assets(source: IO[bytes], name: str, known_tags: Collection[str] = ()) -> list[AssetRow]:
    """Any column but those of the name, the model and the trees is a tag. Every cell stays text."""
    with open_input(source, name) as file:
        table = Table(file, [spelling for spellings in _SPELLINGS.values() for spelling in spellings])
        table.text_columns.update(table.columns)
        own = _own_columns(table)
        spelled = {folded(tag): tag for tag in known_tags}
        tags = {
            column: column if column in known_tags else spelled.get(folded(column), column)
            for column in table.columns
            if column not in own.values()
        }
        rows: dict[str, AssetRow] = {}
        for lines, block in table.blocks():
            for line, cells in zip(lines, block, strict=True):
                try:
                    row = _row(f"{file.name}:{line}", cells, own, tags)
                except InputError as mistake:
                    raise file.error(
                        mistake.message if mistake.path == ("name",) else with_path(mistake), line
                    ) from None
                if (first := rows.setdefault(row.asset.name, row)) is not row:
                    raise file.error(
                        f'"{row.asset.name}" is also at {first.place}. List each asset once.', line
                    )
            if len(rows) > MAX_ROWS:
                raise file.error(f"A file may list at most {MAX_ROWS:,} assets. Split it.")
        if not rows:
            raise file.error("There is no asset below the header.")
        return list(rows.values())


def _own_columns(table: Table) -> dict[str, str]:
    own = {}
    for role, spellings in _SPELLINGS.items():
        if column := next(filter(None, (find_column(one, table.columns) for one in spellings)), None):
            own[role] = column
        elif role != "trees":
            raise table.missing(role)
    return own


def _row(place: str, cells: dict[str, str], own: dict[str, str], tags: dict[str, str]) -> AssetRow:
    name, model, trees = (cells.get(own.get(role, ""), "") for role in _SPELLINGS)
    if not name:
        raise InputError("This row has no name. Fill it in, or remove the row.")
    given = {tag: " ".join(cells[column].split()) for column, tag in tags.items() if column in cells}
    listed = tuple(TreeSettings(tree).name for tree in _NEXT_TREE.split(trees) if tree)
    return AssetRow(place, AssetSettings(name, model, read_tags(given)), listed)
