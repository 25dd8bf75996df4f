"""Events' ids. The engine needs each one as it fires, long before the commit.

A shard that locks the counter for that long holds up all the others. So before a large batch it reserves a block of
ids, and notes where that begins until it commits. Whoever follows events stays below that note.
"""

from django.db import transaction

from cacher.live.lease import LeaseHolder
from infrastructure.models.counters import FIRST_UNCOMMITTED_ID, LAST_EVENT_ID, RULES_REVISION, Counter
from telemetry.bus.contract import Positions

MIN_RESERVED = 16
FADES_BY = 0.95  # with each batch that has fewer events


class EventIds:
    def __init__(self, lease: LeaseHolder) -> None:
        self._lease, self._note = lease, f"{FIRST_UNCOMMITTED_ID} {lease.shard}"
        self._block = range(0)
        self._is_noted = True  # by the last holder, for all that is known
        self._first: int | None = None  # after the block, if the counter is locked
        self._next, self._made, self._usual = 0, 0, 1.0

    def reserve(self, positions: Positions) -> None:
        """Before the batch's transaction, with the positions that are committed."""
        if self._usual < 0.01:
            return
        size = MIN_RESERVED + int(2 * self._usual)
        with transaction.atomic():
            self._lease.hold(positions)
            last = Counter.add(LAST_EVENT_ID, size)
            Counter.store({self._note: last - size + 1})
        self._block, self._is_noted = range(last - size + 1, last + 1), True

    def lock(self) -> int:
        """Returns the next id."""
        if self._first is None:
            Counter.lock(RULES_REVISION)  # everybody takes this one first
            Counter.lock(LAST_EVENT_ID)
            self._first = self._next = Counter.read(LAST_EVENT_ID) + 1
        return self._next

    def new(self) -> int:
        self._made += 1
        if self._made <= len(self._block):
            return self._block[self._made - 1]
        self._next = self.lock() + 1
        return self._next - 1

    def go_on_from(self, next_id: int) -> None:
        """After a shard that is alone has numbered events by itself, from what `lock` gave."""
        self._next = next_id

    def commit(self) -> None:
        if self._first is not None and self._next > self._first:
            Counter.add(LAST_EVENT_ID, self._next - self._first)
        if self._is_noted:
            Counter.objects.filter(name=self._note).delete()
        self._usual = max(self._made, self._usual * FADES_BY if self._block else self._usual)
        self._block, self._is_noted, self._first, self._made = range(0), False, None, 0
