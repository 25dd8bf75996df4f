"""CSV, its kin and workbooks, as people save them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any

from infrastructure.errors import InputError
from telemetry.fields import ABSENT
from telemetry.files import influx_csv
from telemetry.files.cells import (
    CellError,
    ColumnStyle,
    find_styles,
    holds_versions,
    is_formula_error,
    is_infinite,
    is_null_word,
    read_name,
    read_text,
)
from telemetry.files.grids import SheetGrid, TextGrid, sheets_of
from telemetry.files.input_file import InputFile, open_input
from telemetry.files.layout import Row, check_header
from telemetry.files.names import find_column, list_columns
from telemetry.files.rows import Block
from telemetry.files.sections import Header, Sections
from telemetry.reading.names import folded

CELLS_PER_BLOCK = 20_000
MAX_BLOCK_SIZE = 2**20  # characters
ROWS_SAMPLED = 500
SHEET = "sheet"  # the field that is added where several sheets are read

_LIKE_A_VERSION = re.compile(r"[0-9]{1,3}\.([0-9]0|[0-9]{1,2}\.[0-9]{1,2})")
_QUANTITY_NAME = re.compile(
    r"max|min|limit|threshold|low|high|target|setpoint|temp|volt|offset|rate|price|cost|capacity|weight",
    re.IGNORECASE,
)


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
            for lines, block in table.blocks()
            for line, values in zip(lines, block, strict=True)
        ]


class Table:
    """A log of readings, if `is_time` is given: a faulty row is then counted and left out.

    Otherwise it is a list of things to be stored, and a faulty row is an error.
    """

    def __init__(
        self,
        file: InputFile,
        wanted: Collection[str] = (),
        decimal: str = "",
        is_time: Callable[[str], bool] | None = None,
    ) -> None:
        self.file = file
        self.wanted = set(map(folded, wanted))
        self.decimal = decimal
        self.is_time = is_time
        self.grids = self._chosen(sheets_of(file, wanted)) if file.is_workbook else [TextGrid(file, wanted)]
        self.layout = self.grids[0].layout
        check_header(file, self.layout)
        self._spellings: dict[str, str] = {}  # a later table may spell a column in another way
        first = Sections(self.grids[0], is_time, file.skip).header
        self.columns = list(self._columns_of(first))  # of the first table
        self.is_influx = is_time is not None and influx_csv.is_annotated(first)
        self.text_columns: set[str] = set()
        self.device_columns: set[str] = set()
        self._styles: dict[tuple[str, Header], list[ColumnStyle | None]] = {}  # None keeps text
        self._find_styles()

    def missing(self, column: str) -> InputError:
        message = f'There is no column "{column}". The columns are {list_columns(self.columns)}.'
        return self.file.error(message, self.layout.lines_above)

    def rename(self, column: str, name: str) -> None:
        self.columns[self.columns.index(column)] = self._spellings[folded(column)] = name

    def blocks(self, only: Collection[str] = ()) -> Iterator[Block]:
        """Rows with their lines. It is quicker with `only` a few of the columns."""
        self.file.forget_skipped()
        for grid in self.grids:
            self.file.sheet = grid.name if len(self.grids) > 1 else ""
            sections = Sections(grid, self.is_time, self.file.skip if self.is_time else self._refuse)
            size = min(CELLS_PER_BLOCK // len(grid.layout.header), MAX_BLOCK_SIZE // grid.layout.longest_line)
            for header, lines, rows in sections.blocks(size + 1):
                payloads = self._payloads(grid, header, lines, rows, () if self.is_influx else only)
                if self.is_influx:
                    influx_csv.make_messages(header, payloads)
                for payload in payloads if self.file.sheet and self.is_time else ():
                    payload.setdefault(SHEET, grid.name)
                yield lines, payloads

    def _chosen(self, sheets: list[SheetGrid]) -> Sequence[TextGrid | SheetGrid]:
        """The sheets that name the most of what is wanted."""
        most = max(sheet.layout.named for sheet in sheets)
        chosen = [sheet for sheet in sheets if sheet.layout.named == most] if most else sheets[:1]
        if others := [sheet.name for sheet in sheets if sheet not in chosen]:
            self.file.notes.append(
                f"{self.file.name}: Left out the sheets that lack columns which are needed: {list_columns(others)}."
            )
        return chosen

    def _refuse(self, line: int, reason: str) -> None:
        raise self.file.error(reason, line)

    def _find_styles(self) -> None:
        """From the first rows, though a block of a wide table holds fewer."""
        grid = self.grids[0]
        size = min(ROWS_SAMPLED, 1 + MAX_BLOCK_SIZE // grid.layout.longest_line)
        for header, _, rows in islice(Sections(grid, self.is_time, lambda *_: None).blocks(size), 1):
            self._styles_of(grid, header, rows)

    def _styles_of(
        self, grid: TextGrid | SheetGrid, header: Header, rows: list[Row]
    ) -> list[ColumnStyle | None]:
        if (key := (grid.name, header)) not in self._styles:
            cells = list(zip(*rows[:ROWS_SAMPLED], strict=True))
            styles = find_styles(cells, grid.layout.separator, "." if self.is_influx else self.decimal)
            texts = influx_csv.text_columns(header) if self.is_influx else ()
            self._styles[key] = [
                None if name in texts or self._holds_versions(name, column) else style
                for name, column, style in zip(header.names, cells, styles, strict=True)
            ]
        return self._styles[key]

    def _holds_versions(self, name: str, cells: Sequence[str]) -> bool:
        """What is stored must not lose the zero of 1.10, whatever its column is called."""
        if holds_versions(name):
            return True
        if self.is_time or _QUANTITY_NAME.search(name) or any(cell.startswith("-") for cell in cells):
            return False
        return any(_LIKE_A_VERSION.fullmatch(cell.strip()) for cell in cells)

    def _payloads(
        self,
        grid: TextGrid | SheetGrid,
        header: Header,
        lines: Sequence[int],
        rows: list[Row],
        only: Collection[str],
    ) -> list[dict[str, Any]]:
        columns, styles = self._columns_of(header), self._styles_of(grid, header, rows)
        columns = {name: at for name, at in columns.items() if name in only} or columns
        cells = list(zip(*rows, strict=True))
        values = [self._read_column(name, cells[at], styles[at], lines) for name, at in columns.items()]
        payloads = list(map(dict, map(zip, repeat(list(columns)), zip(*values, strict=True))))
        for name, column in zip(columns, values, strict=True):
            if ABSENT in column:
                for payload in payloads:
                    if payload[name] is ABSENT:
                        del payload[name]
        return payloads

    def _read_column(
        self, name: str, cells: Sequence[str], style: ColumnStyle | None, lines: Sequence[int]
    ) -> list[Any]:
        try:
            if not self.is_time and (error := next(filter(is_formula_error, cells), None)):
                raise CellError(error, "is a spreadsheet's error. Mend the formula, or empty the cell.")
            if (
                not self.is_time
                and name not in self.text_columns
                and (cell := next(filter(is_infinite, cells), None))
            ):
                raise CellError(cell, "cannot be stored. Write a number, or empty the cell.")
            if name in self.device_columns:
                names = {cell: read_name(cell) for cell in dict.fromkeys(cells)}
                return list(map(names.__getitem__, cells))
            if name in self.text_columns:
                return list(map(read_text, cells))
            if style is None:
                return [
                    None if is_null_word(cell) and not self.is_influx else read_text(cell) for cell in cells
                ]
            return style.read_all(cells)
        except CellError as fault:
            raise self.file.error(f'In "{name}", {fault.message}', lines[cells.index(fault.cell)]) from None

    def _columns_of(self, header: Header) -> dict[str, int]:
        """With the index of each."""
        columns: dict[str, int] = {}
        alike = Counter(map(folded, set(header.names)))
        for index, written in enumerate(header.names):
            name = self._spellings.setdefault(folded(written), written)
            if alike[folded(written)] > 1:
                name = written
            if name in columns and folded(name) in self.wanted:
                raise self.file.error(f'Two columns are named "{name}". Rename one.', header.line)
            if written:
                columns[f"{name} {index + 1}" if name in columns else name] = index
        return columns
