import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from infrastructure.commands import TidegateCommand
from infrastructure.database import prepare_database
from infrastructure.errors import InputError
from workbench.backtest.text_table import printable

PATIENCE_SECONDS = 300.0  # a command holds up nobody else


class Command(TidegateCommand):
    help = "Says why a trigger did or did not fire for a device at a moment, from a replay of history."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("trigger", metavar="TRIGGER", help="its key")
        parser.add_argument(
            "device", metavar="DEVICE", nargs="?", default="", help="needed if there are several"
        )
        parser.add_argument(
            "--at", default="", metavar="T", help="a time, or 10m for that long ago (default: now)"
        )
        parser.add_argument("--format", choices=("text", "json"), default="text")
        parser.add_argument(
            "--save-test", metavar="FILE", help="write the stretch to a new file for `tidegate test`"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from workbench.explain.answer import explain
        from workbench.explain.api import as_json, as_rule_test
        from workbench.replay.budget import Budget
        from workbench.replay.wording import moment

        prepare_database()
        answer = explain(options["trigger"], options["device"], options["at"], Budget(PATIENCE_SECONDS))
        if options["format"] == "json":
            self.stdout.write(json.dumps(as_json(answer)))
        else:
            where = f" on {answer.device}" if answer.device else ""
            lines = [f"{answer.trigger.key}{where} at {moment(answer.at)} UTC", ""]
            lines += [one.text + (f" See event {one.event}." if one.event else "") for one in answer.findings]
            lines += [""] if answer.parts else []
            for part in answer.parts:
                lines.append(
                    f"{part.shown_result:9}{'  ' * part.depth}{part.text}"
                    + (f"   ({part.details})" if part.details else "")
                )
            self.stdout.write("\n".join(map(printable, lines)))
        if options["save_test"]:
            _write_new(Path(options["save_test"]), as_rule_test(answer))


def _write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as failure:
        raise InputError(f"Cannot write this file: {failure.strerror}.", place=str(path)) from None
