"""The options for reading files that `backtest`, `publish` and previews share."""

from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from infrastructure.times import TIME_UNITS
from telemetry.files.cells import DECIMAL_MARKS
from telemetry.files.options import FIELD_SETTINGS, ReadOptions
from telemetry.files.recording import Recording
from workbench.backtest.text_table import counted, printable

FILE_OPTIONS = (*FIELD_SETTINGS, "time_format", "decimal", "encoding", "db", "precision")


def add_file_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--device-field", default="", metavar="COLUMN", help='names the device; or "none"')
    group.add_argument("--time-field", default="", metavar="COLUMN", help="holds the time")
    group.add_argument("--time-unit", default="", choices=TIME_UNITS, help="of a clock that counts from boot")
    group.add_argument(
        "--time-format",
        default="",
        metavar="F",
        help='day-first, month-first, serial (spreadsheet days), epoch, or a pattern such as "%%Y%%m%%d"',
    )
    group.add_argument(
        "--decimal", choices=DECIMAL_MARKS, help="the decimal mark, where 1,234 could be either"
    )
    group.add_argument("--encoding", default="", help="of text that is not UTF-8, such as utf-16 or cp1252")
    group.add_argument("--db", default="", help="for line protocol: points go to the topic /DB/measurement")
    group.add_argument(
        "--precision", default="", choices=("ns", "us", "ms", "s"), help="of line protocol's times"
    )


def let_files_follow_options(parser: ArgumentParser) -> None:
    parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]


def read_options(options: Mapping[str, Any], needs_time: bool = True) -> ReadOptions:
    given = {name: options.get(name) or "" for name in FILE_OPTIONS}
    return ReadOptions(**given | {"decimal": DECIMAL_MARKS.get(given["decimal"], "")}, needs_time=needs_time)


def skipped_lines(recording: Recording) -> Iterator[str]:
    yield from map(printable, recording.notes)
    if recording.skipped:
        yield f"Left out {counted(recording.skipped, 'row')} that could not be read:"
        yield from (f"  {printable(problem)}" for problem in recording.problems)
        if more := recording.skipped - len(recording.problems):
            yield f"  and {more:,} more"


def with_database_of(topic: str, file_name: str, options: ReadOptions) -> ReadOptions:
    """Line protocol that is meant for a topic goes to that topic's database, unless `--db` names one."""
    if options.db or not file_name.lower().removesuffix(".gz").endswith(".lp"):
        return options
    return replace(options, db=topic.rpartition("/")[0] or topic)
