"""Events, published on their Pulsar topic for outside consumers."""

from collections.abc import Iterable

from django.conf import settings

from infrastructure.errors import InputError
from infrastructure.outbox.kind import Kind, Refused, Unavailable
from infrastructure.outbox.models import Delivery
from infrastructure.storable import storable_json
from infrastructure.times import SECOND
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusUnavailableError
from telemetry.messages import Payload
from telemetry.topic_names import EVENTS_TOPIC, PULSAR_PREFIX, pulsar_name

PULSAR_EVENT = "pulsar"


def event_deliveries(payloads: Iterable[Payload]) -> list[Delivery]:
    destination = PULSAR_PREFIX + pulsar_name(EVENTS_TOPIC)
    return [
        Delivery(
            kind=PULSAR_EVENT,
            destination=destination,
            body=storable_json(payload),
            source=payload["trigger"],
            device=payload["device"],
            event_id=payload["provided_pk"],
        )
        for payload in payloads
    ]


def publish_events(deliveries: list[Delivery]) -> None:
    if not settings.PULSAR_URL:
        raise Unavailable("The worker has no PULSAR_URL.")
    from telemetry.bus.pulsar import PulsarBus
    from telemetry.bus.pulsar.sender import Outgoing

    bus = get_bus()
    assert isinstance(bus, PulsarBus)
    try:
        bus.publish_events(
            Outgoing(one.body.encode(), {"Idempotency-Key": str(one.key)}, one.device or one.source)
            for one in deliveries
        )
    except BusUnavailableError as failure:
        raise Unavailable(str(failure)) from None
    except InputError as mistake:
        raise Refused(str(mistake)) from None


KINDS = [Kind(PULSAR_EVENT, publish_events, batch=500, timeout=30 * SECOND)]
