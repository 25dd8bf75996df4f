"""Users' files as batches, in the order in which the engine takes them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Self, TypeVar

from telemetry.files import ordering
from telemetry.files.envelopes import envelope_rows, is_envelope
from telemetry.files.input_file import InputFile, open_input
from telemetry.files.json_rows import json_blocks
from telemetry.files.names import find_column
from telemetry.files.options import ReadOptions, Target
from telemetry.files.payload_file import PayloadFile
from telemetry.files.rows import Block, Rows
from telemetry.files.table import Table
from telemetry.messages import Batch, OutageMark
from telemetry.topics import DEVICE_FIELDS, TIME_FIELDS, TopicSettings

MOST_OPEN_FILES = 16

Items = Iterator[Batch | OutageMark]
Outcome = TypeVar("Outcome")


class Recording:
    """One or more files, merged in time order. It can be read any number of times."""

    def __init__(self, options: ReadOptions | None = None) -> None:
        self.options = options or ReadOptions()
        self.files: list[InputFile] = []
        self.topics: dict[str, TopicSettings] = {}  # by name, with the fields that the files show
        self.while_sorting: Callable[[float], None] = lambda fraction_read: None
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
            payloads = PayloadFile(file, self._blocks(file, kind, chosen), chosen, self.options)
            topic = chosen.settings.name
            self.topics[topic] = payloads.settings(self.topics.get(topic, chosen.settings))
            self._to_sort.append(lambda: payloads.rows(self.topics[topic]))

    def batches(self) -> Items:
        """All rows to be sorted are read before any is given, so a fault in a file shows first."""
        return self._merged([ordering.sort(self._unsorted())])

    def replay(self, consume: Callable[[Items], Outcome]) -> Outcome:
        """As `consume(self.batches())`, but faster for files in order. `consume` may be started anew."""
        if len(self.files) <= MOST_OPEN_FILES:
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
        if start.startswith("{") or start.startswith("[") and start[1:].lstrip().startswith(("{", "]")):
            return "json"
        if file.suffix in (".json", ".jsonl", ".ndjson"):
            return "json"
        return "points" if self.options.db and file.suffix not in (".csv", ".tsv") else "table"

    def _blocks(self, file: InputFile, kind: str, target: Target) -> Callable[[], Iterator[Block]]:
        if kind == "json":
            return partial(json_blocks, file)
        if kind == "parquet":
            from telemetry.files.parquet import parquet_blocks

            return partial(parquet_blocks, file)
        device, time = target.settings.device_field, target.settings.time_field
        devices = [device] if device else DEVICE_FIELDS
        times = [time] if time else TIME_FIELDS
        table = Table(
            file,
            [*target.fields, *devices, *times],
            self.options.decimal,
            lambda name: bool(find_column(name, times)),
        )
        table.device_columns.update(filter(None, (find_column(name, table.columns) for name in devices)))
        return table.blocks
