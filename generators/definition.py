"""A generator as every way in describes it. Making one validates it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pkgutil import resolve_name
from typing import Any

import orjson

from generators.contract import Config, Surroundings
from generators.kinds import find_kind
from generators.settings import Settings, with_path
from infrastructure.errors import InputError, check_key
from telemetry.topic_names import pulsar_name
from telemetry.topics import NO_FIELD, TopicSettings

MAX_CONFIG_SIZE = 1_000_000


@dataclass(frozen=True, slots=True)
class Definition:
    key: str
    kind: str
    settings: dict[str, Any]
    surroundings: Surroundings = field(default_factory=Surroundings)
    deliver: bool = False
    config: Config = field(init=False, compare=False, repr=False)
    seed: int | None = field(init=False)

    def __post_init__(self) -> None:
        check_key(self.key)
        parse = resolve_name(find_kind(self.kind).parse)
        try:
            _check_size(self.settings)
            seed = Settings({"seed": self.settings.get("seed")}, "a generator", ["seed"])
            object.__setattr__(self, "seed", seed.whole("seed", most=2**64 - 1) if "seed" in seed else None)
            object.__setattr__(self, "config", parse(self.settings, self.surroundings))
        except InputError as mistake:
            message = mistake.message if mistake.place else with_path(mistake)
            raise InputError(message, *mistake.path, place=mistake.place) from mistake

    def with_seed(self, seed: int) -> "Definition":
        return replace(self, settings={**self.settings, "seed": seed})

    def only(self, topic: str) -> "Definition":
        narrowed = copy(self)
        object.__setattr__(narrowed, "config", self.config.only(topic))
        return narrowed

    def stands_in_for(self) -> Mapping[str, Sequence[str]]:
        """By topic, the devices whose last values it would replace. A shared topic has one, with no name."""
        if self.config.speaks_for_real_devices:
            return self.config.stands_in_for
        return {topic.name: [""] for topic in self.config.topics if topic.device_field in ("", NO_FIELD)}

    def fires(self, other: "Definition") -> bool:
        written = {pulsar_name(topic.name) for topic in self.config.topics}
        return not written.isdisjoint(map(pulsar_name, other.config.inputs))


def _check_size(settings: object) -> None:
    if not isinstance(settings, dict):
        raise InputError('A config is made of "name: value" pairs.')
    try:
        size = len(orjson.dumps(settings))
    except TypeError as problem:
        raise InputError(f"The config cannot be stored as JSON: {problem}.") from None
    if size > MAX_CONFIG_SIZE:
        raise InputError(f"A config has at most {MAX_CONFIG_SIZE:,} bytes; this one has {size:,}.")


def check_no_cycle(definitions: Sequence[Definition]) -> None:
    fired = [definition for definition in definitions if definition.config.inputs]
    causes = {one.key: [other.key for other in fired if other.fires(one)] for one in fired}
    try:
        TopologicalSorter(causes).prepare()
    except CycleError as cycle:
        raise InputError(
            f"These generators would fire each other for ever: {' > '.join(cycle.args[1])}. "
            "Change the input or the output of one."
        ) from None


def topic_with_fields(topic: TopicSettings, written: TopicSettings) -> TopicSettings:
    """The topic's settings once a generator writes to it. What is already set stays."""
    if topic.device_field and written.device_field and topic.device_field != written.device_field:
        if written.device_field == NO_FIELD:
            problem = f'names its devices in "{topic.device_field}", which these messages lack'
        else:
            problem = f'has the device field "{topic.device_field}", not "{written.device_field}"'
        raise InputError(
            f'Topic "{topic.name}" {problem}. Change the topic\'s device field, or use another topic.'
        )
    return replace(
        topic,
        device_field=topic.device_field or written.device_field,
        time_field=topic.time_field or written.time_field,
    )
