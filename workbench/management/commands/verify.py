import sys
from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from infrastructure.commands import TidegateCommand
from infrastructure.errors import InputError
from workbench.backtest.text_table import printable
from workbench.file_options import FILE_OPTIONS, add_file_options, let_files_follow_options, read_options

if TYPE_CHECKING:
    from workbench.trials.saving import Saving

RULES_SUFFIXES = (".yaml", ".yml")


class Command(TidegateCommand):
    help = (
        "Checks each log against the requirements in a rules file. "
        "The exit status is 1 unless all pass, and 2 for a mistake in the rules or the command."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        let_files_follow_options(parser)
        parser.add_argument("rules", metavar="RULES", help="a rules file with requirements")
        parser.add_argument(
            "logs",
            nargs="*",
            metavar="LOG",
            help="a file or folder, which is one run; another .yaml file is the rules for the logs after it",
        )
        parser.add_argument("--format", choices=("table", "jsonl"), default="table")
        parser.add_argument("--junit", metavar="FILE", help="write a test case for each run and requirement")
        parser.add_argument("--report", metavar="FILE", help="write one HTML file, with charts")
        parser.add_argument("--title", default="", help="of the report")
        parser.add_argument(
            "--jobs", type=int, metavar="N", help="logs at a time (default: one for each core)"
        )
        parser.add_argument("--topic", default="", help="of a table's rows (default: the rules' only input)")
        saving = parser.add_argument_group("keeping the logs")
        saving.add_argument("--save", action="store_true", help="make each log a trial")
        saving.add_argument("--campaign", default="", metavar="NAME", help="default: the rules file's name")
        saving.add_argument("--url", default="", help="of another Tidegate, with its token in TIDEGATE_TOKEN")
        add_file_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        from workbench.backtest.output import write_jsonl
        from workbench.rules.reader import read_rules_file
        from workbench.verify import output
        from workbench.verify.files import writing_files
        from workbench.verify.running import plan_runs, verify_all

        sets = _logs_by_rules(options["rules"], options["logs"])
        plans = plan_runs([(read_rules_file(rules), logs) for rules, logs in sets])
        saving = _saving(sets, options)
        with writing_files(options["report"], options["junit"], options["title"]) as write:
            charts = bool(options["report"])
            runs = verify_all(plans, options["topic"], read_options(options), charts, options["jobs"])
            write(runs)
        closing = [*output.note_lines(runs), output.total_line(runs)]
        if options["format"] == "jsonl":
            write_jsonl(output.json_records(runs), sys.stdout)
            print(*closing, sep="\n", file=sys.stderr)
        else:
            print(*output.events_table(runs), *output.verdicts_table(runs), *closing, sep="\n")
        sys.stdout.flush()
        if saving:
            for line in saving.save(
                {name: options[name] for name in ("topic", *FILE_OPTIONS) if options[name]}
            ):
                print(printable(line), file=sys.stderr)
        if not all(run.passed for run in runs) or (saving and saving.has_failed):
            sys.exit(1)


def _saving(sets: list[tuple[str, list[str]]], options: dict[str, Any]) -> "Saving | None":
    if not options["save"]:
        if options["campaign"] or options["url"]:
            raise InputError("--campaign and --url say where to save. Add --save.")
        return None
    from workbench.trials.saving import Saving

    return Saving(sets, options["campaign"], options["url"])


def _logs_by_rules(first: str, others: list[str]) -> list[tuple[str, list[str]]]:
    sets: list[tuple[str, list[str]]] = [(first, [])]
    for given in others:
        if given.lower().endswith(RULES_SUFFIXES):
            sets.append((given, []))
        else:
            sets[-1][1].append(given)
    return sets
