import sys
from argparse import ArgumentParser
from typing import Any

from infrastructure.commands import TidegateCommand
from workbench.file_options import add_file_options, let_files_follow_options, read_options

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
        add_file_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        from workbench.backtest.output import write_jsonl
        from workbench.rules.reader import read_rules_file
        from workbench.verify import output
        from workbench.verify.files import writing_files
        from workbench.verify.running import plan_runs, verify_all

        sets = _logs_by_rules(options["rules"], options["logs"])
        plans = plan_runs([(read_rules_file(rules), logs) for rules, logs in sets])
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
        if not all(run.passed for run in runs):
            sys.stdout.flush()
            sys.exit(1)


def _logs_by_rules(first: str, others: list[str]) -> list[tuple[str, list[str]]]:
    sets: list[tuple[str, list[str]]] = [(first, [])]
    for given in others:
        if given.lower().endswith(RULES_SUFFIXES):
            sets.append((given, []))
        else:
            sets[-1][1].append(given)
    return sets
