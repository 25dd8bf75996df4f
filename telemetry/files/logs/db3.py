"""ROS 2 bags in SQLite. rosbags decodes the messages; its own reader refuses a file that is cut off."""

import os
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from infrastructure.times import NEVER
from telemetry.files.logs.bags import Bag, ros2_decoder
from telemetry.files.logs.log import CUT_OFF


class Db3(Bag):
    def open(self) -> None:
        with self.file.path.open("rb") as content:
            page_size, pages = struct.unpack(">16xH10xI", content.read(32))
        page_size = 2**16 if page_size == 1 else page_size
        self.is_cut_off = pages * page_size > self.file.size
        self.database = self.closing.enter_context(
            closing(self._connect(self.file.size // page_size * page_size))
        )
        query = self.database.execute
        query("PRAGMA writable_schema = ON")  # without which SQLite refuses a file that is cut off
        tables = {name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not {"topics", "messages"} <= tables:
            raise self.file.error("This SQLite database is no ROS 2 bag. Export its table as CSV.")
        if self.is_cut_off:
            self.note(CUT_OFF)
        definitions = {}
        if "message_definitions" in tables:
            rows = query("SELECT topic_type, encoded_message_definition, encoding FROM message_definitions")
            definitions = {name: (text, encoding) for name, text, encoding in rows}
        for number, topic, name in query("SELECT id, name, type FROM topics").fetchall():
            self.add_channel(
                number, topic, name, partial(ros2_decoder, name, *definitions.get(name, ("", "")))
            )
        if self.is_cut_off:  # its index of times may be lost
            self.start = NEVER
            with suppress(sqlite3.DatabaseError):
                for (time,) in query("SELECT timestamp FROM messages NOT INDEXED"):
                    self.extend_span(time)
        else:
            ends = "SELECT (SELECT min(timestamp) FROM messages), (SELECT max(timestamp) FROM messages)"
            self.start, self.end = (int(time or 0) for time in query(ends).fetchone())
        self.start = min(self.start, self.end)

    def _connect(self, whole_pages: int) -> sqlite3.Connection:
        """A killed recorder leaves a journal, or half a page that would be read as zeros. Both need a copy."""
        path, journal = self.file.path, Path(f"{self.file.path}-wal")
        has_journal = journal.is_file() and journal.stat().st_size
        if not has_journal and whole_pages == self.file.size:
            return sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
        copy = shutil.copyfile(path, f"{self.closing.enter_context(tempfile.TemporaryDirectory())}/bag")
        os.truncate(copy, whole_pages)
        if has_journal:
            shutil.copyfile(journal, f"{copy}-wal")
        return sqlite3.connect(copy)

    def records(self) -> Iterator[tuple[int, int, bytes]]:
        numbers = ",".join(f"{number:d}" for number in self.channels)
        query = (
            f"SELECT id, topic_id, timestamp, data FROM messages WHERE topic_id IN ({numbers}) ORDER BY id"
        )
        last = 0 if self.is_cut_off else self.database.execute("SELECT max(id) FROM messages").fetchone()[0]
        try:
            for row, number, time, data in self.database.execute(query):
                self.file.position = self.file.size * row // last if last else 0
                yield number, int(time), data
        except sqlite3.DatabaseError:
            if not self.is_cut_off:
                raise
