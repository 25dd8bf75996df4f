"""Keeps Redis equal to the LastValues table. Only a cacher that has all devices writes."""

import logging
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

from django.conf import settings

from telemetry.cache.layout import GENERATION, Row, current_key, packed, prefix, redis_client, topic_key
from telemetry.models import LastValues

log = logging.getLogger(__name__)

MAX_BYTES = 256 << 20
IDLE_TOPIC_SECONDS = 24 * 3600
CURRENT_SECONDS = 10
RENEW_SECONDS = 1
RETRY_SECONDS = 3
ROWS_AT_A_TIME = 5000


def withdraw_cache() -> None:
    """From now on readers use the database. If Redis is away, it stops counting by itself."""
    if settings.REDIS_URL:
        from redis import RedisError

        with suppress(RedisError):
            redis_client().unlink(current_key())


class CacheWriter:
    """Does nothing without REDIS_URL. Make a new one whenever the cacher loads its state."""

    def __init__(self) -> None:
        self._generation = ""  # empty while Redis may differ from the table
        self._writes = 0
        self._sizes: dict[str, int] = {}
        self._too_large: set[str] = set()
        self._quiet_until = 0.0
        self._failing = False

    def write(self, rows: Iterable[Row] = (), removed: Collection[tuple[str, str]] = ()) -> None:
        """Takes what a transaction has just committed; `removed` lists topic and device.

        Call it every second or so even with nothing to write. It never fails on Redis's account.
        """
        if not settings.REDIS_URL:
            return
        from redis import RedisError

        changes: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for row in rows:
            changes[row.topic][row.device] = packed(row)
        if time.monotonic() < self._quiet_until and (self._failing or not (changes or removed)):
            return
        try:
            if not (self._generation and self._update(changes, removed)):
                self._rebuild()
        except RedisError as error:
            if not self._failing:
                log.warning("Redis is unavailable, so last values are read from the database: %s", error)
            self._generation, self._failing = "", True
        else:
            if self._failing:
                log.info("Redis holds the last values again.")
            self._failing = False
        self._quiet_until = time.monotonic() + (RETRY_SECONDS if self._failing else RENEW_SECONDS)

    def _update(self, changes: dict[str, dict[str, str]], removed: Collection[tuple[str, str]]) -> bool:
        """One round trip. False if Redis was not as this writer left it."""
        topics = [topic for topic in changes if topic not in self._too_large]
        expected = self._stamp()
        self._writes += 1
        together = redis_client().pipeline()
        for topic, device in removed:
            together.hdel(topic_key(topic), device)
        for topic in topics:
            together.hset(topic_key(topic), mapping=changes[topic])  # type: ignore[arg-type]
            together.expire(topic_key(topic), IDLE_TOPIC_SECONDS)
            together.hget(topic_key(topic), GENERATION)
            together.memory_usage(topic_key(topic))
        together.set(current_key(), self._stamp(), ex=CURRENT_SECONDS, get=True)
        *answers, found = together.execute()[len(removed) :]
        if found != expected:
            return False
        for topic, generation, size in zip(topics, answers[2::4], answers[3::4], strict=True):
            if self._fits(topic, size) and generation != self._generation:
                self._load(topic)  # it is new, or it expired or was evicted
        return True

    def _rebuild(self) -> None:
        redis = redis_client()
        redis.unlink(current_key())
        for key in redis.scan_iter(match=re.sub(r"[][*?\\]", r"\\\g<0>", prefix()) + "*", count=1000):
            redis.unlink(key)
        self._generation, self._sizes, self._too_large = secrets.token_hex(8), {}, set()
        for topic in LastValues.objects.order_by().values_list("topic", flat=True).distinct():
            self._load(topic)
        redis.set(current_key(), self._stamp(), ex=CURRENT_SECONDS)

    def _load(self, topic: str) -> None:
        redis, key = redis_client(), topic_key(topic)
        rows = LastValues.objects.filter(topic=topic).values_list(*Row._fields).iterator(ROWS_AT_A_TIME)
        redis.unlink(key)
        held = 0
        while some := {row[1]: packed(Row(*row)) for row in islice(rows, ROWS_AT_A_TIME)}:
            held += len(some)
            together = redis.pipeline()
            together.hset(key, mapping=some)
            together.expire(key, IDLE_TOPIC_SECONDS)
            together.memory_usage(key)
            if not self._fits(topic, together.execute()[-1]):
                return
        together = redis.pipeline()
        together.hset(key, GENERATION, self._generation)
        together.expire(key, IDLE_TOPIC_SECONDS)
        together.hlen(key)
        if together.execute()[-1] != held + 1:  # evicted half-way
            redis.unlink(key)

    def _fits(self, topic: str, size: int) -> bool:
        self._sizes[topic] = size
        if sum(self._sizes.values()) <= MAX_BYTES:
            return True
        log.warning("The last values of %s do not fit in Redis; they are read from the database.", topic)
        redis_client().unlink(topic_key(topic))
        del self._sizes[topic]
        self._too_large.add(topic)
        return False

    def _stamp(self) -> str:
        return f"{self._generation} {self._writes}"
