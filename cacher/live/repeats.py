"""An entry with a key takes effect once."""

import hashlib
import time
from itertools import islice

from django.db.models import Max

from cacher.models import Heartbeat, SeenKey
from telemetry.bulk import insert_rows
from telemetry.bus.contract import Arrival, Run
from telemetry.times import DAY, MINUTE

KEYS_KEPT_FOR = DAY
_AT_ONCE = 900


def without_repeats(arrivals: list[Arrival | Run]) -> tuple[list[Arrival | Run], list[tuple[str, int, str]]]:
    """Also returns the new keys, for `remember`."""
    digests = {
        place: hashlib.sha256(f"{arrival.entry.topic}\n{arrival.entry.key}".encode()).hexdigest()[:32]
        for place, arrival in enumerate(arrivals)
        if isinstance(arrival, Arrival) and arrival.entry.key is not None
    }
    if not digests:
        return arrivals, []
    seen: set[str] = set()
    asked = iter(digests.values())
    while some := list(islice(asked, _AT_ONCE)):
        seen.update(SeenKey.objects.filter(digest__in=some).values_list("digest", flat=True))
    fresh: list[Arrival | Run] = []
    keys = []
    for place, arrival in enumerate(arrivals):
        if place in digests and isinstance(arrival, Arrival):
            if digests[place] in seen:
                continue
            seen.add(digests[place])
            run = str(arrival.entry.key).rpartition(":")[0] if arrival.entry.origin else ""
            keys.append((digests[place], arrival.received, run))
        fresh.append(arrival)
    return fresh, keys


def remember(keys: list[tuple[str, int, str]]) -> None:
    insert_rows(SeenKey, ("digest", "received", "run"), keys)


def forget_old_keys() -> bool:
    """Counts from what has been read, so that a repeat that is still waiting on the bus is recognised."""
    read_up_to = Heartbeat.objects.values_list("read_up_to", flat=True).first() or 0
    old = SeenKey.objects.filter(received__lt=min(read_up_to, time.time_ns()) - KEYS_KEPT_FOR)
    # A generator sends its last step again when it resumes, however long it has been stopped.
    for run, newest in old.exclude(run="").values_list("run").annotate(Max("received")):
        old.filter(run=run, received__lt=newest - MINUTE).delete()
    return bool(SeenKey.objects.filter(pk__in=old.filter(run="").values("pk")[:20_000]).delete()[0])
