"""One step of one shard: read what is waiting, run the engine, commit."""

import time

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction

from cacher.engine import Engine, Rules
from cacher.engine.contract import Records
from cacher.live import dead_letters, regrouping
from cacher.live.decoding import Input, decode, topics_in
from cacher.live.event_ids import EventIds
from cacher.live.handover import HandoverReader, hand_over
from cacher.live.idempotency import Taken, remember, without_repeats
from cacher.live.kept_rules import REVISION, kept_rules, rules_in_force
from cacher.live.lease import LeaseHolder
from cacher.live.members import Members
from cacher.live.outage_detector import OutageDetector
from cacher.live.shared_streams import SharedStreams
from cacher.live.storage import (
    CacheUpdate,
    RulesNow,
    feed,
    load_rules_now,
    load_state,
    save_firings,
    save_records,
    save_state,
)
from cacher.live.wall_clock import WallClock
from cacher.live.write_behind import WriteBehind
from cacher.sharding.plan import EVENT_SHARD, Plan
from cacher.sharding.share import ShardEngine, Share
from infrastructure.checkpoints import checkpoint
from infrastructure.lease import LeaseLostError
from infrastructure.models.counters import RULES_REVISION
from infrastructure.times import SECOND
from streams import storing as stream_storing
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import MAIN_SHARD, BusRead, Positions, Reader
from telemetry.cache.writer import CacheWriter
from telemetry.history.writing import prepare_history, store_history
from telemetry.messages import Batch
from telemetry.models import Census, Counter
from telemetry.storing import record_topics

CHECKPOINT_EVERY = 1.0  # seconds
LOOK_FOR_CUT_EVERY = 0.05
LARGE_BATCH = 100  # messages; a smaller one is soon done, and may as well lock the events' counter
# A better plan waits for this long after a start, or for so many times what the start took.
MIN_UNDISTURBED, UNDISTURBED_STARTS = 5.0, 20


class Cacher:
    """After any exception but BusUnavailableError, its memory is ahead of the database: `stop`, then `start`."""

    engine: Engine
    share: Share

    def __init__(self, shard: int = MAIN_SHARD, members: Members | None = None) -> None:
        self.lease = LeaseHolder(members or Members(), shard)
        self.read_up_to = 0
        self._shard, self._has_own_members = shard, members is None
        self._reader: Reader | None = None
        self._positions: Positions = {}
        self._until: Positions | None = None  # where the reader ends
        self._followed: RulesNow | None = None
        self._checkpointed = time.monotonic()

    def start(self) -> bool:
        """Takes the lease and loads the state. Returns false while another cacher has the shard."""
        began, lease = time.monotonic(), self.lease.take()
        if lease is None:
            return False
        self._positions, self._wall, self.read_up_to = lease.positions, WallClock(), 0
        self._sets_aside = bool(Counter.read(dead_letters.ASKED))
        self.share = Share(regrouping.load_plan(), self._shard)
        self._is_regrouping = bool(Counter.read(regrouping.ASKED))
        self._device_shards, self._may_improve = self.share.plan.device_shards, True
        self._read_rules(None)
        self._load()
        self._cache = CacheWriter() if self.share.is_alone else None
        now = time.monotonic()
        self._undisturbed_until = now + max(MIN_UNDISTURBED, UNDISTURBED_STARTS * (now - began))
        return True

    def _load(self, before: Rules | None = None) -> None:
        """The engine starts with the rules of its last commit, if those are known, and so sees what a change ends."""
        self._behind = WriteBehind(saved := load_state(self.share))
        own, self._ids = saved.records.get("cacher", {}), EventIds(self.lease)
        self._streams = SharedStreams(self.share, own)
        if own.get(REVISION, self._rules.revision) != self._rules.revision:
            before = kept_rules(own[REVISION], self._rules)
        with transaction.atomic():
            self.lease.hold(self._positions)
            rules, url = self.share.rules(before or self._rules.rules), settings.TIDEGATE_URL
            if self.share.is_alone:
                self.engine = Engine(rules, url, self._ids.lock(), saved)
            else:
                self.engine = ShardEngine(self.share, rules, url, self._ids.new, saved)
            if before:
                self.engine.configure(self.share.rules(self._rules.rules))
            self._outages = OutageDetector(self.engine, own.get("last_proof"), self._shard != EVENT_SHARD)
            self._record(saves_all=True)
            save_records(self._shard, {"cacher": {regrouping.UNLOADED: None}})
        self._has_new_rules = False

    def step(self, wait: float = 0) -> bool:
        """Returns whether anything was on the bus. It waits up to `wait` seconds, but not past a timer."""
        if self._is_regrouping:
            return self._step_to_cut(wait)
        if self._shard != EVENT_SHARD:
            wait = min(wait, (self._outages.next_due() - self._wall.now(self.engine.clock)) / SECOND)
        reading = self._read(0 if self._behind.is_behind else max(0.0, wait))
        # Rules are read after the bus, so a message sent after a change always meets that change.
        if not (self.share.is_alone and reading.arrivals):  # which checks them in its commit
            self._check_rules()
        if not self.share.is_alone and self._must_regroup(reading):
            self.stop()  # what was read belongs to the next plan
            return True
        is_due = reading.caught_up_at is not None and self._outages.next_due() <= reading.caught_up_at
        if (
            reading.arrivals
            or is_due
            or self._behind.is_behind
            or reading.positions != self._positions
            or self._has_new_rules
        ):
            self._commit(reading)
        elif self._cache:
            self._cache.write()
        self.read_up_to = max(self.read_up_to, reading.caught_up_at or self.engine.clock)
        return bool(reading.arrivals)

    def review(self, device_shards: int) -> None:
        """For the main shard, now and then. It asks for a new plan if there is a better one, with so many shards."""
        plan, is_news = self.share.plan, device_shards != self._device_shards
        self._device_shards = device_shards
        if self._is_regrouping:
            return
        regrouping.unsubscribe_removed(plan, self._positions)
        if is_news or (device_shards and self._may_improve and time.monotonic() >= self._undisturbed_until):
            self._may_improve = False
            now = load_rules_now(self.lease.members)
            if regrouping.is_better(regrouping.next_plan(now, device_shards, plan.mixed), plan):
                self._ask_to_regroup()

    def stop(self) -> None:
        reader, self._reader, self._followed = self._reader, None, None
        if reader:
            reader.close()

    def close(self) -> None:
        try:
            self.stop()
            self.lease.release()
        finally:
            if self._has_own_members:
                self.lease.members.close()

    def _commit(self, reading: BusRead, cut_clock: int | None = None) -> None:
        # 1. Decoding needs no lock.
        arrivals, keys = without_repeats(reading.arrivals, self._shard)
        inputs = decode(arrivals, None if self.share.is_alone else self.share)
        if self._sets_aside:
            inputs = self._set_aside(inputs, is_last=reading.caught_up_at is not None)
        if not self.share.is_alone and _count(inputs) >= LARGE_BATCH:
            self._ids.reserve(self._positions)
        with transaction.atomic():
            # 2. Check the fence and move the position. A shard that is alone keeps rule changes out from here on.
            self.lease.hold(reading.positions)
            if self.share.is_alone:
                self.engine.actions.next_event_id = self._ids.lock()
                self._check_rules()
            # 3. Take up changed rules.
            if has_new_rules := self._has_new_rules:
                if not inputs and reading.caught_up_at:
                    self._outages.follow_wall_clock(reading.caught_up_at)
                self.engine.configure(self.share.rules(self._rules.rules))
                self._has_new_rules, self._may_improve = False, True
            # 4. Run the engine.
            for item in inputs:
                self._outages.feed(item)
            if reading.caught_up_at:
                self._outages.follow_wall_clock(reading.caught_up_at)
            if cut_clock is not None:
                feed(self.engine, cut_clock)
            # 5. All that follows from the batch commits together.
            cache_update = self._record(has_new_rules or cut_clock is not None, keys)
        # 6. Only now may the world outside hear of it.
        self._positions = reading.positions
        if self._cache:
            self._cache.write(*cache_update)
        if self._reader:
            self._reader.acknowledge()
        if time.monotonic() - self._checkpointed >= CHECKPOINT_EVERY:
            checkpoint()
            self._checkpointed = time.monotonic()

    def _record(self, saves_all: bool, keys: Taken | None = None) -> CacheUpdate:
        # First what is this shard's alone, and what takes long.
        effects, changes = self.engine.take_effects(), self.engine.take_changes()
        changes.records["cacher"] = {"last_proof": self._outages.last_proof}
        if saves_all and not self.share.is_alone:
            changes.records["cacher"][REVISION] = self._rules.revision
        self._may_improve |= bool(effects.learned or changes.records["topic"])
        history = prepare_history(effects.accepted)
        self._behind.choose(changes, saves_all, adds_history=bool(history))
        cache_update = save_state(self._shard, changes)
        if changes.census:
            Census(pk=self._shard, **changes.census).save()
        # Then the rows that all shards write, one shard at a time. One that is alone has the lock already.
        if isinstance(self.engine, ShardEngine):
            Counter.lock(RULES_REVISION)
            hand_over(self.engine.take_handed_over())
        else:
            self._ids.go_on_from(self.engine.actions.next_event_id)
        records: Records = {"cacher": {}}
        self._streams.adjust(effects.streams, self.engine.clock, records)
        record_topics(effects.learned, effects.counts, effects.rejections)
        save_firings(effects.triggers)
        self._ids.commit()
        self._behind.note_commit(store_history(history), records)
        stream_storing.record(effects.streams)
        if keys:
            remember(keys)
        save_records(self._shard, records)
        return cache_update

    def _read(self, wait: float, until: Positions | None = None) -> BusRead:
        if until != self._until:
            self.stop()
        if self._reader is None:
            self._until, last = until, self.share.plan.shards[-1]
            if self._shard == EVENT_SHARD:
                self._reader = HandoverReader(self._positions, to_the_end=until is not None)
            else:
                self._reader = get_bus().reader(self._positions, self._shard, last, until)
        if self._followed is not self._rules:
            topics = self._rules if self.share.is_alone else self.share.plan
            self._reader.follow(topics.followed, topics.if_used)
            self._followed = self._rules
        reading = self._reader.read(wait)
        return reading if self._shard == EVENT_SHARD else self._wall.corrected(reading, self.engine.clock)

    def _check_rules(self) -> None:
        if Counter.read(RULES_REVISION) != self._seen_revision:
            self._read_rules(self._rules)

    def _read_rules(self, own: RulesNow | None) -> None:
        if self.share.is_alone:
            rules = now = load_rules_now(self.lease.members)
        else:
            with transaction.atomic():
                self.lease.hold(self._positions)
                plan, now = self.share.plan, load_rules_now(self.lease.members)
                rules = rules_in_force(plan, now, own, is_regrouping=bool(Counter.read(regrouping.ASKED)))
                if rules is not now or not plan.fits(now.rules, now.followed):
                    self._ask_to_regroup()
        self._seen_revision = now.revision
        if not own or own.revision != rules.revision:
            self._rules, self._has_new_rules = rules, True

    def _change_rules_for_all(self, before: Rules, now: RulesNow) -> None:
        """In the transaction that makes a new plan, as one plain engine."""
        self.share, self._rules = Share(Plan(), MAIN_SHARD), now
        self._load(before)

    def _ask_to_regroup(self) -> None:
        with transaction.atomic():
            self.lease.hold(self._positions)
            regrouping.ask_to_regroup()
        self._is_regrouping = True

    def _must_regroup(self, reading: BusRead) -> bool:
        rows_only = self.share.plan.rows_only
        if rows_only and (mixed := topics_in(reading.arrivals).intersection(rows_only)):
            regrouping.note_mixed(self.lease, mixed)
        self._is_regrouping |= bool(Counter.read(regrouping.ASKED))
        return self._is_regrouping

    def _step_to_cut(self, wait: float) -> bool:
        """Raises LeaseLostError once there is a new plan."""
        standing = regrouping.Standing()
        self.lease.check()  # after that, which may be of the next plan
        self._check_rules()
        if self._shard == EVENT_SHARD or get_bus().is_behind(self._positions, standing.cut):
            reading = self._read(0, standing.cut)
            if reading.arrivals or reading.positions != self._positions:
                self._commit(reading)
                self.read_up_to = max(self.read_up_to, self.engine.clock)
                return True
            others = [clock for shard, clock in standing.clocks.items() if shard != self._shard]
            is_at_cut = self._shard == EVENT_SHARD and standing.are_at_cut and min(others) == standing.clock
        else:
            is_at_cut = True
        if is_at_cut and (
            self.engine.clock < standing.clock or self._behind.is_behind or self._has_new_rules
        ):
            self._commit(BusRead([], self._positions, None), standing.clock)
        elif self._shard == MAIN_SHARD and standing.are_ready:
            place = self.lease, self._positions, standing.cut
            if regrouping.regroup_shards(
                *place, self._device_shards, self._rules, self._change_rules_for_all
            ):
                self.lease.check()
        else:
            time.sleep(min(wait, LOOK_FOR_CUT_EVERY))
        return False

    def _set_aside(self, inputs: list[Input], is_last: bool) -> list[Input]:
        """The request holds for the first batch that fails, if one does before the cacher has caught up."""
        has_failed = self._fails(inputs)
        if has_failed or is_last:
            self._sets_aside = False
            Counter.store({dead_letters.ASKED: 0})
        return dead_letters.without_failing(inputs, self._fails) if has_failed else inputs

    def _fails(self, inputs: list[Input]) -> bool:
        """Tries a commit, and undoes it."""
        try:
            with transaction.atomic():
                self.lease.hold(self._positions)
                self.engine.actions.next_event_id = self._ids.lock()
                for item in inputs:
                    self._outages.feed(item)
                self._record(saves_all=False)
                transaction.set_rollback(True)
        except (OperationalError, InterfaceError, LeaseLostError):
            raise
        except Exception:
            failed = True
        else:
            failed = False
        self._read_rules(None)  # with the topics that were found since the start
        self._load()
        return failed


def _count(inputs: list[Input]) -> int:
    return sum(len(item.payloads) if isinstance(item, Batch) else 1 for item in inputs)
