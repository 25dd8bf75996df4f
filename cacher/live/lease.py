"""One cacher works on a shard. Each new one raises a fencing number, and an old one's commit then fails."""

import json
import time

from django.db import connection, transaction
from django.db.models import F

from cacher.engine.contract import FORMAT
from cacher.live.members import Members, end_transactions_of
from cacher.models import Heartbeat, Lease
from cacher.sharding.plan import EVENT_SHARD
from infrastructure.errors import InputError
from infrastructure.lease import LeaseLostError
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import MAIN_SHARD, Positions
from telemetry.bus.pairing import claim_database

_MOVE = f"UPDATE {Lease._meta.db_table} SET positions = %s WHERE id = %s AND fence = %s"


class LeaseHolder:
    def __init__(self, members: Members, shard: int = MAIN_SHARD) -> None:
        self.members, self.shard = members, shard
        self.fence: int | None = None
        self._lease, self._heartbeat = Lease.objects.filter(pk=shard), Heartbeat.objects.filter(pk=shard)

    def take(self) -> Lease | None:
        """Returns None while another cacher is alive, or if there is no such shard."""
        members = self.members
        if self.shard == MAIN_SHARD:
            Lease.objects.get_or_create(pk=MAIN_SHARD)
        if (before := self._lease.first()) is None:
            return None
        if before.state_format > FORMAT:
            raise InputError(
                f"A newer Tidegate wrote the stored state (format {before.state_format}). Upgrade."
            )
        members.watch()
        if before.holder not in ("", members.name):
            if not members.may_replace(before.holder, members.is_lapsed(before.holder)):
                return None
            end_transactions_of(before.holder)
        with transaction.atomic():
            members.name_transaction()
            rows = self._lease.filter(fence=before.fence)
            if not members.take_over(rows, before.holder, fence=F("fence") + 1, state_format=FORMAT):
                return None
            # What the last holder had read says nothing about this one, which has yet to load its state.
            heartbeat = {
                "holder": members.name,
                "owner": members.label,
                "beat": time.time_ns(),
                "read_up_to": 0,
            }
            Heartbeat.objects.update_or_create(pk=self.shard, defaults=heartbeat)
            lease = self._lease.get()
        self.fence = lease.fence
        return lease

    def hold(self, positions: Positions) -> None:
        """The first step of every commit. Nobody can take over until the transaction ends."""
        self.members.name_transaction()
        with connection.cursor() as cursor:
            cursor.execute(_MOVE, [json.dumps(positions), self.shard, self.fence])
            if not cursor.rowcount:
                self.fence = None
                raise LeaseLostError

    def check(self) -> None:
        if self.fence is None or not self._lease.filter(fence=self.fence).exists():
            self.fence = None
            raise LeaseLostError

    def beat(self, read_up_to: int, error: str) -> bool:
        """Says whether this is still the holder."""
        known = {"read_up_to": read_up_to} if read_up_to else {}
        return self.members.write(self._heartbeat, beat=time.time_ns(), error=error, **known)

    def release(self) -> None:
        self.fence = None
        self.members.write(self._lease, holder="", fence=F("fence") + 1)
        self.members.write(self._heartbeat, holder="")


def forget_positions() -> None:
    """Lets the cacher start on a new bus. One that is running is fenced off, and starts again."""
    Lease.objects.exclude(pk=EVENT_SHARD).update(positions={}, fence=F("fence") + 1)
    claim_database(get_bus())  # before a process that is still on the old bus can
