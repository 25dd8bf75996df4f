"""What a backtest gives: events, and the rows of streams."""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import orjson

from data_collection.effects import LEVELS, EndReason, TriggerEffects
from infrastructure.storable import storable_json
from infrastructure.times import SECOND, to_iso


@dataclass(frozen=True, slots=True)
class EventRecord:
    trigger: str
    event_type: str
    device: str | None
    start: int
    fired: int
    end: int | None
    stays_open: bool  # false for `fire: every`, whose events have no end
    retracted: bool
    metadata: dict[str, Any]
    values: dict[str, Any]  # of the variables, when it fired
    late: bool = False  # found in readings that came late
    level: str = LEVELS[0]
    run: str = ""
    seconds: float | None = None  # from the start of a log to the event's, if the input is a log
    end_reason: str | None = None
    rises: tuple[dict[str, Any], ...] = ()  # each with its `level` and `time`

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": "event",
            "trigger": self.trigger,
            "event_type": self.event_type,
            "device": self.device,
            "start": to_iso(self.start),
            "fired": to_iso(self.fired),
            "end": None if self.end is None else to_iso(self.end),
            "metadata": self.metadata,
            "level": self.level,
            "values": self.values,
            "run": self.run,
            **({} if self.seconds is None else {"seconds": self.seconds}),
            **({"retracted": True} if self.retracted else {}),
            **({"end_reason": self.end_reason} if self.end_reason else {}),
            **({"rises": list(self.rises)} if self.rises else {}),
            **({"late": True} if self.late else {}),
        }


@dataclass(frozen=True, slots=True)
class RowRecord:
    stream: str
    time: int
    tags: dict[str, str]
    fields: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        time = to_iso(self.time)
        return {"kind": "row", "stream": self.stream, "time": time, "tags": self.tags, "fields": self.fields}


Record = EventRecord | RowRecord

_SCHEMA = """
    CREATE TABLE event (
        id INTEGER PRIMARY KEY, key, type, device, start, fired, ended, stays_open, reason,
        metadata, variables, late, level, rises
    );
    CREATE TABLE row (stream, time, tags, fields);
"""


class Records:
    """They wait in a temporary database: an event can change until the end, and there may be millions."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)  # in memory until it is large
        self._database.executescript(_SCHEMA)
        weakref.finalize(self, self._database.close)
        self.label("", {})

    def label(self, run: str, levels: Mapping[str, str], zero: int | None = None) -> None:
        """What the engine does not know of its events: levels by event type, and where a log starts."""
        self._label = run, levels, zero

    def __getstate__(self) -> tuple[bytes, Any]:
        self._database.commit()
        return self._database.serialize(), self._label

    def __setstate__(self, state: tuple[bytes, Any]) -> None:
        Records.__init__(self)
        content, self._label = state
        with closing(sqlite3.connect(":memory:")) as sent:
            sent.deserialize(content)
            sent.backup(self._database)

    def __iter__(self) -> Iterator[Record]:
        yield from self.events()
        yield from self.rows()

    def events(self) -> Iterator[EventRecord]:
        """In order of `fired`."""
        run, levels, zero = self._label
        for row in self._database.execute("SELECT * FROM event ORDER BY fired, id"):
            (
                _,
                key,
                kind,
                device,
                start,
                fired,
                end,
                stays_open,
                reason,
                metadata,
                values,
                late,
                level,
                rises,
            ) = row
            flags = bool(stays_open), reason == EndReason.RETRACTED
            yield EventRecord(
                key,
                kind,
                device,
                start,
                fired,
                end,
                *flags,
                orjson.loads(metadata),
                orjson.loads(values),
                bool(late),
                level or levels.get(kind, LEVELS[0]),
                run,
                None if zero is None else round((start - zero) / SECOND, 6),
                reason,
                tuple(orjson.loads(rises)),
            )

    def rows(self) -> Iterator[RowRecord]:
        """In order of time."""
        for stream, time, tags, fields in self._database.execute(
            "SELECT * FROM row ORDER BY time, stream, tags"
        ):
            yield RowRecord(stream, time, orjson.loads(tags), orjson.loads(fields))

    def count_rows(self, stream: str) -> int:
        return self._database.execute("SELECT count(*) FROM row WHERE stream = ?", (stream,)).fetchone()[0]

    def apply(self, effects: TriggerEffects) -> None:
        self._database.executemany(
            "INSERT INTO event VALUES (?, ?, ?, ?, ?, ?, NULL, ?, NULL, ?, ?, ?, ?, '[]')",
            (
                (event.id, event.trigger, event.event_type, event.device, event.start, event.fired)
                + (
                    event.stays_open,
                    storable_json(event.metadata),
                    storable_json(event.values),
                    event.late,
                    event.level,
                )
                for event in effects.opened
            ),
        )
        self._database.executemany(
            "UPDATE event SET level = ?, rises = json_insert(rises, '$[#]', json(?)) WHERE id = ?",
            (
                (rise.level, storable_json({"level": rise.level, "time": to_iso(rise.time)}), rise.id)
                for rise in effects.raised
            ),
        )
        self._database.executemany(
            "UPDATE event SET ended = ?, reason = ? WHERE id = ?",
            ((event.end, event.reason.value, event.id) for event in effects.ended),
        )
        for added in effects.metadata:
            event = (str(added.id), added.device)
            found = self._database.execute(
                "SELECT id, metadata FROM event WHERE id = ? AND device IS ?", event
            )
            for event_id, metadata in found.fetchall():
                merged = storable_json(orjson.loads(metadata) | added.metadata)
                self._database.execute("UPDATE event SET metadata = ? WHERE id = ?", (merged, event_id))

    def add_rows(self, rows: Iterable[RowRecord]) -> None:
        self._database.executemany(
            "INSERT INTO row VALUES (?, ?, ?, ?)",
            ((row.stream, row.time, storable_json(row.tags), storable_json(row.fields)) for row in rows),
        )
