"""The report and the JUnit file. They are opened before the work, so that a bad path shows at once."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from infrastructure.errors import InputError
from workbench.output_file import open_output
from workbench.verify.output import write_junit
from workbench.verify.results import Run

Given = str | os.PathLike[str] | None


@contextmanager
def writing_files(report: Given, junit: Given, title: str) -> Iterator[Callable[[Sequence[Run]], None]]:
    if report and junit and Path(report).resolve() == Path(junit).resolve():
        raise InputError("The report and the JUnit file each need a name of their own.")
    with ExitStack() as stack:
        page = _open(stack, report, "report", (".html", ".htm"))
        cases = _open(stack, junit, "JUnit file", (".xml",))

        def write(runs: Sequence[Run]) -> None:
            if cases:
                write_junit(runs, cases)
            if page:
                from workbench.verify.report import report_html

                page.write(report_html(runs, title).encode())

        yield write


def _open(stack: ExitStack, given: Given, what: str, suffixes: tuple[str, ...]) -> IO[bytes] | None:
    if not given:
        return None
    path = Path(given)
    # As in `--report *.ulg`, where the report's own name was forgotten.
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in suffixes:
        raise InputError(
            f"The {what} would replace {path}. Give a new file, or one that ends in {suffixes[0]}."
        )
    with suppress(OSError):  # opening says what is wrong
        path.parent.mkdir(parents=True, exist_ok=True)
    return stack.enter_context(open_output(str(path)))
