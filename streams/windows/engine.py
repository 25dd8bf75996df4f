"""All streams, as the one object that the engine drives. It has no I/O and no clock of its own."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import heappop, merge
from operator import attrgetter
from typing import Any

from infrastructure.times import EARLIEST
from streams.chains import in_order
from streams.effects import Row, StreamCounts, StreamEffects
from streams.rule import StreamRule
from streams.windows.checkpoint import state_name
from streams.windows.fast_path import take_batch
from streams.windows.grouping import groupings
from streams.windows.recomputing import messages_in
from streams.windows.stream import ComputingReader, Context, FilterStream
from streams.windows.windowed import WindowedStream
from telemetry.messages import Batch
from telemetry.outages import Outages
from telemetry.topic_names import EVENTS_TOPIC
from telemetry.topics import TopicSettings

SPARE_TIMERS = 10_000
MIN_FAST_BATCH = 6  # messages; fewer are not worth reading by column
_IN_ORDER = attrgetter("rank", "key")


class Windows:
    """Rows go to the streams that read them in here. The caller passes them to triggers and history."""

    def __init__(self, outages: Outages, fast: bool = True) -> None:
        """Unless it is `fast`, each message is taken by itself: the reference for tests."""
        self._is_fast = fast
        self._context = Context(outages)
        self._streams: list[WindowedStream | FilterStream] = []  # each after those that it reads
        self._windowed: dict[int, WindowedStream] = {}  # by place in that list
        self._readers: dict[str, list[WindowedStream | FilterStream]] = {}  # by topic
        self._settings: list[tuple[StreamRule, TopicSettings | None]] = []
        self._stale_keys: list[str] = []
        self._counts: dict[str, StreamCounts] = {}  # by stream name, until the effects are taken
        self._serials: dict[str, int] = {}

    def configure(self, streams: Iterable[StreamRule], topics: Mapping[str, TopicSettings]) -> None:
        """A stream keeps its open windows unless what they hold has changed. Its target and delay may."""
        settings = [(rule, topics.get(rule.source)) for rule in streams]
        if settings == self._settings:
            return
        rules = in_order(rule for rule, _ in settings)
        self._serials |= {rule.name: rule.serial for rule in rules}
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
            if (target := topics.get(stream.rule.target)) and target.formulas:
                stream.readers = [ComputingReader(reader, target.formulas) for reader in stream.readers]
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
        return self._context.next_due

    def take(self, batch: Batch, start: int) -> tuple[int, list[Row]]:
        """Takes a batch that has been read, from `start` on, and closes the windows that fall due among its messages.

        Returns where it stopped, and the rows. With a stream on events it takes one moment of arrival at a time,
        since the events of that moment have to come before the next.
        """
        context, timers, arrivals = self._context, self._context.timers, batch.received_each()
        stop = bisect_right(arrivals, arrivals[start], start) if self.watches(EVENTS_TOPIC) else len(arrivals)
        given, part, last, context.position = len(context.rows), batch.part(start, stop), -1, start
        steps = [self._steps(stream, part, start) for stream in self._readers.get(batch.topic, ())]
        for position in steps[0] if len(steps) == 1 else merge(*steps):
            if position != last:
                now, last = arrivals[position], position
                if timers and timers[0] <= now:
                    self._run_timers(now, arrivals)
                context.now, context.position = now, position
        self._run_timers(arrivals[stop - 1], arrivals)
        context.now = arrivals[stop - 1]
        self._sweep_timers()
        return stop, context.rows[given:]

    def run_due(self, now: int, until: int = EARLIEST) -> list[Row]:
        """Closes the windows that are due `now`, and then those due by `until`, each at its own time."""
        given, self._context.now = len(self._context.rows), now
        self._run_timers(now if self.watches(EVENTS_TOPIC) else max(now, until))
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
        effects, self._counts = StreamEffects(context.rows, counts=self._counts, serials=self._serials), {}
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

    def _steps(self, stream: WindowedStream | FilterStream, batch: Batch, first: int) -> Iterator[int]:
        """The stream takes a message after it has yielded its position."""
        if self._is_fast and len(batch.payloads) >= MIN_FAST_BATCH and isinstance(stream, WindowedStream):
            return take_batch(stream, batch, first)
        return _take_each(stream, batch, first)

    def _run_timers(self, until: int, arrivals: Sequence[int] = ()) -> None:
        context, timers, streams = self._context, self._context.timers, self._windowed
        while timers and timers[0] <= until:
            due = heappop(timers)
            if due > context.now:
                context.now = due
                if arrivals:
                    context.position = bisect_left(arrivals, due, context.position)
            groups = context.waiting.pop(due)
            context.timer_count -= len(groups)
            if len(groups) > 1:
                groups.sort(key=_IN_ORDER)
            for group in groups:
                if group.due == due:
                    streams[group.rank].run_timer(group)
                    if timers and timers[0] < due:  # a window that had waited for this row
                        self._run_timers(due - 1)

    def _sweep_timers(self) -> None:
        """A timer that moves earlier leaves its old entry behind."""
        count = self._context.timer_count - SPARE_TIMERS
        if count > 0 and count > 2 * sum(stream.state.window_count for stream in self._windowed.values()):
            self._set_timers()

    def _set_timers(self) -> None:
        self._context.timers.clear()
        self._context.waiting, self._context.timer_count = {}, 0
        for stream in self._windowed.values():
            stream.set_timers()


def _take_each(stream: WindowedStream | FilterStream, batch: Batch, first: int) -> Iterator[int]:
    for position, message in enumerate(messages_in([batch]), first):
        yield position
        stream.take(message, False)


def _identity(rule: StreamRule) -> tuple[str, int, str]:
    return rule.name, rule.serial, rule.source
