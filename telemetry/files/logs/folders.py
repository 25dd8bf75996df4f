"""Folders that are one log: a bag in parts, or a CSV file for each topic."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import zstandard

from infrastructure.errors import InputError
from telemetry.devices import device_name
from telemetry.fields import read_column
from telemetry.files.input_file import InputFile
from telemetry.files.logs.formats import bag_parts, csv_files, format_of, open_log, temporary_copy
from telemetry.files.logs.log import Log, Source
from telemetry.files.options import Target
from telemetry.files.payload_file import PayloadFile, open_payloads
from telemetry.files.rows import Rows
from telemetry.reading.names import find_device_field
from telemetry.topics import NO_FIELD, TopicSettings


class BagFolder(Log):
    def open(self) -> None:
        self.parts: list[Log] = []
        faults = []
        for path in bag_parts(self.file.path):
            try:
                self.parts.append(self._open_part(path))
            except InputError as fault:  # as the last part may be, when the power was lost
                faults.append(fault)
        if not self.parts:
            raise faults[0]
        self.file.notes += [f"{fault} It was left out." for fault in faults]
        self.start = min((part.start for part in self.parts if part.end), default=0)
        self.end = max(part.end for part in self.parts)
        for part in self.parts:
            self.topics |= part.topics
            self.types |= part.types

    def _open_part(self, path: Path) -> Log:
        name = str(Path(self.file.name) / path.name.removesuffix(".zstd"))
        if path.suffix == ".zstd":
            with zstandard.open(path) as content:
                path = temporary_copy(content, self.file, self.closing)
        file = self.file.add_part(path, name)
        known = format_of(file)
        assert known  # by its suffix, it is refused otherwise
        return open_log(file, known, self.wanted, self.closing)

    def sources(self) -> list[Source]:
        return [lambda: chain.from_iterable(source() for part in self.parts for source in part.sources())]


class CsvFolder(Log):
    def open(self) -> None:
        self.tables: dict[str, PayloadFile] = {}
        times: list[int] = []
        for name, path in csv_files(self.file.path).items():
            topic = self.declare(name)
            file = self.file.add_part(path, str(Path(self.file.name) / path.name))
            try:
                table = self._open_table(file, topic or "/")
                times += table.span()  # whether or not a rule reads it
                first = next(table.rows(table.settings(TopicSettings(topic))), None) if topic else None
            except InputError as fault:
                if topic and not self.wanted.all_topics:
                    raise
                if topic:
                    del self.topics[topic]
                    self.file.notes.append(f"{fault} It was left out.")
                first = None
            if not first:
                self.file.parts.remove(file)
            else:
                self.tables[topic] = table
                self._check_device(topic, table, first)
        self.start, self.end = min(times, default=0), max(times, default=0)

    def _open_table(self, file: InputFile, topic: str) -> PayloadFile:
        target = self.wanted.target(topic) or Target(TopicSettings(topic))
        options = replace(self.wanted.options, needs_time=True)
        settings = options.over(target.settings)
        if settings.device_field not in ("", NO_FIELD):
            try:
                return open_payloads(file, "table", target, options)
            except InputError:  # as a log lacks the field that names its vehicle in a fleet
                pass
        return open_payloads(file, "table", target, replace(options, device_field=NO_FIELD))

    def _check_device(self, topic: str, table: PayloadFile, first: Rows) -> None:
        column = find_device_field(first.payloads[0])
        if table.device_column:
            self.device_columns[topic] = table.settings(TopicSettings(topic)).device_field
        elif column and len(set(map(device_name, read_column(first.payloads, column)))) > 1:
            self.note(
                f'A folder is one device, though "{column}" on {topic} has several values. '
                f'If they are devices, give --device-field "{column}".'
            )

    def sources(self) -> list[Source]:
        return [partial(_rows, topic, table) for topic, table in self.tables.items()]


def _rows(topic: str, table: PayloadFile) -> Iterator[Rows]:
    settings = table.settings(TopicSettings(topic))
    is_only_a_time = settings.time_field == "time" and "time" not in table.target.fields
    for rows in table.rows(settings):
        for payload in rows.payloads if is_only_a_time else ():
            payload.pop("time", None)
        yield rows
