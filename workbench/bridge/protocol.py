"""What a bridge and the server say to each other. A spool holds blocks in this form, so it must stay readable.

A block is the messages of one write to the spool. It is one entry on the bus, with one key.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from infrastructure.errors import InputError
from infrastructure.times import NEVER
from telemetry.bus.contract import NEWEST_KEYS_KEPT
from telemetry.payloads import MAX_MESSAGES, parse_json
from workbench.publishing.parts import Part

PATH = "/api/bridge/"
UNREADABLE = 422  # no other refusal is final, so no wrong setting of a server or a proxy loses messages
MAX_BLOCKS = NEWEST_KEYS_KEPT  # in a request, so that all which await an answer are recognised for ever
MAX_BLOCK_KEY_LENGTH = 100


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
    key: str  # `spool:anything`
    device: str  # empty for the request's, or else the token's
    topics: list[tuple[str, int]]  # in turn, each with its number of messages
    if_read: bool  # it was kept before the bridge had any plan, and counts only if a rule reads it


def block_lines(key: str, device: str, if_read: bool, parts: list[Part]) -> bytes:
    """The heading, and then an array of `[time, payload]`."""
    heading = Heading(key, device, [(part.address.topic, part.count) for part in parts], if_read)
    return b"%b\n[%b]\n" % (orjson.dumps(heading._asdict()), b",".join(part.body[1:-1] for part in parts))


def read_blocks(body: bytes) -> Iterator[tuple[Heading, list[Any]]]:
    if body.count(b"\n") > 2 * MAX_BLOCKS:
        raise InputError(f"A request has at most {MAX_BLOCKS} blocks.")
    lines, left = body.removesuffix(b"\n").split(b"\n"), MAX_MESSAGES
    if len(lines) % 2:
        raise InputError("Each block is two lines: its heading, and its messages.")
    for first, second in zip(lines[::2], lines[1::2], strict=True):
        heading, rows = _heading(parse_json(first)[0]), parse_json(second)[0]
        if type(rows) is not list or not rows or not all(map(_is_row, rows)):
            raise InputError("A block's messages are an array of [time in nanoseconds, object].")
        if len(rows) != sum(count for _, count in heading.topics):
            raise InputError("A block has as many messages as its heading says.")
        if (left := left - len(rows)) < 0:
            raise InputError(f"A request has at most {MAX_MESSAGES:,} messages.")
        yield heading, rows


def _heading(given: Any) -> Heading:
    match given:
        case {"key": str(key), "device": str(device), "topics": list(topics), "if_read": bool(if_read)}:
            if 0 < len(key) <= MAX_BLOCK_KEY_LENGTH and all(map(_is_turn, topics)):
                return Heading(key, device, topics, if_read)
    raise InputError('A block\'s heading has "key", "device", "topics" and "if_read".')


def _is_turn(turn: Any) -> bool:
    return type(turn) is list and list(map(type, turn)) == [str, int] and turn[1] > 0


def _is_row(row: Any) -> bool:
    is_pair = type(row) is list and len(row) == 2
    return is_pair and type(row[0]) is int and 0 <= row[0] < NEVER and type(row[1]) is dict
