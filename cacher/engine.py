"""The one engine. It has no I/O and no clock: it takes messages and the time, and returns effects.

The live cacher, backtests, rule tests and previews all drive it. However the same messages are cut into
batches, and wherever it is saved and restored, the effects are the same.
"""

from bisect import bisect_left
from collections import deque
from dataclasses import asdict, replace
from itertools import accumulate, groupby
from typing import Any

from cacher.admission import Admission
from cacher.effects import Effects
from cacher.rules import Rules
from cacher.state import SavedState, StateChanges
from cacher.topics import EVENTS_SETTINGS, SERIES, Topics, read_device, read_sent_time
from data_collection.effects import TriggerEffects
from data_collection.firing.actions import Actions
from data_collection.firing.changes import RuleChanges
from data_collection.firing.episodes import Episode
from data_collection.firing.triggers import Triggers
from data_collection.firing.watch import Surroundings, Watch
from streams.effects import Row
from streams.windows.engine import Windows
from telemetry.errors import InputError
from telemetry.messages import Batch, Message, OutageMark
from telemetry.outages import Outage, Outages
from telemetry.times import EARLIEST
from telemetry.topic_names import EVENTS_TOPIC, is_reserved, pulsar_name
from telemetry.topics import NO_FIELD
from telemetry.tracks import TopicTracks, Track


class Engine:
    def __init__(
        self,
        rules: Rules,
        base_url: str = "http://localhost:8000",
        first_event_id: int = 1,
        saved: SavedState | None = None,
        shortcuts: bool = True,
    ) -> None:
        """Without `shortcuts`, every trigger is evaluated for every message: the reference for tests."""
        self.rules = rules
        self.topics = Topics()
        self.outages = Outages()
        self.actions = Actions(base_url, first_event_id)
        self.triggers = Triggers(Surroundings(self.topics.by_key), self.actions, self.outages, shortcuts)
        self.windows = Windows(self.outages)
        self._changes = RuleChanges(self.triggers)
        self._admission = Admission(self.triggers, self._publish_events)
        self._unsaved: dict[TopicTracks, set[Track]] = {}
        self._dropped: list[tuple[str, str | None]] = []
        self._notes: dict[str, dict[str, Any]] = {"engine": {}, "topic": {}}  # changed records
        self._publishing = False
        if saved:
            self._restore(saved)
        self.configure(rules)

    @property
    def clock(self) -> int:
        """The arrival clock."""
        return self._admission.clock

    @property
    def next_due(self) -> int:
        """Until then, the passing of time does nothing."""
        return min(self.triggers.timers.next_due, self.windows.next_due)

    def configure(self, rules: Rules) -> None:
        self.rules = rules
        self.actions.event_types = rules.event_types | {rule.event_type for rule in rules.triggers}
        surroundings = self.triggers.surroundings
        surroundings.devices = {device.name: device for device in rules.devices}
        surroundings.zones = {zone.name: zone for zone in rules.zones}
        for topic in self.topics.configure(rules):
            self._drop_tracks(topic, list(topic.tracks))
            self._notes["topic"][topic.settings.name] = None
        self._configure_windows()
        self._changes.apply(
            [Watch(rule, order, surroundings) for order, rule in enumerate(rules.triggers)],
            self.clock,
            self._tidy_topics,
        )
        self._notes["engine"]["rules"] = self._changes.saved()
        self._publish_events()
        self.advance(self.clock)

    def advance(self, now: int) -> None:
        """The time is now `now`: runs the timers and closes the windows that are due."""
        if self.clock == EARLIEST < now:
            self._admission.clock = now
            if any(device.expected_on for device in self.rules.devices):
                self.configure(self.rules)
        while (due := self.windows.next_due) <= now:
            self._admission.run_timers(due - 1)
            self._admission.clock = max(due, self.clock)
            self._take_rows(self.windows.run_due(self.clock))
        self._admission.run_timers(now)

    def mark_outage(self, mark: OutageMark) -> None:
        mark = replace(mark, at=max(mark.at, self.clock))
        self.advance(mark.at)
        self.outages.mark(mark)
        self._notes["engine"]["outages"] = [asdict(outage) for outage in self.outages.recent]
        self._admission.effects.accepted.append(mark)

    def feed(self, batch: Batch) -> None:
        if not batch.payloads:
            return
        batch = replace(batch, received=_not_before(self.clock, batch.received))
        self.advance(_received(batch, 0))
        try:
            if is_reserved(batch.topic):
                raise InputError("Only Tidegate publishes under /tidegate/.")
            topic = self._prepared_topic(batch)
        except InputError as mistake:
            for payload, received in zip(batch.payloads, batch.received_each(), strict=True):
                self.reject(batch.topic, received, mistake.message, payload)
        else:
            if self.rules.streams:
                self._take_with_windows(topic, batch)
            else:
                self._accept(batch, *self._admission.take(topic, batch))
        self.advance(_received(batch, -1))

    def reject(self, topic: str, received: int, reason: str, payload: Any) -> None:
        self._admission.reject(topic, received, reason, payload)

    def finish(self) -> None:
        """Closes the open windows, as at the end of a backtest. Pending holds are not fired."""
        self._take_rows(self.windows.close_all(self.clock))

    def take_effects(self) -> Effects:
        effects, self._admission.effects = self._admission.effects, Effects()
        effects.triggers, self.actions.effects = self.actions.effects, TriggerEffects()
        effects.streams = self.windows.take_effects()
        if opened := effects.triggers.opened:
            payloads = [event.as_message() for event in opened]
            received, times = [event.received for event in opened], [event.fired for event in opened]
            effects.accepted.append(Batch(EVENTS_TOPIC, payloads, received, times, derived=True))
        self._gather_touched()
        return effects

    def take_changes(self) -> StateChanges:
        """What has changed in the state since this was last called."""
        self._gather_touched()
        episodes = self.triggers.episodes
        records, self._notes = self._notes, {"engine": {}, "topic": {}}
        records["engine"]["clock"] = self.clock
        records["episode"] = {
            f"{key} {device or ''}": episode.saved() if (episode := episodes.of(device).get(key)) else None
            for key, device in episodes.changed
        }
        records["window"] = self.windows.take_changes()
        tracks = {topic.settings.name: list(tracks) for topic, tracks in self._unsaved.items() if tracks}
        changes = StateChanges(records, self._dropped, tracks)
        episodes.changed, self._unsaved, self._dropped = set(), {}, []
        return changes

    def _restore(self, saved: SavedState) -> None:
        own = saved.records.get("engine", {})
        self._admission.clock = own.get("clock", EARLIEST)
        self.outages.recent = [Outage(**outage) for outage in own.get("outages", [])]
        if "rules" in own:
            self._changes.restore(own["rules"])
        for name, (keyed_by, timed_by) in saved.records.get("topic", {}).items():
            topic = self.topics.named(name)
            topic.keyed_by, topic.timed_by = keyed_by, timed_by
        for name, track in saved.tracks:
            self.topics.named(name).tracks[track.device] = track
        for name, episode in saved.records.get("episode", {}).items():
            key, _, device = name.partition(" ")
            self.triggers.episodes.by_device.setdefault(device or None, {})[key] = Episode(**episode)
        self.windows.configure(self.rules.streams, {topic.name: topic for topic in self.rules.topics})
        self.windows.restore(saved.records.get("window", {}))

    def _configure_windows(self) -> None:
        topics = self.topics.by_key.values() if self.rules.streams else ()
        self.windows.configure(self.rules.streams, {topic.settings.name: topic.settings for topic in topics})

    def _tidy_topics(self) -> None:
        retired = [device.name for device in self.rules.devices if device.retired]
        for topic in self.topics.by_key.values():
            self._drop_tracks(topic, [name for name in retired if name in topic.tracks])
            if topic.keyed_by and topic.settings.device_field:
                self._settle(topic, topic.settings.device_field)

    def _prepared_topic(self, batch: Batch) -> TopicTracks:
        """The batch's topic, with what its settings leave open decided by its first message."""
        topic = self.topics.named(batch.topic)
        settings = topic.settings
        has_series = batch.series is not None or topic.keyed_by == SERIES
        if not has_series and not (settings.device_field and settings.time_field):
            first = next((payload for payload in batch.payloads if type(payload) is dict), None)
            if first is None:
                return topic
            settings = settings.completed_from(first)
        if settings is not topic.settings or pulsar_name(batch.topic) not in self.topics.stored:
            topic.settings = self._admission.effects.learned[batch.topic] = settings
            self.topics.stored.add(pulsar_name(batch.topic))
            self.triggers.replan(topic)
            self._configure_windows()
        self._settle(topic, settings.device_field or SERIES)
        return topic

    def _settle(self, topic: TopicTracks, keyed_by: str) -> None:
        """State that rests on another device field or time field than today's cannot stay as it is."""
        settings = topic.settings
        timed_by = "" if settings.time_field == NO_FIELD else f"{settings.time_field} {settings.timezone}"
        if topic.keyed_by and not settings.time_field:
            timed_by = topic.timed_by
        if (keyed_by, timed_by) == (topic.keyed_by, topic.timed_by):
            return
        if keyed_by != topic.keyed_by and (topic.keyed_by or keyed_by != NO_FIELD):
            self._changes.rekeyed(topic, bool(topic.keyed_by), self.clock)
            self._drop_tracks(topic, list(topic.tracks))
        for track in topic.tracks.values():
            track.trusts_next = True
        topic.touched.update(topic.tracks.values())
        topic.keyed_by, topic.timed_by = keyed_by, timed_by
        self._notes["topic"][settings.name] = [keyed_by, timed_by]
        self.triggers.replan(topic)

    def _drop_tracks(self, topic: TopicTracks, devices: list[str | None]) -> None:
        for device in devices:
            track = topic.tracks.pop(device)
            topic.touched.discard(track)
            self._unsaved.get(topic, set()).discard(track)
            self._dropped.append((topic.settings.name, device))

    def _gather_touched(self) -> None:
        for topic in self.topics.by_key.values():
            if topic.touched:
                topic.forget_oldest_fields()
                self._unsaved.setdefault(topic, set()).update(topic.touched)
                topic.touched.clear()

    def _accept(self, batch: Batch, times: list[int], rejected: list[int]) -> Batch:
        batch = replace(batch, times=times)
        if rejected:
            left_out = set(rejected)
            batch = batch.only([index for index in range(len(times)) if index not in left_out])
        if batch.times:
            counts = self._admission.counts(batch.topic)
            counts.messages += len(batch.times)
            counts.last_received = _received(batch, -1)
            counts.longest_lag = max(counts.longest_lag, _received(batch, 0) - batch.times[0])
            self._admission.effects.accepted.append(batch)
        return batch

    def _take_with_windows(self, topic: TopicTracks, batch: Batch) -> None:
        """Cuts the batch wherever a window closes, so that its row comes in its place among the messages."""
        if not self.windows.watches(batch.topic):
            start, each = 0, batch.received_each()
            while start < len(each):
                self.advance(each[start])
                # An event may open a window, so with a stream on events each moment is taken by itself.
                due = each[start] + 1 if self.windows.watches(EVENTS_TOPIC) else self.windows.next_due
                stop = max(start + 1, bisect_left(each, due, start))
                part = batch.part(start, stop)
                self._accept(part, *self._admission.take(topic, part))
                start = stop
            return
        messages, batch = self._read_messages(topic, batch)
        start = 0
        while start < len(messages):
            self.advance(messages[start].received)
            stop, rows = self.windows.add(messages, start)
            unwatched = []
            for row in rows:
                if not self._is_watched(row.topic):
                    unwatched.append(row)
                    continue
                if row.position > start:
                    self._admission.take(topic, batch.part(start, row.position))
                    start = row.position
                self._take_rows([row])
            self._admission.take(topic, batch.part(start, stop))
            self._take_rows(unwatched)
            start = stop

    def _read_messages(self, topic: TopicTracks, batch: Batch) -> tuple[list[Message], Batch]:
        """The messages that are accepted, as objects and as a batch."""
        messages, times, rejected = [], [], []
        for index, (payload, received) in enumerate(zip(batch.payloads, batch.received_each(), strict=True)):
            series = batch.series[index] if batch.series else None
            try:
                device = read_device(topic, payload, series)
            except InputError as mistake:
                self.reject(batch.topic, received, mistake.message, payload)
                rejected.append(index)
                times.append(received)
                continue
            time = batch.times[index] if batch.times else read_sent_time(topic, payload, received)
            times.append(time)
            messages.append(Message(batch.topic, payload, received, time, device, series, batch.origin))
        return messages, self._accept(batch, times, rejected)

    def _is_watched(self, name: str) -> bool:
        topic = self.topics.by_key.get(pulsar_name(name))
        return bool(topic and topic.watched)

    def _take_rows(self, rows: list[Row], depth: int = 0) -> None:
        for (name, origin), group in groupby(rows, lambda row: (row.topic, row.origin)):
            run = list(group)
            payloads, received = [row.payload for row in run], [row.received for row in run]
            times, series = [row.time for row in run], [row.series for row in run]
            batch = Batch(name, payloads, received, times, series, origin, derived=True)
            try:
                self._accept(batch, *self._admission.take(self._prepared_topic(batch), batch, depth))
            except InputError as mistake:
                for row in run:
                    self.reject(name, row.received, mistake.message, row.payload)

    def _publish_events(self) -> None:
        """Gives new events to the triggers and streams that watch /tidegate/events."""
        actions = self.actions
        if self._publishing or not (actions.unpublished or actions.chained):
            return
        firsts, actions.unpublished, actions.chained = actions.unpublished, deque(), 0
        topic, streamed = self.topics.named(EVENTS_TOPIC), self.windows.watches(EVENTS_TOPIC)
        if not (topic.watched or streamed):
            return
        self._publishing = True
        self._settle(topic, EVENTS_SETTINGS.device_field)
        for first in firsts:
            actions.unpublished.append(first)
            while actions.unpublished:
                event = actions.unpublished.popleft()
                payload, now = event.as_message(), event.received
                if streamed:
                    message = Message(
                        EVENTS_TOPIC, payload, now, event.fired, event.device, None, event.origin
                    )
                    self._take_rows(self.windows.add([message])[1], event.depth)
                batch = Batch(EVENTS_TOPIC, [payload], now, [event.fired], origin=event.origin)
                self._admission.take(topic, batch, event.depth)
            actions.chained = 0
        self._publishing = False


def _received(batch: Batch, index: int) -> int:
    return batch.received[index] if isinstance(batch.received, list) else batch.received


def _not_before(clock: int, received: int | list[int]) -> int | list[int]:
    if not isinstance(received, list):
        return max(clock, received)
    if received[0] >= clock and received == sorted(received):
        return received
    return list(accumulate(received, max, initial=clock))[1:]
