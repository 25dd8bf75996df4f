"""Tidegate's own entries as Pulsar messages: the body as it is, and the rest in one property."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import orjson

from infrastructure.errors import InputError
from telemetry.bus.contract import Entry
from telemetry.messages import Origin

FORMAT = 1
PROPERTY = "tidegate"
MAX_BODY_SIZE = 4 << 20  # a broker takes 5 MiB unless it is set otherwise


def properties_of(entry: Entry) -> dict[str, str]:
    origin = entry.origin and asdict(entry.origin)
    header = [FORMAT, entry.topic, entry.kind, entry.key, origin, entry.options]
    return {PROPERTY: orjson.dumps(header).decode()}


def entry_from(properties: dict[str, str], body: bytes) -> Entry | None:
    """None if Tidegate did not write the message."""
    try:
        version, *header = orjson.loads(properties[PROPERTY])
        if version > FORMAT:
            raise InputError("A newer Tidegate has published to this broker. Upgrade the message cacher too.")
        topic, kind, key, origin, options = header
        return Entry(topic, body, kind, key, origin and Origin(**origin), options)
    except (KeyError, TypeError, ValueError):
        return None


def parts_of(entry: Entry) -> Iterator[Entry]:
    """Entries that each fit a Pulsar message. An entry that is sent again gives the same parts and keys.

    Pulsar's own chunking would not do: a cumulative acknowledgement can take with it the first chunks of
    another producer's message, which a crash then loses.
    """
    for number, body in enumerate(_halved(entry.body, entry.kind)):
        key = f"{entry.key}\x1fpart {number}" if number and entry.key else entry.key
        yield replace(entry, body=body, key=key)


def _halved(body: bytes, kind: str) -> Iterator[bytes]:
    if len(body) <= MAX_BODY_SIZE:
        yield body
        return
    # Points come in entries that fit, if any can.
    halves = _halves_of_array(body) if kind in ("json", "topics") else []
    if not halves:
        raise InputError(f"On Pulsar, one message holds at most {MAX_BODY_SIZE >> 20} MiB.")
    for half in halves:
        yield from _halved(half, kind)


def _halves_of_array(body: bytes) -> list[bytes]:
    messages = orjson.loads(body)
    if not isinstance(messages, list) or len(messages) < 2:
        return []
    middle = len(messages) // 2
    return [orjson.dumps(messages[:middle]), orjson.dumps(messages[middle:])]
