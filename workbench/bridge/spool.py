"""The messages that Tidegate has yet to accept, in one SQLite file. Every message passes through it."""

import gzip
import hashlib
import secrets
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from infrastructure.errors import InputError
from workbench.bridge.protocol import MAX_BLOCKS, Plan

APPLICATION_ID = 0x54474252
FORMAT = 1
MAX_REQUEST_SIZE = 2**20  # bytes, unpacked; a larger row goes by itself
_SCHEMA = f"""
BEGIN;
CREATE TABLE waiting (id INTEGER PRIMARY KEY AUTOINCREMENT, count INTEGER NOT NULL, size INTEGER NOT NULL,
    body BLOB NOT NULL);
CREATE TABLE plan (id INTEGER PRIMARY KEY, json BLOB NOT NULL);
PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Request(NamedTuple):
    last: int  # of its rows
    messages: int
    body: bytes  # gzip, in which rows can simply follow each other


class Spool:
    def __init__(self, path: Path, limit: int) -> None:
        self.path, self.limit = path, limit
        self._name = hashlib.sha256(repr((socket.gethostname(), path.absolute())).encode()).hexdigest()[:16]
        self._lock = threading.Lock()
        self._sent = 0  # the last row that needs no sending, even if a full disk kept it from being deleted
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not path.exists():
                path.touch(0o600)
            self._file = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
            self._prepare()
            self.count: int = self._one("SELECT coalesce(sum(count), 0) FROM waiting")
        except (OSError, sqlite3.Error) as failure:
            is_locked = getattr(failure, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY
            cause = "another bridge is using it" if is_locked else getattr(failure, "strerror", failure)
            raise InputError(
                f"Cannot keep messages in {path}: {cause}. Name another file with --spool."
            ) from None

    def _prepare(self) -> None:
        """The lock is held until this process ends, however it does."""
        self._file.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL")
        if not self._one("SELECT count(*) FROM sqlite_master"):
            self._file.executescript(f"PRAGMA auto_vacuum = FULL; {_SCHEMA}")
        if self._one("PRAGMA application_id") != APPLICATION_ID:
            raise sqlite3.DatabaseError("it holds something else")
        if self._one("PRAGMA user_version") > FORMAT:
            raise sqlite3.DatabaseError("a newer Tidegate wrote it")
        self._file.executescript("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 4194304")

    def new_key(self) -> str:
        """Not a count, which a spool that was copied or restored would give out again."""
        return f"{self._name}:{secrets.token_hex(10)}"

    def add(self, lines: bytes, count: int) -> int:
        """Returns how many of the oldest messages made way. Raises sqlite3.Error if it cannot be written."""
        body, dropped = gzip.compress(lines, 3), 0
        with self._lock:
            try:
                dropped = self._insert(body, len(lines), count, self.limit)
            except sqlite3.OperationalError:  # the disk is full, so the file must do with less than it has
                dropped = self._insert(body, len(lines), count, self._size() - len(body))
            self.count += count - dropped
        return dropped

    def _insert(self, body: bytes, size: int, count: int, limit: int) -> int:
        dropped = 0
        with self._transaction():
            self._file.execute("DELETE FROM waiting WHERE id <= ?", [self._sent])
            while self._size() + len(body) > limit and (oldest := self._one("SELECT min(id) FROM waiting")):
                dropped += self._one("SELECT count FROM waiting WHERE id = ?", oldest)
                self._file.execute("DELETE FROM waiting WHERE id = ?", [oldest])
            self._file.execute("INSERT INTO waiting VALUES (NULL, ?, ?, ?)", [count, size, body])
        return dropped

    def oldest(self) -> Request | None:
        bodies: list[bytes] = []
        last = total = messages = 0
        with self._lock:
            query = "SELECT * FROM waiting WHERE id > ? ORDER BY id LIMIT ?"
            rows = self._file.execute(query, [self._sent, MAX_BLOCKS])
            for number, count, size, body in rows:
                if (total := total + size) > MAX_REQUEST_SIZE and bodies:
                    break
                bodies.append(body)
                last, messages = number, messages + count
            rows.close()
        return Request(last, messages, b"".join(bodies)) if bodies else None

    def remove(self, request: Request) -> None:
        with self._lock:
            left = "SELECT coalesce(sum(count), 0) FROM waiting WHERE id > ? AND id <= ?"
            self.count -= self._one(left, self._sent, request.last)
            self._sent = request.last
            self._file.execute("DELETE FROM waiting WHERE id <= ?", [request.last])

    def plan(self) -> Plan | None:
        with self._lock:
            text = self._one("SELECT max(json) FROM plan")
        return Plan.from_json(text) if text else None

    def remember(self, plan: Plan) -> None:
        with self._lock:
            self._file.execute("REPLACE INTO plan VALUES (1, ?)", [plan.to_json()])

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _size(self) -> int:
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return pages * self._one("PRAGMA page_size")

    def _one(self, query: str, *values: int) -> Any:
        return self._file.execute(query, values).fetchall()[0][0]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._file.execute("BEGIN")
        with self._file:
            yield
