"""All streams, as the one object that the engine drives. It has no I/O and no clock of its own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from heapq import heappop
from operator import attrgetter
from typing import Any

from infrastructure.times import NEVER
from streams.chains import in_order
from streams.effects import Row, StreamCounts, StreamEffects
from streams.rule import StreamRule
from streams.windows.checkpoint import state_name
from streams.windows.fast_path import take_points
from streams.windows.grouping import groupings
from streams.windows.recomputing import messages_in
from streams.windows.stream import Context, FilterStream
from streams.windows.windowed import WindowedStream
from telemetry.messages import Batch, Message
from telemetry.outages import Outages
from telemetry.topics import TopicSettings

SPARE_TIMERS = 10_000


class Windows:
    """Rows go to the streams that read them in here. The caller passes them to triggers and history."""

    def __init__(self, outages: Outages) -> None:
        self._context = Context(outages)
        self._streams: list[WindowedStream | FilterStream] = []  # each after those that it reads
        self._windowed: dict[int, WindowedStream] = {}  # by place in that list
        self._readers: dict[str, list[WindowedStream | FilterStream]] = {}  # by topic
        self._settings: list[tuple[StreamRule, TopicSettings | None]] = []
        self._stale_keys: list[str] = []
        self._counts: dict[str, StreamCounts] = {}  # by stream name, until the effects are taken

    def configure(self, streams: Iterable[StreamRule], topics: Mapping[str, TopicSettings]) -> None:
        """A stream keeps its open windows unless what they hold has changed. Its target and delay may."""
        settings = [(rule, topics.get(rule.source)) for rule in streams]
        if settings == self._settings:
            return
        rules = in_order(rule for rule, _ in settings)
        grouping_of = groupings(rules, topics)
        earlier = {state_name(stream.rule): stream for stream in self._windowed.values()}
        earlier_streams = self._streams
        self._settings, self._streams, self._windowed, self._readers = settings, [], {}, {}
        feeding: dict[str, set[str]] = defaultdict(set)  # by topic, those that its rows come from
        filtered_delays: dict[str, int] = defaultdict(int)  # a filter passes its source's lateness on
        for rank, rule in enumerate(rules):
            roots = feeding[rule.source] | {rule.source}
            feeding[rule.target] |= roots
            own_delay = topics[rule.source].max_delay if rule.source in topics else 0
            max_delay = max(own_delay, filtered_delays[rule.source])
            stream: WindowedStream | FilterStream
            if rule.interval:
                stream = earlier.pop(state_name(rule), None) or WindowedStream(rule, self._context)
                stream.configure(rule, grouping_of[rule.name], rank, max_delay, roots)
                self._windowed[rank] = stream
            else:
                stream = FilterStream(rule, grouping_of[rule.name], self._context)
                filtered_delays[rule.target] = max(filtered_delays[rule.target], max_delay)
            self._streams.append(stream)
            self._readers.setdefault(rule.source, []).append(stream)
        for stream in self._streams:
            stream.readers = list(self._readers.get(stream.rule.target, ()))
        self._resume()
        for replaced in set(earlier_streams) - set(self._streams):
            if counts := self._collect_counts(replaced):
                counts.open_windows = 0
        successors = {_identity(stream.rule): stream for stream in self._windowed.values()}
        for dropped in earlier.values():
            self._stale_keys += dropped.checkpoint.keys()
            if successor := successors.get(_identity(dropped.rule)):
                successor.take_over(dropped)

    def watches(self, topic: str) -> bool:
        return topic in self._readers

    @property
    def next_due(self) -> int:
        """No window closes by idling before this time on the arrival clock."""
        timers = self._context.timers
        return min(timers[0][0], NEVER) if timers else NEVER

    def take(self, batch: Batch, start: int) -> tuple[int, list[Row]]:
        """As `add`, for a batch that has been read."""
        first, last = batch.received_at(0), batch.received_at(-1)
        if batch.series and first == last and not start:
            return len(batch.payloads), self.add_points(replace(batch, received=first))
        if not start:
            self._messages = batch.messages()
        return self.add(self._messages, start)

    def add(self, messages: Sequence[Message], start: int = 0) -> tuple[int, list[Row]]:
        """Takes one topic's messages from `start` on, and returns where it stopped and the rows so far.

        It stops before a message at or after `next_due`, so that the caller can run all its timers in order.
        """
        context, timers = self._context, self._context.timers
        given, stop = len(context.rows), len(messages)
        takers = (
            [stream.take for stream in self._readers.get(messages[start].topic, ())] if start < stop else []
        )
        for position in range(start, stop):
            message = messages[position]
            now = message.received
            if timers and timers[0][0] <= now and position > start:
                stop = position
                break
            context.now, context.position = now, position
            for take in takers:
                take(message, False)
            if timers and timers[0][0] <= now:  # a window that had waited for these rows
                self._run_timers(now)
        self._sweep_timers()
        return stop, context.rows[given:]

    def add_points(self, batch: Batch) -> list[Row]:
        """As `add`, but faster, for a whole batch with series and times that arrived at one moment."""
        context, timers, streams = self._context, self._context.timers, self._readers.get(batch.topic, [])
        given, now = len(context.rows), batch.received
        assert isinstance(now, int)
        windowed = [stream for stream in streams if isinstance(stream, WindowedStream)]
        # Streams can take the batch one after another only if no third one sees the order of their rows.
        if len(windowed) < len(streams) or (len(streams) > 1 and any(stream.readers for stream in streams)):
            return self.add(list(messages_in([batch])))[1]

        def run_timers() -> None:
            if timers and timers[0][0] <= now:
                self._run_timers(now)

        context.now = now
        for stream in windowed:
            take_points(stream, batch, now, run_timers)
        if len(windowed) > 1:
            context.rows[given:] = sorted(context.rows[given:], key=attrgetter("position"))
        self._sweep_timers()
        return context.rows[given:]

    def run_due(self, now: int) -> list[Row]:
        given = len(self._context.rows)
        self._run_timers(now)
        return self._context.rows[given:]

    def close_all(self, now: int) -> list[Row]:
        given, self._context.now = len(self._context.rows), now
        for stream in self._windowed.values():
            stream.close_all()
        self._set_timers()
        return self._context.rows[given:]

    def take_effects(self) -> StreamEffects:
        context = self._context
        for stream in self._streams:
            self._collect_counts(stream)
        effects, self._counts = StreamEffects(context.rows, counts=self._counts), {}
        if context.corrections:
            ranks = {stream.rule.name: rank for rank, stream in enumerate(self._streams)}
            pending = [
                correction for correction in context.corrections.values() if correction.stream in ranks
            ]
            effects.corrections = sorted(pending, key=lambda correction: ranks[correction.stream])
        context.rows, context.corrections = [], {}
        return effects

    def take_changes(self) -> dict[str, Any]:
        """JSON data by key, or None for a key to delete. Serialise it before the next message."""
        changes = dict.fromkeys(self._stale_keys)
        self._stale_keys = []
        for stream in self._windowed.values():
            changes |= stream.checkpoint.take_changes()
        return changes

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Once, after `configure` and before any message."""
        used = set()
        for stream in self._windowed.values():
            stream.checkpoint.restore(stored)
            used.update(stream.checkpoint.keys())
        self._stale_keys += stored.keys() - used
        self._resume()

    def _collect_counts(self, stream: WindowedStream | FilterStream) -> StreamCounts | None:
        if counts := stream.take_counts():
            self._counts.setdefault(stream.rule.name, StreamCounts()).add(counts)
        return self._counts.get(stream.rule.name)

    def _resume(self) -> None:
        for stream in self._windowed.values():
            stream.hold_readers()
        self._set_timers()

    def _run_timers(self, now: int) -> None:
        timers, self._context.now = self._context.timers, now
        while timers and timers[0][0] <= now:
            due, rank, key = heappop(timers)
            self._windowed[rank].run_timer(key, due)

    def _sweep_timers(self) -> None:
        """A timer that moves earlier leaves its old entry behind."""
        count = len(self._context.timers) - SPARE_TIMERS
        if count > 0 and count > 2 * sum(stream.state.window_count for stream in self._windowed.values()):
            self._set_timers()

    def _set_timers(self) -> None:
        self._context.timers.clear()
        for stream in self._windowed.values():
            stream.set_timers()


def _identity(rule: StreamRule) -> tuple[str, int, str]:
    return rule.name, rule.serial, rule.source
