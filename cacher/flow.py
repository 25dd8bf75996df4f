"""The order of things: messages, timers, windows that close, and the rows and events that feed back in."""

from bisect import bisect_left
from collections import deque
from itertools import groupby

from cacher.addressing import SERIES, read_device, read_sent_time
from cacher.admission import Admission
from cacher.topics import Topics
from data_collection.firing.triggers import Triggers
from streams.effects import Row
from streams.windows.engine import Windows
from telemetry.errors import InputError
from telemetry.messages import Batch, Message
from telemetry.times import NEVER
from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from telemetry.tracks import TopicTracks

_EVENTS_KEY = pulsar_name(EVENTS_TOPIC)


class Flow:
    def __init__(self, topics: Topics, triggers: Triggers, windows: Windows) -> None:
        self.windows = windows
        self.admission = Admission(topics, triggers, self.publish_events)
        self._topics = topics
        self._publishing = False

    def advance(self, now: int) -> None:
        admission = self.admission
        while (due := self.windows.next_due) <= now:
            admission.run_timers(due - 1)
            admission.clock = max(due, admission.clock)
            self.take_rows(self.windows.run_due(admission.clock))
        admission.run_timers(now)

    def take(self, topic: TopicTracks, batch: Batch) -> None:
        if self.windows.watches(batch.topic):
            self._take_watched(topic, batch)
        elif self.windows.next_due == NEVER and not self.windows.watches(EVENTS_TOPIC):
            self.admission.accept(batch, *self.admission.take(topic, batch))
        else:
            self._take_between_windows(topic, batch)

    def _take_between_windows(self, topic: TopicTracks, batch: Batch) -> None:
        start, each = 0, batch.received_each()
        while start < len(each):
            self.advance(each[start])
            # An event may open a window, so with a stream on events each moment is taken by itself.
            due = each[start] + 1 if self.windows.watches(EVENTS_TOPIC) else self.windows.next_due
            stop = max(start + 1, bisect_left(each, due, start))
            part = batch.part(start, stop)
            self.admission.accept(part, *self.admission.take(topic, part))
            start = stop

    def _take_watched(self, topic: TopicTracks, batch: Batch) -> None:
        """Cuts the batch wherever a window closes, so that its row comes in its place among the messages."""
        if batch.series and batch.times and topic.keyed_by == SERIES and isinstance(batch.received, int):
            batch = self.admission.accept(batch, batch.times, [])  # no point can be rejected
            self._take_around_rows(topic, batch, 0, len(batch.payloads), self.windows.add_points(batch))
            return
        messages, batch = self._read_messages(topic, batch)
        start = 0
        while start < len(messages):
            self.advance(messages[start].received)
            stop, rows = self.windows.add(messages, start)
            self._take_around_rows(topic, batch, start, stop, rows)
            start = stop

    def _take_around_rows(
        self, topic: TopicTracks, batch: Batch, start: int, stop: int, rows: list[Row]
    ) -> None:
        watched = {name for name in {row.topic for row in rows} if self._is_watched(name)}
        for row in rows if watched else ():
            if row.topic in watched:
                if row.position > start:
                    self.admission.take(topic, batch.part(start, row.position))
                    start = row.position
                self.take_rows([row])
        self.admission.take(topic, batch.part(start, stop))
        self.take_rows([row for row in rows if row.topic not in watched])

    def _read_messages(self, topic: TopicTracks, batch: Batch) -> tuple[list[Message], Batch]:
        """The messages that are accepted, as objects and as a batch."""
        messages, times, rejected = [], [], []
        for index, (payload, received) in enumerate(zip(batch.payloads, batch.received_each(), strict=True)):
            series = batch.series[index] if batch.series else None
            try:
                device = read_device(topic, payload, series)
            except InputError as mistake:
                self.admission.reject(batch.topic, received, mistake.message, payload)
                rejected.append(index)
                times.append(received)
                continue
            time = batch.times[index] if batch.times else read_sent_time(topic, payload, received)
            times.append(time)
            messages.append(Message(batch.topic, payload, received, time, device, series, batch.origin))
        return messages, self.admission.accept(batch, times, rejected)

    def _is_watched(self, name: str) -> bool:
        topic = self._topics.by_key.get(pulsar_name(name))
        return bool(topic and topic.watched)

    def take_rows(self, rows: list[Row], depth: int = 0) -> None:
        for (name, origin), group in groupby(rows, lambda row: (row.topic, row.origin)):
            run = list(group)
            payloads, received = [row.payload for row in run], [row.received for row in run]
            times, series = [row.time for row in run], [row.series for row in run]
            batch = Batch(name, payloads, received, times, series, origin, derived=True)
            try:
                self.admission.accept(batch, *self.admission.take(self._topics.prepared(batch), batch, depth))
            except InputError as mistake:
                for row in run:
                    self.admission.reject(name, row.received, mistake.message, row.payload)

    def publish_events(self) -> None:
        """Gives new events to the triggers and streams that watch /tidegate/events."""
        actions = self.admission.triggers.actions
        if self._publishing or not (actions.unpublished or actions.chained):
            return
        actions.chained, streamed = 0, self.windows.watches(EVENTS_TOPIC)
        if not (self._topics.by_key[_EVENTS_KEY].watched or streamed):
            actions.unpublished.clear()
            return
        firsts, actions.unpublished = actions.unpublished, deque()
        self._publishing = True
        for first in firsts:
            actions.unpublished.append(first)
            while actions.unpublished:
                event = actions.unpublished.popleft()
                payload, now = event.as_message(), event.received
                if streamed:
                    message = Message(
                        EVENTS_TOPIC, payload, now, event.fired, event.device, None, event.origin
                    )
                    self.take_rows(self.windows.add([message])[1], event.depth)
                batch = Batch(EVENTS_TOPIC, [payload], now, [event.fired], origin=event.origin)
                self.admission.take(self._topics.prepared(batch), batch, event.depth)
            actions.chained = 0
        self._publishing = False
