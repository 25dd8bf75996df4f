"""Which topic each record goes to, and in what shape."""

from dataclasses import replace

from generators.assets.registry import PointSettings, point_topic
from generators.contract import Surroundings
from generators.records.selection import AssetTarget
from generators.settings import output_topic
from infrastructure.errors import InputError
from telemetry.fields import path_steps
from telemetry.messages import Payload
from telemetry.topics import NO_FIELD, TopicSettings

POINT_ID = "{pointId}"
COPIES_TOPIC = f"/records/{POINT_ID}"  # for what is read, which on its own topic would count twice


class Addressing:
    """With no template, a record goes to its point's own topic, with the fields that are expected there."""

    def __init__(self, template: str, targets: list[AssetTarget], surroundings: Surroundings) -> None:
        self._names: dict[PointSettings, str] = {}
        self._bound: dict[PointSettings, TopicSettings] = {}
        topics: dict[str, TopicSettings] = {}
        for point in dict.fromkeys(target.point for target in targets):
            is_bound = point.binding is not None and not template
            name = (
                point.topic if is_bound else template.replace(POINT_ID, point.name) or point_topic(point.name)
            )
            topic = TopicSettings(output_topic(name), "assetId", "time")
            known = surroundings.topic(topic.name)
            if is_bound:
                topic = self._bound[point] = replace(
                    topic, device_field=known.device_field or "assetId", time_field=known.time_field or "time"
                )
            elif known.time_field not in ("", NO_FIELD, "time"):
                raise InputError(
                    f'"{known.name}" has the time field "{known.time_field}", not "time". Use another topic.'
                )
            self._names[point] = topic.name
            topics[topic.name] = topic
        self.topics = list(topics.values())
        self.stands_in_for: dict[str, list[str]] = {}
        for target in () if template else targets:
            name = self._names[target.point]
            device = "" if topics[name].device_field == NO_FIELD else target.asset
            self.stands_in_for.setdefault(name, []).append(device)

    def address(self, point: PointSettings, record: Payload) -> str:
        """Returns the topic, and completes the record for it."""
        if topic := self._bound.get(point):
            fields = {topic.device_field: "assetId", topic.time_field: "time", point.value_field: "value"}
            for field, value in [(field, record[own]) for field, own in fields.items() if field != NO_FIELD]:
                _put(record, field, value)
        return self._names[point]


def _put(payload: Payload, field: str, value: object) -> None:
    """A path that cannot be nested becomes one key, which a reader finds just as well."""
    *parents, last = steps = path_steps(field)
    if not parents or any(type(step) is int for step in steps) or parents[0] in payload:
        payload[field] = value
        return
    for parent in parents:
        payload = payload.setdefault(str(parent), {})
    payload[str(last)] = value
