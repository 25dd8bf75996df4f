"""An entry with a key takes effect once, and so does an MQTT message."""

import hashlib
import time
from itertools import islice
from typing import NamedTuple

from django.db.models import Count, Max

from cacher.models import Heartbeat, SeenKey
from gateways.mqtt.receipts import Receipts, forget_deleted_brokers
from infrastructure.bulk import insert_rows
from infrastructure.times import DAY, MINUTE
from telemetry.bus.contract import NEWEST_KEYS_KEPT, Arrival, MessageRun

KEYS_KEPT_FOR = DAY
_AT_ONCE = 900


class Taken(NamedTuple):
    keys: list[tuple[str, int, str, str]]
    receipts: Receipts


def without_repeats(
    arrivals: list[Arrival | MessageRun], shard: int
) -> tuple[list[Arrival | MessageRun], Taken]:
    """Also returns what to `remember` with the commit."""
    receipts = Receipts(shard)
    arrivals = [one for one in arrivals if isinstance(one, MessageRun) or not receipts.is_repeat(one.entry)]
    arrivals, keys = _without_seen_keys(arrivals)
    return arrivals, Taken(keys, receipts)


def _without_seen_keys(
    arrivals: list[Arrival | MessageRun],
) -> tuple[list[Arrival | MessageRun], list[tuple[str, int, str, str]]]:
    digests = {
        place: hashlib.sha256(f"{arrival.entry.topic}\n{arrival.entry.key}".encode()).hexdigest()[:32]
        for place, arrival in enumerate(arrivals)
        if isinstance(arrival, Arrival) and arrival.entry.key is not None
    }
    if not digests:
        return arrivals, []
    seen: dict[str, str] = {}  # where each first came. Another shard may have been there before this one.
    asked = iter(digests.values())
    while some := list(islice(asked, _AT_ONCE)):
        seen.update(SeenKey.objects.filter(digest__in=some).values_list("digest", "place"))
    fresh: list[Arrival | MessageRun] = []
    keys = []
    for place, arrival in enumerate(arrivals):
        if place in digests and isinstance(arrival, Arrival):
            if (digest := digests[place]) not in seen:
                seen[digest] = arrival.place
                resumes = arrival.entry.origin or arrival.entry.kind == "topics"
                run = str(arrival.entry.key).rpartition(":")[0] if resumes else ""
                keys.append((digest, arrival.received, run, arrival.place))
            elif seen[digest] != arrival.place:
                continue
        fresh.append(arrival)
    return fresh, keys


def remember(taken: Taken) -> None:
    insert_rows(SeenKey, ("digest", "received", "run", "place"), taken.keys, "ON CONFLICT DO NOTHING")
    taken.receipts.save()


def forget_old_keys() -> bool:
    """Counts from what has been read, so that a repeat that is still waiting on the bus is recognised."""
    forget_deleted_brokers()
    read_up_to = Heartbeat.objects.order_by("read_up_to").values_list("read_up_to", flat=True).first() or 0
    old = SeenKey.objects.filter(received__lt=min(read_up_to, time.time_ns()) - KEYS_KEPT_FOR)
    # However long it was away, a generator sends its last step again, and a bridge its last request.
    runs = old.exclude(run="").values_list("run").annotate(Max("received"), count=Count("*"))
    for run, newest, _ in runs.filter(count__gt=NEWEST_KEYS_KEPT):
        keys = old.filter(run=run)
        last_kept = keys.order_by("-received").values_list("received", flat=True)[NEWEST_KEYS_KEPT - 1]
        keys.filter(received__lt=min(last_kept, newest - MINUTE)).delete()
    return bool(SeenKey.objects.filter(pk__in=old.filter(run="").values("pk")[:20_000]).delete()[0])
