"""What others need to know of the cacher's shards. Its models are found by name, as that app lies above this one."""

import time
from contextlib import suppress

from django.apps import apps
from django.db import DatabaseError

from infrastructure.models.counters import Counter
from infrastructure.times import NEVER
from telemetry.bus.contract import MAIN_SHARD
from telemetry.topics import NO_FIELD

TRUSTED_SECONDS = 2.0
READ_TO = "pulsar intake read to"  # a counter for each shard: see pulsar/backlog.py

_fields: tuple[float, dict[str, str]] = (0.0, {})  # and until when they stand


def field_split_by(topic: str) -> str | None:
    """Its device field, if an index by that saves the shards work. An old answer costs only time."""
    global _fields
    if time.monotonic() > _fields[0]:
        _fields = (time.monotonic() + TRUSTED_SECONDS, {})
        with suppress(DatabaseError):
            lease = apps.get_model("cacher", "Lease").objects.filter(pk=MAIN_SHARD)
            split = lease.values_list("plan__split", flat=True).first() or {}
            _fields[1].update(
                (name, way) for name, (way, each, _) in split.items() if way != NO_FIELD and not each
            )
    return _fields[1].get(topic)


def all_committed_to() -> int:
    """The arrival clock of the slowest shard that reads the bus."""
    clocks = apps.get_model("cacher", "StateRecord").objects.filter(
        section="engine", key="clock", shard__gte=MAIN_SHARD
    )
    return min((int(bytes(clock)) for clock in clocks.values_list("value", flat=True)), default=NEVER)


def read_to_name(shard: int) -> str:
    return READ_TO if shard == MAIN_SHARD else f"{READ_TO} {shard}"


def keep_read_to(last_shard: int) -> None:
    """For a new set of shards, which start where the main one stands."""
    Counter.objects.filter(name__startswith=f"{READ_TO} ").delete()
    Counter.store(dict.fromkeys(map(read_to_name, range(MAIN_SHARD, last_shard + 1)), Counter.read(READ_TO)))
