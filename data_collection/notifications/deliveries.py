"""What the outbox needs from notifications."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from data_collection.models import Event, EventType
from data_collection.notifications.models import Notification
from data_collection.notifications.rule import FIRED
from data_collection.notifications.wording import FORMAT, Payload, event_payload
from telemetry.outbox.kind import Kind, Refused
from telemetry.outbox.models import Delivery
from telemetry.times import SECOND

NOTIFICATION = "notification"


def send_test(notification: Notification) -> None:
    """Sends a made-up event now, past the outbox, so that the caller learns the outcome: NotDelivered."""
    now = timezone.now()
    event = Event(
        id=0,
        event_type=EventType(name="Tidegate test"),
        trigger_key="test",
        device="test-device",
        start_datetime=now - timedelta(seconds=30),
        fired_datetime=now,
        values={"value": 21.5},
    )
    _send(
        notification, [event_payload(notification.to_rule(), event, FIRED, f"{settings.TIDEGATE_URL}/admin/")]
    )


def _send_as_one(deliveries: list[Delivery]) -> None:
    """To the URL as it is now, so that a corrected one also serves what is waiting."""
    notification = Notification.objects.filter(pk=deliveries[0].options["notification"]).first()
    if not notification or not notification.is_active:
        raise Refused(f"The notification was {'switched off' if notification else 'deleted'}.")
    payloads = [delivery.payload for delivery in deliveries]
    if any(payload["format"] > FORMAT for payload in payloads):
        raise Refused("A newer Tidegate wrote this message. Upgrade the worker, and send it again.")
    _send(notification, payloads)


def _send(notification: Notification, payloads: list[Payload]) -> None:
    from data_collection.notifications.sending import send  # apprise is slow to load

    send(notification.service_url, payloads)


KINDS = [Kind(NOTIFICATION, _send_as_one, batch=10_000, timeout=40 * SECOND)]
