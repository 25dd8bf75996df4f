"""Cells of a CSV file that a spreadsheet will open."""

from typing import Any

import orjson

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def safe_cell(value: Any) -> str:
    """The value as text. Text that would run as a formula gets a leading apostrophe; a number does not."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return str(value) if type(value) is int else orjson.dumps(value, default=str).decode()
    runs = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    return f"'{value}" if runs else value
