"""Putting deliveries in the outbox."""

from collections.abc import Iterable
from operator import attrgetter

from django.db import connections, transaction
from django.db.models import DateTimeField, JSONField, QuerySet, UUIDField
from django.utils import timezone

from infrastructure.bulk import insert_rows
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.storable import storable_text

MAX_ERROR_LENGTH = 500


def enqueue(deliveries: Iterable[Delivery]) -> None:
    """Saves new deliveries in bulk, in the caller's transaction.

    One made with `state=FAILED` and a `last_error` is only listed, until someone sends it again.
    One made with a `lane` waits in that, in place of its address's own.
    """
    rows = list(deliveries)
    if not rows:
        return
    lanes: dict[tuple[str, str], Lane] = {}
    for row in rows:
        row.destination = storable_text(row.destination)
        row.state = str(row.state)
        row.device = row.device and storable_text(row.device)
        row.last_error = storable_text(row.last_error[:MAX_ERROR_LENGTH])
        if row.state != Delivery.State.PENDING:
            row.finished = row.created
        route = row.kind, row.lane or row.address or row.destination
        if route not in lanes:
            lanes[route] = Lane(
                id=row.lane or Lane.id_for(*route), kind=row.kind, destination=row.destination
            )
        row.lane = lanes[route].id
    names = {row.lane: row.destination for row in rows if row.address}  # these can be renamed
    with transaction.atomic(savepoint=False):
        Lane.objects.bulk_create(lanes.values(), ignore_conflicts=True)
        for lane_id, shown in Lane.objects.filter(id__in=names).values_list("id", "destination"):
            if shown != names[lane_id]:
                Lane.objects.filter(id=lane_id).update(destination=names[lane_id])
        _insert(rows)


def show_destination(delivery: Delivery, destination: str) -> None:
    """For a kind that looks the place up at each attempt, where it may have been corrected or renamed."""
    if destination != delivery.destination:
        Delivery.objects.filter(pk=delivery.pk).update(destination=destination)
        Lane.objects.filter(id=delivery.lane).update(destination=destination)


def _insert(rows: list[Delivery]) -> None:
    """Several times quicker than `bulk_create`, which matters when every message fires."""
    database = connections["default"]
    fields = [field for field in Delivery._meta.concrete_fields if not field.primary_key]
    columns = []
    for field in fields:
        values = list(map(attrgetter(field.attname), rows))
        if isinstance(field, DateTimeField | JSONField | UUIDField):
            values = [field.get_db_prep_value(value, database, prepared=True) for value in values]
        columns.append(values)
    insert_rows(Delivery, [str(field.column) for field in fields], list(zip(*columns, strict=True)))


def send_again(deliveries: QuerySet[Delivery]) -> int:
    """Makes them due now, with the keys that they had, and returns how many there were."""
    now = timezone.now()
    with transaction.atomic():
        Lane.objects.filter(id__in=deliveries.values("lane")).update(paused_until=now, failures=0)
        return deliveries.update(state=Delivery.State.PENDING, queued=now, due=now, setbacks=0, finished=None)
