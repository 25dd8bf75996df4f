"""Drives the windows as the engine does. Times are in seconds."""

from collections import Counter
from contextlib import closing
from itertools import groupby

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


def batches(*messages):
    for (topic, origin, is_json), run in groupby(messages, lambda m: (m.topic, m.origin, m.series is None)):
        *columns, series = map(
            list, zip(*((m.payload, m.received, m.time, m.series) for m in run), strict=True)
        )
        yield Batch(topic, *columns, None if is_json else series, origin)


def brief(rows):
    return [(row.time // SECOND, *row.tags.values(), row.fields) for row in rows]


class Driver:
    def __init__(self, *streams, fast=True, **topic):
        self.fast = fast
        self.streams, self.topics = streams, {"/m": TopicSettings("/m", **topic)}
        self.outages, self.clock, self.stored = Outages(), 0, {}
        self.rows, self.corrections, self.counts = [], [], Counter()
        self._history = []
        self.restart()

    def restart(self):
        self.windows = Windows(self.outages, self.fast)
        self.configure(*self.streams)
        self.windows.restore({key: orjson.loads(text) for key, text in self.stored.items()})

    def configure(self, *streams):
        self.streams = streams
        self.windows.configure(streams, self.topics)

    def feed(self, *messages):
        for batch in batches(*messages):
            start = 0
            while start < len(batch.payloads):
                self._run_timers(batch.received[start])
                start, _ = self.windows.take(batch, start)
                self.clock = batch.received[start - 1]
        return self._commit(messages)

    def advance(self, seconds):
        self._run_timers(round(seconds * SECOND))
        return self._commit()

    def finish(self):
        self.windows.close_all(self.clock)
        return self._commit()

    def final_rows(self):
        self.finish()
        with closing(FinalRows(self.streams, self.topics.values())) as final:
            for messages, effects in self._history:
                final.keep(batches(*messages), effects, {})
            return list(final.rows())

    def _run_timers(self, now):
        while self.windows.next_due <= now:
            self.clock = max(self.clock, self.windows.next_due)
            self.windows.run_due(self.clock, now if self.fast else self.clock)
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
