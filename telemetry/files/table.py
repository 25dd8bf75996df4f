"""CSV and its kin, as people save them."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, Any

from telemetry.errors import InputError
from telemetry.fields import ABSENT
from telemetry.files.cells import AmbiguousNumberError, find_styles, read_name
from telemetry.files.input_file import InputFile, open_input
from telemetry.files.layout import FENCE, Row, find_layout
from telemetry.files.names import find_column, folded, list_columns
from telemetry.files.rows import Block

CELLS_PER_BLOCK = 20_000
LARGEST_BLOCK = 2**20  # characters
ROWS_SAMPLED = 500


@dataclass(frozen=True, slots=True)
class TableRow:
    place: str  # `devices.csv:7`, for InputError
    values: dict[str, Any]  # an empty cell is left out


def read_table(
    source: str | Path | IO[bytes],
    name: str = "",
    *,
    columns: Collection[str] = (),
    text: Collection[str] = (),
    required: Collection[str] = (),
) -> list[TableRow]:
    """A whole table, or an InputError with its line.

    The names in `columns`, `text` and `required` match in any case, and come back as they are spelled there.
    The cells of `text` stay text.
    """
    wanted = [*required, *text, *columns]
    with open_input(source, name) as file:
        table = Table(file, wanted)
        for field in dict.fromkeys(wanted):
            column = find_column(field, table.columns)
            if column and column not in wanted:
                table.rename(column, field)
            elif field in required and column != field:
                raise table.missing(field)
        table.text_columns.update(text)
        return [
            TableRow(f"{file.name}:{line}", values)
            for lines, block in table.blocks(strict=True)
            for line, values in zip(lines, block, strict=True)
        ]


class Table:
    def __init__(self, file: InputFile, wanted: Collection[str] = (), decimal: str = "") -> None:
        self.file = file
        self.layout = find_layout(file, wanted)
        self.columns = self._name_columns(wanted)  # with the index of each
        self.text_columns: set[str] = set()
        self.device_columns: set[str] = set()
        self._most_rows = 1 + LARGEST_BLOCK // self.layout.longest_line
        sample = next(self._cell_blocks(min(ROWS_SAMPLED, self._most_rows)), ((), []))[1]
        self.styles = find_styles(list(zip(*sample, strict=True)), self.layout.separator, decimal)

    def missing(self, column: str) -> InputError:
        message = f'There is no column "{column}". The columns are {list_columns(self.columns)}.'
        return self.file.error(message, self.layout.lines_above)

    def rename(self, column: str, name: str) -> None:
        self.columns = {name if old == column else old: index for old, index in self.columns.items()}

    def blocks(self, strict: bool = False) -> Iterator[Block]:
        """Rows with their lines. One with too many cells is skipped, or with `strict` is an error."""
        self.file.forget_skipped()
        names, rows_by_cells = list(self.columns), CELLS_PER_BLOCK // len(self.layout.header)
        for lines, rows in self._cell_blocks(min(rows_by_cells, self._most_rows), strict):
            cells = list(zip(*rows, strict=True))
            values = [self._read_column(name, cells[self.columns[name]], lines) for name in names]
            payloads = list(map(dict, map(zip, repeat(names), zip(*values, strict=True))))
            for name, column in zip(names, values, strict=True):
                if ABSENT in column:
                    for payload in payloads:
                        if payload[name] is ABSENT:
                            del payload[name]
            yield lines, payloads

    def _read_column(self, name: str, cells: Sequence[str], lines: Sequence[int]) -> list[Any]:
        if name in self.text_columns:
            return [cell.strip() or ABSENT for cell in cells]
        if name in self.device_columns:
            return list(map({cell: read_name(cell) for cell in set(cells)}.__getitem__, cells))
        try:
            return self.styles[self.columns[name]].read_all(cells)
        except AmbiguousNumberError as doubt:
            raise self.file.error(f'In "{name}", {doubt.message}', lines[cells.index(doubt.cell)]) from None

    def _name_columns(self, wanted: Collection[str]) -> dict[str, int]:
        columns: dict[str, int] = {}
        for index, name in enumerate(self.layout.header):
            if name in columns and folded(name) in map(folded, wanted):
                raise self.file.error(f'Two columns are named "{name}". Rename one.', self.layout.lines_above)
            if name:
                columns[f"{name} {index + 1}" if name in columns else name] = index
        return columns

    def _cell_blocks(self, size: int, strict: bool = False) -> Iterator[tuple[Sequence[int], list[Row]]]:
        """Rows that are not empty, each as wide as the header."""
        above, width = self.layout.lines_above, len(self.layout.header)
        text = chain.from_iterable(map(io.StringIO, self.file.pieces(whole_lines=True)))
        reader = csv.reader(
            islice(text, above, None), delimiter=self.layout.separator, skipinitialspace=True, strict=True
        )
        while True:
            first = above + reader.line_num + 1
            rows: list[Row] = []
            try:
                rows.extend(islice(reader, size))
            except csv.Error as fault:
                raise _unreadable(self.file, fault, _first_lines([*rows, []], first)[-1]) from None
            if not rows:
                return
            lines: Sequence[int] = range(first, above + reader.line_num + 1)
            if len(lines) != len(rows):
                lines = _first_lines(rows, first)
            if width == 1 or set(map(len, rows)) != {width} or not all(map(any, rows)):
                lines, rows = self._even_out(lines, rows, strict)
            if rows:
                yield lines, rows

    def _even_out(self, lines: Sequence[int], rows: list[Row], strict: bool) -> tuple[list[int], list[Row]]:
        width = len(self.layout.header)
        remarks = (FENCE, "#") if width > 1 else FENCE
        kept_lines, kept = [], []
        for line, row in zip(lines, rows, strict=True):
            if "".join(row[width:]).strip():
                reason = (
                    f"This row has {len(row)} cells, and the header has {width}. "
                    f"Put a cell that holds {self.layout.separator!r} in quotes."
                )
                if strict:
                    raise self.file.error(reason, line)
                self.file.skip(line, reason)
            elif "".join(row).strip() and not (len(row) == 1 and row[0].startswith(remarks)):
                kept_lines.append(line)
                kept.append(row[:width] + [""] * (width - len(row)))
        return kept_lines, kept


def _first_lines(rows: list[Row], line: int) -> list[int]:
    """The line on which each row starts, as a quoted cell may hold line breaks."""
    lines = []
    for row in rows:
        lines.append(line)
        line += 1 + "".join(row).count("\n")
    return lines


def _unreadable(file: InputFile, fault: csv.Error, line: int) -> InputError:
    return file.error(
        f"This is not a readable table ({fault}). Look for a quote that is not closed, here or above. "
        f"A cell has at most {csv.field_size_limit():,} characters.",
        line,
    )
