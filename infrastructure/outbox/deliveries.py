"""Webhooks: the payload as JSON, in a POST, PUT or PATCH."""

from typing import NamedTuple

from infrastructure.declarations import declared
from infrastructure.errors import InputError
from infrastructure.outbox.addresses import fill_url, shown_url
from infrastructure.outbox.http import post
from infrastructure.outbox.kind import Kind, TryLater
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import show_destination
from infrastructure.outbox.secret_headers import expand_headers, expand_secrets


class Target(NamedTuple):
    url: str
    secret_headers: dict[str, str]
    method: str = "POST"


def send_webhook(deliveries: list[Delivery]) -> None:
    (delivery,) = deliveries
    target = Target(delivery.address or delivery.destination, {}, delivery.options.get("method", "POST"))
    # Looked up now, so that no header is copied into the outbox, and a correction is used at once.
    for target_of in declared("deliveries", "webhook_target"):
        target = target_of(delivery) or target
    show_destination(delivery, shown_url(target.url))
    try:
        url, secrets = expand_secrets(target.url).strip(), expand_headers(target.secret_headers)
    except InputError as mistake:
        raise TryLater(str(mistake)) from None
    url = fill_url(url, delivery.options.get("url_texts", {}))  # last, so that no value can name a secret
    headers = {"content-type": "application/json"} | {name.lower(): value for name, value in secrets.items()}
    post(url, delivery.body.encode(), headers | {"Idempotency-Key": str(delivery.key)}, target.method)


KINDS = [Kind("webhook", send_webhook)]
