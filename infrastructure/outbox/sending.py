"""Sending what is due, one destination's lane at a time."""

import logging
import time
from collections import defaultdict, deque
from datetime import datetime, timedelta
from functools import cache

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from infrastructure.declarations import declared
from infrastructure.lease import Lease
from infrastructure.outbox.kind import IN_ORDER, Kind, NotDelivered, Refused, TryLater, Unavailable
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.outbox.queue import MAX_ERROR_LENGTH
from infrastructure.storable import storable_text
from infrastructure.times import SECOND

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5  # results are written once a turn, so a crash repeats at most this much sending
ROWS_IN_TURN = 200
MAX_WAIT = 15  # seconds, and so the most that a destination waits once it is back
# After this many failures in a row, a destination is tried once a second however many deliveries are due.
FAILURES_BEFORE_PAUSE = 3
_CLAIM_MARGIN = 3  # seconds


@cache
def kinds() -> dict[str, Kind]:
    return {kind.name: kind for listed in declared("deliveries", "KINDS") for kind in listed}


def due_lanes() -> list[str]:
    now = timezone.now()
    if not _due(now).exists():  # the usual case, and a much cheaper query to build
        return []
    has_due = Exists(_due(now).filter(lane=OuterRef("id")))
    lanes = Lane.objects.filter(has_due, claimed_until__lte=now, paused_until__lte=now)
    return list(lanes.values_list("id", flat=True))


def send_due(lane_id: str) -> bool:
    """Takes one turn at a lane. Returns whether more may be due."""
    lane = Lane.objects.filter(id=lane_id).first()
    if lane is None:
        return False
    kind = kinds().get(lane.kind) or Kind(lane.kind, _refuse_unknown)
    lease = Lease(Lane.objects.filter(id=lane_id), claim_length(kind))
    if not lease.take(paused_until__lte=timezone.now()):
        return False
    waiting = _due(timezone.now()).filter(lane=lane.id).order_by("setbacks", "id")
    rows = list(waiting[: max(kind.batch, ROWS_IN_TURN)])
    ends = time.monotonic() + TURN_SECONDS
    delivered: list[int] = []
    batch: list[Delivery] = []
    failure = None
    for batch in kind.batches(_without_overtaking(rows)):
        if failure := _attempt(kind, batch):
            break
        delivered += [row.id for row in batch]
        if time.monotonic() > ends:
            break
    _record(lane, lease, delivered, batch, failure)
    return failure is not None or len(delivered) < len(rows) or len(rows) >= ROWS_IN_TURN


def claim_length(kind: Kind) -> timedelta:
    return timedelta(seconds=TURN_SECONDS + kind.timeout / SECOND + _CLAIM_MARGIN)


def _due(now: datetime) -> QuerySet[Delivery]:
    return Delivery.objects.filter(state=Delivery.State.PENDING, due__lte=now)


def _without_overtaking(rows: list[Delivery]) -> list[Delivery]:
    """One that must keep its order takes the wait and setbacks of the one that it would pass, and so follows it."""
    if not (devices := {row.device or "" for row in rows if row.options.get(IN_ORDER)}):
        return rows
    set_back = Delivery.objects.filter(
        Q(device__in=devices) | Q(device=None),
        state=Delivery.State.PENDING,
        lane=rows[0].lane,
        setbacks__gt=0,
    )
    waiting: dict[str | None, deque[int]] = defaultdict(deque)
    for device, pk in set_back.order_by("id").values_list("device", "id"):
        waiting[device].append(pk)
    going, behind = [], defaultdict(list)
    for row in rows:
        earlier = waiting[row.device]
        if earlier and earlier[0] < row.id and row.options.get(IN_ORDER):
            behind[earlier[0]].append(row.id)
            continue
        going.append(row)
        if row.id in earlier:
            earlier.remove(row.id)
    for pk, setbacks, due in set_back.filter(id__in=behind).values_list("id", "setbacks", "due"):
        Delivery.objects.filter(id__in=behind[pk]).update(setbacks=setbacks, due=due)
    return going


def _attempt(kind: Kind, batch: list[Delivery]) -> NotDelivered | None:
    try:
        kind.send(batch)
    except NotDelivered as failure:
        return failure
    except Exception as error:
        log.exception("Sending %s went wrong", batch[0])
        return TryLater(f"Sending failed with {type(error).__name__}. The worker's log has the details.")
    return None


def _refuse_unknown(deliveries: list[Delivery]) -> None:
    raise Refused(f'This system has no way to send a delivery of the kind "{deliveries[0].kind}".')


def _record(
    lane: Lane, lease: Lease, delivered: list[int], last: list[Delivery], failure: NotDelivered | None
) -> None:
    now = timezone.now()
    if delivered:
        lane.failures, lane.last_error = 0, ""
    with transaction.atomic():
        Delivery.objects.filter(id__in=delivered).update(
            state=Delivery.State.DELIVERED, attempts=F("attempts") + 1, finished=now, last_error=""
        )
        if failure:
            _record_failure(lane, last, failure, now)
        health = {"failures": lane.failures, "last_error": lane.last_error}
        lease.write(claimed_until=now, paused_until=lane.paused_until, **health)


def _record_failure(lane: Lane, batch: list[Delivery], failure: NotDelivered, now: datetime) -> None:
    reason = storable_text(str(failure)[:MAX_ERROR_LENGTH])
    if reason != lane.last_error:
        log.warning("Could not send %s: %s", batch[0], reason)
    lane.last_error = reason
    rows = Delivery.objects.filter(id__in=[row.id for row in batch], state=Delivery.State.PENDING)
    noted = {"attempts": F("attempts") + 1, "last_error": reason}
    if isinstance(failure, Refused):
        rows.update(state=Delivery.State.FAILED, finished=now, **noted)
        return
    lane.failures += 1
    if isinstance(failure, Unavailable):
        rows.update(**noted)
        lane.paused_until = now + max(
            _back_off(lane.failures), timedelta(seconds=failure.retry_after / SECOND)
        )
        return
    rows.update(setbacks=F("setbacks") + 1, due=now + _back_off(batch[0].setbacks + 1), **noted)
    if lane.failures >= FAILURES_BEFORE_PAUSE:
        lane.paused_until = now + _back_off(1)


def _back_off(failures: int) -> timedelta:
    return timedelta(seconds=min(2 ** min(failures - 1, 10), MAX_WAIT))
