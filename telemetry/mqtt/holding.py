"""A session that this process holds: its receiver, and what is stored about it."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from django.utils import timezone

from telemetry.mqtt.inbox import Inbox
from telemetry.mqtt.lease import Holder
from telemetry.mqtt.models import LEASE, SeenMessages
from telemetry.mqtt.receiver import Orders, Receiver, Status
from telemetry.mqtt.retained import Seen
from telemetry.storable import storable_text

BEAT_SECONDS = 2.0

logger = logging.getLogger(__name__)


class Holding:
    def __init__(self, session: Any, holder: Holder, on_change: Callable[[], None]) -> None:
        """Nothing is received before the first `follow`."""
        self._id, self._name, self._holder = session.pk, session.broker.name, holder
        stored = SeenMessages.objects.filter(session=session).values_list("digests", flat=True).first()
        idle = Orders(Inbox((), {}), frozenset(), 0.0)
        access = session.broker.to_access(session.name)
        self.receiver = Receiver(access, idle, Seen(bytes(stored or b"")), on_change)
        self._reported = Status()
        self._renewed_at = 0.0
        self._stored_digests = b""

    def follow(self, session: Any, device_fields: Mapping[str, str]) -> None:
        """Hands the receiver its subscriptions, and stores how it fares."""
        receiver, rules, now = self.receiver, session.broker.to_rules(), time.monotonic()
        status, inbox = receiver.status, receiver.orders.inbox
        # A filter is stored before it is subscribed to, and until the broker has dropped it.
        is_confirmed = status.filters == inbox.filters
        maybe_subscribed = inbox.filters if is_confirmed else frozenset(session.subscribed)
        if (rules, device_fields) != (inbox.rules, inbox.device_fields):
            inbox = Inbox(rules, device_fields)
        maybe_subscribed |= inbox.filters

        changes = self._news(session, status)
        if maybe_subscribed != set(session.subscribed):
            changes["subscribed"] = sorted(maybe_subscribed)
        if changes or now > self._renewed_at + BEAT_SECONDS:
            if not self._holder.renew(self._id, **changes):
                receiver.stopping.set()
                return
            self._renewed_at, self._reported = now, status
        receiver.orders = Orders(inbox, maybe_subscribed, self._renewed_at + LEASE.total_seconds())
        if receiver.ident is None:
            receiver.start()
        self.store_seen()

    def store_seen(self) -> None:
        if (digests := self.receiver.seen_digests) != self._stored_digests:
            if not SeenMessages.objects.filter(session=self._id).update(digests=digests):
                SeenMessages.objects.create(session_id=self._id, digests=digests)
            self._stored_digests = digests

    def _news(self, session: Any, status: Status) -> dict[str, Any]:
        if status == self._reported:
            return {}
        if status.problem:
            logger.warning('Broker "%s": %s', self._name, status.problem)
        elif not self._reported.is_connected:
            logger.info('Broker "%s" is connected.', self._name)
        since = (self._reported.is_connected and session.connected_since) or timezone.now()
        return {
            "connected_since": since if status.is_connected else None,
            "problem": storable_text(status.problem),
            "refused": status.refused,
            "grants_only_qos_0": status.grants_only_qos_0,
        }
