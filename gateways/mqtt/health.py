"""How each broker fares, for its page, the API and `doctor`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, QuerySet

from gateways.mqtt.address import parse_address
from gateways.mqtt.losses import explain_loss, recent_losses
from gateways.mqtt.models import LAPSED, Broker, Session

NOT_RUNNING = "`tidegate mqtt` is not running. Start it, or `tidegate up`."
ONLY_QOS_0 = "The broker grants only QoS 0, so what is published while Tidegate is away is lost."
DISMISS = "Save the broker to dismiss this."
TWIN = (
    'The broker "{}" is the same server, so what both subscribe to is taken only there. Narrow one of them.'
)
_LOGIN = ("username", "client_certificate")


@dataclass(frozen=True, slots=True)
class Health:
    state: str  # off, connecting, connected or failing
    problem: str = ""


def sessions() -> QuerySet[Any]:
    """Each with its broker and subscriptions, and `is_lapsed`."""
    rows = Session.objects.select_related("broker").prefetch_related("broker__subscriptions")
    return rows.annotate(is_lapsed=ExpressionWrapper(LAPSED, BooleanField())).order_by("broker__name")


def earlier_twins(session: Any, among: Iterable[Any]) -> list[Any]:
    """The sessions that take some of its messages already, under an older entry for the same broker and login.

    Saving refuses these, but not where only a name's address shows them, and 0.1.0 allowed them.
    """
    return [
        other
        for other in among
        if session.broker and other.broker and other.broker.is_active and other.opened
        if other.pk < session.pk and _is_same_account(session, other)
        if any(own.doubles(taken) for own in session.broker.to_rules() for taken in other.broker.to_rules())
    ]


def _is_same_account(one: Any, other: Any) -> bool:
    if any(getattr(one.broker, name) != getattr(other.broker, name) for name in _LOGIN):
        return False
    first, second = parse_address(one.broker.address), parse_address(other.broker.address)
    # With TLS, one IP address may serve many brokers.
    has_same_peer = one.peer and one.peer == other.peer and not (first.tls or second.tls)
    return bool(has_same_peer) or first.server == second.server


def health_of(broker: Broker) -> Health:
    found = list(sessions().prefetch_related(None))  # only twins need their subscriptions
    return _judge(next(session for session in found if session.broker_id == broker.pk), found)


def broker_report() -> tuple[bool, str]:
    """Whether no broker has a problem, and what is wrong with each."""
    active = list(sessions().filter(broker__is_active=True))
    found = {session.broker.name: _judge(session, active) for session in active}
    faults = [f'Broker "{name}": {health.problem}' for name, health in found.items() if health.problem]
    connected = sum(health.state == "connected" for health in found.values())
    working = f"{connected} of {len(found)} brokers connected" if found else "no broker is in use"
    return not faults, " ".join(faults) or working


def _judge(session: Any, among: list[Any]) -> Health:
    if not session.broker.is_active:
        return Health("off")
    warnings = [explain_loss(kind, loss) for kind, loss in recent_losses(session.losses).items()]
    warnings += [DISMISS] if warnings else []
    warnings += [TWIN.format(twin.broker.name) for twin in earlier_twins(session, among)]
    refusals = [f'The broker refused "{name}": {reason}.' for name, reason in session.refused.items()]
    if problem := NOT_RUNNING if session.is_lapsed else session.problem or " ".join(refusals):
        return Health("failing", " ".join([problem, *warnings]))
    if not session.connected_since:
        return Health("connecting", " ".join(warnings))
    return Health("connected", " ".join([ONLY_QOS_0, *warnings] if session.grants_only_qos_0 else warnings))
