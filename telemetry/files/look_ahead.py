"""A file's first rows, from which its device and time columns are found."""

from collections.abc import Callable, Iterator
from itertools import islice

from infrastructure.errors import InputError, suggestion
from telemetry.files.input_file import InputFile
from telemetry.files.names import list_columns
from telemetry.files.options import ReadOptions, Target
from telemetry.files.rows import Block
from telemetry.files.spellings import columns_of, find_field
from telemetry.messages import Payload
from telemetry.reading.names import fields_in

ROWS_READ = 2000
MAX_BLOCKS = 200  # a file may hold many small tables
MAX_BYTES = 2**21
ROWS_SEARCHED = 50  # for nested fields


class LookAhead:
    def __init__(
        self, file: InputFile, blocks: Callable[..., Iterator[Block]], target: Target, options: ReadOptions
    ) -> None:
        self.file = file
        self.blocks = blocks  # from the start; it may be told the only columns that are needed
        self.target = target
        self.options = options
        self.settings = options.over(target.settings)
        self.topic = target.settings.name
        self.lines: list[int] = []
        self.payloads: list[Payload] = []
        self.is_whole_file = False
        for count, (lines, payloads) in enumerate(blocks(), 1):
            self.lines += lines
            self.payloads += payloads
            if len(self.payloads) >= ROWS_READ or count >= MAX_BLOCKS or file.position > MAX_BYTES:
                break
        else:
            self.is_whole_file = True
        if not self.payloads:
            raise InputError(file.problems[0]) if file.problems else file.error("This file has no rows.")
        self.columns = sorted(columns_of(self.payloads))
        nested = (path for row in islice(self.payloads, ROWS_SEARCHED) for path, _ in fields_in(row))
        self.paths = list(dict.fromkeys([*nested, *self.columns]))

    def spelling(self, setting: str, field: str) -> str:
        """The file's own, of a field that a setting names."""
        if column := find_field(field, self.payloads, self.columns):
            return column
        for _, payloads in self.blocks() if setting == "device_field" else ():
            if column := find_field(field, payloads, columns_of(payloads)):
                return column
        raise self.file.error(
            f'The {setting} of {self.topic} is "{field}", which no row here has. '
            f"The columns are {list_columns(self.columns)}.{suggestion(field, self.paths)}"
        )
