"""What each device last said: from Redis if that is set up and current, and otherwise from the database."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson
from django.conf import settings

from telemetry.cache.layout import GENERATION, Row, current_key, redis_client, topic_key, unpacked
from telemetry.history.recent import has_corrections, newest_of
from telemetry.messages import Payload
from telemetry.models import LastValues

_DEVICES_PER_QUERY = 900


@dataclass(frozen=True, slots=True)
class Latest:
    topic: str
    device: str | None  # None on a shared topic
    received: int  # when it was cached
    time: int
    values: Payload  # each top-level field's last value
    simulated: bool


def latest(topic: str, device: str | None = None) -> Latest | None:
    return next(iter(latest_of(topic, [device])), None)


def latest_of(topic: str, devices: Sequence[str | None]) -> list[Latest]:
    """In the order given, without the devices that were never heard on the topic."""
    names = [device or "" for device in devices if (device or "").isprintable()]
    if not names:
        return []
    texts = _from_redis(topic, lambda redis, key: redis.hmget(key, names))
    if texts is None:
        rows = _stored_rows(topic, names)
    else:
        rows = [unpacked(topic, name, text) for name, text in zip(names, texts, strict=True) if text]
    return [
        Latest(topic, row.device or None, row.received, row.time, orjson.loads(row.values), row.simulated)
        for row in rows
    ]


def corrected(topic: str, found: list[Latest]) -> list[Latest]:
    """With a stream's newest rows as they stand. Triggers see no correction, so the cacher's values lack them."""
    if not (found and has_corrections(topic)):
        return found
    by_device = {last.device: last for last in found}
    for row in reversed(list(newest_of(topic, by_device))):
        if last := by_device.get(row.device):
            by_device[row.device] = replace(last, time=row.time, values=last.values | row.payload)
    return list(by_device.values())


def devices_on(topic: str) -> list[str]:
    """Sorted. A shared topic has one, the empty name."""
    names = _from_redis(topic, lambda redis, key: redis.hkeys(key))
    if names is None:
        return sorted(LastValues.objects.filter(topic=topic).values_list("device", flat=True))
    return sorted(name for name in names if name != GENERATION)


def _from_redis(topic: str, ask: Callable[[Any, str], object]) -> list[Any] | None:
    if not settings.REDIS_URL:
        return None
    from redis import RedisError

    together = redis_client().pipeline()
    together.get(current_key())
    together.hget(topic_key(topic), GENERATION)
    ask(together, topic_key(topic))
    try:
        current, generation, answer = together.execute()
    except RedisError:
        return None
    return answer if current and current.split()[0] == generation else None


def _stored_rows(topic: str, names: list[str]) -> list[Row]:
    found: dict[str, Row] = {}
    for start in range(0, len(names), _DEVICES_PER_QUERY):
        rows = LastValues.objects.filter(topic=topic, device__in=names[start : start + _DEVICES_PER_QUERY])
        found |= {row[1]: Row(*row) for row in rows.values_list(*Row._fields)}
    return [found[name] for name in names if name in found]
