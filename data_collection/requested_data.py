"""Requested data: a payload to fill in when a trigger fires, and where it goes."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from data_collection.notifications.template import MAX_VALUE_LENGTH, check_template, look_up
from infrastructure.errors import InputError, suggestion
from infrastructure.outbox.addresses import fill_url, shown_url
from infrastructure.outbox.secret_headers import names_variable
from telemetry.fields import ABSENT, DEVICE, FieldRef, parse_field_ref
from telemetry.topic_names import is_pulsar_spelling

EVENT = "$EVENT$"
TIME = "$TIME$"
TEXT = "$TEXT$"
POSES_PATH = "/api/poses/"
MQTT = "mqtt://"
FIRE, END = WHEN = ("fire", "end")
METHODS = ("POST", "PUT", "PATCH")
MAX_PAYLOAD_DEPTH = 20

# Other braces in a URL, as of JSON in a query or of a secret, stay as they are.
_IN_URL = re.compile(r"(?<!\$)\{[A-Za-z_][^{}]*\}")
_TOPIC_SYNTAX = re.compile(r"[/+#%]|^\$")


@dataclass(frozen=True, slots=True)
class Placeholder:
    name: str
    text: str = ""  # the template, after $TEXT$


@dataclass(frozen=True, slots=True)
class RequestedDataRule:
    name: str
    destination_url: str
    payload: dict[str, Any]
    when: str = FIRE
    method: str = METHODS[0]
    template: dict[str, Any] = field(init=False, compare=False, repr=False)
    in_url: tuple[str, ...] = field(init=False, compare=False, repr=False)  # placeholders, with their braces

    def __post_init__(self) -> None:
        url = str(self.destination_url)
        _check_destination(url)
        for setting, choices in (("when", WHEN), ("method", METHODS)):
            if (chosen := getattr(self, setting)) not in choices:
                raise InputError(f'{setting} is one of {", ".join(choices)}, not "{chosen}".', setting)
        if self.method != METHODS[0] and not url.lower().startswith("http"):
            raise InputError("A method is for a web address. Remove it.", "method")
        if not isinstance(self.payload, dict):
            raise InputError(
                'The payload must be an object, such as {"who": "/node/status.name"}.', "payload"
            )
        object.__setattr__(self, "template", _parse(self.payload, ("payload",)))
        object.__setattr__(self, "in_url", placeholders_in(url))

    def refuse_pitfalls(self) -> None:
        """What would be sent as it stands, though it looks as if it were filled in. One that is stored runs on."""
        for mistake in filter(None, map(_mistake_in, _IN_URL.findall(self.destination_url))):
            raise InputError(f"{mistake} For a brace as text, write %7B or %7D.", "destination_url")
        for text in _leaves(self.template):
            if isinstance(text, str) and DEVICE in text:
                meant = text.replace("{", "{{").replace("}", "}}").replace(DEVICE, "{device}")
                raise InputError(f'Nothing is filled in inside brackets. Write "{TEXT} {meant}".', "payload")

    def fields(self) -> Iterator[FieldRef]:
        return (leaf for leaf in _leaves(self.template) if isinstance(leaf, FieldRef))

    def fill(self, value_of: Callable[[FieldRef | Placeholder], Any]) -> dict[str, Any]:
        """The payload. A key whose value is ABSENT is left out; in a list it is null, to keep the places."""
        return _fill(self.template, value_of)

    def url_texts(self, facts: dict[str, Any]) -> dict[str, str]:
        """For each placeholder, text that stays inside its part of the URL, or its level of the topic."""
        url, texts = self.destination_url, {}
        known = facts | {"values": {name: one for name, one in facts["values"].items() if one is not None}}
        for placeholder in self.in_url:
            [text] = look_up(placeholder, known).values()
            if len(text) > MAX_VALUE_LENGTH:
                raise InputError(f"{placeholder} has more than {MAX_VALUE_LENGTH} characters.")
            if placeholder in (url if is_mqtt(url) else url.partition("?")[0]) and not text.strip("."):
                raise InputError(f"{placeholder} is empty or only dots, and so would name another place.")
            texts[placeholder] = (
                _TOPIC_SYNTAX.sub(lambda sign: quote(sign[0], ""), text) if is_mqtt(url) else quote(text, "")
            )
        return texts


def placeholders_in(url: str) -> tuple[str, ...]:
    return tuple(one for one in _IN_URL.findall(url) if not _mistake_in(one))


def is_mqtt(url: str) -> bool:
    return url.startswith(MQTT)


def broker_and_topic(url: str, texts: dict[str, str] | None = None) -> tuple[str, str]:
    broker, _, topic = url.removeprefix(MQTT).partition("/")
    return unquote(broker), fill_url(topic, texts or {})


def refuse_to_lose_broker(broker: str, destinations: Iterable[tuple[str, str]]) -> None:
    """`destinations` are the names and URLs of requested data, whose commands would wait in vain."""
    for name, url in destinations:
        if is_mqtt(url) and broker_and_topic(url)[0] == broker:
            raise InputError(
                f'The requested data "{name}" sends through the broker "{broker}", by that name. '
                "Change or delete it first."
            )


def _mistake_in(placeholder: str) -> str:
    try:
        check_template(placeholder)
    except InputError as mistake:
        return mistake.message
    return ""


def _check_destination(url: str) -> None:
    if url in (EVENT, POSES_PATH, POSES_PATH.rstrip("/")):
        return None
    if _IN_URL.search(re.split("[/?]", url.partition("://")[2])[0]):
        raise InputError(
            "A placeholder may stand in the path or query, but not in the host.", "destination_url"
        )
    if is_mqtt(url):
        return _check_topic(url)
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return None
    except ValueError:
        pass
    hint = suggestion(url, [EVENT, POSES_PATH])
    shown = url if hint else shown_url(url)
    raise InputError(
        f'"{shown}" is not a destination. Use {EVENT}, {POSES_PATH}, {MQTT}BROKER/topic, or a URL that starts '
        f"with https:// or http://.{hint}",
        "destination_url",
    )


def _check_topic(url: str) -> None:
    broker, topic = broker_and_topic(url)
    if not (broker and topic and url.isprintable()) or "@" in broker:
        problem = (
            f"Write it as {MQTT}BROKER/cmd/{{device}}, where BROKER is the name of a stored MQTT broker."
        )
    elif {"+", "#"} & set(_IN_URL.sub("", topic)):
        problem = "A topic to publish on has no + or #."
    elif names_variable(url):
        problem = "An MQTT destination takes no environment variable. The broker holds the login."
    else:
        return
    raise InputError(problem, "destination_url")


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
    if value.startswith(TEXT):
        if mistake := _mistake_in(text := value.removeprefix(TEXT).removeprefix(" ")):
            raise InputError(mistake, *path)
        return Placeholder(TEXT, text)
    # With no slash at all, "example.com" is far more often text than a field of the topic /example.
    if "/" in value or value.startswith(f"{DEVICE}.") or is_pulsar_spelling(value):
        try:
            return parse_field_ref(value)
        except InputError:
            pass
    hint = suggestion(value, [EVENT, TIME, DEVICE]) if "$" in value else ""
    advice = f'To send it as text, put it in brackets: "[{value}]".'
    advice = f'For text with placeholders, write "{TEXT} {value}".' if _IN_URL.search(value) else advice
    raise InputError(
        f'"{value}" is neither /topic.field nor {EVENT}, {TIME} or {DEVICE}. {advice}{hint}',
        *path,
    )


def _leaves(template: Any) -> Iterator[Any]:
    if isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from _leaves(item)
    else:
        yield template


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
