"""Matching a file's column names to the fields that are wanted."""

from collections.abc import Collection, Iterable

from telemetry.reading.names import folded

COLUMNS_LISTED = 40


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column that spells `name`: exactly, else in another case, else with other breaks between words."""
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    return min(alike, key=lambda column: (column.casefold() != name.casefold(), column), default=None)


def list_columns(columns: Iterable[str]) -> str:
    names = [f'"{name}"' if name.isprintable() else repr(name) for name in columns]
    more = f" and {len(names) - COLUMNS_LISTED:,} more" if len(names) > COLUMNS_LISTED else ""
    return ", ".join(names[:COLUMNS_LISTED]) + more


def shown(value: object) -> str:
    """A cell, as an error quotes it."""
    return f'"{repr(value)[1:-1][:60]}"' if isinstance(value, str) else f'"{str(value)[:60]}"'
