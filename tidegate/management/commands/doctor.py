import sys
from argparse import ArgumentParser
from typing import Any

from infrastructure.commands import TidegateCommand
from infrastructure.errors import InputError, suggestion


class Command(TidegateCommand):
    help = "Checks each part, and says what to fix. The exit status is 1 on a fault or a warning."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "parts",
            nargs="*",
            metavar="PART",
            help="database, bus, redis, cacher, worker, mqtt, disk, devices, events or clock; default: all",
        )

    def handle(self, *, parts: list[str], **options: Any) -> None:
        from workbench.health.checks import examine, parts_in_use

        in_use = parts_in_use()
        for part in parts:
            if part not in in_use:
                raise InputError(f'"{part}" is not one of {", ".join(in_use)}.{suggestion(part, in_use)}')
        findings = examine(parts or in_use)
        for part, finding in findings.items():
            state = "ok" if finding.ok else "WARN" if finding.is_warning else "FAULT"
            self.stdout.write(f"{state:7}{part:10}{finding.text}")
            for line in filter(None, [finding.fix, *finding.details]):
                self.stdout.write(f"{'':17}{line}")
        if not all(finding.ok for finding in findings.values()):
            sys.exit(1)
