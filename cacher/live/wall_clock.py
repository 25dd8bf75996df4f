"""The arrival clock never goes back, but a machine's clock may: one with no battery starts in 1970."""

import time
from dataclasses import replace

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from cacher.live.regrouping import ask_to_regroup
from cacher.models import Handover, Heartbeat, Lease, StateRecord
from data_collection.effects import EndReason
from data_collection.models import Event
from infrastructure.times import MINUTE
from telemetry.bus.contract import Arrival, BusRead, MessageRun
from telemetry.models import LastValues

MAX_STEP_BACK = MINUTE  # after a smaller step back, timers just wait


class WallClock:
    """While the machine's clock is behind the arrival clock, the latter runs on from where it stood."""

    def __init__(self) -> None:
        self._offset = 0

    def now(self, arrival_clock: int) -> int:
        wall = time.time_ns()
        if abs(wall + self._offset - arrival_clock) > MAX_STEP_BACK:
            self._offset = max(0, arrival_clock - wall)
        return wall + self._offset

    def corrected(self, reading: BusRead, arrival_clock: int) -> BusRead:
        now = self.now(arrival_clock)
        if not self._offset:
            return reading

        def moved(moment: int) -> int:
            return min(moment + self._offset, now)

        arrivals: list[Arrival | MessageRun] = [
            replace(one, received=list(map(moved, one.received)))
            if isinstance(one, MessageRun)
            else replace(one, received=moved(one.received))
            for one in reading.arrivals
        ]
        return BusRead(arrivals, reading.positions, reading.caught_up_at and moved(reading.caught_up_at))


def reset_clock() -> None:
    """The way back from a wrong future. All state rests on the arrival clock, so it starts afresh."""
    with transaction.atomic():
        Lease.objects.update(fence=F("fence") + 1)  # a running cacher loads its state again
        still_open = Event.objects.filter(is_open=True).exclude(trigger_key="")
        ended = {"is_open": False, "end_reason": EndReason.CLOCK_RESET.value}
        still_open.filter(fired_datetime__lte=timezone.now()).update(end_datetime=timezone.now(), **ended)
        still_open.update(end_datetime=F("fired_datetime"), **ended)
        StateRecord.objects.all().delete()
        LastValues.objects.all().delete()
        Handover.objects.all().delete()
        Heartbeat.objects.update(read_up_to=0)
        if Lease.objects.count() > 1:  # the plan rests on what was stored of each topic
            ask_to_regroup()
