"""Finds a table's separator and its first header."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from telemetry.files.cells import is_data
from telemetry.files.dates import is_moment
from telemetry.files.input_file import InputFile
from telemetry.reading.names import folded

SEPARATORS = ",;\t|"
FENCE = "```"  # around a table that was pasted from Markdown
LINES_SAMPLED = 300
BLOCKS_SAMPLED = 16
MAX_HEADER_ROW = 100
MAX_COLUMNS = 10_000

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # as Excel writes it
_ROW_NUMBER = re.compile(r"[1-9][0-9]{0,7}")

Row = list[str]
Sample = list[tuple[int, Row]]  # rows that are not empty, each with the line on which it ends


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str  # "" in a workbook
    header: Row  # "" for a column with no name
    lines_above: int  # the lines before the first row of data, the header's included
    preamble: Sample = field(default_factory=list)  # the rows above the header
    strays: list[int] = field(default_factory=list)  # the lines of those that could be readings
    named: int = 0  # how many of the wanted columns the sample names
    longest_line: int = 1  # of those sampled


def find_layout(file: InputFile, wanted: Collection[str]) -> Layout:
    blocks = islice(file.line_blocks(), BLOCKS_SAMPLED)
    lines = list(islice((line for _, block in blocks for line in block), LINES_SAMPLED))
    lines = ["" if line.startswith(FENCE) else line for line in lines]
    if not any(line.strip() for line in lines):
        raise file.error("This file is empty.")
    stated = _SEPARATOR_LINE.fullmatch(lines[0])
    if stated:
        lines[0] = ""
    guesses = [_guess(lines, separator, wanted) for separator in (stated[1] if stated else SEPARATORS)]
    score, layout = max(guesses, key=lambda guess: guess[0])
    if len(layout.header) < 2 and not stated:
        spaced_score, spaced = _guess(lines, " ", wanted)
        layout = spaced if spaced_score[0] > score[0] else layout
    return replace(layout, longest_line=max(map(len, lines)))


def check_header(file: InputFile, layout: Layout) -> None:
    if len(layout.header) > MAX_COLUMNS:
        raise file.error(f"A table has at most {MAX_COLUMNS:,} columns.", layout.lines_above)
    if all(is_data(name) for name in layout.header if name):
        raise file.error(
            "There is no header. Add a first line that names the columns.", layout.lines_above or None
        )


def _guess(lines: list[str], separator: str, wanted: Collection[str]) -> tuple[tuple, Layout]:
    """The layout with this separator, and how well it fits."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    sample: Sample = []
    with suppress(csv.Error):  # if this is the right separator, reading the rows reports it
        sample.extend(
            (reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()
        )
    layout = layout_of(sample, wanted, separator)
    header, rows = layout.header, [row for line, row in sample if line > layout.lines_above]
    if _has_row_numbers(header, rows, lines[layout.lines_above :], separator):
        layout = replace(layout, header=(header := ["", *header]))
    fitting = sum(len(row) == len(header) for row in rows) / len(rows) if rows else 1
    return (layout.named, len(header) > 1, not any(map(is_data, header)), fitting, len(header)), layout


def layout_of(sample: Sample, wanted: Collection[str], separator: str = "") -> Layout:
    """The header is the row that names the most of `wanted`, or else the first full row of words."""
    if not sample:
        return Layout(separator, [], 0)
    known = set(map(folded, wanted))
    widths = Counter(len(row) for _, row in sample if not row[0].startswith("#"))
    usual = max(widths, key=lambda width: (widths[width], width), default=1)

    has_data = [any(map(is_data, row)) for _, row in sample[: MAX_HEADER_ROW + 5]]

    def likeness(index: int) -> tuple[int, bool, bool, bool]:
        row = sample[index][1]
        names = [name for name in as_header(row) if name]
        full = len(names) >= max(min(2, usual), usual - 1) and not (
            row[0].startswith("# ") or is_annotation(row)
        )
        # The details of a logger, as names and values, may be as wide as its readings.
        below = next((at for at in range(index + 1, len(has_data)) if has_data[at]), index)
        heads_times = not has_data[index] and all(
            any(map(is_moment, cells[:3])) for _, cells in sample[below : below + 2]
        )
        return len(known & set(map(folded, names))), full, not any(map(is_data, names)), heads_times

    best = max(range(min(len(sample), MAX_HEADER_ROW)), key=likeness)
    index = next((above for above in range(best) if _heads_a_table(sample, above, best)), best)
    line, header = sample[index]
    below = [_pattern(row) for _, row in sample[index + 1 : index + 6]]
    strays = [line for line, row in sample[:index] if _could_be_readings(row, below)]
    return Layout(separator, as_header(header), line, sample[:index], strays, likeness(best)[0])


def as_header(row: Row) -> Row:
    """A header may be written as a comment."""
    return [row[0].strip("\ufeff ").removeprefix("#").strip(), *map(str.strip, row[1:])]


def is_annotation(row: Row) -> bool:
    """InfluxDB writes these above each header."""
    return row[0] in ("#group", "#datatype", "#default")


def _pattern(row: Row) -> tuple[list[int], int]:
    """Which cells hold a time, and how many there are."""
    return [index for index, cell in enumerate(row) if is_moment(cell)], len(row)


def _could_be_readings(row: Row, patterns: list[tuple[list[int], int]]) -> bool:
    times, _ = pattern = _pattern(row)
    numbers = sum(is_data(cell) for index, cell in enumerate(row) if index not in times)
    return bool(times and numbers) or (pattern in patterns and (bool(times) or numbers == len(row) > 1))


def _heads_a_table(sample: Sample, index: int, later: int) -> bool:
    """The likeliest header may be that of a later table, which shares a column with this one."""
    row = sample[index][1]
    names = {folded(name) for name in row if name}
    if len(names) < 2 or row[0].startswith("#") or any(map(is_data, row)):
        return False
    below = next((cells for _, cells in sample[index + 1 : later] if any(map(is_data, cells))), [])
    return len(below) == len(row) and not names.isdisjoint(map(folded, sample[later][1]))


def _has_row_numbers(header: Row, rows: list[Row], lines: list[str], separator: str) -> bool:
    """R numbers its rows, and leaves that column out of the header.

    A separator in a cell makes a row as long, so this takes proof: R's quotes, or a first column of times.
    """
    longer = [row for row in rows if len(row) == len(header) + 1]
    numbers = {row[0] for row in longer if _ROW_NUMBER.fullmatch(row[0])}
    if not len(numbers) == len(longer) > len(rows) / 2 or not any(row[-1] for row in longer):
        return False
    quoted = re.compile(rf'"[0-9]+"{re.escape(separator)}"')
    return sum(bool(quoted.match(line)) for line in lines) >= len(longer) or all(
        is_moment(row[1]) for row in longer
    )
