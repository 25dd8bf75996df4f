"""Sorts a grid's rows into headers, rows of units and data. A file may hold several tables."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from telemetry.files.cells import is_data, is_null_word, is_unit
from telemetry.files.dates import is_moment
from telemetry.files.grids import Cells, SheetGrid, TextGrid
from telemetry.files.layout import FENCE, Row, as_header, is_annotation
from telemetry.reading.names import folded

MAX_UNIT_ROWS = 3
ROWS_SAMPLED = 50


@dataclass(frozen=True, slots=True)
class Header:
    names: tuple[str, ...]  # "" for a column with no name
    annotations: tuple[tuple[str, ...], ...] = ()  # InfluxDB's rows above it
    line: int = field(default=0, compare=False)


class Sections:
    """One pass over a grid. `refuse` is told of each row that could be data and is left out.

    `is_time` knows a time column by its name. It is None for a list of things, where any row could be data.
    """

    def __init__(
        self,
        grid: TextGrid | SheetGrid,
        is_time: Callable[[str], bool] | None,
        refuse: Callable[[int, str], None],
    ) -> None:
        self.grid = grid
        self.is_time = is_time
        self.refuse = refuse
        layout = grid.layout
        self.first_names = {folded(name) for name in layout.header if name}
        self.annotations = [tuple(row) for _, row in layout.preamble if is_annotation(row)]
        self.after_gap = False
        self.time_index: int | None = None
        self.most_cells = self.filled_cells = 0
        self._start(layout.header, layout.lines_above)

    def blocks(self, size: int) -> Iterator[tuple[Header, Sequence[int], list[Row]]]:
        """Rows of data, each as wide as its header."""
        for line in self.grid.layout.strays:
            self.refuse(line, "This row is above the header.")
        for lines, rows in self.grid.blocks(size):
            if self._all_are_data(rows):
                self.after_gap = False
                yield self.header, lines, rows
            else:
                yield from self._sorted_out(lines, rows)

    def _start(self, names: Row, line: int) -> None:
        self.header = Header(tuple(names), tuple(self.annotations), line)
        self.annotations = []
        self.is_measured = False
        self.unit_rows_left = MAX_UNIT_ROWS

    def _all_are_data(self, rows: list[Row]) -> bool:
        """The quick way: full rows, whose time starts with a digit."""
        width = len(self.header.names)
        if self.unit_rows_left or self.time_index is None or set(map(len, rows)) != {width}:
            return False
        if any(any(map(itemgetter(index), rows)) for index in range(self.filled_cells, width)):
            return False
        times = list(map(itemgetter(self.time_index), rows))
        return min(times)[:1].isdigit() and max(times)[:1].isdigit()

    def _sorted_out(self, lines: Sequence[int], rows: list[Row]) -> Iterator[tuple[Header, *Cells]]:
        kept_lines: list[int] = []
        kept: list[Row] = []
        for index, (line, row) in enumerate(zip(lines, rows, strict=True)):
            if not "".join(row).strip(" \t\0\x1a\u00a0") or self._is_remark(row):
                self.after_gap = True
                continue
            if not self.is_measured:
                self._measure(rows[index : index + ROWS_SAMPLED])
            if self.unit_rows_left and self._is_units(row, rows[index + 1 : index + ROWS_SAMPLED]):
                self.unit_rows_left -= 1
            elif self._is_header(row):
                if kept:
                    yield self.header, kept_lines, kept
                    kept_lines, kept = [], []
                self._start(as_header(row), line)
            else:
                self.unit_rows_left = 0
                if fitted := self._fitted(line, row):
                    kept_lines.append(line)
                    kept.append(fitted)
            self.after_gap = False
        if kept:
            yield self.header, kept_lines, kept

    def _is_remark(self, row: Row) -> bool:
        if is_annotation(row):
            self.annotations.append(tuple(row))
            return True
        marks = (FENCE, "#") if len(self.header.names) > 1 else FENCE
        return row[0].startswith(marks) and (len(row) == 1 or self.is_time is not None and not any(row[1:]))

    def _measure(self, rows: list[Row]) -> None:
        """Finds the table's column of times, and how many cells its rows have."""
        names, self.is_measured = self.header.names, True
        named = 1 + max((index for index, name in enumerate(names) if name), default=0)
        self.most_cells, self.filled_cells, self.time_index = len(names), named, None
        if self.is_time is None:
            return
        # Some loggers end each row with a separator, and a sheet may have notes in a column with no name.
        widths = Counter(len(row) for row in rows if any(row) and not "".join(row[named:]).strip())
        usual = max(widths, key=lambda width: (widths[width], -width), default=0)
        self.most_cells = max(len(names), usual)
        self.filled_cells = len(names) if usual >= len(names) else named
        by_name = (index for index, name in enumerate(names) if self.is_time(name))
        by_cells = (index for row in rows[:5] for index, cell in enumerate(row[:named]) if is_moment(cell))
        self.time_index = next(by_name, next(by_cells, None))

    def _is_units(self, row: Row, below: list[Row]) -> bool:
        """It has no time, no number, and a word above a column of numbers."""
        if _has_data(row) or self.after_gap and self._is_header(row):
            return False
        if self.time_index is None:
            return all(map(is_unit, row)) and not row[0].strip().isalpha()
        others = {index: cell for index, cell in enumerate(row) if index != self.time_index}
        words = [index for index, cell in others.items() if cell.strip() and not is_null_word(cell)]
        if any(map(_is_reading, (cells[index] for cells in below for index in words if index < len(cells)))):
            return True
        return len(row) > 1 and all(map(is_unit, others.values()))

    def _is_header(self, row: Row) -> bool:
        if self.time_index is not None and is_data("".join(row[self.time_index : self.time_index + 1])):
            return False
        names = {folded(name) for name in as_header(row) if name}
        if len(names & self.first_names) >= min(2, len(self.first_names)):
            return not _has_data(row)
        if self.time_index is None or self.is_time is None or len(names) < 2 or _has_data(row):
            return False
        return self.after_gap or any(map(self.is_time, row)) or not names.isdisjoint(self.first_names)

    def _fitted(self, line: int, row: Row) -> Row | None:
        """A row with a cell too many is never taken, since any of its values may be in the wrong column."""
        width, separator = len(self.header.names), self.grid.layout.separator
        too_long = len(row) > self.most_cells and separator != " "
        if separator and (too_long or "".join(row[self.filled_cells :]).strip()):
            self.refuse(
                line,
                f"This row has {len(row)} cells, and the header has {width if too_long else self.filled_cells}. "
                f"Put a cell that holds {separator!r} in quotes.",
            )
            return None
        return row[:width] + [""] * (width - len(row))


def _is_reading(cell: str) -> bool:
    return is_data(cell) or is_null_word(cell)


def _has_data(row: Row) -> bool:
    return any(is_data(cell) or is_moment(cell) for cell in row)
