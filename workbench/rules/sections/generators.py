"""`generators:` lists what makes messages up."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cacher.engine import Rules
from generators.contract import Surroundings
from generators.definition import Definition, check_no_cycle, topic_with_fields
from generators.kinds import find_kind
from generators.settings import with_path
from infrastructure.errors import InputError, check_key
from telemetry.topic_names import name_clash, pulsar_name
from telemetry.topics import TopicSettings
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section

_FLAGS = ("deliver", "autostart")


@dataclass(frozen=True, slots=True)
class GeneratorEntry:
    """Its settings are checked once their surroundings are known: the rest of the file, or the database."""

    key: str
    kind: str
    settings: dict[str, Any]
    folder: Path
    deliver: bool = False
    autostart: bool = False


class Generators(Section[GeneratorEntry]):
    key = "generators"
    noun = "generator"
    order = 45  # before streams and triggers, which then find the fields of their topics set
    prunes_first = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, GeneratorEntry]]:
        given = node.settings("a generator", node.mapping() if node.is_mapping else (), ("key", "kind"))
        key, kind = given["key"].text(), given["kind"].text().lower()
        check_key(key)
        find_kind(kind)
        flags = {name: given[name].flag() for name in _FLAGS if name in given}
        settings = {name: one.value for name, one in given.items() if name not in ("key", "kind", *_FLAGS)}
        yield key, GeneratorEntry(key, kind, settings, Path(node.file).parent, **flags)

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        topics = {pulsar_name(topic.name): topic for topic in rules.topics}
        _define(file, topics)
        return replace(rules, topics=tuple(topics.values()))

    def stored(self) -> dict[str, Any]:
        from generators.models import Generator

        return {
            generator.key: {"key": generator.key, "kind": generator.kind}
            | {name: True for name in _FLAGS if getattr(generator, name)}
            | generator.config
            for generator in Generator.objects.all()
        }

    def save(self, item: GeneratorEntry) -> None:
        from django.core.exceptions import ValidationError

        from generators.models import Generator

        generator = Generator.objects.filter(key=item.key).first() or Generator(key=item.key)
        config = find_kind(item.kind).settings_to_store(item.settings, item.folder)
        values = {"kind": item.kind, "config": config, "deliver": item.deliver, "autostart": item.autostart}
        try:
            # Compared as text, since the order of columns and of states matters.
            if json.dumps(values) != json.dumps({name: getattr(generator, name) for name in values}):
                for name, value in values.items():
                    setattr(generator, name, value)
                generator.save()
        except ValidationError as refusal:
            if isinstance(mistake := refusal.__cause__, InputError) and mistake.path[:1] == ("config",):
                raise InputError(mistake.message, *mistake.path[1:]) from None  # a file has no such level
            raise

    def prune(self, names: list[str], file: RulesFile) -> None:
        from generators.models import Generator

        for generator in Generator.objects.filter(key__in=names):
            generator.delete()


def generators_of(file: RulesFile) -> list[Definition]:
    """The file's generators, for the simulated clock."""
    return _define(file, {pulsar_name(topic.settings.name): topic.settings for topic in file.items("topics")})


def _define(file: RulesFile, topics: dict[str, TopicSettings]) -> list[Definition]:
    """Adds to `topics` the fields that the generators set."""
    sections = {key: file.items(key) for key in file.sections}
    definitions = []
    for entry in file.entries("generators"):
        item = entry.item
        with entry.node.locating(f'generator "{item.key}"'):
            try:
                resources = find_kind(item.kind).file_resources(item.settings, item.folder, sections)
            except InputError as mistake:
                raise InputError(with_path(mistake), *mistake.path, place=mistake.place) from None
            surroundings = Surroundings(dict(topics), resources)
            definitions.append(Definition(item.key, item.kind, item.settings, surroundings, item.deliver))
            for written in definitions[-1].config.topics:
                topic = surroundings.topic(written.name)
                if topic.name != written.name:
                    raise InputError(name_clash(written.name, topic.name), "topic")
                topics[pulsar_name(topic.name)] = topic_with_fields(topic, written)
    with file.node.at("generators").locating():
        check_no_cycle(definitions)
    return definitions


SECTION = Generators()
