"""How each broker fares, for its page, the API and `doctor`."""

from dataclasses import dataclass
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, QuerySet

from telemetry.mqtt.models import LAPSED, Broker, Session

NOT_RUNNING = "`tidegate mqtt` is not running. Start it, or `tidegate up`."
ONLY_QOS_0 = "The broker grants only QoS 0, so what is published while Tidegate is away is lost."


@dataclass(frozen=True, slots=True)
class Health:
    state: str  # off, connecting, connected or failing
    problem: str = ""


def sessions() -> QuerySet[Any]:
    """Each with its broker and subscriptions, and `is_lapsed`."""
    rows = Session.objects.select_related("broker").prefetch_related("broker__subscriptions")
    return rows.annotate(is_lapsed=ExpressionWrapper(LAPSED, BooleanField())).order_by("broker__name")


def health_of(broker: Broker) -> Health:
    return _judge(sessions().prefetch_related(None).get(broker=broker))


def broker_report() -> tuple[bool, str]:
    """Whether no broker is failing, and what is wrong with each."""
    found = {session.broker.name: _judge(session) for session in sessions().filter(broker__is_active=True)}
    faults = [f'Broker "{name}": {health.problem}' for name, health in found.items() if health.problem]
    connected = sum(health.state == "connected" for health in found.values())
    working = f"{connected} of {len(found)} brokers connected" if found else "no broker is in use"
    return all(health.state != "failing" for health in found.values()), " ".join(faults) or working


def _judge(session: Any) -> Health:
    if not session.broker.is_active:
        return Health("off")
    refusals = [f'The broker refused "{name}": {reason}.' for name, reason in session.refused.items()]
    if problem := NOT_RUNNING if session.is_lapsed else session.problem or " ".join(refusals):
        return Health("failing", problem)
    if not session.connected_since:
        return Health("connecting")
    return Health("connected", ONLY_QOS_0 if session.grants_only_qos_0 else "")
