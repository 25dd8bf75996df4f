"""How long deliveries are tried, and how long they stay listed."""

from datetime import timedelta

from django.db.models import OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Concat
from django.utils import timezone

from infrastructure.outbox.models import Delivery, Lane

TRY_FOR = timedelta(days=3)
KEEP_DELIVERED = timedelta(days=7)
MAX_DELIVERED = 100_000
ROWS_AT_ONCE = 5_000  # keeps each write short, since the cacher waits behind it on SQLite


def give_up() -> bool:
    """Lists as failed what has waited for too long, if its destination is still failing."""
    now = timezone.now()
    failing = Lane.objects.filter(failures__gt=0)
    overdue = Delivery.objects.filter(
        state=Delivery.State.PENDING, queued__lt=now - TRY_FOR, lane__in=failing.values("id")
    )
    reason = Subquery(Lane.objects.filter(id=OuterRef("lane")).values("last_error"))
    explained = Concat(
        Value(f"Gave up after {TRY_FOR.days} days. "), reason, output_field=reason.output_field
    )
    ids = _some(overdue)
    if ids:
        overdue.filter(id__in=ids).update(state=Delivery.State.FAILED, finished=now, last_error=explained)
    return len(ids) == ROWS_AT_ONCE


def trim() -> bool:
    """Only delivered rows go. A failed one stays until someone sends it again or deletes it."""
    delivered = Delivery.objects.filter(state=Delivery.State.DELIVERED)
    unwanted = delivered.filter(finished__lt=timezone.now() - KEEP_DELIVERED)
    for newest_surplus in delivered.order_by("-id").values_list("id", flat=True)[MAX_DELIVERED:][:1]:
        unwanted |= delivered.filter(id__lte=newest_surplus)
    ids = _some(unwanted)
    if ids:
        delivered.filter(id__in=ids).delete()
    return len(ids) == ROWS_AT_ONCE


def _some(deliveries: QuerySet[Delivery]) -> list[int]:
    return list(deliveries.values_list("id", flat=True)[:ROWS_AT_ONCE])
