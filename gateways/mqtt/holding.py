"""A session that this process holds: its receiver, and what is stored about it."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.db.models.functions import Now
from django.utils import timezone

from gateways.mqtt.health import NOT_RUNNING
from gateways.mqtt.inbox import Inbox
from gateways.mqtt.losses import explain_loss, with_losses
from gateways.mqtt.models import LEASE, SeenMessages, Session
from gateways.mqtt.receiver import Orders, Receiver, Status
from gateways.mqtt.retained import Seen
from infrastructure.lease import Holder
from infrastructure.storable import storable_text
from infrastructure.times import MINUTE

BEAT_SECONDS = 2.0
RESTARTED = "`tidegate mqtt` was away, and is connecting again."

logger = logging.getLogger(__name__)


class SessionHolder(Holder):
    """Should two processes meet in one session all the same, the broker drops the first."""

    def take(self, session: Any) -> bool:
        """`session` is one of `sessions()`."""
        if session.holder == self.name:
            return True
        row = Session.objects.filter(pk=session.pk)
        problem = RESTARTED if session.holder or session.is_lapsed or session.problem else ""
        return self.may_replace(session.holder, session.is_lapsed) and self.take_over(
            row, session.holder, beat=Now(), connected_since=None, problem=problem
        )

    def renew(self, session_id: int, **status: Any) -> bool:
        return self.write(Session.objects.filter(pk=session_id), beat=Now(), **status)

    def release(self, session_id: int) -> None:
        self.renew(session_id, holder="", connected_since=None, problem=NOT_RUNNING)


class Holding:
    def __init__(self, session: Any, holder: SessionHolder, on_change: Callable[[], None]) -> None:
        """Nothing is received before the first `follow`."""
        self._id, self._name, self._holder = session.pk, session.broker.name, holder
        stored = SeenMessages.objects.filter(session=session).values_list("digests", flat=True).first()
        idle = Orders(Inbox((), {}), frozenset(), 0.0)
        access = session.broker.to_access(session.name)
        opened = session.opened if session.opened_as == access.session_key else 0
        self.receiver = Receiver(session.name, access, idle, Seen(bytes(stored or b"")), opened, on_change)
        self._stored_losses: Counter[str] = Counter()
        self._reported = Status()
        self._renewed_at = 0.0
        self._stored_digests = b""

    def follow(self, session: Any, device_fields: Mapping[str, str], twins: Sequence[Any]) -> None:
        """Hands the receiver its subscriptions, and stores how it fares."""
        receiver, rules, now = self.receiver, session.broker.to_rules(), time.monotonic()
        status, inbox = receiver.status, receiver.orders.inbox
        # A filter is stored before it is subscribed to, and until the broker has dropped it.
        is_confirmed = status.filters == inbox.filters
        maybe_subscribed = inbox.filters if is_confirmed else frozenset(session.subscribed)
        taken_elsewhere = [rule for twin in twins for rule in twin.broker.to_rules()]
        if (wanted := Inbox(rules, device_fields, receiver.access.share, taken_elsewhere)) != inbox:
            inbox = wanted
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
        self.store_findings(session)

    def store_findings(self, session: Any) -> None:
        """What must be stored even if the receiver has stopped."""
        receiver, changes = self.receiver, dict[str, Any]()
        if (opened := receiver.sessions) and (opened, receiver.access.session_key) != (
            session.opened,
            session.opened_as,
        ):
            changes |= {"opened": opened, "opened_as": receiver.access.session_key}
        losses = receiver.losses
        if new := losses - self._stored_losses:
            changes["losses"] = with_losses(session.losses, new)
            for kind in new:
                if kind not in session.losses or session.losses[kind]["at"] < time.time_ns() - MINUTE:
                    logger.warning('Broker "%s": %s', self._name, explain_loss(kind, changes["losses"][kind]))
        if changes:
            self._holder.renew(self._id, **changes)
        self._stored_losses = losses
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
            "peer": status.peer or session.peer,
        }
