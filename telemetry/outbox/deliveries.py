"""Webhooks: the payload as a JSON POST."""

from typing import NamedTuple

from telemetry.declarations import declared
from telemetry.errors import InputError
from telemetry.outbox.addresses import shown_url
from telemetry.outbox.http import post
from telemetry.outbox.kind import Kind, TryLater
from telemetry.outbox.models import Delivery
from telemetry.outbox.queue import show_destination
from telemetry.outbox.secret_headers import expand_headers, expand_secrets


class Target(NamedTuple):
    url: str
    secret_headers: dict[str, str]


def send_webhook(deliveries: list[Delivery]) -> None:
    (delivery,) = deliveries
    target = Target(delivery.address or delivery.destination, {})
    # Looked up now, so that no header is copied into the outbox, and a correction is used at once.
    for target_of in declared("deliveries", "webhook_target"):
        target = target_of(delivery) or target
    show_destination(delivery, shown_url(target.url))
    try:
        url, secrets = expand_secrets(target.url).strip(), expand_headers(target.secret_headers)
    except InputError as mistake:
        raise TryLater(str(mistake)) from None
    headers = {"content-type": "application/json"} | {name.lower(): value for name, value in secrets.items()}
    post(url, delivery.body.encode(), headers | {"Idempotency-Key": str(delivery.key)})


KINDS = [Kind("webhook", send_webhook)]
