"""A backtest's rows, corrected as the worker would have corrected them.

A backtest has no history, so the streams' input and rows wait in a temporary database, and memory stays flat.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import orjson

from infrastructure.storable import storable_json
from infrastructure.times import EARLIEST, NEVER
from streams.chains import in_order
from streams.effects import Correction, Row, StreamEffects
from streams.rule import StreamRule
from streams.windows.grouping import Grouping, groupings
from streams.windows.recomputing import Stretch, messages_in, recompute, stretches
from telemetry.messages import Batch, Message, OutageMark, Series
from telemetry.topics import TopicSettings

_TABLES = """
    CREATE TABLE batches (topic, body);
    CREATE TABLE messages (topic, time, received, tags, payload);
    CREATE INDEX messages_by_time ON messages (topic, time);
    CREATE TABLE rows (stream, topic, time, received, tags, device, fields, replaces);
    CREATE UNIQUE INDEX rows_once ON rows (topic, time, stream, tags, replaces);
    CREATE TABLE corrections (stream, start, keys, received_by);
"""
_ADD_ROW = """
    INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, NULLIF(?, 0))
    ON CONFLICT (topic, time, stream, tags, replaces) DO UPDATE SET fields = {fields}
"""
_SOURCE = """
    SELECT time, received, tags, payload, rowid, tags IS NOT NULL FROM messages
    WHERE topic = :topic AND time >= :start AND time < :end AND received <= :received_by
    UNION ALL
    SELECT time, received, tags, fields, rowid, replaces FROM rows
    WHERE topic = :topic AND time >= :start AND time < :end
    ORDER BY 1 {order}, 5
"""


class FinalRows:
    def __init__(self, streams: Iterable[StreamRule], topics: Iterable[TopicSettings]) -> None:
        self._streams = in_order(streams)
        self._sources = {stream.source for stream in self._streams if stream.interval}
        self._targets = {stream.target for stream in self._streams}
        self._sources |= {stream.source for stream in self._streams} & self._targets
        self._topics = {topic.name: topic for topic in topics}
        self._spool = sqlite3.connect("", check_same_thread=False)  # in memory until it is large
        self._spool.executescript(_TABLES)

    def close(self) -> None:
        self._spool.close()

    def keep(
        self,
        accepted: Iterable[Batch | OutageMark],
        effects: StreamEffects,
        learned: Mapping[str, TopicSettings],
    ) -> None:
        self._topics |= learned
        for batch in accepted if self._sources else ():
            if isinstance(batch, Batch) and batch.topic in self._sources and not self._holds_rows(batch):
                tags = [series.tags for series in batch.series] if batch.series else None
                body = _json((batch.payloads, batch.received, batch.times, tags))
                self._spool.execute("INSERT INTO batches VALUES (?, ?)", (batch.topic, body))
        self._add_rows(effects.rows, "json_patch(fields, excluded.fields)")
        self._spool.executemany(
            "INSERT INTO corrections VALUES (?, ?, ?, ?)",
            ((c.stream, c.start, c.stored_keys, c.received_by) for c in effects.corrections),
        )

    def rows(self) -> Iterator[Row]:
        """In the order in which they were first given. Call it once, at the end."""
        self._correct()
        for stream, topic, time, received, tags, device, fields, _ in self._spool.execute(
            "SELECT * FROM rows ORDER BY rowid"
        ):
            yield Row(stream, topic, time, Series(orjson.loads(tags), device), orjson.loads(fields), received)

    def _holds_rows(self, batch: Batch) -> bool:
        return batch.derived and batch.topic in self._targets

    def _add_rows(self, rows: Iterable[Row], fields: str) -> None:
        self._spool.executemany(_ADD_ROW.format(fields=fields), map(_row_cells, rows))

    def _correct(self) -> None:
        grouping_of = groupings(self._streams, self._topics)
        for rule in self._streams:
            stored = self._spool.execute("SELECT * FROM corrections WHERE stream = ?", (rule.name,))
            pending = [Correction.from_stored(*columns) for columns in stored]
            if pending:
                self._index_messages(rule.source)
            for stretch in stretches(rule, pending):
                self._rewrite(rule, grouping_of[rule.name], stretch)

    def _index_messages(self, topic: str) -> None:
        for (body,) in self._spool.execute(
            "SELECT body FROM batches WHERE topic = ? ORDER BY rowid", (topic,)
        ):
            payloads, received, times, tags = orjson.loads(body)
            batch = Batch(topic, payloads, received, times, tags and [Series(each, None) for each in tags])
            self._spool.executemany(
                "INSERT INTO messages VALUES (?, ?, ?, ?, ?)",
                (
                    (topic, m.time, m.received, m.series and _tags(m.series.tags), _json(m.payload))
                    for m in messages_in([batch])
                ),
            )
        self._spool.execute("DELETE FROM batches WHERE topic = ?", (topic,))

    def _rewrite(self, rule: StreamRule, grouping: Grouping, stretch: Stretch) -> None:
        start, end = stretch.start, min(stretch.end, NEVER)
        stored = self._spool.execute(
            "SELECT rowid, time, tags FROM rows WHERE topic = ? AND time >= ? AND time < ? AND stream = ?",
            (rule.target, start, end, rule.name),
        )
        stale = [
            (row,)
            for row, time, tags in stored
            if stretch.covers(time, grouping.key_of_row(orjson.loads(tags)))
        ]
        self._spool.executemany("UPDATE rows SET fields = NULL WHERE rowid = ?", stale)
        received_by = NEVER if stretch.received_by is None else stretch.received_by
        messages = self._messages(rule.source, start, end, received_by)
        earlier = self._messages(rule.source, EARLIEST, start, received_by, newest_first=True)
        for row in recompute(rule, grouping, messages, stretch.covers, earlier):
            self._add_rows([row], "excluded.fields")
        self._spool.executemany("DELETE FROM rows WHERE rowid = ? AND fields IS NULL", stale)

    def _messages(
        self, topic: str, start: int, end: int, received_by: int, newest_first: bool = False
    ) -> Iterator[Message]:
        """As history gives them: by time, and with a later value in place of an earlier one."""
        found = self._spool.execute(
            _SOURCE.format(order="DESC" if newest_first else "ASC"),
            {"topic": topic, "start": start, "end": end, "received_by": received_by},
        )
        for _, records in groupby(found, itemgetter(0)):
            standing: dict[object, Message] = {}
            for time, received, tags, text, row, replaces in records:
                series = Series(orjson.loads(tags), None, distinct=not replaces) if tags else None
                earlier = standing[tags].payload if tags in standing else series.tags if series else {}
                standing[tags if replaces else row] = Message(
                    topic, earlier | orjson.loads(text), received, time, None, series
                )
            # Rows are kept without their computed fields.
            if topic in self._targets and topic in self._topics:
                for message in standing.values():
                    [message.payload] = self._topics[topic].formulas.applied([message.payload])
            yield from reversed(standing.values()) if newest_first else standing.values()


def _row_cells(row: Row) -> tuple:
    series = _tags(row.tags), row.series.device
    return row.stream, row.topic, row.time, row.received, *series, _json(row.fields), not row.series.distinct


def _tags(tags: dict[str, str]) -> str:
    return _json(dict(sorted(tags.items())))


def _json(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except TypeError:
        return storable_json(value)
