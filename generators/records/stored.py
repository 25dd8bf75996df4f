"""The stored assets, the last-value cache and history."""

from collections.abc import Iterator
from typing import Any

from generators.assets.models import stored_registry
from generators.records.resources import Heard, Resources
from telemetry.cache.latest import latest_of


class StoredReadings:
    def latest(self, topic: str, devices: list[str], now: int) -> Iterator[Heard]:
        for last in latest_of(topic, [*devices, None]):
            yield Heard(last.device, last.time, last.values)

    def between(self, topic: str, start: int, end: int, now: int) -> Iterator[Heard]:
        from telemetry.history.reading import read_messages

        for one in read_messages(topic, start, end):
            yield Heard(one.device, one.time, one.payload)


def stored_resources(_settings: dict[str, Any]) -> Resources:
    return Resources(stored_registry(), lambda *_: StoredReadings())
