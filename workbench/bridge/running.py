"""A bridge at work. One thread listens, one writes the spool and one sends, so no disk or link holds up a source."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from infrastructure.errors import InputError
from infrastructure.times import YEAR_2000
from telemetry.files.logs.formats import INSTALL
from telemetry.files.logs.log import Message, cause_of
from telemetry.messages import Batch
from workbench.backtest.text_table import counted
from workbench.bridge.notices import Notices
from workbench.bridge.protocol import block_lines
from workbench.bridge.selection import Selection, Thinning
from workbench.bridge.source import TICK, Source
from workbench.bridge.spool import MAX_REQUEST_SIZE, Spool
from workbench.bridge.uplink import Server, Uplink
from workbench.publishing.parts import LeftOut, Part, parts_of

WRITE_EVERY = 0.25  # seconds, and so what a kill can lose
RECONNECT_AFTER = 1.0
LAST_SENDING = 3.0
MAX_IN_MEMORY = 50_000  # messages, while the disk does not answer
MAX_MESSAGE_SIZE = 8 * 2**20  # bytes of JSON


class Listener(Protocol):
    def listen(self) -> Iterator[list[Message]]: ...

    def rest(self) -> list[Message]:
        """What it has held back."""


class Bridge:
    def __init__(
        self, source: Source, server: Server, spool: Spool, selection: Selection, thinning: Thinning
    ) -> None:
        self._source, self._spool, self._selection, self._thinning = source, spool, selection, thinning
        self._device, self._notices = server.device, Notices()
        self._listener = _listener(source, selection, self._notices)
        self._uplink = Uplink(server, spool, selection, self._notices)
        self._waiting: list[Message] = []
        self._failure: Exception | None = None
        self.stopping = threading.Event()

    def run(self) -> None:
        """Until `stopping` is set, or a signal raises in this thread."""
        if time.time_ns() < YEAR_2000:
            self._notices.say(
                "This machine's clock is not set. Until it is, messages are timed by their arrival."
            )
        if self._spool.count:
            self._notices.say(f"{counted(self._spool.count, 'message')} from before will be sent first.")
        self._uplink.start_up()
        ended = threading.Event()
        listening = self._start(self._listen)
        self._start(lambda: self._uplink.run(ended))
        writing = self._start(lambda: self._keep_writing(listening))
        try:
            self.stopping.wait()
        finally:
            self.stopping.set()
            writing.join()
            deadline = time.monotonic() + LAST_SENDING
            while self._spool.count and not self._uplink.is_failing and time.monotonic() < deadline:
                time.sleep(TICK)
            ended.set()
            self._uplink.has_work.set()
            self._notices.say_dropped(at_once=True)
            self._notices.say(f"Stopped, with {counted(self._spool.count, 'message')} left to send.")
        if isinstance(self._failure, sqlite3.DatabaseError):
            raise InputError(f"{self._spool.path} is damaged ({self._failure}). Move it away.")
        if self._failure:
            raise self._failure

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        """If one thread fails, the whole bridge ends, so that whatever supervises it can start another."""

        def guarded() -> None:
            try:
                work()
            except Exception as failure:
                self._failure = self._failure or failure
                self.stopping.set()

        (thread := threading.Thread(target=guarded, daemon=True)).start()
        return thread

    def _listen(self) -> None:
        name = self._source.name
        while not self.stopping.is_set():
            try:
                for number, messages in enumerate(self._listener.listen()):
                    if not number:
                        self._notices.state("source", f"Listening to {name}.")
                    self._keep(self._thinning.passed(messages))
                    if self.stopping.is_set():
                        break
            except OSError as failure:
                cause = failure.strerror or cause_of(failure)
                self._notices.state("source", f"Cannot listen to {name} ({cause}). Trying again.")
                self._keep(self._thinning.passed(self._listener.rest()) + self._thinning.last_ones())
                self.stopping.wait(RECONNECT_AFTER)
        self._keep(self._thinning.passed(self._listener.rest()) + self._thinning.last_ones())

    def _keep(self, messages: list[Message]) -> None:
        if len(self._waiting) < MAX_IN_MEMORY:
            self._waiting.extend(messages)
        elif messages:
            self._notices.dropped(len(messages), "that came faster than they could be written.")

    def _keep_writing(self, listening: threading.Thread) -> None:
        while not self.stopping.wait(WRITE_EVERY):
            self._write()
            self._notices.say_dropped()
        listening.join(LAST_SENDING)
        self._write()

    def _write(self) -> None:
        messages = self._waiting[:]
        del self._waiting[: len(messages)]
        left_out, is_guessing = LeftOut(), self._selection.is_guessing
        batches = (Batch(topic, [(moment, payload)], moment) for moment, topic, payload in messages)
        free = self._selection.in_any_order({topic for _, topic, _ in messages})
        parts: list[Part] = []
        size = 0
        for part in parts_of(batches, "", left_out, free):
            topic = part.address.topic
            if len(part.body) > MAX_MESSAGE_SIZE:
                self._notices.dropped(part.count, f"on {topic} of more than {MAX_MESSAGE_SIZE >> 20} MB.")
                continue
            if parts and size + len(topic) + len(part.body) > MAX_REQUEST_SIZE:
                self._store(parts, is_guessing)
                parts, size = [], 0
            parts.append(part)
            size += len(topic) + len(part.body)
        if parts:
            self._store(parts, is_guessing)
        if left_out.not_json:
            self._notices.dropped(left_out.not_json, "nested too deep, or with a broken character.")

    def _store(self, parts: list[Part], is_guessing: bool) -> None:
        """A block gets its key here, so that it has the same one in every try and after any restart."""
        lines = block_lines(self._spool.new_key(), self._device, is_guessing, parts)
        count = sum(part.count for part in parts)
        try:
            if oldest := self._spool.add(lines, count):
                self._notices.dropped(oldest, f"from the start of {self._spool.path}, which is full.")
        except sqlite3.OperationalError as failure:
            self._notices.dropped(count, f"that could not be written to {self._spool.path} ({failure}).")
        self._uplink.has_work.set()


def _listener(source: Source, selection: Selection, notices: Notices) -> Listener:
    try:
        if source.kind == "ros":
            import telemetry.files.logs.ros  # noqa: F401 (now, and not while the first messages wait)
            from workbench.bridge.foxglove import Foxglove

            return Foxglove(source, selection, notices)
        from workbench.bridge.mavlink import Mavlink
    except ModuleNotFoundError as lack:
        raise InputError(f"This source needs {lack.name}. Install it with: {INSTALL}") from None
    return Mavlink(source, selection, notices)
