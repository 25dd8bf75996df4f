"""The event shard reads no bus. The other shards hand it their events, and the outages, in their own commits."""

import time
from collections.abc import Collection, Sequence

import orjson
from django.db.models import Q

from cacher.live.storage import load_clocks
from cacher.models import Handover
from cacher.sharding.plan import EVENT_SHARD
from cacher.sharding.share import HandedEvent
from infrastructure.bulk import insert_rows
from infrastructure.times import EARLIEST
from telemetry.bus.contract import Arrival, BusRead, Entry, MessageRun, Positions
from telemetry.messages import OutageMark

READ_AT_ONCE = 10_000
LOOK_EVERY = 0.1  # seconds
_POSITION = "handed over"


def hand_over(items: Sequence[HandedEvent | OutageMark]) -> None:
    rows = [
        (item.at, "outage", orjson.dumps(item))
        if isinstance(item, OutageMark)
        else (item.received, "event", orjson.dumps(item))
        for item in items
    ]
    insert_rows(Handover, ("received", "kind", "body"), rows)


def unread(positions: Positions) -> Q:
    received, number = map(int, positions.get(_POSITION, f"{EARLIEST} 0").split())
    return Q(received__gte=received) & (Q(received__gt=received) | Q(id__gt=number))


class HandoverReader:
    """A Reader. It stays behind the slowest shard's clock, so that it gives all in order of `received`."""

    def __init__(self, positions: Positions, to_the_end: bool) -> None:
        self._positions, self._to_the_end = positions, to_the_end

    def follow(self, topics: Collection[str], if_used: Collection[str] = ()) -> None:
        pass

    def read(self, wait: float) -> BusRead:
        slowest = min(clock for shard, clock in load_clocks().items() if shard != EVENT_SHARD)
        complete_to = max(
            EARLIEST, slowest if self._to_the_end else slowest - 1
        )  # more may come at that very time
        waiting = Handover.objects.filter(unread(self._positions), received__lte=complete_to)
        rows = list(waiting.order_by("received", "id")[:READ_AT_ONCE])
        if rows:
            self._positions = {_POSITION: f"{rows[-1].received} {rows[-1].pk}"}
        else:
            time.sleep(min(wait, LOOK_EVERY))
        arrivals: list[Arrival | MessageRun] = [
            Arrival(Entry("", bytes(row.body), row.kind), row.received)  # type: ignore[arg-type]
            for row in rows
        ]
        is_caught_up = len(rows) < READ_AT_ONCE and complete_to > EARLIEST
        return BusRead(arrivals, self._positions, complete_to if is_caught_up else None)

    def acknowledge(self) -> None:
        Handover.objects.exclude(unread(self._positions)).delete()

    def close(self) -> None:
        pass
