"""Finds, while a sender can still be told, the topics that the cacher would reject for their Pulsar names."""

import time
from collections.abc import Collection
from contextlib import suppress

from django.db import DatabaseError

from telemetry.models import Topic
from telemetry.topic_names import name_clash, pulsar_name

TRUSTED_SECONDS = 2.0

_known: tuple[float, dict[str, str]] = (0.0, {})  # until when they stand, and the topics by Pulsar name


def clashes(topics: Collection[str]) -> dict[str, str]:
    """The reason, for each topic that has one. It makes a query now and then, and before it gives a reason."""
    global _known
    if time.monotonic() > _known[0] or _among(topics, _known[1]):
        _known = (time.monotonic() + TRUSTED_SECONDS, {})
        with suppress(DatabaseError):  # then the cacher finds it, and lists the rejected messages
            _known = (_known[0], dict(Topic.objects.order_by().values_list("pulsar_name", "name")))
    return _among(topics, _known[1])


def _among(topics: Collection[str], known: dict[str, str]) -> dict[str, str]:
    new: dict[str, str] = {}
    keys = ((topic, pulsar_name(topic)) for topic in topics)
    owners = {topic: known.get(key) or new.setdefault(key, topic) for topic, key in keys}
    return {topic: name_clash(topic, owner) for topic, owner in owners.items() if owner != topic}
