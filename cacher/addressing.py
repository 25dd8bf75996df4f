"""Reading a message's device and time."""

from typing import Any

from telemetry.errors import InputError
from telemetry.fields import ABSENT, read_field
from telemetry.messages import Series
from telemetry.times import read_time
from telemetry.topic_names import EVENTS_TOPIC
from telemetry.topics import LONGEST_DEVICE, NO_FIELD, TopicSettings, device_name
from telemetry.tracks import TopicTracks

SERIES = "series()"  # in place of a device field
EVENTS_SETTINGS = TopicSettings(EVENTS_TOPIC, device_field="device", time_field="fired")


def read_device(topic: TopicTracks, payload: Any, series: Series | None) -> str | None:
    """Raises InputError for a message that is to be rejected."""
    if type(payload) is not dict:
        raise InputError("The message is not a JSON object.")
    field = topic.keyed_by
    if field == NO_FIELD or (field == SERIES and (series is None or series.device is None)):
        return None
    value = series.device if series and field == SERIES else read_field(payload, field)
    if (device := device_name(value)) is not None or (value is None and topic.settings is EVENTS_SETTINGS):
        return device
    if value is ABSENT:
        raise InputError(f'The message lacks "{field}", which is this topic\'s device field.')
    raise InputError(
        f'"{field}" names no device: it must be a number, or 1 to {LONGEST_DEVICE} printable characters.'
    )


def read_sent_time(topic: TopicTracks, payload: dict[str, Any], received: int) -> int:
    field = topic.settings.time_field
    time = None if field in ("", NO_FIELD) else read_time(read_field(payload, field), topic.settings.zone)
    return received if time is None else time
