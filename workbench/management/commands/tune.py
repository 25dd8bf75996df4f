import sys
from argparse import ArgumentParser
from typing import Any

from infrastructure.commands import TidegateCommand
from infrastructure.errors import InputError
from workbench.file_options import add_file_options, let_files_follow_options, read_options

MAX_TRIES = 100_000
MAX_SHOWN = 1_000


class Command(TidegateCommand):
    help = "Finds the limits and the hold with which a trigger best catches labelled stretches of time."

    def add_arguments(self, parser: ArgumentParser) -> None:
        let_files_follow_options(parser)
        parser.add_argument("rules", metavar="RULES", help="a rules file")
        parser.add_argument("files", nargs="+", metavar="FILE", help="any that a backtest reads")
        parser.add_argument("--trigger", default="", metavar="KEY", help="default: the rules' only one")
        parser.add_argument(
            "--labels", default="", metavar="FILE", help="a table of start, end and perhaps device"
        )
        parser.add_argument(
            "--label-field", default="", metavar="FIELD", help="in place of that: true where it should fire"
        )
        parser.add_argument(
            "--vary",
            action="append",
            default=[],
            metavar="WHAT=VALUES",
            help="narrows the search, as in hold=0,1h,4h, or 60=40:80:2 for the rule's number 60",
        )
        parser.add_argument("--tries", type=int, metavar="N", help="candidates to try (default: 2000)")
        parser.add_argument("--top", type=int, metavar="N", help="candidates to show (default: 6)")
        parser.add_argument(
            "--topic", default="", help="of the files' rows (default: the trigger's only input)"
        )
        parser.add_argument("--format", choices=("table", "jsonl"), default="table")
        add_file_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        from workbench.backtest.output import write_jsonl
        from workbench.backtest.text_table import printable
        from workbench.progress import Progress
        from workbench.rules.reader import read_rules_file
        from workbench.tuning import output
        from workbench.tuning.on_files import read_input, trigger_named
        from workbench.tuning.space import Variations
        from workbench.tuning.tuning import SHOWN, TRIES, Tuner

        if bool(options["labels"]) == bool(options["label_field"]):
            raise InputError("Say where it should fire, with either --labels FILE or --label-field FIELD.")
        for name, most in (("tries", MAX_TRIES), ("top", MAX_SHOWN)):
            if options[name] is not None and not 1 <= options[name] <= most:
                raise InputError(f"--{name} is a number from 1 to {most:,}.")
        file = read_rules_file(options["rules"])
        variations = Variations(trigger_named(options["trigger"], file), options["vary"])
        given = (
            options["files"],
            options["topic"],
            read_options(options),
            options["labels"],
            options["label_field"],
        )
        replay, labels, notes = read_input(file, variations.rule, *given)
        with Progress() as progress:
            tuner = Tuner(replay, variations, labels, show=progress.show_share)
            tuning = tuner.run(options["tries"] or TRIES, options["top"] or SHOWN)
        if options["format"] == "jsonl":
            write_jsonl(map(output.as_json, tuning.candidates), sys.stdout)
        else:
            print(*output.candidate_lines(tuning), sep="\n")
        report = sys.stdout if options["format"] == "table" else sys.stderr
        print(*output.summary_lines(tuning), sep="\n", file=report, flush=True)
        sys.stderr.writelines(f"{printable(note)}\n" for note in (*notes, *tuning.notes))
