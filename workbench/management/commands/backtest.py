import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any, TextIO

from infrastructure.commands import TidegateCommand
from infrastructure.errors import InputError
from infrastructure.times import EARLIEST, NEVER, parse_duration, parse_time
from workbench.file_options import FILE_OPTIONS, add_file_options, let_files_follow_options, read_options

if TYPE_CHECKING:
    from workbench.backtest.sources import Findings
    from workbench.rules.reader import RulesFile

_ONLY_FOR = {
    "files": ("topic", *FILE_OPTIONS),
    "--history": ("from", "to"),
    "generators": ("for", "seed"),
}


class Command(TidegateCommand):
    help = "Shows what rules would have done on files, history or generators. Sends and stores nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        let_files_follow_options(parser)
        parser.add_argument("rules", metavar="RULES", help="a rules file")
        parser.add_argument(
            "files",
            nargs="*",
            metavar="FILE",
            help="a log, a table, JSON, line protocol or a folder; - is stdin; TOPIC=FILE sets its topic",
        )
        parser.add_argument("--topic", default="", help="of the files' rows (default: the rules' only input)")
        parser.add_argument("--until", metavar="T", help="stop the clock then, not at the last message")
        parser.add_argument("--format", choices=("table", "jsonl", "csv"), default="table")
        parser.add_argument("--rows", action="store_true", help="also show the rows of streams in the table")
        parser.add_argument(
            "--notifications", action="store_true", help="list only the messages that would have gone out"
        )
        add_file_options(parser)
        history = parser.add_argument_group("on history")
        history.add_argument("--history", action="store_true", help="replay what this Tidegate received")
        history.add_argument("--from", metavar="T", help="a time, or a length such as 2h for that long ago")
        history.add_argument("--to", metavar="T")
        generators = parser.add_argument_group("on the rules' generators, with no file")
        generators.add_argument("--for", metavar="DURATION", help="how long they run, such as 2h")
        generators.add_argument("--seed", type=int, help="in place of their own")

    def handle(self, *args: Any, **options: Any) -> None:
        from workbench.backtest import notifying, output
        from workbench.backtest.inputs import input_topics
        from workbench.backtest.summary_text import summary_lines
        from workbench.rules.reader import read_rules_file

        file = read_rules_file(options["rules"])
        if not input_topics(file.rules):
            raise file.node.error("There is no active trigger or stream here that reads a topic.")
        routing = notifying.routing_of(file)
        if options["notifications"] and not routing.routes:
            raise file.node.error("There is no active notification here.")
        findings = _run(file, options)
        for reason in findings.backtest.summary.impossible:
            raise InputError(reason)
        findings.backtest.label(findings.name, file, findings.zero)
        records, faults = findings.backtest.records, findings.faults
        sent = notifying.would_send(file, routing, findings)
        if options["notifications"]:
            notifying.write(sent, options["format"], sys.stdout)
        elif options["format"] == "jsonl":
            lines = (record.as_json() for record in records)
            output.write_jsonl(chain(lines, faults.records() if faults else ()), sys.stdout)
        elif options["format"] == "csv":
            output.write_csv(records, sys.stdout, with_rows=bool(file.rules.streams))
        else:
            _print(output.record_lines(records, options["rows"]), sys.stdout)
            notifying.write(sent, "table", sys.stdout)
        report = sys.stdout if options["format"] == "table" else sys.stderr
        if faults:
            _print([*output.fault_lines(faults), ""], report)
        _print(summary_lines(findings.backtest.summary), report)
        _print(notifying.count_lines(routing, sent), report)
        _print(findings.notes, sys.stderr)


def _print(lines: Iterable[str], out: TextIO) -> None:
    out.writelines(f"{line}\n" for line in lines)
    out.flush()


def _run(file: "RulesFile", options: dict[str, Any]) -> "Findings":
    from workbench.backtest import sources

    source = "--history" if options["history"] else "files" if options["files"] else "generators"
    if options["history"] and options["files"]:
        raise InputError("Give files or --history, not both.")
    for other, names in _ONLY_FOR.items():
        for name in names:
            if other != source and options[name] not in (None, ""):
                raise InputError(f"--{name.replace('_', '-')} is only for a backtest on {other}.")
    until = _option(options, "until", parse_time)
    if source == "files":
        return sources.on_files(file, options["files"], options["topic"], read_options(options), until)
    if source == "generators":
        if not file.entries("generators"):
            raise InputError("Give a file to backtest on, or --history. These rules have no generators.")
        return sources.on_generators(file, _option(options, "for", parse_duration), options["seed"], until)
    start, end = _option(options, "from", _moment), _option(options, "to", _moment)
    if start is not None and end is not None and start >= end:
        raise InputError("--from must be before --to.")
    _open_database()
    return sources.on_history(
        file, EARLIEST if start is None else start, NEVER if end is None else end, until
    )


def _open_database() -> None:
    import django
    from django.apps import apps

    if not apps.ready:
        django.setup()
        from infrastructure.database import prepare_database

        prepare_database()


def _moment(text: str) -> int:
    return time.time_ns() - parse_duration(text) if text[-1:] in tuple("smhdw") else parse_time(text)


def _option(options: dict[str, Any], name: str, parse: Callable[[str], int]) -> int | None:
    try:
        return None if options[name] is None else parse(options[name])
    except InputError as mistake:
        raise InputError(mistake.message, place=f"--{name}") from None
