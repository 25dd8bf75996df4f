"""What others need to know of the cacher's shards. Its models are found by name, as that app lies above this one."""

import time
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.db import DatabaseError

from infrastructure.models.counters import Counter
from infrastructure.times import NEVER
from telemetry.bus.contract import MAIN_SHARD
from telemetry.reading.reader import SERIES
from telemetry.topics import NO_FIELD

TRUSTED_SECONDS = 2.0
READ_TO = "pulsar intake read to"  # a counter for each shard: see pulsar/backlog.py

_plan: tuple[float, dict[str, Any]] = (0.0, {})  # and until when it stands


def way_to_split(topic: str) -> tuple[str, int] | None:
    """Its device field and the number of device shards, if parts save them work. An old answer costs only time."""
    global _plan
    if time.monotonic() > _plan[0]:
        _plan = (time.monotonic() + TRUSTED_SECONDS, {})
        with suppress(DatabaseError):
            lease = apps.get_model("cacher", "Lease").objects.filter(pk=MAIN_SHARD)
            _plan = (_plan[0], lease.values_list("plan", flat=True).first() or {})
    plan = _plan[1]
    keyed_by, each, _ = plan.get("split", {}).get(topic, (NO_FIELD, "", ""))
    return None if each or keyed_by in (NO_FIELD, SERIES) else (keyed_by, plan["device_shards"])


def all_committed_to() -> int:
    """The arrival clock of the slowest shard that reads the bus."""
    clocks = apps.get_model("cacher", "StateRecord").objects.filter(
        section="engine", key="clock", shard__gte=MAIN_SHARD
    )
    return min((int(bytes(clock)) for clock in clocks.values_list("value", flat=True)), default=NEVER)


def is_split() -> bool:
    return apps.get_model("cacher", "Lease").objects.filter(pk__gt=MAIN_SHARD).exists()


def history_complete_before() -> int:
    """An arrival time. Past it, a shard that is behind would pass for devices that are silent.

    A cacher that is alone commits in order of arrival and leaves no gap, so then it is NEVER.
    """
    return max(all_committed_to(), 0) if is_split() else NEVER


def events_complete_before() -> int:
    """The event shard commits only when it has work, so its heartbeat says how far it is."""
    of_events = apps.get_model("cacher", "Heartbeat").objects.filter(pk__lt=MAIN_SHARD)
    return min([history_complete_before(), *of_events.values_list("read_up_to", flat=True)])


def read_to_name(shard: int) -> str:
    return READ_TO if shard == MAIN_SHARD else f"{READ_TO} {shard}"


def keep_read_to(last_shard: int) -> None:
    """For a new set of shards, which start where the main one stands."""
    Counter.objects.filter(name__startswith=f"{READ_TO} ").delete()
    Counter.store(dict.fromkeys(map(read_to_name, range(MAIN_SHARD, last_shard + 1)), Counter.read(READ_TO)))
