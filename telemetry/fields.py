"""Finding a field in a payload, and the `/topic.field` notation."""

import dataclasses
import re
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from itertools import repeat
from operator import contains, itemgetter
from typing import Any, Final, NamedTuple

from infrastructure.errors import InputError
from telemetry.devices import device_name
from telemetry.topic_names import PULSAR_PREFIX, is_pulsar_spelling, pulsar_name, topic_name

DEVICE = "$DEVICE$"
MAX_FIELD_LENGTH = 200


class Absent(Enum):
    """The message does not carry the field. That differs from carrying a null."""

    ABSENT = "absent"


ABSENT: Final = Absent.ABSENT
_IN_BRACKETS = r"\[(?:(-?[0-9]{1,9})|([^][=]+)=([^][]+))\]"
_STEP = re.compile(rf"(?:^|\.)((?:{_IN_BRACKETS}|[^.])*)")
_INDEXED = re.compile(rf"([^[]+)((?:{_IN_BRACKETS})+)")


class Pick(NamedTuple):
    """The step `[name=temp]`: the first item of a list that has this value."""

    key: str
    value: str

    def place_in(self, items: list[Any]) -> int | None:
        for place, item in enumerate(items):
            if type(item) is dict:
                value = read_field(item, self.key)
                if (str(value).lower() if type(value) is bool else device_name(value)) == self.value:
                    return place
        return None


@lru_cache(maxsize=4096)
def path_steps(path: str) -> tuple[str | int | Pick, ...]:
    """`cells[0].volts` as `("cells", 0, "volts")`."""
    steps: list[str | int | Pick] = []
    for part, *_ in _STEP.findall(path):
        indexed = _INDEXED.fullmatch(part)
        steps.append(indexed[1] if indexed else part)
        for index, key, value in re.findall(_IN_BRACKETS, indexed[2]) if indexed else ():
            steps.append(int(index) if index else Pick(key.strip(), value.strip().strip("\"'")))
    return tuple(steps)


def own_key(payload: dict[str, Any], key: str) -> str:
    """The parser's object for this key, which it reuses. Its dicts find that several times as fast."""
    return next(filter(key.__eq__, payload), key)


def read_field(payload: dict[str, Any], path: str) -> Any:
    """The value at `path`, or ABSENT. A key that itself holds the dots wins over the path."""
    if path in payload:
        return payload[path]
    value: Any = payload
    for step in path_steps(path):
        if isinstance(step, str):
            if type(value) is not dict or step not in value:
                return ABSENT
            value = value[step]
        elif type(value) is not list:
            return ABSENT
        else:
            place = step.place_in(value) if isinstance(step, Pick) else step
            if place is None or not -len(value) <= place < len(value):
                return ABSENT
            value = value[place]
    return value


def read_column(payloads: list[dict[str, Any]], path: str) -> list[Any]:
    """`read_field` for each, several times as fast where all have the field."""
    with suppress(LookupError, TypeError):
        if path in payloads[0]:
            return list(map(itemgetter(own_key(payloads[0], path)), payloads))
        steps = path_steps(path)
        if Pick not in map(type, steps) and not any(map(contains, payloads, repeat(path))):
            values: list[Any] = payloads
            for step in steps:
                if type(step) is int and set(map(type, values)) != {list}:
                    raise TypeError  # text has no items
                values = list(map(itemgetter(step), values))
            return values
    return [read_field(payload, path) for payload in payloads]


@dataclasses.dataclass(frozen=True, slots=True)
class FieldRef:
    """A field of a topic, or (with the topic `$DEVICE$`) an attribute of the device."""

    topic: str  # with its leading slash, or a Pulsar name such as `_node_status`
    field: str
    # The same for each spelling of the topic.
    topic_key: str = dataclasses.field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "topic_key", DEVICE if self.is_attribute else pulsar_name(self.topic))

    def __str__(self) -> str:
        if "." in self.topic.rpartition("/")[2] or self.topic.endswith(" "):  # a slash shows where it ends
            return f"{PULSAR_PREFIX * is_pulsar_spelling(self.topic)}{self.topic}/.{self.field}"
        return f"{self.topic}.{self.field}"

    @property
    def is_attribute(self) -> bool:
        return self.topic == DEVICE


def parse_field_ref(text: object) -> FieldRef:
    """Reads `/topic.field`. The topic ends at the first dot after its last slash."""
    spelled = text.strip() if isinstance(text, str) else ""
    outside = re.sub(_IN_BRACKETS, lambda found: " " * len(found[0]), spelled)
    dot = spelled.find(".", outside.rfind("/") + 1)
    if dot < 0:  # the last slash is in the field, as in `/car.speed km/h`
        dot = spelled.find(".")
    topic, path = spelled[:dot], spelled[dot + 1 :].strip()
    if dot <= 0 or not path or not path.isprintable():
        raise InputError(f'"{text}" names no field. Write it as /topic.field, such as /robot/status.volts.')
    if len(path) > MAX_FIELD_LENGTH:
        raise InputError(f"A field's name has at most {MAX_FIELD_LENGTH} characters.")
    if topic == DEVICE:
        return FieldRef(DEVICE, path)
    name = topic_name(topic)
    return FieldRef(pulsar_name(name) if is_pulsar_spelling(topic) else name, path)
