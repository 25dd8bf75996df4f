"""The settings of a `records` generator."""

from typing import Any

from generators.contract import Config, Surroundings
from generators.records.addressing import COPIES_TOPIC, Addressing
from generators.records.input_point import InputPoint
from generators.records.methods import METHODS, Method, TriggerPoint
from generators.records.moments import read_period
from generators.records.selection import SELECTORS, read_selection
from generators.settings import Settings, under
from infrastructure.errors import InputError
from telemetry.topics import NO_FIELD, TopicSettings

ERROR_POLICIES = ("discard", "send_to_error", "stop")
METHOD_SETTINGS = tuple(dict.fromkeys(name for method in METHODS.values() for name in method.settings))
_ALIASES = {"redis": "last_value", "tsdb": "history"}
_CHECKS = ("required_fields", "preconditions")
_SETTINGS = (
    *("description", "every", "input_point", "limit", *_CHECKS, "on_error", "error_topic"),
    *(*SELECTORS, "points", "topic", "method", *METHOD_SETTINGS, "seed"),
)


class RecordsSettings(Config):
    speaks_for_real_devices = True

    def __init__(self, given: dict[str, Any], surroundings: Surroundings) -> None:
        settings = Settings(given, "a records generator", _SETTINGS)
        registry = surroundings.resources.registry
        settings.text("description")
        _check_trigger(settings)
        self.surroundings = surroundings
        self.selection = read_selection(settings, registry)
        self.method = _method_class(settings)(settings, self.selection.targets)
        self.every = read_period(settings, "every") if "every" in settings else 0
        self.input_point = None if self.every else InputPoint(settings, registry)
        self.limit = settings.whole("limit", least=1) if "limit" in settings else None
        self.on_error = settings.choice("on_error", ERROR_POLICIES, "a way to treat errors", "send_to_error")
        self.error_topic = settings.topic("error_topic") if "error_topic" in settings else ""
        template = settings.topic("topic") if "topic" in settings else ""
        with under("topic" if template else "points"):
            if template and isinstance(self.method, TriggerPoint):
                raise InputError("A trigger point goes to its point's own topic, where others listen for it.")
            self.addressing = Addressing(
                template or COPIES_TOPIC * self.method.reads, self.selection.targets, surroundings
            )

        self.topics = self.addressing.topics
        self.stands_in_for = self.addressing.stands_in_for
        self.inputs = self.input_point.topics if self.input_point else []
        read = self.selection.targets if self.method.reads else []
        self.reads = list(dict.fromkeys(target.point.topic for target in read))
        self.endless = self.limit is None and not self.method.ends
        if self.error_topic:
            if self.error_topic in (*self.inputs, *self.reads, *(topic.name for topic in self.topics)):
                raise InputError("Errors need a topic that no point has.", "error_topic")
            self.topics = [*self.topics, TopicSettings(self.error_topic, NO_FIELD, NO_FIELD)]


def method_name(given: str) -> str:
    return _ALIASES.get(given.lower(), given.lower())


def _method_class(settings: Settings) -> type[Method]:
    settings.require("method")
    name = method_name(settings.choice("method", [*METHODS, *_ALIASES], "a method"))
    for setting in METHOD_SETTINGS:
        if setting in settings and setting not in METHODS[name].settings:
            raise InputError(f"The method {name} takes only: {', '.join(METHODS[name].settings)}.", setting)
    return METHODS[name]


def _check_trigger(settings: Settings) -> None:
    if ("every" in settings) == ("input_point" in settings):
        raise InputError(
            'Give either "every", such as 5s, or an "input_point" whose messages fire it.', "every"
        )
    for name in _CHECKS:
        if "every" in settings and settings.get(name):
            raise InputError(
                'This judges the record that fires the generator, so it needs an "input_point".', name
            )
