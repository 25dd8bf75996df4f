"""Takes messages into the last values and on to the triggers, with trigger timers in between."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cacher.addressing import EVENTS_SETTINGS, read_device, read_sent_time
from cacher.effects import Effects
from cacher.screen import Screen, Shape, build_screen, rows_of, shape_of
from cacher.topics import Topics
from data_collection.firing.calm import CalmPlan
from data_collection.firing.triggers import Triggers
from data_collection.firing.watch import Cause
from telemetry.errors import InputError
from telemetry.messages import Batch, Rejection
from telemetry.times import EARLIEST, FAR_AHEAD
from telemetry.topics import TopicCounts
from telemetry.tracks import Stamp, TopicTracks, Track


class Admission:
    def __init__(self, topics: Topics, triggers: Triggers, publish_events: Callable[[], None]) -> None:
        self.topics = topics
        self.triggers = triggers
        self.publish_events = publish_events
        self.effects = Effects()
        self.clock = EARLIEST
        self._screens: dict[tuple[str, Shape], tuple[CalmPlan, int, Screen]] = {}

    def counts(self, topic: str) -> TopicCounts:
        counts = self.effects.counts
        return counts.get(topic) or counts.setdefault(topic, TopicCounts())

    def reject(self, topic: str, received: int, reason: str, payload: Any) -> None:
        self.counts(topic).rejected += 1
        self.effects.rejections.append(Rejection(topic, received, reason, payload))

    def run_timers(self, until: int) -> None:
        timers = self.triggers.timers
        while timers.next_due <= until:
            self.clock = max(self.clock, timers.next_due)
            self.triggers.run_next_timer(self.clock)
            self.publish_events()
        self.clock = max(self.clock, until)

    def take(self, topic: TopicTracks, batch: Batch, depth: int = 0) -> tuple[list[int], list[int]]:
        """Returns each message's time as sent, and the places of those that were rejected."""
        times: list[int] = []
        rejected: list[int] = []
        rows, shape, count = rows_of(batch), shape_of(batch), len(batch.payloads)
        screened = self.triggers.shortcuts and topic.settings is not EVENTS_SETTINGS
        timers = self.triggers.timers
        while (index := len(times)) < count:
            # An event is taken as part of what caused it, so no timer comes between the two.
            received = batch.received_at(index)
            if not depth and (timers.next_due <= received or self.clock < received):
                self.run_timers(received)
            if screened:
                self._screen(topic, shape)(rows, times.append, received, batch.origin, timers.next_due)
                if len(times) == count:
                    break
                if len(times) > index:
                    index = len(times)
                    received = batch.received_at(index)
                    if not depth:
                        self.run_timers(received)
            try:
                times.append(self._take_one(topic, batch, index, received, depth))
            except InputError as mistake:
                self.reject(batch.topic, received, mistake.message, batch.payloads[index])
                rejected.append(index)
                times.append(received)
            self.publish_events()
        self.clock = max(self.clock, batch.received_at(-1))
        return times, rejected

    def accept(self, batch: Batch, times: list[int], rejected: list[int]) -> Batch:
        batch = replace(batch, times=times)
        if rejected:
            left_out = set(rejected)
            batch = batch.only([index for index in range(len(times)) if index not in left_out])
        if batch.times:
            counts = self.counts(batch.topic)
            counts.messages += len(batch.times)
            counts.last_received = batch.received_at(-1)
            counts.longest_lag = max(counts.longest_lag, batch.received_at(0) - batch.times[0])
            self.effects.accepted.append(batch)
        return batch

    def _take_one(self, topic: TopicTracks, batch: Batch, index: int, received: int, depth: int) -> int:
        payload = batch.payloads[index]
        device = read_device(topic, payload, batch.series[index] if batch.series else None)
        sent = batch.times[index] if batch.times else read_sent_time(topic, payload, received)
        if (known := self.triggers.surroundings.devices.get(device or "")) and known.retired:
            return sent
        time = min(sent, received)
        track = topic.tracks.get(device)
        if track is None:
            track = self.topics.add_track(topic, Track(device, Stamp(time, received, received, batch.origin)))
        topic.touched.add(track)
        if sent - received > FAR_AHEAD:
            self.counts(batch.topic).ahead += 1
        cause = Cause(topic, payload, topic.carried(payload), batch.origin, depth, retained=batch.retained)
        newest = track.stamp
        if time < newest.time:
            # Events come in the order in which they fired, whichever clock each ran on.
            track.trusts_next |= topic.settings is EVENTS_SETTINGS
            if not track.is_set_back(time, received):
                self.counts(batch.topic).late += 1
                cause.late = True
                self.triggers.take_late(topic, track, time, received, cause)
                return sent
            self.triggers.set_back(topic, track, time - (newest.time + received - newest.anchor), received)
        anchor = newest.anchor if time == newest.time else received
        self.triggers.take(topic, track, Stamp(time, anchor, received, batch.origin), cause)
        return sent

    def _screen(self, topic: TopicTracks, shape: Shape) -> Screen:
        plan = self.triggers.plan(topic)
        built = self._screens.get((topic.settings.name, shape))
        if built is None or built[0] is not plan or built[1] != plan.revision:
            built = self._screens[topic.settings.name, shape] = (
                plan,
                plan.revision,
                build_screen(plan, shape),
            )
        return built[2]
