"""Finds, while a sender can still be told, the messages of new devices and topics that there is no room for."""

import time
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from django.db import DatabaseError

from telemetry.capacity import why_no_new_device, why_no_new_topic
from telemetry.messages import Batch
from telemetry.models import Census, Device, LastValues, Topic
from telemetry.reading.names import find_device_field
from telemetry.reading.reader import SERIES, read_devices
from telemetry.reading.search import FIRST_LOOKS
from telemetry.topics import TopicSettings

TRUSTED_SECONDS = 2.0
_NAMES_AT_ONCE = 900

_census: tuple[float, Census | None] = (0.0, None)  # and until when it stands


def is_crowded(topic: str) -> bool:
    """Whether `turned_away` could find anything. It makes a query only now and then."""
    return any(_reasons(topic))


def turned_away(batch: Batch) -> tuple[list[int], str]:
    """The places of those messages, and the reason."""
    no_topic, no_device = _reasons(batch.topic)
    with suppress(DatabaseError):  # then the cacher finds them, and lists them as rejected
        topic = Topic.objects.filter(name=batch.topic).first()
        if no_topic and not topic:
            return list(range(len(batch.payloads))), no_topic
        if no_device:
            devices = _devices(batch, topic.to_settings() if topic else TopicSettings(batch.topic))
            new = _unknown(batch.topic, set(filter(None, devices)))
            return [place for place, device in enumerate(devices) if device in new], no_device
    return [], ""


def _reasons(topic: str) -> tuple[str | None, str | None]:
    global _census
    if time.monotonic() > _census[0]:
        _census = (time.monotonic() + TRUSTED_SECONDS, None)
        with suppress(DatabaseError):
            _census = (_census[0], Census.objects.first())
    if not (census := _census[1]):
        return None, None
    on_topic = census.devices_on_fullest if topic == census.fullest else 0
    return why_no_new_topic(census.topics), why_no_new_device(on_topic, census.devices)


def _devices(batch: Batch, settings: TopicSettings) -> list[str | None]:
    """A message that holds many, or is no object, is left to the cacher."""
    objects = [payload if type(payload) is dict and not settings.each else {} for payload in batch.payloads]
    found = SERIES if batch.series else next(filter(None, map(find_device_field, objects[:FIRST_LOOKS])), "")
    return read_devices(replace(batch, payloads=objects), settings.device_field or found)


def _unknown(topic: str, devices: set[str]) -> set[str]:
    """A retired device takes no room."""
    known: set[str] = set()
    names = iter(devices)
    while some := list(islice(names, _NAMES_AT_ONCE)):
        known.update(LastValues.objects.filter(topic=topic, device__in=some).values_list("device", flat=True))
        known.update(Device.objects.filter(retired=True, name__in=some).values_list("name", flat=True))
    return devices - known
