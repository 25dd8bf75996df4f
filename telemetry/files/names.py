"""Matching a file's column names to the fields that are wanted."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

_WORD_BREAKS = re.compile(r"[\s_-]+")
COLUMNS_LISTED = 40


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for `Device ID`, `device_id` and `deviceId`."""
    return _WORD_BREAKS.sub("", unicodedata.normalize("NFKC", name).casefold())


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
