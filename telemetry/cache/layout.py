"""How last values lie in Redis.

Each topic is a hash by device. It counts only while its generation is the one in the `current` key, which
the cacher renews. So a Redis that was flushed, restored or left behind is not believed.
"""

import os
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from django.conf import settings

from infrastructure.errors import InputError

if TYPE_CHECKING:
    from redis import Redis

FORMAT = 1
GENERATION = "\0generation"  # no device has such a name
TIMEOUT_SECONDS = 1


class Row(NamedTuple):
    """A row of the LastValues table."""

    topic: str
    device: str  # empty on a shared topic
    received: int
    time: int
    values: str  # JSON
    simulated: bool


def packed(row: Row) -> str:
    return f"{row.received} {row.time} {row.simulated:d} {row.values}"


def unpacked(topic: str, device: str, text: str) -> Row:
    received, time, simulated, values = text.split(" ", 3)
    return Row(topic, device, int(received), int(time), values, simulated == "1")


def prefix() -> str:
    return f"{os.getenv('REDIS_PREFIX') or 'tidegate'}:last{FORMAT}:"


def current_key() -> str:
    return prefix() + "current"


def topic_key(topic: str) -> str:
    return prefix() + topic


def redis_client() -> "Redis":
    return _client_for(settings.REDIS_URL)


@cache
def _client_for(url: str) -> "Redis":
    from redis import Redis

    try:
        client = Redis.from_url(
            url, decode_responses=True, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS
        )
        client.connection_pool.make_connection()  # which checks the URL's options, and opens no socket
    except (TypeError, ValueError):
        raise InputError(
            "REDIS_URL must look like redis://:password@host:6379/0, with only options that redis-py knows."
        ) from None
    return client
