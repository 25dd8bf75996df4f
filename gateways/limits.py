"""What HTTP's ways in refuse while the sender can still be told: a body that is too large, a topic whose name
clashes, and new devices and topics that there is no room for.
"""

import gzip
import io
import time
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from django.db import DatabaseError
from django.http import HttpRequest

from infrastructure.errors import InputError
from telemetry.bus.contract import BusUnavailableError, refusal_entry
from telemetry.bus.intake import publish_entries
from telemetry.capacity import why_no_new_device, why_no_new_topic
from telemetry.messages import Batch
from telemetry.models import Census, Device, LastValues, Topic
from telemetry.payloads import TooLargeError
from telemetry.reading.names import find_device_field
from telemetry.reading.reader import SERIES, read_devices
from telemetry.reading.search import FIRST_LOOKS
from telemetry.topic_names import name_clash, pulsar_name
from telemetry.topics import TopicSettings

MAX_BODY_SIZE = 32 * 2**20  # both as sent and unpacked


class BodyTooLargeError(TooLargeError):
    def __init__(self) -> None:
        super().__init__(f"is larger than {MAX_BODY_SIZE >> 20} MB")


def read_body(request: HttpRequest) -> bytes:
    """`config.uploads` has seen to it that the body is whole, and has put its length in the request."""
    if int(request.META.get("CONTENT_LENGTH") or 0) > MAX_BODY_SIZE:
        raise BodyTooLargeError
    body = request.read()
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").lower()
    if encoding == "gzip":
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_SIZE + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"The body is not gzip, though Content-Encoding says so: {error}.") from None
    elif encoding not in ("", "identity"):
        raise InputError("The only Content-Encoding is gzip.")
    if len(body) > MAX_BODY_SIZE:
        raise BodyTooLargeError
    return body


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
            _census = (_census[0], Census.objects.order_by("-devices_on_fullest").first())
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


def list_refusals(refused: Iterable[tuple[str, bytes, str]]) -> None:
    """Each is a topic, what was sent, and why it was refused. The sender is told too, but seldom listens."""
    with suppress(BusUnavailableError, InputError):
        if entries := [refusal_entry(*one) for one in refused]:
            publish_entries(entries)
