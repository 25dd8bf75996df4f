"""The fields that a variable can read, as seen in the traffic."""

import keyword
import re
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import orjson

from data_collection.effects import EventOpened
from infrastructure.errors import InputError, suggestion
from streams.loading import load_streams
from telemetry.expressions.functions import CONSTANTS, FUNCTIONS
from telemetry.fields import ABSENT, DEVICE, FieldRef, parse_field_ref, path_steps, read_field
from telemetry.history.catalog import fields_seen
from telemetry.models import Device, LastValues, Topic
from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from telemetry.values import as_number
from workbench.editor.draft import Draft, VariableRow
from workbench.replay import wording

MAX_TOPICS = 200
MAX_FIELDS = 5000
MAX_DEVICES_READ = 500
_EVENT_FIELDS = list(EventOpened(0, "", 0, "", None, 0, 0, 0, False, {}, {}, None).as_message())


@dataclass(frozen=True, slots=True)
class Offer:
    source: str
    name: str  # for its variable
    about: str


class SeenFields:
    """For one request: it reads each topic once."""

    def __init__(self) -> None:
        self._streams = load_streams()
        self._fields = cache(self._read_fields)
        self._sample = cache(_sample)

    def offers(self) -> list[Offer]:
        """Those of the topics that were most lately heard come first."""
        heard = Topic.objects.order_by("-last_received").values_list("name", flat=True)[:MAX_TOPICS]
        names = dict.fromkeys([*heard, *(stream.target for stream in self._streams)])
        found = (
            Offer(f"{topic}.{field}", variable_name(field), self._about(topic, field))
            for topic in [*(name for name in names if name != EVENTS_TOPIC), DEVICE, EVENTS_TOPIC]
            for field, kind in self._fields(topic).items()
            if kind != "object"
        )
        return list(islice(found, MAX_FIELDS))

    def remark_on(self, source: FieldRef) -> tuple[bool, str]:
        """Whether the field has been seen, and what it holds or what may have been meant."""
        stored = Topic.objects.filter(pulsar_name=source.topic_key).values_list("name", flat=True).first()
        topic = EVENTS_TOPIC if source.topic_key == pulsar_name(EVENTS_TOPIC) else stored or source.topic
        fields, field = self._fields(topic), source.field
        if field in fields or read_field(self._sample(topic), field) is not ABSENT:
            return True, self._about(topic, field)
        if source.is_attribute:
            return False, f'No device was found with "{field}".{suggestion(field, fields)}'
        if not fields:
            others = Topic.objects.exclude(name=topic).values_list("name", flat=True)[:MAX_TOPICS]
            return False, f"Nothing has come on {topic} yet.{suggestion(topic, others)}"
        return False, f'"{field}" has not been seen on {topic}.{suggestion(field, fields)}'

    def _about(self, topic: str, field: str) -> str:
        kind, sample = self._fields(topic).get(field, ""), read_field(self._sample(topic), field)
        return kind if sample is ABSENT else f"{kind}, such as {wording.value(sample)}".removeprefix(", ")

    def _read_fields(self, topic: str) -> dict[str, str]:
        """With their types, where those are known."""
        if topic == DEVICE:
            listed = Device.objects.values_list("attributes", flat=True)[:MAX_DEVICES_READ]
            return {name: "attribute" for attributes in listed for name in attributes}
        if topic == EVENTS_TOPIC:
            return dict.fromkeys(_EVENT_FIELDS, "of another trigger's event")
        columns = (column for stream in self._streams if stream.target == topic for column in stream.columns)
        coming = {column.name: "from a stream" for column in columns}
        formulas = Topic.objects.filter(name=topic).values_list("fields", flat=True).first() or {}
        coming |= dict.fromkeys(formulas, "computed")
        return coming | {field: " or ".join(types) for field, types in fields_seen(topic).items()}


def _sample(topic: str, device: str = "") -> dict[str, Any]:
    rows = LastValues.objects.filter(topic=topic).order_by("device").values_list("values", flat=True)
    own = rows.filter(device=device).first() if device and device.isprintable() else None
    return orjson.loads(own or rows.first() or "{}")


def variable_name(field: str) -> str:
    last = [step for step in path_steps(field) if isinstance(step, str)][-1]
    name = re.sub(r"[^a-z0-9]+", "_", last.lower()).strip("_") or "value"
    if name[0].isdigit():
        return f"value_{name}"
    is_taken = keyword.iskeyword(name) or name in (*FUNCTIONS, *CONSTANTS, "true", "false", "none")
    return f"{name}_value" if is_taken else name


def draft_from_field(topic: str, field: str, device: str) -> Draft:
    """With a condition to start from, made from the field's last value."""
    draft = Draft()
    try:
        source = parse_field_ref(f"{topic}.{field}")
    except InputError:
        return draft
    name, sample = variable_name(source.field), read_field(_sample(source.topic, device), source.field)
    draft.variables = [VariableRow(name, str(source))]
    if type(sample) is bool:
        draft.texts["condition"] = name
    elif type(number := as_number(sample)) in (int, float):
        draft.texts["condition"] = f"{name} > {float(f'{number:.2g}'):g}"
    elif type(sample) is str and len(sample) <= wording.MAX_VALUE_LENGTH:
        draft.texts["condition"] = f"{name} == {sample!r}"
    return draft
