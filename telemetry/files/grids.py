"""A file's cells, before any has a meaning: those of delimited text, or of a workbook's sheets."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from typing import Any

from infrastructure.errors import InputError
from telemetry.files.cells import TypedNumber
from telemetry.files.input_file import InputFile
from telemetry.files.layout import LINES_SAMPLED, Row, find_layout, layout_of

MAX_WORKBOOK_BYTES = 200 * 2**20  # unpacked; a sheet is read whole

Cells = tuple[Sequence[int], list[Row]]  # rows, with the line on which each starts


class TextGrid:
    name = ""

    def __init__(self, file: InputFile, wanted: Collection[str]) -> None:
        self.file = file
        self.layout = find_layout(file, wanted)

    def blocks(self, size: int) -> Iterator[Cells]:
        """The rows below the first header."""
        above = self.layout.lines_above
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
                raise self._unreadable(fault, _first_lines([*rows, []], first)[-1]) from None
            if not rows:
                return
            lines = range(first, above + reader.line_num + 1)
            yield lines if len(lines) == len(rows) else _first_lines(rows, first), rows

    def _unreadable(self, fault: csv.Error, line: int) -> InputError:
        return self.file.error(
            f"This is not a readable table ({fault}). Look for a quote that is not closed, here or above. "
            f"A cell has at most {csv.field_size_limit():,} characters.",
            line,
        )


def _first_lines(rows: list[Row], line: int) -> list[int]:
    """The line on which each row starts, as a quoted cell may hold line breaks."""
    lines = []
    for row in rows:
        lines.append(line)
        line += 1 + "".join(row).count("\n")
    return lines


class SheetGrid:
    """A row's number stands for its line."""

    def __init__(self, sheet: Any, wanted: Collection[str]) -> None:
        self.name: str = sheet.name
        self._rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        first = enumerate(map(_as_text, self._rows[:LINES_SAMPLED]), 1)
        self.layout = layout_of([(line, row) for line, row in first if "".join(row).strip()], wanted)

    def blocks(self, size: int) -> Iterator[Cells]:
        for start in range(self.layout.lines_above, len(self._rows), size):
            rows = list(map(_as_text, self._rows[start : start + size]))
            yield range(start + 1, start + 1 + len(rows)), rows


def sheets_of(file: InputFile, wanted: Collection[str]) -> list[SheetGrid]:
    """Those that are visible and not empty."""
    import python_calamine as calamine

    with file.open() as content:
        if unpacked_size(content) > MAX_WORKBOOK_BYTES:
            raise file.error(
                f"A workbook has at most {MAX_WORKBOOK_BYTES >> 20} MB, unpacked. Save it as CSV."
            )
        try:
            book = calamine.CalamineWorkbook.from_filelike(content)
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            ]
        except calamine.CalamineError as fault:
            raise file.error(
                f"This cannot be read as a workbook ({fault}). Save the sheet as CSV, or unpack an archive."
            ) from None
    grids = [SheetGrid(sheet, wanted) for sheet in sheets if sheet.height]
    if not grids:
        raise file.error("This file is empty.")
    return grids


def unpacked_size(content: Any) -> int:
    """Of a zip archive, which .xlsx and .ods are; 0 for anything else."""
    size = 0
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(content) as archive:
        size = sum(member.file_size for member in archive.infolist())
    content.seek(0)
    return size


def _as_text(row: list[Any]) -> Row:
    return [cell if type(cell) is str else _cell_text(cell) for cell in row]


def _cell_text(cell: Any) -> str:
    match cell:
        case bool():
            return str(cell).lower()
        case int() | float():
            return TypedNumber(repr(cell).removesuffix(".0"))
        case datetime() | date() | time():
            return cell.isoformat()
        case timedelta():
            return TypedNumber(repr(cell.total_seconds()))
    return str(cell.value)  # an error, such as #DIV/0!
