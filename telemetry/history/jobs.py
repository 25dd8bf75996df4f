"""History's upkeep. Each step is safe to take twice."""

import time

from django.conf import settings

from infrastructure.times import DAY, EARLIEST, MINUTE, SECOND
from infrastructure.worker.job import Job
from telemetry.bus.connection import get_bus
from telemetry.history.clock import DoubtedClock
from telemetry.history.models import Kind
from telemetry.models import Topic

MAX_BACKLOG = 4 * 1024 * 1024  # bytes
_PARTS_OF_RETENTION = 30  # a message outlives its retention by at most one of them
_FRESH = 10 * SECOND  # generators and a restarted cacher follow history, and read that best as it was written
_clock = DoubtedClock()


def compact_history() -> bool:
    from telemetry.history.compaction import compact, sources_with_loose_chunks

    sources = sources_with_loose_chunks()
    if sources and not settings.PULSAR_URL and get_bus().backlog() > MAX_BACKLOG:
        return False  # the cacher, on this same machine, needs the processor more
    retentions = _retentions() if sources else {}
    more, now = False, time.time_ns()
    for topic_key, kind in sources:
        kept_for = retentions.get(topic_key)
        longest = DAY if kept_for is None else min(DAY, kept_for // _PARTS_OF_RETENTION)
        more |= compact(topic_key, Kind(kind), longest, range(now - _FRESH, now + MINUTE))
    return more


def expire_history(now: int | None = None) -> bool:
    from telemetry.history.catalog import save_catalog
    from telemetry.history.retention import expire, free_disk

    now = now or _clock.now()
    more = False
    for topic_key, kept_for in _retentions().items():
        before = EARLIEST if kept_for is None else max(now - kept_for, EARLIEST)
        more |= kept_for is not None and expire(topic_key, before) > 0
        save_catalog(topic_key, before)
    return free_disk() or more


def _retentions() -> dict[str, int | None]:
    """For each topic with history. One that was deleted has the default."""
    from telemetry.history.store import topic_keys

    known = {topic.pulsar_name: topic for topic in Topic.objects.only("pulsar_name", "retention")}
    return {key: known.get(key, Topic()).kept_for for key in topic_keys()}


JOBS = [
    Job("history.compact", compact_history, every=30 * SECOND),
    Job("history.expire", expire_history, every=MINUTE),
]
