"""Where the cacher stands in one partition."""

import zlib
from dataclasses import dataclass
from typing import Any

# The client's own message and id objects. Wrapping each one in Python would slow the cacher.
RawMessage = Any
RawId = Any

# Ledger, entry, and index in a producer's batch. In a partition these only rise, unless the broker is wiped.
Place = tuple[int, int, int]
NOWHERE: Place = (-1, -1, -1)


def place_of_id(message_id: RawId) -> Place:
    if message_id.entry_id() < 0:  # the end of an empty partition
        return NOWHERE
    return message_id.ledger_id(), message_id.entry_id(), max(message_id.batch_index(), 0)


def place_of(message: RawMessage) -> Place:
    return place_of_id(message.message_id())


@dataclass(frozen=True, slots=True)
class Position:
    """A wiped broker gives out the same places again. The fingerprint tells the message itself apart."""

    place: Place = NOWHERE
    fingerprint: str = ""

    @classmethod
    def of(cls, message: RawMessage) -> "Position":
        return cls(place_of(message), f"{message.publish_timestamp()}-{zlib.crc32(message.data()):08x}")

    @classmethod
    def parse(cls, text: str) -> "Position":
        ledger, entry, index, fingerprint = text.split(":")
        return cls((int(ledger), int(entry), int(index)), fingerprint)

    def __str__(self) -> str:
        return ":".join([*map(str, self.place), self.fingerprint])
