from argparse import ArgumentParser
from typing import Any

from infrastructure.commands import TidegateCommand


class Command(TidegateCommand):
    help = "Runs a generator on a simulated clock and writes its rows. It needs no server or database."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "source", metavar="RULES|TABLE.sql", help="a rules file, or CREATE TABLE statements"
        )
        parser.add_argument("--key", default="", help="the generator or table, if there are several")
        parser.add_argument("--limit", type=int, metavar="N", help="stop after this many rows")
        parser.add_argument(
            "--for", dest="duration", metavar="DURATION", help="stop after this long, such as 1h"
        )
        parser.add_argument("--seed", type=int, help="in place of the generator's own")
        parser.add_argument("--start", metavar="TIME", help='"now" or a time (default: 2026-01-01T00:00:00Z)')
        parser.add_argument(
            "--format", choices=["jsonl", "csv", "parquet"], help="default: by --output, or jsonl"
        )
        parser.add_argument("--output", metavar="FILE", help="default: standard output")

    def handle(self, *args: Any, **options: Any) -> None:
        from workbench.generating import generate

        names = ("source", "key", "limit", "duration", "seed", "start", "format", "output")
        generate(**{name: options[name] for name in names})
