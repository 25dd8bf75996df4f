"""CSV that a spreadsheet can open without running any of it."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import orjson

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def csv_lines(rows: Iterable[Iterable[Any]], quoted: bool = False, ending: str = "\r\n") -> str:
    """With `quoted`, every cell is in quotes."""
    text = io.StringIO()
    for row in rows:
        cells = [safe_cell(value) for value in row]
        # A spreadsheet that splits at semicolons or tabs could otherwise find a formula inside a cell.
        splits = any(";" in cell or "\t" in cell for cell in cells)
        quoting = csv.QUOTE_ALL if quoted or splits else csv.QUOTE_MINIMAL
        csv.writer(text, quoting=quoting, lineterminator=ending).writerow(cells)  # type: ignore[arg-type]
    return text.getvalue()


def safe_cell(value: Any) -> str:
    """The value as text. Text that would run as a formula gets a leading apostrophe; a number does not."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return str(value) if type(value) is int else orjson.dumps(value, default=str).decode()
    runs = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    return f"'{value}" if runs else value
