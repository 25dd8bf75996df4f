import os
import re
import secrets
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from infrastructure.commands import TidegateCommand
from infrastructure.database import prepare_database
from infrastructure.errors import InputError
from infrastructure.times import SECOND, parse_duration
from telemetry.bus.pairing import pair_with_bus
from telemetry.files.names import list_columns
from telemetry.files.options import Target
from telemetry.files.recording import Recording
from telemetry.topic_names import pulsar_name
from telemetry.topics import NO_FIELD, TopicSettings
from workbench.backtest.sources import topic_and_path
from workbench.backtest.text_table import counted
from workbench.file_options import (
    add_file_options,
    let_files_follow_options,
    read_options,
    skipped_lines,
    with_database_of,
)
from workbench.progress import Progress
from workbench.publishing.parts import LeftOut, is_at_or_below, parts_of
from workbench.publishing.sending import Receiver, send_parts
from workbench.publishing.topic_fields import settle_fields

MAX_NOTES = 4


class Command(TidegateCommand):
    help = (
        "Sends a file's rows to the live system, in time order. The exit status is 1 if a row was left out."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        let_files_follow_options(parser)
        parser.usage = "%(prog)s [options] TOPIC FILE | LOG... | TOPIC=FILE..."
        parser.add_argument(
            "inputs",
            nargs="+",
            metavar="FILE",
            help="any that a backtest reads; - is standard input. TOPIC picks among a log's topics",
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
        chosen, inputs = _topic_and_inputs(options["inputs"])
        with closing(self._receiver(options)) as receiver, Progress() as progress:
            topic = receiver.target(chosen).settings.name if chosen else ""
            reading = read_options(options, needs_time=len(inputs) > 1)
            reading = with_database_of(topic, inputs[0][1], reading) if topic else reading
            targets = receiver.targets()
            with Recording(reading, targets, all_topics=True) as recording:
                recording.while_sorting = partial(progress.show_share, "Reading")
                for own, path in inputs:
                    recording.add(path, partial(_target, receiver, own or chosen, path))
                names = [name for name in recording.topics if is_at_or_below(name, topic)]
                notes, unread = _settle_topics(recording, names, targets, receiver)
                parts = parts_of(recording.batches(), topic, left_out, unread)
                sent = send_parts(parts, receiver, key, patience, progress)
        notes += [*skipped_lines(recording), *_left_out_lines(left_out, topic)]
        if not sent:
            raise InputError("\n".join(["Nothing was sent.", *notes]))
        where = (
            names[0]
            if len(names) == 1
            else counted(len(names), "topic")
            if names
            else topic or "their topics"
        )
        print(
            f"Sent {counted(sent, 'row')} to {where}.", *notes, *receiver.notes(), sep="\n", file=sys.stderr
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


def _topic_and_inputs(given: list[str]) -> tuple[str, list[tuple[str, str]]]:
    """The first of two is a topic, unless it is a file. A folder may be named as a topic is, such as /data."""
    inputs = list(map(topic_and_path, given))
    if len(given) == 2 and not inputs[0][0] and not os.path.isfile(given[0]):
        return given[0] if given[0].strip("/") else "", [("", given[1])]
    return "", inputs


def _target(receiver: Receiver, topic: str, path: str) -> Target:
    if not topic:
        raise InputError(f"This file names no topic. Give one, as in /robot/status={path}.", place=path)
    return receiver.target(topic)


def _settle_topics(
    recording: Recording, names: list[str], targets: dict[str, Target] | None, receiver: Receiver
) -> tuple[list[str], set[str]]:
    """What to tell the user, and the topics that are known to have no rule."""
    stored = {pulsar_name(name): target for name, target in (targets or {}).items()}
    notes, unread = [], set()
    for name in names:
        target = stored.get(pulsar_name(name)) or Target(TopicSettings(name))
        if recording.topics[name].time_field == NO_FIELD:
            notes.append(f"No column gives {name} a time, so each row has the time at which it arrived.")
        settings = replace(target.settings, name=name)
        recording.topics[name], own = settle_fields(settings, recording.topics[name], receiver)
        notes += own
        unread |= {name} if targets is not None and not target.fields else set()
    return notes if len(notes) <= MAX_NOTES else [*notes[:MAX_NOTES], "Other topics were set alike."], unread


def _left_out_lines(left_out: LeftOut, topic: str) -> Iterator[str]:
    if left_out.not_json:
        yield f"Left out {counted(left_out.not_json, 'row')} nested too deep, or with a broken character."
    if others := left_out.other_topics:
        yield f"Left out {counted(others.total(), 'row')} outside {topic}, on {list_columns(others)}."
