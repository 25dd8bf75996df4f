"""Holds a bound token to its device and topic. A message's device is read as the cacher will read it."""

import hashlib
import time
from contextlib import suppress
from functools import lru_cache
from typing import NoReturn

from django.db import InterfaceError, OperationalError

from gateways.limits import is_crowded, turned_away
from infrastructure.access.tokens import TRUSTED_SECONDS, Binding
from infrastructure.errors import DATABASE_AWAY, InputError
from infrastructure.models.validated import changing_rules
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import MAX_KEY_LENGTH
from telemetry.devices import device_name
from telemetry.line_protocol.parsing import Parsed
from telemetry.messages import Batch, Payload
from telemetry.models import Topic
from telemetry.reading.each import split_message
from telemetry.reading.names import device_rank, fields_in, find_device_field
from telemetry.reading.reader import SERIES, read_devices
from telemetry.storing import record_topics
from telemetry.topic_names import is_reserved, pulsar_name, topic_name
from telemetry.topics import NO_FIELD, TopicSettings


class ForbiddenError(Exception):
    """It is no InputError, since those are listed with the rejected messages, and this stores nothing."""


class NoRoomError(InputError):
    """For a new topic or device, so the topic was not made."""


def check_topic(binding: Binding, given: str) -> None:
    with suppress(InputError):
        if binding.covers(topic_name(given)):
            return
    if binding.topic:
        raise ForbiddenError(
            f"This token may publish only on {binding.topic} and below, not on {given[:200]}."
        )


def check_points(binding: Binding, parsed: Parsed) -> None:
    """The topic may get a device field while they wait, so their entries must name the device too."""
    for topic, points in parsed.points.items():
        check_topic(binding, topic)
        if binding.device:
            check_messages(binding, points.batch(topic))


def check_messages(binding: Binding, batch: Batch) -> None:
    """On a new topic it stores the device field, or else whatever reached the cacher first would decide that."""
    if not binding.device:
        return
    try:
        found = _check(binding.device, batch, *_stored(batch.topic, time.monotonic() // TRUSTED_SECONDS))
        if found and not is_reserved(batch.topic):
            if is_crowded(batch.topic) and (away := turned_away(batch))[0]:
                raise NoRoomError(away[1])
            with changing_rules():
                if found := _check(binding.device, batch, *_stored.__wrapped__(batch.topic, 0)):
                    record_topics({batch.topic: TopicSettings(batch.topic, found)}, {}, [])
            _stored.cache_clear()
    except (OperationalError, InterfaceError):
        raise BusUnavailableError(DATABASE_AWAY) from None


def own_key(binding: Binding, key: str | None) -> str | None:
    """So that no device can use up another's Idempotency-Key. A key that is unusable stays, to be refused."""
    if not (binding.device and key) or len(key) > MAX_KEY_LENGTH:
        return key
    return hashlib.sha256(f"{binding.device}\n{key}".encode()).hexdigest()


def _check(device: str, batch: Batch, settings: TopicSettings, has_messages: bool) -> str | None:
    """Returns the device field that the topic still has to be given, if any."""
    keyed_by, payloads = settings.device_field, batch.payloads
    if keyed_by == NO_FIELD:
        _forbid(device, f"{batch.topic} is shared by all devices.")
    if batch.series is not None:
        _check_devices(device, batch, keyed_by or SERIES)
        return None
    if settings.each:
        payloads = [item for payload in payloads for item in split_message(payload, settings)]
    if not set(map(type, payloads)) <= {dict}:
        _forbid(device, "a message is no JSON object.")
    if payloads and not keyed_by:
        # Messages that count for every device may be meant so, and a field would have the next ones rejected.
        if has_messages or not all(_names_only(device, payload) for payload in payloads):
            _forbid(
                device,
                f"it is not known which field names the device. Set the device_field of {batch.topic}.",
            )
        keyed_by = find_device_field(payloads[0]) or ""
    _check_devices(device, Batch(batch.topic, payloads, 0), keyed_by)
    return None if settings.device_field else keyed_by


def _check_devices(device: str, batch: Batch, keyed_by: str) -> None:
    for other in read_devices(batch, keyed_by) if batch.payloads else ():
        if other != device:
            named = "no device" if other is None else f'"{other}"'
            if keyed_by == SERIES:
                _forbid(
                    device,
                    f"a point's tags name {named}. To go by one tag, set the device_field of {batch.topic}.",
                )
            _forbid(device, f'a message\'s "{keyed_by}" names {named}.')


def _forbid(device: str, reason: str) -> NoReturn:
    raise ForbiddenError(f'This token may publish only as "{device}", and {reason}')


def _names_only(device: str, payload: Payload) -> bool:
    """Whichever of its fields with a usual name is chosen."""
    named = {device_name(value) for path, value in fields_in(payload) if device_rank(path)}
    return named - {None} == {device} and find_device_field(payload) is not None


@lru_cache(maxsize=1024)
def _stored(topic: str, second: float) -> tuple[TopicSettings, bool]:
    """Its settings, and whether it has had messages. The answer stands for that `second`."""
    row = Topic.objects.filter(pulsar_name=pulsar_name(topic)).first()
    return (row.to_settings(), row.messages > 0) if row else (TopicSettings(topic), False)
