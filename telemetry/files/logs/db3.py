"""ROS 2 bags in SQLite. rosbags decodes the messages; its own reader refuses a file that is cut off."""

import shutil
import sqlite3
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
        self.database = self.closing.enter_context(closing(self._connect()))
        query = self.database.execute
        query("PRAGMA writable_schema = ON")  # without which SQLite refuses a file that is cut off
        tables = {name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not {"topics", "messages"} <= tables:
            raise self.file.error("This SQLite database is no ROS 2 bag. Export its table as CSV.")
        with self.file.path.open("rb") as content:
            pages = int.from_bytes(content.read(32)[28:], "big")
        self.is_cut_off = pages * query("PRAGMA page_size").fetchone()[0] > self.file.size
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

    def _connect(self) -> sqlite3.Connection:
        """A recorder that was killed leaves its last messages in a journal. SQLite takes them in on a copy."""
        path, journal = self.file.path, Path(f"{self.file.path}-wal")
        if journal.is_file() and journal.stat().st_size:
            folder = self.closing.enter_context(tempfile.TemporaryDirectory())
            shutil.copyfile(journal, f"{folder}/bag-wal")
            return sqlite3.connect(shutil.copyfile(path, f"{folder}/bag"))
        return sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)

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
