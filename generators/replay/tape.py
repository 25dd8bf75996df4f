"""A recorded file's messages in time order, compressed in memory. A replay can go on from any of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any

import orjson
import zstandard

from generators.contract import Surroundings
from generators.settings import Settings
from infrastructure.errors import InputError
from telemetry.devices import device_name
from telemetry.fields import ABSENT, read_field
from telemetry.files.json_rows import message_json
from telemetry.files.options import ReadOptions, Target
from telemetry.files.recording import Recording
from telemetry.messages import Batch, Payload
from telemetry.topics import NO_FIELD, TopicSettings

ROWS_A_CHUNK = 1000
MAX_ROWS = 20_000_000
MAX_DEVICES = 100_000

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
    examples: dict[str, Payload] = field(default_factory=dict)  # each topic's first message
    devices: dict[str, None] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)
    rows: int = 0
    first: int = 0  # when the first message was received
    last: int = 0
    skipped: int = 0
    problem: str = ""  # why one of them was
    notes: list[str] = field(default_factory=list)  # on what else was left out
    is_log: bool = False  # whose device and time are put in whichever fields its topics have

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
    if not path.is_file() and not (path.is_dir() and given.text("file")):
        raise InputError(f'There is no file "{path}". A relative path starts at the rules file.', "file")
    statuses = [
        one.stat() for one in (path, *(filter(Path.is_file, sorted(path.iterdir())) if path.is_dir() else ()))
    ]
    identity = f"{path} {[(status.st_size, status.st_mtime_ns) for status in statuses]}"
    return RecordedFile(given.text("file"), identity, lambda: path)


def tape_for(file: RecordedFile, topic: str | None, options: ReadOptions, surroundings: Surroundings) -> Tape:
    """`topic` is for a file that names none, or picks one of a log's. Stored settings are followed."""
    target = replace(surroundings.topic(topic), name=topic) if topic else None
    tape = _read_tape(file, target, options, ())
    # Envelopes show their topics only once they are read, so they are read again if a guess was wrong.
    wanted = tuple(_following(tape, name, surroundings.topic(name)) for name in tape.topics)
    return tape if wanted == tuple(tape.topics.values()) else _read_tape(file, target, options, wanted)


def _following(tape: Tape, topic: str, stored: TopicSettings) -> TopicSettings:
    """The settings that the tape found, with those stored fields that the topic's first message has."""
    fields = {"device_field": stored.device_field, "time_field": stored.time_field}
    followed: dict[str, Any] = {
        setting: name
        for setting, name in fields.items()
        if name == NO_FIELD
        or (name and (tape.is_log or read_field(tape.examples[topic], name) is not ABSENT))
    }
    return replace(tape.topics[topic], timezone=stored.timezone, **followed)


@lru_cache(maxsize=16)
def _read_tape(
    file: RecordedFile, topic: TopicSettings | None, options: ReadOptions, known: tuple[TopicSettings, ...]
) -> Tape:
    def target() -> Target:
        if topic is None:
            raise InputError("This file does not name its topics, so the replay needs one.", "topic")
        return Target(topic, needs_devices=True)  # the replay sets the topic's device field

    tape = Tape({one.name: one for one in known})
    targets = {one.name: Target(one) for one in (known or ([topic] if topic else []))}
    with Recording(options, targets, all_topics=not topic) as recording:
        recording.add(file.open(), target, file.name)
        if recording.logs:
            tape.is_log, tape.topics = True, {}
        rows = _rows(recording, tape)
        while chunk := list(islice(rows, ROWS_A_CHUNK)):
            tape.first, tape.last = tape.first if tape.rows else chunk[0][0], chunk[-1][0]
            tape.rows += len(chunk)
            if tape.rows > MAX_ROWS:
                raise InputError(f"A replay has at most {MAX_ROWS:,} rows.", "file")
            tape.chunks.append(zstandard.compress(orjson.dumps(chunk)))
        tape.problem = next(iter(recording.problems), tape.problem)
        tape.skipped += recording.skipped
        tape.notes = recording.notes
    if not tape.rows:
        raise InputError(
            f"{file.name} has no messages{f' on {topic.name}' if topic and tape.is_log else ''}.", "file"
        )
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
            if not isinstance(payload, dict) or message_json(payload) is None:
                tape.skipped += 1
                tape.problem = "A row is no JSON object, nests too deep, or has a broken character."
                continue
            if name not in tape.topics:
                tape.examples[name] = payload
                found = recording.topics.get(name) or TopicSettings(name)
                tape.topics[name] = replace(found.completed_from(payload), max_delay=0)
            device = device_name(read_field(payload, tape.topics[name].device_field))
            if device is not None and len(tape.devices) < MAX_DEVICES:
                tape.devices[device] = None
            newest = received if newest is None else max(newest, received)  # envelopes come in file order
            yield newest, name, payload
