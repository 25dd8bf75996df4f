"""The outbox's background work."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from infrastructure.outbox.models import Delivery, Lane
from infrastructure.outbox.retention import ROWS_AT_ONCE, give_up, trim
from infrastructure.outbox.sending import MAX_WAIT, claim_length, due_lanes, kinds, send_due
from infrastructure.times import MILLISECOND, MINUTE, SECOND
from infrastructure.worker.job import Job

# Waits are stored as wall-clock times, so a clock that is set back would lengthen them by as much.


SKEW = timedelta(seconds=10)  # by which the clocks of two machines may differ


def end_impossible_waits() -> bool:
    """Makes due whatever was queued, tried or claimed at a time that is still to come."""
    now = timezone.now()
    ahead = now + SKEW
    lanes = Lane.objects.filter(claimed_until__gt=ahead + max(map(claim_length, kinds().values())))
    if lanes.exists():  # on SQLite even an idle UPDATE makes the cacher wait
        lanes.update(claimed_until=now, paused_until=now)
    waiting = Delivery.objects.filter(
        Q(queued__gt=ahead) | Q(setbacks__gt=0, due__gt=ahead + timedelta(seconds=MAX_WAIT)),
        state=Delivery.State.PENDING,
    )
    if ids := list(waiting.order_by("id").values_list("id", flat=True)[:ROWS_AT_ONCE]):
        waiting.filter(id__in=ids).update(queued=now, due=now)
    return len(ids) == ROWS_AT_ONCE


JOBS = [
    Job("outbox.send", send_due, every=250 * MILLISECOND, due=due_lanes, concurrency=32),
    Job("outbox.clock", end_impossible_waits, every=10 * SECOND),
    Job("outbox.give_up", give_up, every=10 * MINUTE),
    Job("outbox.trim", trim, every=MINUTE),
]
