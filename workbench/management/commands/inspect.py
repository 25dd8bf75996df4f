import sys
from argparse import ArgumentParser
from typing import Any

from infrastructure.commands import TidegateCommand
from infrastructure.errors import InputError, suggestion
from telemetry.files.options import Target
from telemetry.files.recording import Recording
from telemetry.topic_names import topic_name
from telemetry.topics import TopicSettings
from workbench.backtest.output import write_jsonl
from workbench.file_options import add_file_options, read_options, skipped_lines
from workbench.inspection import report_lines, summarize
from workbench.progress import Progress


class Command(TidegateCommand):
    help = "Lists the topics, fields, rates, ranges and gaps of a log, or of any file that a backtest reads."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="a file or a folder; - is standard input")
        parser.add_argument(
            "--topic", action="append", help="only this one, even if it is images; repeatable"
        )
        parser.add_argument("--format", choices=("table", "jsonl"), default="table")
        add_file_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        topics = list(map(topic_name, options["topic"] or ()))
        targets = {name: Target(TopicSettings(name)) for name in topics}
        with Recording(read_options(options), targets or None) as recording, Progress() as progress:
            recording.while_reading = lambda: progress.show_share("Reading", recording.fraction_read)
            recording.add(
                options["file"], lambda: Target(TopicSettings(topics[0] if topics else f"/{recording.name}"))
            )
            summaries = summarize(recording, topics)
        notes = list(skipped_lines(recording))
        for name in sorted(set(topics) - {one.settings.name for one in summaries}):
            notes.append(
                f"There are no messages on {name}.{suggestion(name, recording.known_topics - {name})}"
            )
        if not summaries:
            raise InputError("\n".join(notes if topics else [f"{options['file']} has no messages.", *notes]))
        if options["format"] == "jsonl":
            write_jsonl((one.as_json() for one in summaries), sys.stdout)
        else:
            print(*report_lines(recording.name, summaries, recording.start), sep="\n", flush=True)
        sys.stderr.writelines(f"{note}\n" for note in notes)
