"""A recorded file's messages in time order, compressed in memory. A replay can go on from any of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any

import orjson
import zstandard

from generators.settings import Settings
from telemetry.errors import InputError
from telemetry.fields import read_field
from telemetry.files.options import ReadOptions, Target
from telemetry.files.recording import Recording
from telemetry.messages import Batch, Payload
from telemetry.topics import TopicSettings, device_name

ROWS_A_CHUNK = 1000
MOST_ROWS = 20_000_000
MOST_DEVICES = 100_000

Row = tuple[int, str, Payload]  # received, topic, payload


@dataclass(frozen=True, slots=True)
class RecordedFile:
    """The only way in for a replay. The config's own text never opens anything."""

    name: str
    identity: str  # differs if the content does
    open: Callable[[], Path | IO[bytes]] = field(compare=False)


@dataclass(slots=True)
class Tape:
    topics: dict[str, TopicSettings] = field(default_factory=dict)
    devices: dict[str, None] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)
    rows: int = 0
    first: int = 0  # when the first message was received
    last: int = 0
    problems: list[str] = field(default_factory=list)
    skipped: int = 0

    def rows_from(self, index: int) -> Iterator[Row]:
        first_chunk, inside = divmod(index, ROWS_A_CHUNK)
        for chunk in islice(self.chunks, first_chunk, None):
            yield from orjson.loads(zstandard.decompress(chunk))[inside:]
            inside = 0


def file_beside_rules(settings: dict[str, Any], folder: Path, _: Mapping[str, Any]) -> RecordedFile:
    """For commands, whose user can read the file anyway."""
    given = Settings({"file": settings.get("file")}, "a replay", ["file"])
    given.require("file")
    path = folder / given.text("file")
    if not path.is_file():
        raise InputError(f'There is no file "{path}". A relative path starts at the rules file.', "file")
    status = path.stat()
    return RecordedFile(given.text("file"), f"{path} {status.st_size} {status.st_mtime_ns}", lambda: path)


@lru_cache(maxsize=16)
def read_tape(file: RecordedFile, topic: TopicSettings | None, options: ReadOptions) -> Tape:
    """`topic` is for a file that does not name its own."""

    def target() -> Target:
        if topic is None:
            raise InputError("This file does not name its topics, so the replay needs one.", "topic")
        return Target(topic)

    tape = Tape()
    with Recording(options) as recording:
        recording.add(file.open(), target, file.name)
        rows = _rows(recording, tape)
        while chunk := list(islice(rows, ROWS_A_CHUNK)):
            tape.first, tape.last = tape.first if tape.rows else chunk[0][0], chunk[-1][0]
            tape.rows += len(chunk)
            if tape.rows > MOST_ROWS:
                raise InputError(f"A replay has at most {MOST_ROWS:,} rows.", "file")
            tape.chunks.append(zstandard.compress(orjson.dumps(chunk)))
        tape.problems, tape.skipped = recording.problems, recording.skipped
    if not tape.rows:
        raise InputError(f"{file.name} has no messages.", "file")
    return tape


def _rows(recording: Recording, tape: Tape) -> Iterator[Row]:
    newest = None
    for batch in recording.batches():
        if not isinstance(batch, Batch):
            continue
        if batch.series is not None:
            raise InputError(
                "A replay sends JSON messages. Send line protocol with `tidegate publish`.", "file"
            )
        for received, name, payload in zip(batch.received_each(), repeat(batch.topic), batch.payloads):
            if not isinstance(payload, dict):
                continue
            if name not in tape.topics:
                found = recording.topics.get(name) or TopicSettings(name)
                tape.topics[name] = replace(found.completed_from(payload), max_delay=0)
            device = device_name(read_field(payload, tape.topics[name].device_field))
            if device is not None and len(tape.devices) < MOST_DEVICES:
                tape.devices[device] = None
            newest = received if newest is None else max(newest, received)  # envelopes come in file order
            yield newest, name, payload
