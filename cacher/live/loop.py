"""One step of the cacher: read what is waiting, run the engine, commit."""

import time

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction

from cacher.engine import Engine, Rules
from cacher.live.dead_letters import ASKED, without_failing
from cacher.live.decoding import Input, decode
from cacher.live.following import topics_to_follow
from cacher.live.idempotency import remember, without_repeats
from cacher.live.lease import LeaseHolder
from cacher.live.outage_detector import OutageDetector
from cacher.live.storage import CacheUpdate, load_rules, load_state, save_firings, save_state
from cacher.live.wall_clock import WallClock
from cacher.live.write_behind import WriteBehind
from infrastructure.checkpoints import checkpoint
from infrastructure.lease import LeaseLostError
from infrastructure.models.counters import LAST_EVENT_ID, RULES_REVISION
from infrastructure.times import SECOND
from streams import storing as stream_storing
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusRead, Positions, Reader
from telemetry.cache.writer import CacheWriter
from telemetry.history.writing import write_history
from telemetry.models import Census, Counter
from telemetry.storing import record_topics

CHECKPOINT_EVERY = 1.0  # seconds


class Cacher:
    """After any exception but BusUnavailableError, its memory is ahead of the database: `stop`, then `start`."""

    engine: Engine

    def __init__(self) -> None:
        self.lease = LeaseHolder()
        self.read_up_to = 0
        self._reader: Reader | None = None
        self._positions: Positions = {}
        self._revision = 0
        self._checkpointed = time.monotonic()
        self._followed: Rules | None = None

    def start(self) -> bool:
        """Takes the lease and loads the state. Returns false while another cacher is active."""
        lease = self.lease.take()
        if lease is None:
            return False
        self._positions, self._wall, self.read_up_to = lease.positions, WallClock(), 0
        self._sets_aside = bool(Counter.read(ASKED))
        self._load()
        self._cache = CacheWriter()
        return True

    def _load(self) -> None:
        self._behind = WriteBehind(saved := load_state())
        with transaction.atomic():
            self._lock_counters()
            self._revision = Counter.read(RULES_REVISION)
            first_id = Counter.read(LAST_EVENT_ID) + 1
            self.engine = Engine(load_rules(), settings.TIDEGATE_URL, first_id, saved)
            self._outages = OutageDetector(self.engine, saved.records.get("cacher", {}).get("last_proof"))
            self._record(first_id, has_new_rules=True)

    def step(self, wait: float = 0) -> bool:
        """Returns whether anything was on the bus. It waits up to `wait` seconds, but not past a timer."""
        reader = self._following_reader()
        wait = min(wait, (self._outages.next_due() - self._wall.now(self.engine.clock)) / SECOND)
        reading = reader.read(0 if self._behind.is_behind else max(0.0, wait))
        reading = self._wall.corrected(reading, self.engine.clock)
        is_due = reading.caught_up_at is not None and self._outages.next_due() <= reading.caught_up_at
        if (
            reading.arrivals
            or is_due
            or self._behind.is_behind
            or reading.positions != self._positions
            or Counter.read(RULES_REVISION) != self._revision
        ):
            self._commit(reading)
            reader.acknowledge()
            if time.monotonic() - self._checkpointed >= CHECKPOINT_EVERY:
                checkpoint()
                self._checkpointed = time.monotonic()
        else:
            self._cache.write()
        self.read_up_to = max(self.read_up_to, reading.caught_up_at or self.engine.clock)
        return bool(reading.arrivals)

    def stop(self) -> None:
        reader, self._reader, self._followed = self._reader, None, None
        if reader:
            reader.close()

    def close(self) -> None:
        self.stop()
        self.lease.release()

    def _commit(self, reading: BusRead) -> None:
        # 1. Decoding needs no lock.
        arrivals, keys = without_repeats(reading.arrivals)
        inputs = decode(arrivals)
        if self._sets_aside:
            inputs = self._set_aside(inputs, is_last=reading.caught_up_at is not None)
        with transaction.atomic():
            # 2. Check the fence and move the position. Lock the counters: the engine numbers the events.
            self._lock_counters(reading.positions)
            first_id = self.engine.actions.next_event_id = Counter.read(LAST_EVENT_ID) + 1
            # 3. Rules are read after the bus, so a message sent after a change always meets that change.
            revision = Counter.read(RULES_REVISION)
            if has_new_rules := revision != self._revision:
                if not inputs and reading.caught_up_at:
                    self._outages.follow_wall_clock(reading.caught_up_at)
                self.engine.configure(load_rules())
                self._revision = revision
            # 4. Run the engine.
            for item in inputs:
                self._outages.feed(item)
            if reading.caught_up_at:
                self._outages.follow_wall_clock(reading.caught_up_at)
            # 5. All that follows from the batch commits together.
            remember(keys)
            cache_update = self._record(first_id, has_new_rules)
        # 6. Only now may the world outside hear of it.
        self._positions = reading.positions
        self._cache.write(*cache_update)

    def _set_aside(self, inputs: list[Input], is_last: bool) -> list[Input]:
        """The request holds for the first batch that fails, if one does before the cacher has caught up."""
        has_failed = self._fails(inputs)
        if has_failed or is_last:
            self._sets_aside = False
            Counter.store({ASKED: 0})
        return without_failing(inputs, self._fails) if has_failed else inputs

    def _fails(self, inputs: list[Input]) -> bool:
        """Tries a commit, and undoes it."""
        try:
            with transaction.atomic():
                self._lock_counters()
                first_id = self.engine.actions.next_event_id = Counter.read(LAST_EVENT_ID) + 1
                for item in inputs:
                    self._outages.feed(item)
                self._record(first_id, has_new_rules=False)
                transaction.set_rollback(True)
        except (OperationalError, InterfaceError, LeaseLostError):
            raise
        except Exception:
            failed = True
        else:
            failed = False
        self._load()
        return failed

    def _lock_counters(self, positions: Positions | None = None) -> None:
        self.lease.hold(self._positions if positions is None else positions)
        Counter.lock(RULES_REVISION)
        Counter.lock(LAST_EVENT_ID)

    def _record(self, first_id: int, has_new_rules: bool) -> CacheUpdate:
        effects, changes = self.engine.take_effects(), self.engine.take_changes()
        changes.records["cacher"] = {"last_proof": self._outages.last_proof}
        if made := self.engine.actions.next_event_id - first_id:
            Counter.add(LAST_EVENT_ID, made)
        record_topics(effects.learned, effects.counts, effects.rejections)
        if changes.census:
            Census(pk=1, **changes.census).save()
        save_firings(effects.triggers)
        write_history(effects.accepted)
        stream_storing.record(effects.streams)
        self._behind.choose(changes, everything=has_new_rules)
        return save_state(changes)

    def _following_reader(self) -> Reader:
        if self._reader is None:
            self._reader = get_bus().reader(self._positions)
        if self._followed is not self.engine.rules:
            self._reader.follow(*topics_to_follow(self.engine))
            self._followed = self.engine.rules
        return self._reader
