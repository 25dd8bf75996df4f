from argparse import ArgumentParser
from typing import Any

from infrastructure.database import DatabaseCommand
from infrastructure.times import parse_time, to_iso


class Command(DatabaseCommand):
    help = "Computes a stream's rows again from history, for late data or a new stream."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("stream", metavar="STREAM", help="the stream's name")
        parser.add_argument(
            "--from", dest="start", required=True, metavar="T", help="ISO 8601 or epoch seconds"
        )
        parser.add_argument("--to", dest="end", required=True, metavar="T", help="excluded")

    def handle(self, *args: Any, stream: str, start: str, end: str, **options: Any) -> None:
        from streams.rebuilding import rebuild

        for done in rebuild(stream, parse_time(start), parse_time(end)):
            notes = [f"Rows changed: {done.outcome.changed:,}."]
            if done.outcome.expired:
                notes.append(f"Left as they are, since their points have expired: {done.outcome.expired:,}.")
            if done.open_from is not None:
                notes.append(
                    f"Windows from {to_iso(done.open_from)} on have not closed yet, and were left out."
                )
            self.stderr.write(f"{done.stream}: {' '.join(notes)}", style_func=str)
