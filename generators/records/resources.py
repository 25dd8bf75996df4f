"""What a `records` generator works from: the assets, and what their points have said."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from generators.assets.registry import Registry, unknown
from generators.contract import RunContext, Surroundings
from infrastructure.errors import InputError
from telemetry.messages import Batch, Payload
from telemetry.reading.reader import TopicReader
from telemetry.topics import TopicCounts, TopicSettings


@dataclass(frozen=True, slots=True)
class Heard:
    device: str | None  # None on a shared topic
    time: int
    payload: Payload


class Readings(Protocol):
    def latest(self, topic: str, devices: list[str], now: int) -> Iterable[Heard]:
        """Each device's last value of each field. On a shared topic there is one for them all."""

    def between(self, topic: str, start: int, end: int, now: int) -> Iterable[Heard]:
        """By message time, in order. Each call's range lies after the last one's."""


@dataclass(frozen=True, slots=True)
class Resources:
    registry: Registry
    readings: Callable[[RunContext, Surroundings, Collection[str]], Readings]  # with the topics of history


def file_resources(_settings: dict[str, Any], _folder: Path, sections: Mapping[str, list[Any]]) -> Resources:
    retired = {device.name for device in sections.get("devices", ()) if device.retired}
    assets = (replace(asset, retired=asset.name in retired) for asset in sections.get("assets", ()))
    registry = Registry(sections.get("asset_models", ()), assets, sections.get("asset_trees", ()))
    for asset in registry.assets.values():
        if asset.model not in registry.models:
            raise InputError(f'asset "{asset.name}": {unknown(asset.model, registry.models, "asset model")}')
    for tree in registry.trees.values():
        for name in tree.assets:
            if name not in registry.assets:
                raise InputError(f'asset tree "{tree.name}": {unknown(name, registry.assets, "asset")}')
    return Resources(registry, SimulatedReadings)


def messages_of(batch: Batch, topic: TopicSettings) -> Iterator[tuple[int, Heard]]:
    """Each with when it was received."""
    is_from_history = batch.times is not None  # where a message is split already
    for read in TopicReader(replace(topic, each="") if is_from_history else topic).read(batch, TopicCounts()):
        if isinstance(read, Batch):
            columns = read.received_each(), read.devices or (), read.times or (), read.payloads
            for received, device, time, payload in zip(*columns, strict=True):
                yield received, Heard(device, time, payload)


class SimulatedReadings:
    """A rules file has no database. Its cache and history hold what its other generators have sent by now."""

    def __init__(self, context: RunContext, surroundings: Surroundings, history_of: Collection[str]) -> None:
        self._coming = (
            (received, batch.topic, heard)
            for batch in context.others
            for received, heard in messages_of(batch, surroundings.topic(batch.topic))
        )
        self._next: tuple[int, str, Heard] | None = None
        self._last: dict[tuple[str, str | None], Heard] = {}
        self._history: dict[str, list[Heard]] = {topic: [] for topic in history_of}

    def latest(self, topic: str, devices: list[str], now: int) -> Iterable[Heard]:
        self._catch_up(now)
        return filter(None, (self._last.get((topic, device)) for device in (*devices, None)))

    def between(self, topic: str, start: int, end: int, now: int) -> Iterable[Heard]:
        self._catch_up(now)
        kept = self._history[topic]
        self._history[topic] = [heard for heard in kept if heard.time >= end]
        return sorted((heard for heard in kept if start <= heard.time < end), key=lambda heard: heard.time)

    def _catch_up(self, now: int) -> None:
        while upcoming := self._next or next(self._coming, None):
            received, topic, heard = upcoming
            self._next = upcoming if received > now else None
            if self._next:
                return
            if topic in self._history:
                self._history[topic].append(heard)
            elif (last := self._last.get((topic, heard.device), heard)).time <= heard.time:
                self._last[topic, heard.device] = replace(heard, payload=last.payload | heard.payload)
