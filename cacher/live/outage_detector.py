"""Finds outages from gaps in the heartbeats and messages on the bus, so that a backlog shows them as they were."""

from typing import Any

from cacher.engine import Engine
from cacher.live.decoding import Input, IntakeHeartbeat, SourceHeartbeat
from cacher.live.storage import feed
from cacher.sharding.share import HandedEvent
from infrastructure.times import EARLIEST, NEVER, SECOND
from telemetry.bus.heartbeat import HEARTBEAT_EVERY
from telemetry.messages import Batch, OutageMark, Rejection
from telemetry.outages import HEARTBEAT, MAX_HEARTBEAT_GAP, OVERDUE

SOURCE = "intake"
INTAKE_OVERDUE = HEARTBEAT_EVERY + SECOND
# A heartbeat can be held up by a busy machine, so a gap is an outage only if it is long or ends with a restart.
MAX_GAP = 10 * SECOND
# A source that has sent no heartbeat for this long, and has no outage either, was switched off or deleted.
MAX_OVERDUE = 30 * SECOND


class Heartbeats:
    """Marks when each source begins to send them, and when one is overdue. The marks are its whole saved state."""

    def __init__(self, engine: Engine, reads_bus: bool) -> None:
        self._engine = engine
        # After a restart, the next is overdue at once.
        known = engine.outages.recent if reads_bus else []
        self._last = {each.source: EARLIEST for each in known if each.kind == HEARTBEAT}

    def take(self, heartbeat: SourceHeartbeat) -> None:
        feed(self._engine, heartbeat.received)
        source, outages = heartbeat.source, self._engine.outages
        known = outages.ongoing(source, HEARTBEAT)
        if known and tuple(known.topics) != heartbeat.topics:
            self._forget(source)
        if heartbeat.topics:
            self._mark(source, HEARTBEAT, heartbeat.topics)
            self._mark(source, OVERDUE, ended=True)
            self._last[source] = self._engine.clock

    def check(self, now: int) -> None:
        """Before the arrival clock moves to `now`."""
        outages = self._engine.outages
        for source in [source for source, last in self._last.items() if now - last > MAX_HEARTBEAT_GAP]:
            if overdue := outages.ongoing(source, OVERDUE):
                if self._engine.clock - overdue.start > MAX_OVERDUE and not outages.ongoing(source):
                    self._forget(source)
            elif known := outages.ongoing(source, HEARTBEAT):
                self._mark(source, OVERDUE, tuple(known.topics))

    def _forget(self, source: str) -> None:
        self._mark(source, OVERDUE, ended=True)
        self._mark(source, HEARTBEAT, ended=True)
        del self._last[source]

    def _mark(self, source: str, kind: Any, topics: tuple[str, ...] = (), ended: bool = False) -> None:
        """Only if it changes anything, since history keeps each mark."""
        if bool(self._engine.outages.ongoing(source, kind)) == ended:
            feed(self._engine, OutageMark(self._engine.clock, source, ended, topics, kind))


class OutageDetector:
    def __init__(self, engine: Engine, last_proof: int | None, reads_bus: bool = True) -> None:
        """One that reads no bus finds no outage, and is told of each."""
        self.engine, self._reads_bus = engine, reads_bus
        self.last_proof = last_proof if reads_bus else None  # None until there has been a heartbeat
        self._trusted_for = 0  # after a restart, not at all until the next proof
        self._heartbeats = Heartbeats(engine, reads_bus)

    @property
    def is_out(self) -> bool:
        return self.engine.outages.ongoing(SOURCE) is not None

    def feed(self, item: Input) -> None:
        if isinstance(item, Batch):
            self.saw_traffic(item.received_at(0), item.received_at(-1))
            feed(self.engine, item)
        elif isinstance(item, IntakeHeartbeat):
            self.saw_traffic(item.received, item.received, is_heartbeat=True, is_restart=item.is_first)
            feed(self.engine, item.received)
        elif isinstance(item, SourceHeartbeat):
            self.saw_traffic(item.received, item.received)
            self._heartbeats.take(item)
        elif isinstance(item, Rejection | HandedEvent) or not self._reads_bus:
            feed(self.engine, item)
        else:
            self.saw_traffic(item.at, item.at)
            feed(self.engine, item)

    def saw_traffic(
        self, first: int, last: int, is_heartbeat: bool = False, is_restart: bool = False
    ) -> None:
        """Something was received from `first` to `last`."""
        self._heartbeats.check(last)
        if self.last_proof is None and not is_heartbeat:
            return
        if self.last_proof is not None and first - self.last_proof > (
            INTAKE_OVERDUE if is_restart else MAX_GAP
        ):
            if not self.is_out:
                feed(self.engine, OutageMark(self.last_proof, SOURCE))
            feed(self.engine, OutageMark(first, SOURCE, ended=True))
        elif self.is_out:
            feed(self.engine, OutageMark(first, SOURCE, ended=True))
        self.last_proof = max(last, self.last_proof or last)
        self._trusted_for = INTAKE_OVERDUE

    def next_due(self) -> int:
        """The wall-clock time at which there is something to do, even with nothing on the bus."""
        due = self.engine.next_due
        if self.last_proof is None or self.is_out:
            return due
        return min(
            due if due <= self.last_proof + self._trusted_for else NEVER, self.last_proof + MAX_GAP + 1
        )

    def follow_wall_clock(self, now: int) -> None:
        """While it is in doubt whether Tidegate can receive, the arrival clock waits."""
        self._heartbeats.check(now)
        if self.last_proof is not None and not self.is_out:
            if now - self.last_proof > MAX_GAP:
                feed(self.engine, OutageMark(self.last_proof, SOURCE))
            else:
                now = min(now, self.last_proof + self._trusted_for)
        feed(self.engine, now)
