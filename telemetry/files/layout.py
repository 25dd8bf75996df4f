"""Finds a table's separator and header."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from telemetry.files.input_file import InputFile
from telemetry.files.names import folded
from telemetry.times import read_time

SEPARATORS = ",;\t|"
FENCE = "```"  # around a table that was pasted from Markdown
LINES_SAMPLED = 300
BLOCKS_SAMPLED = 16
LOWEST_HEADER = 100
MOST_COLUMNS = 10_000

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # as Excel writes it
_DATA = re.compile(r"[-+]?[.,]?[0-9][-+0-9.,:/ eETZ]*")

Row = list[str]


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    header: list[str]  # "" for a column with no name
    lines_above: int  # the lines before the first row of data, the header's included
    longest_line: int = 0  # of those sampled


def find_layout(file: InputFile, wanted: Collection[str]) -> Layout:
    """The header is the row that names the most of `wanted`, or else the first full row of words."""
    blocks = islice(file.line_blocks(), BLOCKS_SAMPLED)
    lines = list(islice((line for _, block in blocks for line in block), LINES_SAMPLED))
    lines = ["" if line.startswith(FENCE) else line for line in lines]
    if not any(line.strip() for line in lines):
        raise file.error("This file is empty.")
    stated = _SEPARATOR_LINE.fullmatch(lines[0])
    if stated:
        lines[0] = ""
    known = {folded(name) for name in wanted}
    guesses = [_guess(lines, separator, known) for separator in (stated[1] if stated else SEPARATORS)]
    score, layout = max(guesses, key=lambda guess: guess[0])
    if len(layout.header) < 2 and not stated:
        spaced_score, spaced = _guess(lines, " ", known)
        layout = spaced if spaced_score[0] > score[0] else layout
    if not any(layout.header):
        raise file.error("There is no header. Add a first line that names the columns.")
    if len(layout.header) > MOST_COLUMNS:
        raise file.error(f"A table has at most {MOST_COLUMNS:,} columns.", layout.lines_above)
    if all(_DATA.fullmatch(name) for name in layout.header if name):
        raise file.error("There is no header. Add a first line that names the columns.", layout.lines_above)
    return layout


def _guess(lines: list[str], separator: str, known: set[str]) -> tuple[tuple, Layout]:
    """The layout with this separator, and how well it fits."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    found: list[tuple[int, Row]] = []
    with suppress(csv.Error):  # if this is the right separator, reading the rows reports it
        found.extend(
            (reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()
        )
    if not found:
        return (0,), Layout(separator, [], 0)
    widths = Counter(len(row) for _, row in found if not row[0].startswith("#"))
    usual = max(widths, key=lambda width: (widths[width], width), default=1)

    def likeness(index: int) -> tuple[int, bool, bool]:
        row = found[index][1]
        names = [name for name in _uncommented(row) if name]
        full = len(names) >= max(min(2, usual), usual - 1) and not row[0].startswith("#")
        return len(known & set(map(folded, names))), full, not any(map(_DATA.fullmatch, names))

    index = max(range(min(len(found), LOWEST_HEADER)), key=likeness)
    header, rows = _uncommented(found[index][1]), [row for _, row in found[index + 1 :]]
    if _has_row_names(header, rows):
        header = ["", *header]
    fitting = sum(len(row) == len(header) for row in rows) / len(rows) if rows else 1
    named, _, all_words = likeness(index)
    score = (named, len(header) > 1, all_words, fitting, len(header))
    return score, Layout(separator, header, found[index][0], max(map(len, lines)))


def _uncommented(header: Row) -> Row:
    return [header[0].removeprefix("#").strip(), *header[1:]]


def _has_row_names(header: Row, rows: list[Row]) -> bool:
    """R starts each row with a name of its own, and leaves that column out of the header."""
    longer = [row for row in rows if len(row) == len(header) + 1]
    names = {row[0] for row in longer}
    last = max((index for index, name in enumerate(header) if name), default=0) + 1
    return (
        len(names) == len(longer) > len(rows) / 2
        and any(row[last] for row in longer)
        # A first cell that is a time is no row name: there the extra cell has another cause.
        and not any(len(name) > 8 and (_DATA.fullmatch(name) or read_time(name)) for name in names)
    )
