"""Holds a bound token to its device and topic. A message's device is read as the cacher will read it."""

import hashlib
import time
from contextlib import suppress
from functools import lru_cache

from django.db import InterfaceError, OperationalError

from infrastructure.access.tokens import TRUSTED_SECONDS, Binding
from infrastructure.errors import InputError
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import MAX_KEY_LENGTH
from telemetry.devices import device_name
from telemetry.line_protocol.parsing import Parsed
from telemetry.messages import Batch, Payload
from telemetry.models import Topic
from telemetry.reading.each import split_message
from telemetry.reading.names import device_rank, fields_in, find_device_field
from telemetry.reading.reader import SERIES, read_devices
from telemetry.topic_names import pulsar_name, topic_name
from telemetry.topics import NO_FIELD, TopicSettings


class ForbiddenError(Exception):
    """It is no InputError, since those are listed with the rejected messages, and this stores nothing."""


def check_topic(binding: Binding, given: str) -> None:
    with suppress(InputError):
        if binding.covers(topic_name(given)):
            return
    if binding.topic:
        raise ForbiddenError(
            f"This token may publish only on {binding.topic} and below, not on {given[:200]}."
        )


def check_points(binding: Binding, parsed: Parsed) -> None:
    for topic, points in parsed.points.items():
        check_topic(binding, topic)
        if binding.device:
            check_messages(binding, points.batch(topic))


def check_messages(binding: Binding, batch: Batch) -> None:
    if binding.device and (reason := _why_not_from(binding.device, batch)):
        raise ForbiddenError(f'This token may publish only as "{binding.device}", and {reason}')


def own_key(binding: Binding, key: str | None) -> str | None:
    """So that no device can use up another's Idempotency-Key. A key that is unusable stays, to be refused."""
    if not (binding.device and key) or len(key) > MAX_KEY_LENGTH:
        return key
    return hashlib.sha256(f"{binding.device}\n{key}".encode()).hexdigest()


def _why_not_from(device: str, batch: Batch) -> str:
    settings, has_messages = _stored(batch.topic, time.monotonic() // TRUSTED_SECONDS)
    field = settings.device_field
    if field == NO_FIELD:
        return f"{batch.topic} is shared by all devices."
    if batch.series is not None:
        return _stranger(device, batch, field or SERIES)
    payloads = batch.payloads
    if settings.each:
        payloads = [item for payload in payloads for item in split_message(payload, settings)]
    if not set(map(type, payloads)) <= {dict}:
        return "a message is no JSON object."
    if field:
        return _stranger(device, Batch(batch.topic, payloads, 0), field)
    # Until a field is found, a message counts for every device. Only a topic's first one decides at once.
    if has_messages or not all(_names_only(device, payload) for payload in payloads):
        return f"it is not known which field names the device. Set the device_field of {batch.topic}."
    return ""


def _stranger(device: str, batch: Batch, keyed_by: str) -> str:
    for other in read_devices(batch, keyed_by) if batch.payloads else ():
        if other != device:
            named = "no device" if other is None else f'"{other}"'
            if keyed_by == SERIES:
                return (
                    f"a point's tags name {named}. To go by one tag, set the device_field of {batch.topic}."
                )
            return f'a message\'s "{keyed_by}" names {named}.'
    return ""


def _names_only(device: str, payload: Payload) -> bool:
    """Whichever of its fields with a usual name is chosen."""
    named = {device_name(value) for path, value in fields_in(payload) if device_rank(path)}
    return named - {None} == {device} and find_device_field(payload) is not None


@lru_cache(maxsize=1024)
def _stored(topic: str, second: float) -> tuple[TopicSettings, bool]:
    """Its settings, and whether it has had messages. The answer stands for that `second`."""
    try:
        row = Topic.objects.filter(pulsar_name=pulsar_name(topic)).first()
    except (OperationalError, InterfaceError):
        raise BusUnavailableError("The database is not available. Try again shortly.") from None
    return (row.to_settings(), row.messages > 0) if row else (TopicSettings(topic), False)
