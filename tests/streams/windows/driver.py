"""Drives the windows as the engine does. Times are in seconds."""

from collections import Counter

import orjson

from infrastructure.times import SECOND
from streams.backtesting import FinalRows
from streams.rule import parse_stream
from streams.windows.engine import Windows
from telemetry.line_protocol.series import series_of
from telemetry.messages import Batch, Message
from telemetry.outages import Outages
from telemetry.topics import TopicSettings


def stream(select, name="s", target="/out"):
    return parse_stream(f'CREATE STREAM {name} INTO "{target}" ON SELECT {select}')


def message(received, time, **payload):
    return Message("/m", payload, round(received * SECOND), round(time * SECOND), None)


def point(received, time, tags, **fields):
    sent = message(received, time, **tags, **fields)
    sent.series = series_of(tags)
    return sent


def brief(rows):
    return [(row.time // SECOND, *row.tags.values(), row.fields) for row in rows]


class Driver:
    def __init__(self, *streams, **topic):
        self.streams, self.topics = streams, {"/m": TopicSettings("/m", **topic)}
        self.outages, self.clock, self.stored = Outages(), 0, {}
        self.rows, self.corrections, self.counts = [], [], Counter()
        self._history = []
        self.restart()

    def restart(self):
        self.windows = Windows(self.outages)
        self.configure(*self.streams)
        self.windows.restore({key: orjson.loads(text) for key, text in self.stored.items()})

    def configure(self, *streams):
        self.streams = streams
        self.windows.configure(streams, self.topics)

    def feed(self, *messages):
        start = 0
        while start < len(messages):
            self._run_timers(messages[start].received)
            start, _ = self.windows.add(messages, start)
            self.clock = messages[start - 1].received
        return self._commit(messages)

    def feed_points(self, *messages):
        """The fast way, for points that arrive together."""
        first = messages[0]
        self._run_timers(first.received)
        payloads, times, series = zip(*((m.payload, m.time, m.series) for m in messages), strict=True)
        self.windows.add_points(
            Batch(first.topic, [*payloads], first.received, [*times], [*series], first.origin)
        )
        return self._commit(messages)

    def advance(self, seconds):
        self._run_timers(round(seconds * SECOND))
        return self._commit()

    def finish(self):
        self.windows.close_all(self.clock)
        return self._commit()

    def final_rows(self):
        self.finish()
        with FinalRows(self.streams, self.topics.values()) as final:
            for messages, effects in self._history:
                batches = [
                    Batch(m.topic, [m.payload], m.received, [m.time], m.series and [m.series])
                    for m in messages
                ]
                final.keep(batches, effects, {})
            return list(final.rows())

    def _run_timers(self, now):
        while self.windows.next_due <= now:
            self.clock = max(self.clock, self.windows.next_due)
            self.windows.run_due(self.clock)
        self.clock = now

    def _commit(self, messages=()):
        """Returns the new rows, in brief."""
        self.written = {key: orjson.dumps(value) for key, value in self.windows.take_changes().items()}
        self.stored = {key: text for key, text in (self.stored | self.written).items() if text != b"null"}
        effects = self.windows.take_effects()
        self._history.append((messages, effects))
        self.rows += effects.rows
        self.corrections += effects.corrections
        for counts in effects.counts.values():
            self.counts.update(
                {name: getattr(counts, name) for name in ("points", "late", "skipped", "over_limit")}
            )
        return brief(effects.rows)
