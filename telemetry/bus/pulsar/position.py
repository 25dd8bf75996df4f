"""Where a shard stands in each partition."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from telemetry.bus.contract import Positions

# The client's own message and id objects. Wrapping each one in Python would slow the cacher.
RawMessage = Any
RawId = Any

# Ledger, entry, and index in a producer's batch. In a partition these only rise, unless the broker is wiped.
Place = tuple[int, int, int]
NOWHERE: Place = (-1, -1, -1)

RESENDS = "senders"  # stored among the partitions
# A dropped partition keeps its position: taken up again, it sends all that the broker still holds.
DROPPED = "dropped "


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
        ledger, entry, index, fingerprint = text.removeprefix(DROPPED).split(":")
        return cls((int(ledger), int(entry), int(index)), fingerprint)

    def __str__(self) -> str:
        return ":".join([*map(str, self.place), self.fingerprint])


def subscribed(positions: Positions) -> dict[str, Position]:
    """By partition."""
    named = ((key.split("/", 2)[2], text) for key, text in positions.items())
    return {
        name: Position.parse(text) for name, text in named if name != RESENDS and not text.startswith(DROPPED)
    }


def is_behind(positions: Positions, others: Positions) -> bool:
    dropped = {key.split("/", 2)[2] for key, text in positions.items() if text.startswith(DROPPED)}
    own = subscribed(positions)
    return any(
        own.get(name, Position()).place < position.place
        for name, position in subscribed(others).items()
        if name not in dropped
    )


def furthest(several: Sequence[Positions], intake_topic: str) -> Positions:
    def on_intake(positions: Positions) -> list[Place]:
        return [
            one.place for name, one in sorted(subscribed(positions).items()) if name.startswith(intake_topic)
        ]

    found = dict(max(several, key=on_intake))  # whose senders go with its positions
    for key, text in (pair for positions in several for pair in positions.items()):
        if key.split("/", 2)[2] != RESENDS and (
            key not in found or Position.parse(text).place > Position.parse(found[key]).place
        ):
            found[key] = text
    return found
