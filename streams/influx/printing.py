"""Results for a terminal or a spreadsheet."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import orjson

from infrastructure.spreadsheet import csv_lines
from streams.influx.results import Table

_WIDEST = 60  # a longer cell is shown whole, but widens no other row


def as_text(tables: list[Table]) -> str:
    return "\n".join(_text(rows) for rows in _joined(tables))


def as_csv(tables: list[Table]) -> str:
    return csv_lines(row for rows in _joined(tables) for row in rows)


def _joined(tables: list[Table]) -> Iterator[list[list[Any]]]:
    """Series with the same columns as one table under its header. Their tags become columns."""
    named = len({table.get("name") for table in tables}) > 1
    for header, alike in groupby(tables, lambda table: [*table.get("tags", ()), *table["columns"]]):
        rows: list[list[Any]] = [["name"] * named + header]
        for table in alike:
            labels = [table.get("name")] * named + [*table.get("tags", {}).values()]
            rows += (labels + row for row in table.get("values", ()))
        yield rows


def _text(rows: list[list[Any]]) -> str:
    cells = [list(map(_cell, row)) for row in rows]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def _cell(value: Any) -> str:
    """A message's text must not steer the terminal."""
    text = "" if value is None else value if isinstance(value, str) else orjson.dumps(value).decode()
    return text if text.isprintable() else repr(text)[1:-1]
