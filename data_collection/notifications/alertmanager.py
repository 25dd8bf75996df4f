"""Prometheus Alertmanager's API v2.

It knows an alert by its labels, keeps it only in memory, and resolves one that is not sent again. So what it
was sent is kept as a row, and sent again until the event is over.
"""

import re
from base64 import b64encode
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from data_collection.models import Event
from data_collection.notifications.events import read_alarms
from data_collection.notifications.models import OpenAlert
from data_collection.notifications.paging import Service, request
from data_collection.notifications.sending import hand_over
from data_collection.notifications.template import MAX_VALUE_LENGTH
from data_collection.notifications.wording import Alert
from infrastructure.bulk import any_of
from telemetry.where import attribute_values

DEFAULT_PORT = 9093
VALID_FOR = timedelta(hours=1)  # and so how long Tidegate may be down without its alerts being resolved
SKEW = timedelta(seconds=10)  # an end that is still to come by Alertmanager's clock would be ignored
ALERTS_AT_ONCE = 500
MAX_LABELS = 50  # from attributes

Sent = dict[str, Any]


def send(service: Service, alert: Alert, notification_id: int, event_id: int | None) -> None:
    if event_id is None:  # a test, which Alertmanager resolves after its `resolve_timeout`
        _post(service, [] if alert.has_ended else [_new(alert)])
        return
    key: dict[str, Any] = {"notification_id": notification_id, "event_id": event_id}
    old = OpenAlert.objects.filter(**key).values_list("alert", flat=True).first()
    if alert.has_ended:
        _post(service, [_resolved(old)] if old else [])
        OpenAlert.objects.filter(**key).delete()
        return
    new = _new(alert)
    if old:  # other labels would be another alert, which only a new severity is worth
        new["labels"] = old["labels"] | {"severity": alert.level}
    replaced = [_resolved(old)] if old and old["labels"] != new["labels"] else []
    _post(service, [_firing(new), *replaced])
    OpenAlert.objects.update_or_create(**key, defaults={"alert": new})


def refresh(service: Service, notification_id: int, before_each: Callable[[], None]) -> None:
    """It also resolves those whose events no longer count as open, or are deleted."""
    rows = OpenAlert.objects.filter(notification_id=notification_id).order_by("event_id")
    last = -1
    while some := dict(rows.filter(event_id__gt=last).values_list("event_id", "alert")[:ALERTS_AT_ONCE]):
        before_each()
        alarms = read_alarms(Event.objects.filter(id__in=any_of(some)))
        over = some.keys() - {alarm.id for alarm in alarms if alarm.is_open}
        _post(service, [(_resolved if event in over else _firing)(alert) for event, alert in some.items()])
        if over:
            rows.filter(event_id__in=over).delete()
        last = max(some)


def _new(alert: Alert) -> Sent:
    values = {name: ",".join(attribute_values(alert.attributes, name)) for name in alert.attributes}
    labels = {_label_name(name): text[:MAX_VALUE_LENGTH] for name, text in values.items() if text}
    labels = dict(list(labels.items())[:MAX_LABELS]) | {
        "alertname": alert.event_type or "Tidegate",
        "severity": alert.level,
        "trigger": alert.trigger,
        "device": alert.device,
        "tidegate_event": alert.key,
    }
    began = timezone.now() - SKEW  # a device's clock may be ahead
    return {
        "labels": {name: text for name, text in labels.items() if text},
        "annotations": {"summary": alert.title, "description": alert.body},
        "startsAt": (min(datetime.fromisoformat(alert.fired), began) if alert.fired else began).isoformat(),
        "generatorURL": alert.link,
    }


def _label_name(attribute: str) -> str:
    """Letters, digits and `_`, with no digit first. Two `_` first are Prometheus's own."""
    name = re.sub("[^a-zA-Z0-9_]", "_", attribute).lstrip("_")
    return name if name[:1].isalpha() else f"_{name}"


def _firing(alert: Sent) -> Sent:
    return alert | {"endsAt": (timezone.now() + VALID_FOR).isoformat()}


def _resolved(alert: Sent) -> Sent:
    return alert | {
        "endsAt": max(datetime.fromisoformat(alert["startsAt"]), timezone.now() - SKEW).isoformat()
    }


def _post(service: Service, alerts: list[Sent]) -> None:
    plugin = service.plugin
    scheme, port = ("https", plugin.port or 443) if plugin.secure else ("http", plugin.port or DEFAULT_PORT)
    prefix = plugin.fullpath.rstrip("/").removesuffix("/api/v2/alerts")
    headers = dict(plugin.headers)
    if plugin.user:
        headers["Authorization"] = (
            "Basic " + b64encode(f"{plugin.user}:{plugin.password or ''}".encode()).decode()
        )
    if alerts:
        url = f"{scheme}://{plugin.host}:{port}{prefix}/api/v2/alerts"
        hand_over(service, lambda: request(service, "POST", url, alerts, headers))
