"""The embedded bus: a durable log in a SQLite file of its own."""

import fcntl
import os
import select
import shutil
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from infrastructure.errors import InputError
from infrastructure.times import NEVER
from telemetry.bus.contract import (
    MAIN_SHARD,
    Arrival,
    BusMismatchError,
    BusRead,
    BusUnavailableError,
    Entry,
    MessageRun,
    Positions,
)
from telemetry.messages import Origin

FORMAT = 1
NAME_PREFIX = "log:"
READ_BYTES = 4 * 2**20
READ_ENTRIES = 10_000
ENTRY_OVERHEAD = 100
# Left for the cacher, which must be able to commit, and for retention, which must be able to delete.
SPARE_DISK = 256 * 2**20
KEPT_FREE_PAGES = 4096
PAGES_FREED_AT_ONCE = 1024
WAIT_FOR_WRITER = 0.02  # seconds

_SCHEMA = [
    "CREATE TABLE identity (name TEXT NOT NULL)",
    # `total` is the bytes written up to and including the entry, so that the backlog needs no scan.
    """CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, received INTEGER NOT NULL,
        total INTEGER NOT NULL, topic TEXT NOT NULL, kind TEXT NOT NULL, extras BLOB, body BLOB NOT NULL)""",
    f"PRAGMA user_version = {FORMAT}",
]


@dataclass(slots=True)
class _Write:
    entries: Sequence[Entry]
    done: bool = False
    error: Exception | None = None


@contextmanager
def _or_unavailable(verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise BusUnavailableError(f"The message log cannot be {verb}: {error}") from error


def _extent(connection: sqlite3.Connection) -> tuple[int, int]:
    """The last entry that was forgotten, and the last that was written."""
    first, last = connection.execute(
        "SELECT (SELECT min(id) FROM entries), coalesce((SELECT seq FROM sqlite_sequence), 0)"
    ).fetchone()
    return last if first is None else first - 1, last


class LogBus:
    has_outside_producers = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bell = path.with_suffix(".bell")
        self._lock = threading.Lock()
        self._waiting: list[_Write] = []
        with _or_unavailable("opened"), ExitStack() as on_failure:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not path.exists():  # closing any handle on a file drops the locks that SQLite holds on it
                path.touch(0o600)
            with suppress(FileExistsError):
                os.mkfifo(self.bell, 0o600)
            self._bell = os.open(self.bell, os.O_RDWR | os.O_NONBLOCK)
            on_failure.callback(os.close, self._bell)
            self._turn = os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
            on_failure.callback(os.close, self._turn)
            with self._alone():
                self._connection = on_failure.enter_context(closing(self.connect()))
                self.name = self._prepare()
            on_failure.pop_all()

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 67108864"
        )
        return connection

    def publish(self, entries: Sequence[Entry]) -> None:
        """Whichever thread gets its turn writes for all that are waiting, with one sync to disk."""
        write = _Write(entries)
        self._waiting.append(write)
        with self._lock:
            if not write.done:
                count = len(self._waiting)
                writes, self._waiting[:count] = self._waiting[:count], []
                error = None
                try:
                    self._append([entry for waiting in writes for entry in waiting.entries])
                except Exception as failure:
                    error = failure
                for waiting in writes:
                    waiting.done, waiting.error = True, error
        if write.error:
            raise BusUnavailableError(f"The message log cannot be written: {write.error}") from write.error

    def backlog(self) -> int:
        with self._lock, _or_unavailable("read"):
            first = "SELECT total - length(body) FROM entries ORDER BY id LIMIT 1"
            last = "SELECT total FROM entries ORDER BY id DESC LIMIT 1"
            return self._connection.execute(f"SELECT ({last}) - ({first})").fetchone()[0] or 0

    def reader(
        self,
        positions: Positions,
        shard: int = MAIN_SHARD,
        last_shard: int = MAIN_SHARD,
        until: Positions | None = None,
    ) -> "LogReader":
        """The log is for one shard. While it has several, as in the simulation of a cluster, it forgets nothing."""
        last = None if until is None else int(until.get(self.name, 0))
        return LogReader(self, positions, last, forgets=last_shard == MAIN_SHARD)

    def furthest(self, several: Sequence[Positions]) -> Positions:
        return max(several, key=lambda positions: int(positions.get(self.name, -1)))

    def is_behind(self, positions: Positions, others: Positions) -> bool:
        return int(positions.get(self.name, 0)) < int(others.get(self.name, 0))

    def add_shards(self, shards: range, positions: Positions) -> None:
        pass

    def remove_shards(self, shards: range, positions: Positions) -> None:
        pass

    def start_positions(self) -> Positions:
        """Those from which a reader gets all that the log holds."""
        with self._lock, _or_unavailable("read"):
            return {self.name: str(_extent(self._connection)[0])}

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            os.close(self._turn)
            os.close(self._bell)

    def snapshot(self, meanwhile: Callable[[], None]) -> sqlite3.Connection:
        """A connection that keeps seeing the log as it was during `meanwhile`, which nothing overlaps."""
        connection = self.connect()
        with self._lock, self._alone():
            connection.execute("BEGIN")
            connection.execute("SELECT name FROM identity").fetchall()
            meanwhile()
        return connection

    def forget(self, up_to: int) -> bool:
        """Returns whether there is more space to give back."""
        with self._lock, self._alone():
            with self._transaction() as connection:
                connection.execute("DELETE FROM entries WHERE id <= ?", [up_to])
                spare = connection.execute("PRAGMA freelist_count").fetchone()[0] - KEPT_FREE_PAGES
                for _ in range(min(spare, PAGES_FREED_AT_ONCE)):
                    connection.execute("PRAGMA incremental_vacuum(1)")  # Python steps it once, for one page
            # The file shrinks only at a checkpoint, and a full disk allows no writes to cause one.
            if spare > 0:
                connection.execute("PRAGMA wal_checkpoint").fetchall()
        return spare > PAGES_FREED_AT_ONCE

    def _prepare(self) -> str:
        # Not at each connection: setting auto_vacuum is a write, and none may happen outside `_alone`. Before
        # 3.51.3, SQLite can lose a commit that meets another connection's checkpoint.
        if not self._connection.execute("PRAGMA page_count").fetchone()[0]:
            self._connection.executescript("PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL")
        self._connection.executescript("PRAGMA journal_mode = WAL")
        with self._transaction() as connection:
            found = connection.execute("PRAGMA user_version").fetchone()[0]
            if found > FORMAT:
                raise InputError(f"{self.path} was written by a newer Tidegate (format {found}). Upgrade it.")
            if not found:
                for statement in _SCHEMA:
                    connection.execute(statement)
                connection.execute("INSERT INTO identity VALUES (?)", [f"{NAME_PREFIX}{uuid.uuid4().hex}"])
            return connection.execute("SELECT name FROM identity").fetchone()[0]

    def _append(self, entries: list[Entry]) -> None:
        if shutil.disk_usage(self.path.parent).free < SPARE_DISK:
            raise OSError(f"its disk has less than {SPARE_DISK >> 20} MB free.")
        with self._alone(), self._transaction() as connection:
            last = connection.execute("SELECT total FROM entries ORDER BY id DESC LIMIT 1").fetchone()
            total, received, rows = last[0] if last else 0, time.time_ns(), []
            for entry in entries:
                total += len(entry.body) + ENTRY_OVERHEAD
                extras = [entry.key, entry.origin, entry.options]
                encoded = orjson.dumps(extras) if any(extras) else None
                rows.append((received, total, entry.topic, entry.kind, encoded, entry.body))
            connection.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
        with suppress(BlockingIOError):  # it has been rung often enough
            os.write(self._bell, b".")

    @contextmanager
    def _alone(self) -> Iterator[None]:
        # SQLite's own waiting polls with sleeps; this wakes the next process at once.
        fcntl.flock(self._turn, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._turn, fcntl.LOCK_UN)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield self._connection


class LogReader:
    def __init__(self, bus: LogBus, positions: Positions, last: int | None, forgets: bool) -> None:
        self._bus, self._last, self._forgets = bus, last, forgets
        self._connection = bus.connect()
        try:
            self._position = self._acknowledged = self._start(positions)
        except BusMismatchError:
            self._connection.close()
            raise
        self._bell = os.open(bus.bell, os.O_RDWR | os.O_NONBLOCK)
        self._turn = os.open(bus.path.with_suffix(".lock"), os.O_RDONLY)
        self._is_tidy = False
        self._forgotten_at = 0.0
        self._unforgotten_bytes = 0

    def follow(self, topics: Collection[str], if_used: Collection[str] = ()) -> None:
        """Every topic is in the one log."""

    def read(self, wait: float) -> BusRead:
        reading = self._read_waiting()
        if not reading.arrivals and reading.caught_up_at is None:  # a timer that is due must not spin on this
            select.select([self._bell], [], [], WAIT_FOR_WRITER)
            reading = self._read_waiting()
        elif not reading.arrivals and wait > 0:
            self._tidy()  # publishes may be refused until this makes room
            select.select([self._bell], [], [], wait)
            reading = self._read_waiting()
        return reading

    def acknowledge(self) -> None:
        if self._position > self._acknowledged:
            self._acknowledged, self._is_tidy = self._position, False
        self._tidy()

    def close(self) -> None:
        self._connection.close()
        os.close(self._bell)
        os.close(self._turn)

    def _tidy(self) -> None:
        is_time = time.monotonic() - self._forgotten_at > 1 or self._unforgotten_bytes > READ_BYTES
        if is_time and self._forgets and not self._is_tidy:
            with suppress(sqlite3.OperationalError):  # it is tried again
                self._is_tidy = not self._bus.forget(self._acknowledged)
                self._forgotten_at, self._unforgotten_bytes = time.monotonic(), 0

    def _start(self, positions: Positions) -> int:
        forgotten, last = _extent(self._connection)
        if not positions:
            return forgotten
        if self._bus.name not in positions:
            raise BusMismatchError(f"The message log {self._bus.path} is not the bus that was read before.")
        position = int(positions[self._bus.name])
        if position > last:
            raise BusMismatchError(
                f"The message log ends at entry {last}, but {position} has been read already."
            )
        if position < forgotten:
            raise BusMismatchError(
                f"The database is older than the message log: entries {position + 1} to {forgotten} are in neither."
            )
        return position

    def _time_between_writes(self) -> int | None:
        """A writer stamps its entries during its turn, so until that ends, earlier ones may still appear."""
        try:
            fcntl.flock(self._turn, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        now = time.time_ns()
        fcntl.flock(self._turn, fcntl.LOCK_UN)
        return now

    def _read_waiting(self) -> BusRead:
        with suppress(BlockingIOError):
            os.read(self._bell, 65536)
        caught_up_at = self._time_between_writes() if self._last is None else None
        arrivals: list[Arrival | MessageRun] = []
        size = 0
        rows = self._connection.execute(
            "SELECT id, received, topic, kind, extras, body FROM entries WHERE id > ? AND id <= ? ORDER BY id",
            [self._position, NEVER if self._last is None else self._last],
        )
        for self._position, received, topic, kind, extras, body in rows:
            key, origin, options = orjson.loads(extras) if extras else (None, None, {})
            entry = Entry(topic, body, kind, key, origin and Origin(**origin), options)
            arrivals.append(Arrival(entry, received, f"{self._position}:{received}" if key else ""))
            size += len(body)
            if size >= READ_BYTES or len(arrivals) >= READ_ENTRIES:
                caught_up_at = None
                break
        rows.close()
        self._unforgotten_bytes += size
        return BusRead(arrivals, {self._bus.name: str(self._position)}, caught_up_at)
