"""The cacher drops a message that the broker, or the receiver, sent again after it was stored.

A redelivery has the packet number of the first attempt, and the DUP flag. Receipts travel in the entry that holds
their messages and commit with it, so no crash parts the two. They are kept only until the broker is known to have
had the acknowledgement, since it may then give the same number to an equal message.
"""

from typing import NamedTuple

from gateways.mqtt.entries import RECEIPTS, RESENT, RETRIED, STAMP, BrokerHeartbeat, read_heartbeat
from gateways.mqtt.models import Receipt, Session
from infrastructure.bulk import insert_rows
from telemetry.bus.contract import MAIN_SHARD, Entry


class _Row(NamedTuple):
    session: str
    attempt: str
    serial: int
    packets: str


class Receipts:
    """For one commit. The stored ones are read only if an entry may be a repeat."""

    def __init__(self, shard: int) -> None:
        self._shard = shard
        self._new: list[_Row] = []
        self._heartbeats: list[BrokerHeartbeat] = []
        self._stored: dict[str, list[_Row]] = {}

    def is_repeat(self, entry: Entry) -> bool:
        """Must see every entry, in order."""
        if entry.kind == "heartbeat":
            self._settle(read_heartbeat(entry))
        if STAMP not in entry.options:
            return False
        session, attempt, serial = entry.options[STAMP].split()
        row = _Row(session, attempt, int(serial), entry.options.get(RECEIPTS, ""))
        if RETRIED in entry.options and row in self._rows_of(session):
            return True
        is_repeat = RESENT in entry.options and self._was_stored(row)
        self._new.append(row)  # also of a repeat, which may come yet again
        return is_repeat

    def save(self) -> None:
        for heartbeat in {each.attempt: each for each in self._heartbeats}.values():
            rows = Receipt.objects.filter(shard=self._shard, session=heartbeat.session)
            if heartbeat.has_resent_all:
                rows.exclude(attempt=heartbeat.attempt, serial__gt=heartbeat.settled).delete()
            else:
                rows.filter(attempt=heartbeat.attempt, serial__lte=heartbeat.settled).delete()
        insert_rows(Receipt, ("shard", *_Row._fields), [(self._shard, *row) for row in self._new])

    def _settle(self, heartbeat: BrokerHeartbeat) -> None:
        self._heartbeats.append(heartbeat)
        for rows in (self._new, self._stored.get(heartbeat.session, [])):
            rows[:] = [row for row in rows if not _is_settled(row, heartbeat)]

    def _rows_of(self, session: str) -> list[_Row]:
        if session not in self._stored:
            stored = (
                Receipt.objects.filter(shard=self._shard, session=session)
                .order_by("id")
                .values_list(*_Row._fields)
            )
            self._stored[session] = [
                row
                for row in map(_Row._make, stored)
                if not any(_is_settled(row, heartbeat) for heartbeat in self._heartbeats)
            ]
        return self._stored[session] + [row for row in self._new if row.session == session]

    def _was_stored(self, resent: _Row) -> bool:
        """Only the last message with its number counts."""
        number = resent.packets[: resent.packets.find(":") + 1]
        for row in reversed(self._rows_of(resent.session)):
            if (place := row.packets.rfind(number)) >= 0:
                return row.packets.startswith(resent.packets, place)
        return False


def _is_settled(row: _Row, heartbeat: BrokerHeartbeat) -> bool:
    if row.attempt == heartbeat.attempt:
        return row.serial <= heartbeat.settled
    return row.session == heartbeat.session and heartbeat.has_resent_all


def copy_receipts(shards: range) -> None:
    """For a new set of shards, which start where the main one stands."""
    Receipt.objects.exclude(shard=MAIN_SHARD).delete()
    rows = list(Receipt.objects.order_by("id").values_list(*_Row._fields))
    copies = [(shard, *row) for shard in shards if shard > MAIN_SHARD for row in rows]
    insert_rows(Receipt, ("shard", *_Row._fields), copies)


def forget_deleted_brokers() -> None:
    Receipt.objects.exclude(session__in=Session.objects.values("name")).delete()
