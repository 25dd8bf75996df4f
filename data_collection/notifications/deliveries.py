"""What the outbox needs from notifications. apprise is slow to load, so it is imported where it is used."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from data_collection.models import Event, EventType
from data_collection.notifications.markup import escape_for
from data_collection.notifications.models import Notification, OpenAlert
from data_collection.notifications.recipients import Notes, Recipients, blocked_ids
from data_collection.notifications.routing import FIRED
from data_collection.notifications.wording import FORMAT, Alert, alert_of, event_payload
from infrastructure.errors import InputError
from infrastructure.lease import Lease
from infrastructure.outbox.kind import Kind, NotDelivered, Refused, Unavailable
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.outbox.sending import TURN_SECONDS, claim_length
from infrastructure.times import SECOND

if TYPE_CHECKING:
    from data_collection.notifications.paging import Service

NOTIFICATION = "notification"


def address_of(notification_id: int) -> str:
    return f"notification {notification_id}"


def lane_of(notification_id: int) -> str:
    return Lane.id_for(NOTIFICATION, address_of(notification_id))


def send_test(notification: Notification) -> None:
    """Sends a made-up event now, past the outbox, so that the caller learns the outcome: NotDelivered."""
    from data_collection.notifications.sending import send_message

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
    payload = event_payload(notification.to_rule(), event, FIRED, f"{settings.TIDEGATE_URL}/admin/")
    service, key = _open(notification), str(uuid4())
    if service.pages:
        _alert(service, alert_of(payload, key, str), notification.pk, None)
    else:
        send_message(service, [payload], key, Recipients({}))


def _split(due: list[Delivery]) -> Iterable[list[Delivery]]:
    """Alerts go one by one. A message that has been tried stays as it was, and all else joins its group's new one."""
    if not due:
        return []
    with suppress(NotDelivered):  # which sending will report
        if _service_of(due[0]).pages:
            return ([delivery] for delivery in due)
    messages = defaultdict(list)
    for delivery in due:
        messages[delivery.options.get("message"), delivery.options.get("group")].append(delivery)
    # New ones first, and last those that only wait for an earlier one, which they must not starve.
    blocked = blocked_ids(_set_back(due[0].lane))
    return sorted(
        messages.values(), key=lambda rows: (rows[0].setbacks > 0, rows[0].id in blocked, rows[0].id)
    )


def _set_back(lane: str) -> dict[int, Notes]:
    """By delivery, oldest first: who has had the messages that others may overtake."""
    rows = Delivery.objects.filter(state=Delivery.State.PENDING, lane=lane, setbacks__gt=0).order_by("id")
    return {pk: notes for pk, notes in rows.values_list("id", "options__recipients") if notes}


def _send(deliveries: list[Delivery]) -> None:
    service = _service_of(deliveries[0])
    if any(delivery.payload["format"] > FORMAT for delivery in deliveries):
        raise Refused("A newer Tidegate wrote this message. Upgrade the worker, and send it again.")
    if service.pages:
        for delivery in deliveries:
            _page(service, delivery)
    else:
        _tell(service, deliveries)


def _service_of(delivery: Delivery) -> "Service":
    """By the URL as it is now, so that a corrected one also serves what is waiting."""
    notification = Notification.objects.filter(pk=delivery.options["notification"]).first()
    if not notification or not notification.is_active:
        raise Refused(f"The notification was {'switched off' if notification else 'deleted'}.")
    return _learn(notification)


def learn_services() -> None:
    """The cacher must know which notifications page, and a URL's variables may have changed since the last start."""
    for notification in Notification.objects.filter(
        Q(pages=None) | Q(service_url__contains="$"), is_active=True
    ):
        with suppress(NotDelivered):
            _learn(notification)


def _learn(notification: Notification) -> "Service":
    service = _open(notification)
    if notification.pages != service.pages:
        unchanged = Notification.objects.filter(pk=notification.pk, service_url=notification.service_url)
        unchanged.update(pages=service.pages)
    return service


def _open(notification: Notification) -> "Service":
    from data_collection.notifications.service_urls import open_service

    try:
        return open_service(notification.service_url)
    except InputError as mistake:
        raise Unavailable(mistake.message) from None  # what waits goes out once the variable is put right


def _page(service: "Service", delivery: Delivery) -> None:
    alert = alert_of(delivery.payload, str(delivery.key), escape_for({service.scheme}, False))
    about = delivery.options["notification"], delivery.event_id
    _alert(service, alert, *about)
    if delivery.event_id is not None and not alert.has_ended:
        later = Delivery.objects.filter(event_id=delivery.event_id, lane=delivery.lane, id__gt=delivery.id)
        if last := later.filter(state=Delivery.State.DELIVERED).order_by("id").last():
            _page(service, last)  # this one was sent again, and would undo the event's end or rise


def _alert(service: "Service", alert: Alert, notification_id: int, event_id: int | None) -> None:
    from data_collection.notifications import alertmanager
    from data_collection.notifications.paging import ALERTMANAGER
    from data_collection.notifications.sending import send_alert

    if service.scheme == ALERTMANAGER:
        alertmanager.send(service, alert, notification_id, event_id)
    else:
        send_alert(service, alert)


def with_open_alerts() -> list[str]:
    return list(map(str, OpenAlert.objects.values_list("notification_id", flat=True).distinct()))


def refresh_alerts(notification_id: str) -> None:
    """It takes a turn at the notification's lane, so that it cannot reopen an alert that is being resolved."""
    from data_collection.notifications import alertmanager
    from data_collection.notifications.paging import ALERTMANAGER

    pk = int(notification_id)
    lease = Lease(Lane.objects.filter(id=lane_of(pk)), claim_length(KINDS[0]))
    for _ in range(20):  # a sender's turn is short
        if lease.take():
            break
        time.sleep(TURN_SECONDS / 2)
    else:
        return
    health: dict[str, Any] = {}
    try:
        notification = Notification.objects.filter(pk=pk, is_active=True).first()
        if notification and (service := _open(notification)).scheme == ALERTMANAGER:
            alertmanager.refresh(service, pk, lease.renew)
            health = {"failures": 0, "last_error": ""}
        else:
            OpenAlert.objects.filter(notification_id=pk).delete()
    except NotDelivered as failure:
        health = {"failures": F("failures") + 1, "last_error": str(failure)}
    finally:
        lease.write(claimed_until=timezone.now(), **health)


def _tell(service: "Service", deliveries: list[Delivery]) -> None:
    from data_collection.notifications.sending import send_message

    payloads = [payload for delivery in deliveries if not (payload := delivery.payload).get("only_resolves")]
    if not payloads:
        return
    first = deliveries[0]
    rows = Delivery.objects.filter(id__in=[delivery.id for delivery in deliveries])
    options = {"notification": first.options["notification"], "message": str(first.key)} | first.options

    def keep(notes: Notes) -> None:
        if (changed := options | {"recipients": notes}) != first.options:
            rows.update(options=changed)
            first.options = changed

    notes = options.get("recipients", {})
    recipients = Recipients(notes, (older for pk, older in _set_back(first.lane).items() if pk < first.id))
    keep(notes)  # now, so that after a crash the same message has the same key
    try:
        send_message(service, payloads, options["message"], recipients)
    except Refused:
        keep(recipients.notes() | {"refusals": {}})  # sending it again asks them again
        raise
    except NotDelivered:
        keep(recipients.notes())
        raise
    keep({})  # sending it again is then for everyone


KINDS = [Kind(NOTIFICATION, _send, batch=10_000, timeout=40 * SECOND, split=_split)]
