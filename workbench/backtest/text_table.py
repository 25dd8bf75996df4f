"""Columns of text for a terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from infrastructure.times import MILLISECOND, MINUTE, SECOND, format_duration, to_iso

MAX_COLUMN_WIDTH = 60


def table_lines(header: Sequence[str], rows: Callable[[], Iterable[Sequence[str]]]) -> Iterator[str]:
    """The rows are made twice, first to measure them, so that none is kept. An empty column is left out."""
    widths = [0] * len(header)
    for row in rows():
        widths = list(map(max, widths, map(len, row)))
    widths = [
        width and max(len(name), min(width, MAX_COLUMN_WIDTH))
        for name, width in zip(header, widths, strict=True)
    ]

    def line(row: Sequence[str]) -> str:
        cells = (printable(cell).ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        return "  ".join(cells).rstrip()

    if any(widths):
        yield line(header)
        yield from map(line, rows())


def printable(text: str) -> str:
    """A message's text must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shown_time(moment: int) -> str:
    return to_iso(round(moment, -6)).replace("T", " ").removesuffix("Z")


def shown_length(length: int) -> str:
    step = SECOND if length >= MINUTE else MILLISECOND
    return format_duration((length + step // 2) // step * step)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
