"""CSV that a spreadsheet can open without running any of it."""

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import orjson

if TYPE_CHECKING:  # it is slow to import
    import polars as pl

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
        try:
            return orjson.dumps(value, default=str).decode()
        except TypeError:  # an integer past 64 bits
            return json.dumps(value, default=str, ensure_ascii=False, separators=(",", ":"))
    runs = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    return f"'{value}" if runs else value


def csv_rows(frame: "pl.DataFrame", quoted: bool = False) -> bytes:
    """As `csv_lines`, by column. What users wrote must have been through `safe_text`."""
    import polars as pl

    splits = pl.any_horizontal(False, pl.col(pl.String).str.contains("[;\t]").any())
    quoted = quoted or frame.select(splits).item()
    text = io.BytesIO()
    frame.write_csv(
        text, include_header=False, line_terminator="\r\n", quote_style="always" if quoted else "necessary"
    )
    return text.getvalue()


def safe_text(text: "pl.Expr") -> "pl.Expr":
    """As `safe_cell`, for a column of text."""
    import polars as pl

    runs = text.str.contains(rf"^(?:[\t\r\n]|[\s\x1c-\x1f]*[{re.escape(''.join(_FORMULA_STARTS))}])")
    return pl.when(~runs).then(text).otherwise("'" + text)
