"""Users' files as batches, in the order in which the engine takes them."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Self, TypeVar

from infrastructure.times import NEVER
from telemetry.devices import MAX_DEVICE_LENGTH
from telemetry.files import ordering
from telemetry.files.envelopes import envelope_rows, is_envelope
from telemetry.files.input_file import InputFile, open_input
from telemetry.files.json_rows import json_blocks
from telemetry.files.logs.formats import FORMATS, Format, format_of, open_log, unzip_folder
from telemetry.files.logs.log import Log, Source, Wanted
from telemetry.files.logs.stamping import settings_for, stamped
from telemetry.files.logs.track import Track, find_track
from telemetry.files.options import ReadOptions, Target
from telemetry.files.overlaps import Overlaps
from telemetry.files.payload_file import open_payloads
from telemetry.files.rows import Rows
from telemetry.messages import Batch, OutageMark
from telemetry.topics import TopicSettings

MAX_OPEN_FILES = 16
# Control characters that no text has, unless it is UTF-16.
_BINARY = re.compile(rb"(?!\xff\xfe|\xfe\xff)([^\x01-\x08\x0e-\x19]*[\x01-\x08\x0e-\x19]){4}")

Items = Iterator[Batch | OutageMark]
Result = TypeVar("Result")


class Recording:
    """One or more files, merged in time order. It can be read any number of times.

    Of a log, only what `targets` read is decoded. With no `targets`, or with `all_topics`, all of it is.
    """

    def __init__(
        self,
        options: ReadOptions | None = None,
        targets: Mapping[str, Target] | None = None,
        all_topics: bool = False,
    ) -> None:
        self.options = options or ReadOptions()
        self.files: list[InputFile] = []
        self.logs: list[Log] = []
        self.topics: dict[str, TopicSettings] = {}  # by name, with the fields that the files show
        self.starts: dict[str, int] = {}  # of each log, by its device
        self.overlaps: Overlaps | None = None  # set it to have them found
        self.while_sorting: Callable[[float], None] = lambda fraction_read: None
        self.while_reading: Callable[[], None] = lambda: None  # for each block of rows, on every pass
        self._wanted = Wanted(targets or {}, all_topics or targets is None)
        self._to_sort: list[tuple[InputFile, Source]] = []
        self.envelopes: list[InputFile] = []
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._closing.close()

    def add(self, source: str | Path | IO[bytes], target: Callable[[], Target], name: str = "") -> None:
        """Takes a file or a folder. `target` is asked only for a file that does not name its own topics."""
        if isinstance(source, str | Path) and os.path.isdir(source):
            file = InputFile(source, name, self.options.encoding)
        else:
            file = self._closing.enter_context(open_input(source, name, self.options.encoding))
        file.on_progress = lambda: self.while_reading()
        self.files.append(file)
        unzip_folder(file, self._closing)
        if known := format_of(file):
            self._add_log(file, known)
            return
        kind = self.kind_of(file)
        if kind == "points":
            from telemetry.files.points import point_rows

            self._to_sort.append((file, partial(point_rows, file, self.options)))
        elif kind == "json" and any(map(is_envelope, next(json_blocks(file), ((), []))[1])):
            self.envelopes.append(file)
        else:
            chosen = target()
            payloads = open_payloads(file, kind, chosen, self.options)
            topic = chosen.settings.name
            unfound = replace(chosen.settings, device_field="", time_field="")
            self.topics[topic] = payloads.settings(self.topics.get(topic, unfound))
            self._to_sort.append((file, lambda: payloads.rows(self.topics[topic])))

    def _add_log(self, file: InputFile, known: Format) -> None:
        log = open_log(file, known, replace(self._wanted, options=self.options), self._closing)
        if not log.types or not 0 <= log.start < NEVER // 2:
            raise file.error(f"This {known.name} log has no messages. It may be cut off or damaged.")
        device = run_name(file)
        self.logs.append(log)
        self.starts[device] = min(log.start, self.starts.get(device, log.start))
        self.topics = {topic: settings_for(log, topic) for topic in log.topics} | self.topics
        for source in log.sources():
            self._to_sort.append((file, partial(self._stamped, log, source, device)))

    def _stamped(self, log: Log, source: Source, device: str) -> Iterator[Rows]:
        return stamped(log, source, device, self.topics)

    @property
    def name(self) -> str:
        """As a run. That of a log is its device."""
        names = list(dict.fromkeys(map(run_name, self.files)))
        return "+".join(names if len(names) <= 3 else [names[0], f"{len(names) - 1} more"])

    @property
    def start(self) -> int | None:
        """Of the first log, whichever of its topics are read. None with no log."""
        return min(self.starts.values(), default=None)

    @property
    def end(self) -> int | None:
        """Of the last log, whichever of its topics are read. None with no log that tells it."""
        return max((log.end for log in self.logs if 0 < log.end < NEVER // 2), default=None)

    @property
    def known_topics(self) -> set[str]:
        """Of the logs: also those that are not read, and those that only their format defines."""
        return {topic for log in self.logs for topic in log.types}

    def track(self) -> Track | None:
        """Of the first log. It is read apart from the batches."""
        if not self.logs:
            return None
        log = self.logs[0]
        with ExitStack() as closing:

            def open_for(targets: dict[str, Target]) -> Log:
                file = InputFile(log.file.path, log.file.name, self.options.encoding)
                return type(log)(file, Wanted(targets, options=self.options), closing)

            return find_track(log.types, open_for)

    def batches(self) -> Items:
        """All rows to be sorted are read before any is given, so a fault in a file shows first."""
        return self._merged([ordering.sort(self._unsorted())])

    def replay(self, consume: Callable[[Items], Result]) -> Result:
        """As `consume(self.batches())`, but faster for files in order. `consume` may be started anew."""
        if len(self._all_files) <= MAX_OPEN_FILES:
            try:
                return consume(self._merged([ordering.presumed_in_order(rows) for rows in self._sources()]))
            except ordering.OutOfOrderError:
                pass
        return consume(self.batches())

    @property
    def fraction_read(self) -> float:
        return sum(file.position for file in self._all_files) / max(
            1, sum(file.size for file in self._all_files)
        )

    @property
    def skipped(self) -> int:
        return sum(file.skipped for file in self._all_files)

    @property
    def problems(self) -> list[str]:
        """The first of the rows that were left out, with their places."""
        return [problem for file in self._all_files for problem in file.problems]

    @property
    def notes(self) -> list[str]:
        return [note for file in self._all_files for note in file.notes]

    @property
    def _all_files(self) -> list[InputFile]:
        return [one for file in self.files for one in (file, *file.parts)]

    def _sources(self) -> Iterator[Iterator[Rows]]:
        for file, source in self._to_sort:
            yield self.overlaps.watch(file, source(), self.topics) if self.overlaps else source()

    def _unsorted(self) -> Iterator[Rows]:
        for source in self._sources():
            for rows in source:
                self.while_sorting(self.fraction_read)
                yield rows

    def _merged(self, sources: list[Iterator[Rows]]) -> Items:
        for rows in ordering.merge([*sources, *map(envelope_rows, self.envelopes)]):
            yield from rows.batches()

    def kind_of(self, file: InputFile) -> str:
        """Of a file that is no log. Its first bytes are enough."""
        with file.open() as content:
            first_bytes = content.read(512)
        if first_bytes.startswith(b"PAR1"):
            return "parquet"
        if file.is_workbook:
            return "table"
        if not file.encoding and _BINARY.match(first_bytes):
            raise file.error(
                "This is no kind of file that Tidegate reads. Those are CSV, JSON, workbooks, Parquet, line "
                f"protocol, and logs: {', '.join(known.name for known in FORMATS)}."
            )
        if file.suffix == ".lp":
            return "points"
        start = next(file.pieces(), "").lstrip()
        if start.startswith("{") or start.startswith("[") and start.lstrip("[ \t\n").startswith(("{", "]")):
            return "json"
        if file.suffix in (".json", ".jsonl", ".ndjson"):
            return "json"
        return "points" if self.options.db and file.suffix not in (".csv", ".tsv") else "table"


def run_name(file: InputFile) -> str:
    """A file's name without its suffix, or a folder's, as a device may be named."""
    path = Path(os.path.abspath(file.name))
    name = path.name.removesuffix(".zip") if file.path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return "".join(letter if letter.isprintable() else "?" for letter in name)[:MAX_DEVICE_LENGTH] or "log"
