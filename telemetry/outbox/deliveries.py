"""Webhooks: the payload as a JSON POST."""

from telemetry.declarations import declared
from telemetry.errors import InputError
from telemetry.outbox.http import post
from telemetry.outbox.kind import Kind, TryLater
from telemetry.outbox.models import Delivery
from telemetry.outbox.secret_headers import expand_headers


def send_webhook(deliveries: list[Delivery]) -> None:
    (delivery,) = deliveries
    headers = {"content-type": "application/json"}
    try:
        # Looked up now, so that no secret is copied into the outbox and a changed one is used at once.
        for headers_for in declared("deliveries", "webhook_headers"):
            headers |= {name.lower(): value for name, value in expand_headers(headers_for(delivery)).items()}
    except InputError as mistake:
        raise TryLater(str(mistake)) from None
    post(delivery.destination, delivery.body.encode(), headers | {"Idempotency-Key": str(delivery.key)})


KINDS = [Kind("webhook", send_webhook)]
