"""Requested data: a payload to fill in when a trigger fires, and where it goes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from infrastructure.errors import InputError, suggestion
from infrastructure.outbox.addresses import shown_url
from telemetry.fields import ABSENT, DEVICE, FieldRef, parse_field_ref
from telemetry.topic_names import is_pulsar_spelling

EVENT = "$EVENT$"
TIME = "$TIME$"
POSES_PATH = "/api/poses/"
MAX_PAYLOAD_DEPTH = 20


@dataclass(frozen=True, slots=True)
class Placeholder:
    name: str


@dataclass(frozen=True, slots=True)
class RequestedDataRule:
    name: str
    destination_url: str
    payload: dict[str, Any]
    template: dict[str, Any] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        _check_destination(self.destination_url)
        if not isinstance(self.payload, dict):
            raise InputError(
                'The payload must be an object, such as {"who": "/node/status.name"}.', "payload"
            )
        object.__setattr__(self, "template", _parse(self.payload, ("payload",)))

    def fields(self) -> Iterator[FieldRef]:
        return _fields(self.template)

    def fill(self, value_of: Callable[[FieldRef | Placeholder], Any]) -> dict[str, Any]:
        """The payload. A key whose value is ABSENT is left out; in a list it is null, to keep the places."""
        return _fill(self.template, value_of)


def _check_destination(url: object) -> None:
    if url in (EVENT, POSES_PATH, POSES_PATH.rstrip("/")):
        return
    try:
        parts = urlsplit(str(url))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    except ValueError:
        pass
    hint = suggestion(str(url), [EVENT, POSES_PATH])
    shown = url if hint else shown_url(str(url))
    raise InputError(
        f'"{shown}" is not a destination. Use {EVENT}, {POSES_PATH}, or a URL that starts with https:// '
        f"or http://.{hint}",
        "destination_url",
    )


def _parse(value: Any, path: tuple[str | int, ...]) -> Any:
    if len(path) > MAX_PAYLOAD_DEPTH:
        raise InputError(f"A payload nests at most {MAX_PAYLOAD_DEPTH} deep.", "payload")
    if isinstance(value, dict):
        return {str(key): _parse(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse(item, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if value.startswith("[") and value.endswith("]"):
        return value[1:-1]
    if value in (EVENT, TIME, DEVICE):
        return Placeholder(value)
    # With no slash at all, "example.com" is far more often text than a field of the topic /example.
    if "/" in value or value.startswith(f"{DEVICE}.") or is_pulsar_spelling(value):
        try:
            return parse_field_ref(value)
        except InputError:
            pass
    hint = suggestion(value, [EVENT, TIME, DEVICE]) if "$" in value else ""
    raise InputError(
        f'"{value}" is neither /topic.field nor {EVENT}, {TIME} or {DEVICE}. '
        f'To send it as text, put it in brackets: "[{value}]".{hint}',
        *path,
    )


def _fields(template: Any) -> Iterator[FieldRef]:
    if isinstance(template, FieldRef):
        yield template
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from _fields(item)


def _fill(template: Any, value_of: Callable[[FieldRef | Placeholder], Any]) -> Any:
    if isinstance(template, FieldRef | Placeholder):
        return value_of(template)
    if isinstance(template, dict):
        return {
            key: value for key, item in template.items() if (value := _fill(item, value_of)) is not ABSENT
        }
    if isinstance(template, list):
        return [None if (value := _fill(item, value_of)) is ABSENT else value for item in template]
    return template
