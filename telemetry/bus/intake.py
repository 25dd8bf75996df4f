"""The way onto the bus for all that Tidegate itself accepts."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import orjson
from django.conf import settings

from infrastructure.errors import InputError
from telemetry.bus import pairing
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import CHECKED, Bus, BusUnavailableError, Entry
from telemetry.bus.parts import in_parts
from telemetry.bus.shards import way_to_split
from telemetry.messages import Origin, OutageMark
from telemetry.topic_names import is_reserved, topic_name

MAX_BACKLOG = 2**30  # bytes
MAX_KEY_LENGTH = 255

_backlog: tuple[Bus | None, float, int] = (None, 0.0, 0)  # of which bus, until when it stands, and its bytes
_held: ContextVar[list[Entry] | None] = ContextVar("held_entries", default=None)


def json_entry(topic: str, payloads: Any, key: str | None = None, origin: Origin | None = None) -> Entry:
    """`payloads` is one message or a list of them, or the same as JSON bytes."""
    body = payloads if isinstance(payloads, bytes) else orjson.dumps(payloads)
    return Entry(topic_name(topic), body, "json", key, origin)


def checked_entry(topic: str, body: bytes, key: str | None = None, messages: Sequence[Any] = ()) -> Entry:
    """For a body, and its messages, that `parse_json` gave back. The cacher then need not check it again."""
    entry = Entry(topic_name(topic), body, "json", key, options={CHECKED: "1"})
    if settings.PULSAR_URL and (way := way_to_split(entry.topic)):
        return in_parts(entry, messages, *way)
    return entry


def outage_entry(mark: OutageMark) -> Entry:
    return Entry("", orjson.dumps(mark), "outage")


def publish(topic: str, payloads: Any, key: str | None = None, origin: Origin | None = None) -> None:
    publish_entries([json_entry(topic, payloads, key, origin)])


def publish_entries(entries: Sequence[Entry]) -> None:
    """Returns once they are durable. Raises InputError, or BusUnavailableError if it is worth trying again."""
    for entry in entries:
        if is_reserved(entry.topic):
            raise InputError(f'Only Tidegate publishes on "{entry.topic}".')
        if entry.key is not None and not 0 < len(entry.key) <= MAX_KEY_LENGTH:
            raise InputError(f"An Idempotency-Key has 1 to {MAX_KEY_LENGTH} characters.")
    if pairing.mismatch:
        raise BusUnavailableError(pairing.mismatch)
    bus = get_bus()
    if _recent_backlog(bus) > MAX_BACKLOG:
        raise BusUnavailableError(
            f"The message cacher is more than {MAX_BACKLOG >> 20} MB behind. Is it running?"
        )
    if (held := _held.get()) is None:
        bus.publish(entries)
    else:
        held.extend(entries)


@contextmanager
def publishing_together() -> Iterator[None]:
    """One write for all that is published inside. None of it is durable until this has ended without error."""
    entries: list[Entry] = []
    outside = _held.set(entries)
    try:
        yield
    finally:
        _held.reset(outside)
    if entries:
        get_bus().publish(entries)


def _recent_backlog(bus: Bus) -> int:
    global _backlog
    if _backlog[0] is not bus or time.monotonic() > _backlog[1]:
        _backlog = (bus, time.monotonic() + 0.5, bus.backlog())
    return _backlog[2]
