"""One cacher is active. Each new one raises a fencing number, and an old one's commit then fails."""

import json
import time

from django.db import connection, transaction
from django.db.models import F

from cacher.engine.contract import FORMAT
from cacher.models import Heartbeat, Lease
from infrastructure.errors import InputError
from infrastructure.lease import Holder, LeaseLostError
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import Positions
from telemetry.bus.pairing import claim_database

BEAT_EVERY = 2.0
EXPIRES_AFTER = 10.0
FOLDER = "cachers"
_MOVE = f"UPDATE {Lease._meta.db_table} SET positions = %s WHERE fence = %s"


class LeaseHolder(Holder):
    def __init__(self) -> None:
        super().__init__(FOLDER)
        self.fence: int | None = None
        self._last_seen: tuple[tuple[str, int], float] = (("", 0), 0.0)

    def take(self) -> Lease | None:
        """Returns None while another cacher is alive."""
        before = Lease.objects.get_or_create(pk=1)[0]
        if before.state_format > FORMAT:
            raise InputError(
                f"A newer Tidegate wrote the stored state (format {before.state_format}). Upgrade."
            )
        if not self.may_replace(before.holder, self._is_lapsed(before.holder)):
            return None
        if before.holder not in ("", self.name):
            _end_transactions_of(before.holder)
        with transaction.atomic():
            rows = Lease.objects.filter(pk=1, fence=before.fence)
            if not self.take_over(rows, before.holder, fence=F("fence") + 1, state_format=FORMAT):
                return None
            # What the last holder had read says nothing about this one, which has yet to load its state.
            heartbeat = {"holder": self.name, "beat": time.time_ns(), "read_up_to": 0}
            Heartbeat.objects.update_or_create(pk=1, defaults=heartbeat)
            lease = Lease.objects.get(pk=1)
        self.fence = lease.fence
        return lease

    def hold(self, positions: Positions) -> None:
        """The first step of every commit. Nobody can take over until the transaction ends."""
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                cursor.execute("SELECT set_config('application_name', %s, true)", [_session_name(self.name)])
            cursor.execute(_MOVE, [json.dumps(positions), self.fence])
            if not cursor.rowcount:
                self.fence = None
                raise LeaseLostError

    def beat(self, read_up_to: int, error: str) -> bool:
        """Says whether this is still the holder."""
        known = {"read_up_to": read_up_to} if read_up_to else {}
        return self.write(Heartbeat.objects.all(), beat=time.time_ns(), error=error, **known)

    def release(self) -> None:
        try:
            if self.fence is not None:
                Lease.objects.filter(pk=1, fence=self.fence).update(holder="")
                self.write(Heartbeat.objects.all(), holder="")
                self.fence = None
        finally:
            self.close()

    def _is_lapsed(self, holder: str) -> bool:
        # Timed on this machine's clock alone, so the two machines' clocks need not agree.
        seen = (holder, Heartbeat.objects.filter(pk=1).values_list("beat", flat=True).first() or 0)
        if seen != self._last_seen[0]:
            self._last_seen = (seen, time.monotonic())
        return time.monotonic() - self._last_seen[1] > EXPIRES_AFTER


def forget_positions() -> None:
    """Lets the cacher start on a new bus. One that is running is fenced off, and starts again."""
    Lease.objects.update(positions={}, fence=F("fence") + 1)
    claim_database(get_bus())  # before a process that is still on the old bus can


def _session_name(holder: str) -> str:
    return f"tidegate cacher {holder}"


def _end_transactions_of(holder: str) -> None:
    """A cacher that froze in the middle of a commit would otherwise keep its locks."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE application_name = %s AND pid <> pg_backend_pid()",
                [_session_name(holder)],
            )
