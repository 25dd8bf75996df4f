"""History's upkeep. Each step is safe to take twice."""

import time

from telemetry.history.models import Kind
from telemetry.models import Topic
from telemetry.times import DAY, EARLIEST, HOUR, MINUTE, SECOND
from telemetry.worker.job import Job

_PARTS_OF_RETENTION = 30  # a message outlives its retention by at most one of them


class DoubtedClock:
    """A clock that is years ahead for a minute must not expire all history. So a jump counts after an hour."""

    def __init__(self) -> None:
        self._believed: int | None = None  # how far it is ahead of the monotonic clock
        self._doubted_since: int | None = None

    def now(self) -> int:
        steady = time.monotonic_ns()
        ahead = time.time_ns() - steady
        if self._believed is not None and ahead > self._believed + HOUR:
            if self._doubted_since is None:
                self._doubted_since = steady
            if steady - self._doubted_since < HOUR:
                return steady + self._believed
        self._believed, self._doubted_since = ahead, None
        return steady + ahead


_clock = DoubtedClock()


def compact_history() -> bool:
    from telemetry.history.compaction import compact, sources_with_loose_chunks

    sources = sources_with_loose_chunks()
    retentions = _retentions() if sources else {}
    more = False
    for topic_key, kind in sources:
        kept_for = retentions.get(topic_key)
        longest = DAY if kept_for is None else min(DAY, kept_for // _PARTS_OF_RETENTION)
        more |= compact(topic_key, Kind(kind), longest)
    return more


def expire_history(now: int | None = None) -> bool:
    from telemetry.history.catalog import save_catalog
    from telemetry.history.retention import MOST_REMOVED, expire, free_disk

    now = now or _clock.now()
    more = False
    for topic_key, kept_for in _retentions().items():
        if kept_for is None:
            save_catalog(topic_key)
        elif expire(topic_key, max(now - kept_for, EARLIEST)) == MOST_REMOVED:
            more = True
        else:
            save_catalog(topic_key, now - kept_for)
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
