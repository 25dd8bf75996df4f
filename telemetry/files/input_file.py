"""A user's file, which can be read again from its start even if it is gzipped, a pipe or an upload."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from infrastructure.errors import InputError

STANDARD_INPUT = "-"
MAX_LINE_LENGTH = 16 * 2**20
BLOCK = 2**16  # characters read at a time; the rows of one block fit in the processor's cache
PROBLEMS_KEPT = 5
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class InputFile:
    def __init__(self, path: str | Path, name: str = "", encoding: str | None = None) -> None:
        self.path = Path(path)
        self.encoding = encoding  # "" is UTF-8; so is None, where the user has no way to name another
        self.name = name or str(path)  # as errors give it
        self.size = 0 if self.path.is_dir() else self.path.stat().st_size
        self.position = 0  # bytes of `size` that the latest reading has taken
        self.skipped = 0  # rows that it left out
        self.problems: list[str] = []  # where the first of them are, and why
        self.notes: list[str] = []  # on what else was left out
        self.sheet = ""  # that is being read, of several
        self.parts: list[InputFile] = []  # of a folder, those that are read
        self.on_progress: Callable[[], None] = lambda: None  # may raise, to stop the reading

    def add_part(self, path: Path, name: str) -> "InputFile":
        self.parts.append(part := InputFile(path, name, self.encoding))
        part.on_progress = self.on_progress
        return part

    def reached(self, position: int) -> None:
        self.position = position
        self.on_progress()

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def error(self, message: str, line: int | None = None) -> InputError:
        sheet = f"[{self.sheet}]" if self.sheet else ""
        return InputError(message, place=self.name if line is None else f"{self.name}{sheet}:{line}")

    def skip(self, line: int, reason: str) -> None:
        self.skipped += 1
        if len(self.problems) < PROBLEMS_KEPT:
            self.problems.append(str(self.error(reason, line)))

    def forget_skipped(self) -> None:
        self.skipped, self.problems = 0, []

    @property
    def is_gzipped(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    @property
    def is_workbook(self) -> bool:
        with self.open() as content:
            return content.read(4) in _WORKBOOK_STARTS

    @contextmanager
    def open(self, mode: str = "rb", **options: Any) -> Iterator[IO[Any]]:
        opener: Any = gzip.open if self.is_gzipped else open
        try:
            with opener(self.path, mode, **options) as stream:
                yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as fault:
            raise self.error(f"This gzip file is damaged or cut short ({fault}). Copy it again.") from None
        except UnicodeDecodeError as fault:
            raise self._not_text(fault.reason, "utf-16 or cp1252") from None
        except UnicodeError as fault:  # UTF-16 or UTF-32, with no byte-order mark
            raise self._not_text(str(fault), "utf-16-le") from None

    def _not_text(self, cause: str, likely: str) -> InputError:
        option = "" if self.encoding is None else f", or give --encoding with its own, such as {likely}"
        return self.error(f"This is not {self.encoding or 'UTF-8'} text ({cause}). Save it as UTF-8{option}.")

    def pieces(self, whole_lines: bool = False) -> Iterator[str]:
        """The text, a block at a time. Every line ends in a line feed, whatever the file has."""
        with self.open("rt", encoding=self.encoding or "utf-8") as text:
            piece = text.read(BLOCK).removeprefix("\ufeff")
            if "\0" in piece.lstrip().partition("\n")[0].rstrip("\0"):
                raise self._not_text("it has NUL characters, as UTF-16 does", "utf-16-le")
            while piece:
                rest = text.readline(MAX_LINE_LENGTH) if whole_lines else ""
                if len(rest) == MAX_LINE_LENGTH:
                    raise self.error(
                        f"A line has at most {MAX_LINE_LENGTH >> 20} MB. Put each row on its own."
                    )
                self.position = os.lseek(text.fileno(), 0, os.SEEK_CUR)
                yield piece + rest
                piece = text.read(BLOCK)

    def line_blocks(self) -> Iterator[tuple[int, list[str]]]:
        """The lines, a block at a time, with the number of each block's first line."""
        number = 1
        for piece in self.pieces(whole_lines=True):
            lines = piece.split("\n")
            if not lines[-1]:
                lines.pop()
            yield number, lines
            number += len(lines)


@contextmanager
def open_input(
    source: str | Path | IO[bytes], name: str = "", encoding: str | None = None
) -> Iterator[InputFile]:
    """Takes a path, `-` for standard input, or an open file such as an upload."""
    if source == STANDARD_INPUT:
        source, name = sys.stdin.buffer, name or "standard input"
    name = name or str(source if isinstance(source, str | Path) else getattr(source, "name", "the file"))
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(open(source, "rb")) if isinstance(source, str | Path) else source
            if isinstance(source, str | Path) and os.path.isfile(source):
                file = InputFile(source, name, encoding)
            else:
                copy = stack.enter_context(tempfile.NamedTemporaryFile())
                shutil.copyfileobj(stream, copy)
                copy.flush()
                file = InputFile(copy.name, name, encoding)
        except OSError as failure:
            raise InputError(f"Cannot read this file: {failure.strerror}.", place=name) from None
        yield file
