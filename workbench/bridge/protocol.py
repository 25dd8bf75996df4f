"""What a bridge and the server say to each other. A spool holds parts in this form, so it must stay readable."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from infrastructure.errors import InputError
from infrastructure.times import NEVER
from telemetry.payloads import MAX_MESSAGES, parse_json
from workbench.publishing.parts import Part

PATH = "/api/bridge/"
UNREADABLE = 422  # no other refusal is final, so no wrong setting of a server or a proxy loses messages
MAX_PARTS = 50_000  # in a request
MAX_PART_KEY_LENGTH = 100


class Plan(NamedTuple):
    """What the rules read. Topics go by their keys."""

    version: str
    topics: dict[str, list[str]]  # with the fields that are read
    in_order: list[str]  # those that rules join, whose messages must keep their order among each other

    @classmethod
    def from_json(cls, text: bytes) -> "Plan":
        """Raises ValueError for anything else."""
        match orjson.loads(text):
            case {"version": str(version), "topics": dict(topics), "in_order": list(in_order)}:
                return cls(version, topics, in_order)
        raise ValueError("This is no plan.")

    def to_json(self) -> bytes:
        return orjson.dumps(self._asdict())


class Heading(NamedTuple):
    key: str
    device: str  # empty for the token's
    topic: str
    if_read: bool  # it was kept before the bridge had any plan, and counts only if a rule reads it


def part_lines(heading: Heading, part: Part) -> bytes:
    """The heading, and then an array of `[time, payload]`."""
    return b"%b\n%b\n" % (orjson.dumps(heading._asdict()), part.body)


def read_parts(body: bytes) -> Iterator[tuple[Heading, list[Any]]]:
    if body.count(b"\n") > 2 * MAX_PARTS:
        raise InputError(f"A request has at most {MAX_PARTS:,} parts.")
    lines, left = body.removesuffix(b"\n").split(b"\n"), MAX_MESSAGES
    if len(lines) % 2:
        raise InputError("Each part is two lines: its heading, and its messages.")
    for first, second in zip(lines[::2], lines[1::2], strict=True):
        heading, rows = _heading(parse_json(first)[0]), parse_json(second)[0]
        if type(rows) is not list or not rows or not all(map(_is_row, rows)):
            raise InputError("A part's messages are an array of [time in nanoseconds, object].")
        if (left := left - len(rows)) < 0:
            raise InputError(f"A request has at most {MAX_MESSAGES:,} messages.")
        yield heading, rows


def _heading(given: Any) -> Heading:
    match given:
        case {"key": str(key), "device": str(device), "topic": str(topic), "if_read": bool(if_read)}:
            if 0 < len(key) <= MAX_PART_KEY_LENGTH:
                return Heading(key, device, topic, if_read)
    raise InputError('A part\'s heading has "key", "device", "topic" and "if_read".')


def _is_row(row: Any) -> bool:
    is_pair = type(row) is list and len(row) == 2
    return is_pair and type(row[0]) is int and 0 <= row[0] < NEVER and type(row[1]) is dict
