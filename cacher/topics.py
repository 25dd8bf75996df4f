"""The topics that the engine knows, and how it reads a message's device and time."""

from dataclasses import replace
from typing import Any

from cacher.rules import Rules
from telemetry.errors import InputError
from telemetry.fields import ABSENT, FieldRef, read_field
from telemetry.messages import Series
from telemetry.times import read_time
from telemetry.topic_names import EVENTS_TOPIC, name_clash, pulsar_name, topic_name
from telemetry.topics import LONGEST_DEVICE, NO_FIELD, TopicSettings, device_name
from telemetry.tracks import TopicTracks

MOST_TOPICS = 10_000
SERIES = "series()"  # in place of a device field
EVENTS_SETTINGS = TopicSettings(EVENTS_TOPIC, device_field="device", time_field="fired")


class Topics:
    def __init__(self) -> None:
        self.by_key: dict[str, TopicTracks] = {}
        self.stored: set[str] = (
            set()
        )  # keys of those that the rules list, or that have been reported as learned

    def configure(self, rules: Rules) -> list[TopicTracks]:
        """Returns the topics that are gone: neither listed nor used by a trigger."""
        listed = {pulsar_name(settings.name): settings for settings in (*rules.topics, EVENTS_SETTINGS)}
        names = {key: settings.name for key, settings in listed.items()}
        watched: dict[str, dict[str, bool]] = {key: {} for key in listed}
        for ref, keeps_previous in _references(rules):
            fields = watched.setdefault(ref.topic_key, {})
            fields[ref.field] = keeps_previous or fields.get(ref.field, False)
            if ref.topic.startswith("/"):
                names.setdefault(ref.topic_key, ref.topic)
        gone = [self.by_key.pop(key) for key in list(self.by_key) if key not in watched]
        for key, fields in watched.items():
            topic = self.by_key.get(key) or self.by_key.setdefault(
                key, TopicTracks(TopicSettings(topic_name(key)))
            )
            name = topic.settings.name if topic.keyed_by else names.get(key, topic.settings.name)
            topic.settings = listed.get(key) or TopicSettings(name)
            topic.name_is_known = key in names or bool(topic.keyed_by)
            topic.watch(fields)
        self.stored = set(listed)
        return gone

    def named(self, name: str) -> TopicTracks:
        """Raises InputError for a topic that cannot take messages."""
        key = pulsar_name(name)
        topic = self.by_key.get(key)
        if topic is None:
            if len(self.by_key) >= MOST_TOPICS:
                raise InputError(
                    f"There are {MOST_TOPICS:,} topics already. Name the device in a field instead."
                )
            topic = self.by_key[key] = TopicTracks(TopicSettings(name))
        elif not topic.name_is_known:
            topic.settings, topic.name_is_known = replace(topic.settings, name=name), True
        elif topic.settings.name != name:
            raise InputError(name_clash(name, topic.settings.name))
        return topic


def _references(rules: Rules) -> list[tuple[FieldRef, bool]]:
    references = []
    for rule in rules.triggers:
        inputs = {name for expression in rule.expressions for name in expression.inputs}
        for name, ref in rule.variables.items():
            references.append(
                (ref, not inputs.isdisjoint((f"prev({name})", f"changed({name})", f"rate({name})")))
            )
        references += [(ref, False) for data in rule.requested_data for ref in data.fields()]
    return [(ref, keeps_previous) for ref, keeps_previous in references if not ref.is_attribute]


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
