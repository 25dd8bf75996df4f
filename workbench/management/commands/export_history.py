import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from infrastructure.database import DatabaseCommand
from infrastructure.errors import InputError, suggestion
from infrastructure.times import EARLIEST, NEVER, parse_time
from telemetry.topic_names import pulsar_name, topic_name
from workbench.backtest.text_table import counted
from workbench.output_file import open_output

FORMATS = ("jsonl", "csv", "parquet")


class Command(DatabaseCommand):
    help = "Writes stored messages as envelopes for a backtest, or as CSV or Parquet."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "topics", nargs="*", metavar="TOPIC", help="by default all; CSV and Parquet take one"
        )
        parser.add_argument("--from", dest="start", metavar="TIME", help="included")
        parser.add_argument("--to", dest="end", metavar="TIME", help="excluded")
        parser.add_argument("--format", choices=FORMATS, help="by default that of --output's name, or jsonl")
        parser.add_argument("--output", metavar="FILE", help="by default stdout")

    def handle(self, *args: Any, **options: Any) -> None:
        from telemetry.history.export import write_csv, write_envelopes, write_parquet

        path, topics = options["output"], [_known_topic(text) for text in options["topics"]]
        suffix = Path(path or "").suffix[1:].lower()
        form = options["format"] or (suffix if suffix in FORMATS else "jsonl")
        start = parse_time(options["start"]) if options["start"] else EARLIEST
        end = parse_time(options["end"]) if options["end"] else NEVER
        if start >= end:
            raise InputError("--from must be before --to.")
        if form != "jsonl" and len(topics) != 1:
            raise InputError(f"A {form} file holds one topic. Name one, or use --format jsonl for several.")
        if form == "parquet" and not path and sys.stdout.isatty():
            raise InputError("Parquet is not text. Name a file with --output.")
        with open_output(path) as output:
            if form == "jsonl":
                count = write_envelopes(output, topics or None, start, end)
            else:
                count = (write_csv if form == "csv" else write_parquet)(output, topics[0], start, end)
        self.stderr.write(f"Exported {counted(count, 'message')}.", style_func=str)


def _known_topic(text: str) -> str:
    from telemetry.history.store import topic_keys
    from telemetry.models import Topic

    topic, names = topic_name(text), list(Topic.objects.values_list("name", flat=True))
    if pulsar_name(topic) not in (*map(pulsar_name, names), *topic_keys()):
        raise InputError(f'There is no topic "{topic}".{suggestion(topic, names)}')
    return topic
