"""Putting deliveries in the outbox."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from telemetry.outbox.models import Delivery, Lane
from telemetry.storable import storable_text

LONGEST_ERROR = 500


def enqueue(deliveries: Iterable[Delivery]) -> None:
    """Saves new deliveries in bulk, in the caller's transaction.

    One made with `state=FAILED` and a `last_error` is only listed, until someone sends it again.
    """
    rows = list(deliveries)
    if not rows:
        return
    lanes: dict[tuple[str, str], Lane] = {}
    for row in rows:
        row.destination = storable_text(row.destination)
        row.device = row.device and storable_text(row.device)
        row.last_error = storable_text(row.last_error[:LONGEST_ERROR])
        if row.state != Delivery.State.PENDING:
            row.finished = row.created
        route = row.kind, row.destination
        if route not in lanes:
            lanes[route] = Lane(id=Lane.id_for(*route), kind=row.kind, destination=row.destination)
        row.lane = lanes[route].id
    with transaction.atomic(savepoint=False):
        Lane.objects.bulk_create(lanes.values(), ignore_conflicts=True)
        Delivery.objects.bulk_create(rows, batch_size=1000)


def send_again(deliveries: QuerySet[Delivery]) -> int:
    """Makes them due now, with the keys that they had, and returns how many there were."""
    now = timezone.now()
    with transaction.atomic():
        Lane.objects.filter(id__in=deliveries.values("lane")).update(paused_until=now, failures=0)
        return deliveries.update(state=Delivery.State.PENDING, queued=now, due=now, setbacks=0, finished=None)
