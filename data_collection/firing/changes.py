"""Putting changed rules to work, while what they do not touch goes on as it was."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import orjson

from data_collection.firing.triggers import Triggers
from data_collection.firing.watch import Cause, Watch
from data_collection.trigger_rule import EVERY, ONCE
from telemetry.devices import DeviceSettings
from telemetry.expressions.checking import ZONES
from telemetry.times import EARLIEST
from telemetry.topic_names import pulsar_name
from telemetry.tracks import TopicTracks


class RuleChanges:
    """Remembers what the state was built with, so that a change made while the cacher is down is seen too."""

    def __init__(self, triggers: Triggers) -> None:
        self.triggers = triggers
        self.logic: dict[str, list[str]] = {}  # by trigger: its kind, and a digest of its logic
        self.attributes: dict[str, str] = {}  # by device: a digest

    def saved(self) -> dict[str, Any]:
        return {"logic": self.logic, "attributes": self.attributes, "listed": self.triggers.silences.listed}

    def restore(self, saved: dict[str, Any]) -> None:
        self.logic, self.attributes = saved["logic"], saved["attributes"]
        self.triggers.silences.listed = saved["listed"]

    def apply(self, watches: list[Watch], now: int, tidy_topics: Callable[[], None]) -> None:
        """`tidy_topics` drops last values. It runs once events that need them for their end have ended."""
        triggers, surroundings = self.triggers, self.triggers.surroundings
        zones = {name: _digest(zone.polygons) for name, zone in surroundings.zones.items()}
        logic = {watch.key: [_kind(watch), _logic(watch, zones)] for watch in watches}
        attributes = {name: _digest(device.attributes) for name, device in surroundings.devices.items()}
        changed = {key for key in logic if logic[key] != self.logic.get(key)}
        edited = sorted(
            n for n in {*attributes, *self.attributes} if attributes.get(n) != self.attributes.get(n)
        )

        for key, device, _ in triggers.episodes.everything():
            retired = (known := surroundings.devices.get(device or "")) and known.retired
            if retired or key not in logic or logic[key][0] != self.logic[key][0]:
                triggers.end(key, device, now)
        self.logic, self.attributes = logic, attributes
        triggers.install(watches)
        tidy_topics()
        self._list_expected(surroundings.devices, now)

        for key, device, episode in triggers.episodes.everything():
            watch = triggers.watches[key]
            reconsidered = key in changed or (watch.attributes and device in edited)
            if not watch.rule.silence:
                holds = not reconsidered or watch.heard(device) is not None
            elif reconsidered or triggers.silences.quiet_since(watch, device) is None:
                holds = episode.is_open and triggers.silences.still_holds(watch, device, now)
            else:
                holds = True
            if not holds:
                triggers.end(key, device, now)
            elif not watch.rule.silence:
                triggers.conditions.set_timer(watch, device)
        for watch in watches:
            if watch.rule.silence:
                for device in triggers.silences.devices(watch):
                    triggers.silences.set_timer(watch, device, now)
            elif watch.rule.fire == ONCE and (watch.key in changed or watch.attributes):
                self._check(watch, watch.devices() if watch.key in changed else edited, now)

    def rekeyed(self, topic: TopicTracks, had_devices: bool, now: int) -> None:
        """The topic's devices are told apart in a new way, so episodes of the old ones are over."""
        keys = {watch.key for watch in self.triggers.watching(topic)}
        episodes = self.triggers.episodes
        for device in sorted(episodes.by_device, key=lambda name: name or "") if had_devices else [None]:
            for key in sorted(keys & episodes.of(device).keys()):
                self.triggers.end(key, device, now)

    def _check(self, watch: Watch, devices: Iterable[str | None], now: int) -> None:
        for device in devices:
            if watch.newest(device):
                self.triggers.check(watch, device, now, Cause())

    def _list_expected(self, devices: Mapping[str, DeviceSettings], now: int) -> None:
        before = self.triggers.silences.listed
        self.triggers.silences.listed = {
            name: {key: before.get(name, {}).get(key, now) for key in map(pulsar_name, device.expected_on)}
            for name, device in devices.items()
            if device.expected_on and not device.retired and now > EARLIEST
        }


def _kind(watch: Watch) -> str:
    return "silence" if watch.rule.silence else EVERY if watch.rule.fire == EVERY else ONCE


def _logic(watch: Watch, zones: dict[str, str]) -> str:
    return watch.rule.logic + (_digest(zones) if ZONES in watch.inputs else "")


def _digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, default=str, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
