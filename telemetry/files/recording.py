"""Users' files as batches, in the order in which the engine takes them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Self, TypeVar

from infrastructure.errors import InputError
from telemetry.files import ordering
from telemetry.files.envelopes import envelope_rows, is_envelope
from telemetry.files.input_file import InputFile, open_input
from telemetry.files.json_rows import json_blocks
from telemetry.files.look_ahead import LookAhead
from telemetry.files.options import ReadOptions, Target
from telemetry.files.payload_file import PayloadFile
from telemetry.files.rows import Block, Rows
from telemetry.files.table import Table
from telemetry.messages import Batch, OutageMark
from telemetry.reading.each import split_message
from telemetry.reading.names import DEVICE_FIELDS, TIME_FIELDS, device_rank, folded, time_rank
from telemetry.topics import TopicSettings

MAX_OPEN_FILES = 16

Items = Iterator[Batch | OutageMark]
Result = TypeVar("Result")


class Recording:
    """One or more files, merged in time order. It can be read any number of times."""

    def __init__(self, options: ReadOptions | None = None) -> None:
        self.options = options or ReadOptions()
        self.files: list[InputFile] = []
        self.topics: dict[str, TopicSettings] = {}  # by name, with the fields that the files show
        self.while_sorting: Callable[[float], None] = lambda fraction_read: None
        self.while_reading: Callable[[], None] = lambda: None  # for each block of rows, on every pass
        self._to_sort: list[Callable[[], Iterator[Rows]]] = []
        self._envelopes: list[InputFile] = []
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._closing.close()

    def add(self, source: str | Path | IO[bytes], target: Callable[[], Target], name: str = "") -> None:
        """`target` is asked only for a file that does not name its own topics."""
        file = self._closing.enter_context(open_input(source, name, self.options.encoding))
        self.files.append(file)
        kind = self._kind(file)
        if kind == "points":
            from telemetry.files.points import point_rows

            self._to_sort.append(partial(point_rows, file, self.options))
        elif kind == "json" and any(map(is_envelope, next(json_blocks(file), ((), []))[1])):
            self._envelopes.append(file)
        else:
            chosen = target()
            payloads = self._payload_file(file, kind, chosen)
            topic = chosen.settings.name
            unfound = replace(chosen.settings, device_field="", time_field="")
            self.topics[topic] = payloads.settings(self.topics.get(topic, unfound))
            self._to_sort.append(lambda: payloads.rows(self.topics[topic]))

    def batches(self) -> Items:
        """All rows to be sorted are read before any is given, so a fault in a file shows first."""
        return self._merged([ordering.sort(self._unsorted())])

    def replay(self, consume: Callable[[Items], Result]) -> Result:
        """As `consume(self.batches())`, but faster for files in order. `consume` may be started anew."""
        if len(self.files) <= MAX_OPEN_FILES:
            try:
                return consume(self._merged([ordering.presumed_in_order(rows()) for rows in self._to_sort]))
            except ordering.OutOfOrderError:
                pass
        return consume(self.batches())

    @property
    def fraction_read(self) -> float:
        return sum(file.position for file in self.files) / max(1, sum(file.size for file in self.files))

    @property
    def skipped(self) -> int:
        return sum(file.skipped for file in self.files)

    @property
    def problems(self) -> list[str]:
        """The first of the rows that were left out, with their places."""
        return [problem for file in self.files for problem in file.problems]

    @property
    def notes(self) -> list[str]:
        return [note for file in self.files for note in file.notes]

    def _unsorted(self) -> Iterator[Rows]:
        for source in self._to_sort:
            for rows in source():
                self.while_sorting(self.fraction_read)
                yield rows

    def _merged(self, sources: list[Iterator[Rows]]) -> Items:
        for rows in ordering.merge([*sources, *map(envelope_rows, self._envelopes)]):
            yield from rows.batches()

    def _kind(self, file: InputFile) -> str:
        with file.open() as content:
            if content.read(4) == b"PAR1":
                return "parquet"
        if file.is_workbook:
            return "table"
        if file.suffix == ".lp":
            return "points"
        start = next(file.pieces(), "").lstrip()
        if start.startswith("{") or start.startswith("[") and start.lstrip("[ \t\n").startswith(("{", "]")):
            return "json"
        if file.suffix in (".json", ".jsonl", ".ndjson"):
            return "json"
        return "points" if self.options.db and file.suffix not in (".csv", ".tsv") else "table"

    def _payload_file(self, file: InputFile, kind: str, target: Target) -> PayloadFile:
        settings = self.options.over(target.settings)
        table, read = None, partial(json_blocks, file)
        if kind == "parquet":
            from telemetry.files.parquet import parquet_blocks

            read = partial(parquet_blocks, file)
        elif kind == "table":
            table = _table(file, settings, target.fields, self.options.decimal)

        def blocks(only: Collection[str] = ()) -> Iterator[Block]:
            for block in table.blocks(only) if table else read():
                self.while_reading()
                lines, payloads = _split(file, block, settings) if settings.each else block
                if payloads:
                    yield lines, payloads

        return PayloadFile(LookAhead(file, blocks, target, self.options), table)


def _table(file: InputFile, settings: TopicSettings, fields: frozenset[str], decimal: str) -> Table:
    device, time = settings.device_field, settings.time_field
    wanted = [*fields, *([device] if device else DEVICE_FIELDS), *([time] if time else TIME_FIELDS)]
    table = Table(
        file, wanted, decimal, lambda name: folded(name) == folded(time) if time else bool(time_rank(name))
    )
    table.device_columns.update(
        name for name in table.columns if (folded(name) == folded(device) if device else device_rank(name))
    )
    return table


def _split(file: InputFile, block: Block, settings: TopicSettings) -> Block:
    """By the topic's `each`. An item has the line of the row that held it."""
    lines, payloads = [], []
    for line, payload in zip(*block, strict=True):
        try:
            items = split_message(payload, settings)
        except InputError as mistake:
            file.skip(line, mistake.message)
            continue
        for item in items:
            if type(item) is dict:
                lines.append(line)
                payloads.append(item)
            else:
                file.skip(line, f'An item of "{settings.each}" is not a JSON object.')
    return lines, payloads
