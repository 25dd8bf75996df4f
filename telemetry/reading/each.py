"""A topic's `each`: one message that holds many."""

from typing import Any

import orjson

from infrastructure.errors import InputError
from telemetry.fields import read_field
from telemetry.messages import Payload
from telemetry.topics import NO_FIELD, TopicSettings

KEYS = "*"
MAX_COPIED_BYTES = 64 * 2**20  # the outer fields, once for each item


def split_message(payload: Any, settings: TopicSettings) -> list[Any]:
    """The messages in it, each with the outer fields. One that is split already stays as it is."""
    if type(payload) is not dict:
        return [payload]
    if settings.each == KEYS:
        outer, items = _by_key(payload, settings.device_field)
    elif type(items := read_field(payload, settings.each)) is list:
        outer = _without(payload, settings.each)
    else:
        return [payload]
    if len(orjson.dumps(outer, default=str)) * len(items) > MAX_COPIED_BYTES:
        raise InputError(f"With its outer fields, its items take more than {MAX_COPIED_BYTES >> 20} MB.")
    return [outer | item if type(item) is dict else item for item in items]


def _by_key(payload: Payload, device_field: str) -> tuple[Payload, list[Any]]:
    name = "device" if device_field in ("", NO_FIELD) else device_field
    outer = {key: value for key, value in payload.items() if type(value) not in (dict, list)}
    if name in outer or len(outer) == len(payload):
        return {}, [payload]
    return outer, [
        item | {name: key} if type(item) is dict else item
        for key, value in payload.items()
        if key not in outer
        for item in (value if type(value) is list else [value])
    ]


def _without(payload: Payload, path: str) -> Payload:
    if path in payload:
        return {key: value for key, value in payload.items() if key != path}
    first, _, rest = path.partition(".")
    if type(payload.get(first)) is dict:
        return payload | {first: _without(payload[first], rest)}
    return _without(payload, first.partition("[")[0]) if "[" in first else payload
