import os
import re
import secrets
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from infrastructure.commands import TidegateCommand
from infrastructure.database import prepare_database
from infrastructure.errors import InputError
from infrastructure.times import SECOND, parse_duration
from telemetry.bus.pairing import pair_with_bus
from telemetry.files.names import list_columns
from telemetry.files.recording import Recording
from telemetry.topics import NO_FIELD
from workbench.backtest.text_table import counted
from workbench.file_options import add_file_options, read_options, skipped_lines, with_database_of
from workbench.progress import Progress
from workbench.publishing.parts import LeftOut, parts_of
from workbench.publishing.sending import Receiver, send_parts
from workbench.publishing.topic_fields import settle_fields


class Command(TidegateCommand):
    help = (
        "Sends a file's rows to the live system, in time order. The exit status is 1 if a row was left out."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("topic", metavar="TOPIC")
        parser.add_argument(
            "file", metavar="FILE", help="any file that a backtest reads; - is standard input"
        )
        parser.add_argument("--url", help="of another Tidegate (default: this one's bus, with no token)")
        parser.add_argument("--token", help="for --url; TIDEGATE_TOKEN keeps it out of the process list")
        parser.add_argument("--key", help="rows that were already sent under this key are not taken again")
        parser.add_argument(
            "--retry-for", default="5m", metavar="DURATION", help="for each batch (default: 5m)"
        )
        add_file_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        key, patience = options["key"] or secrets.token_hex(8), parse_duration(options["retry_for"]) / SECOND
        if not re.fullmatch(r"[\w.-]{1,100}", key, re.ASCII):
            raise InputError('--key is up to 100 letters, digits, "_", "-" and ".".')
        left_out = LeftOut()
        with closing(self._receiver(options)) as receiver, Progress() as progress:
            target = receiver.target(options["topic"])
            topic = target.settings.name
            reading = with_database_of(topic, options["file"], read_options(options, needs_time=False))
            with Recording(reading) as recording:
                recording.while_sorting = partial(progress.show_share, "Reading")
                recording.add(options["file"], lambda: target)
                settings, notes = recording.topics.get(topic), list[str]()
                if settings:
                    recording.topics[topic], notes = settle_fields(target.settings, settings, receiver)
                parts = parts_of(recording.batches(), topic, left_out)
                sent = send_parts(parts, receiver, key, patience, progress)
        notes += [*skipped_lines(recording), *_left_out_lines(left_out, topic)]
        if not sent:
            raise InputError("\n".join(["Nothing was sent.", *notes]))
        if settings and settings.time_field == NO_FIELD:
            notes.append(f"No column gives {topic} a time, so each row has the time at which it arrived.")
        print(
            f"Sent {counted(sent, 'row')} to {topic}.", *notes, *receiver.notes(), sep="\n", file=sys.stderr
        )
        if recording.skipped or left_out.not_json:
            sys.exit(1)

    def _receiver(self, options: dict[str, Any]) -> Receiver:
        if options["url"]:
            from workbench.publishing.remote import RemoteReceiver

            return RemoteReceiver(
                options["url"], (options["token"] or os.getenv("TIDEGATE_TOKEN", "")).strip()
            )
        if options["token"]:
            raise InputError("--token is only for --url.")
        from workbench.publishing.local import LocalReceiver

        if getattr(self, "_called_from_command_line", False):
            prepare_database()
            pair_with_bus()
        return LocalReceiver()


def _left_out_lines(left_out: LeftOut, topic: str) -> Iterator[str]:
    if left_out.not_json:
        yield f"Left out {counted(left_out.not_json, 'row')} nested too deep, or with a broken character."
    if others := left_out.other_topics:
        yield f"Left out {counted(others.total(), 'row')} outside {topic}, on {list_columns(others)}."
