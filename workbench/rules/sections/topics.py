"""`topics:` says how each topic's messages give their device, time and computed fields."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from cacher.engine import Rules
from infrastructure.times import parse_duration
from telemetry.reading.formulas import parse_formulas
from telemetry.topic_names import name_clash, pulsar_name, topic_name
from telemetry.topics import NO_FIELD, TopicSettings
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes, without_defaults

FOREVER = "forever"
_LEARNED = ("device_field", "time_field")
# What a file that is silent puts back. The rest it leaves: traffic taught it, or history depends on it.
_DEFAULTS: dict[str, Any] = {"time_unit": "", "timezone": "", "each": "", "max_delay": "", "fields": {}}


@dataclass(frozen=True, slots=True)
class TopicEntry:
    settings: TopicSettings
    columns: dict[str, Any]


class Topics(Section[TopicEntry]):
    key = "topics"
    noun = "topic"
    order = 10
    by_name = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, TopicEntry]]:
        given = node.settings("a topic", (*_LEARNED, *_DEFAULTS, "retention"))
        formulas = given.pop("fields").mapping() if "fields" in given else {}
        columns = _DEFAULTS | {name: text for name in given if (text := given[name].text().strip())}
        columns["fields"] = {name: formula.text().strip() for name, formula in formulas.items()}
        for name in _LEARNED:
            if columns.get(name, "").lower() == NO_FIELD:
                columns[name] = NO_FIELD
        if columns.get("retention", "").lower() == FOREVER:
            columns["retention"] = ""
        with node.at("retention").locating("retention"):
            parse_duration(columns.get("retention") or 0)
        with node.at("max_delay").locating("max_delay"):
            max_delay = parse_duration(columns["max_delay"] or 0)
        device_field, time_field = (columns.get(name, "") for name in _LEARNED)
        unit, each = columns["time_unit"], columns["each"]
        settings = TopicSettings(
            topic_name(node.key), device_field, time_field, columns["timezone"], max_delay, unit, each
        )
        settings = replace(settings, formulas=parse_formulas(columns["fields"]))
        settings.check_formulas()
        yield settings.name, TopicEntry(settings, columns)

    def check(self, file: RulesFile) -> None:
        names: dict[str, str] = {}
        for entry in file.entries(self.key):
            other = names.setdefault(pulsar_name(entry.name), entry.name)
            if other != entry.name:
                raise entry.node.error(name_clash(entry.name, other))

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        return replace(rules, topics=tuple(topic.settings for topic in file.items(self.key)))

    def stored(self) -> dict[str, Any]:
        from telemetry.models import Topic

        return {
            topic.name: without_defaults(
                {name: getattr(topic, name) for name in (*_LEARNED, *_DEFAULTS)}
                | {"retention": topic.retention or FOREVER},
                **_DEFAULTS,
                retention=Topic().retention,
            )
            for topic in Topic.objects.all()
        }

    def save(self, item: TopicEntry) -> None:
        from telemetry.models import Topic

        name = item.settings.name
        topic = Topic.objects.filter(name=name).first() or Topic(name=name)
        unconfirmed = [setting for setting in topic.unconfirmed if setting not in item.columns]
        save_changes(topic, **item.columns, unconfirmed=unconfirmed)

    def prune(self, names: list[str], file: RulesFile) -> None:
        """A topic needs no entry to exist, so it stays, with its history."""
        from telemetry.models import Topic

        for name in names:
            save_changes(Topic.objects.get(name=name), **_DEFAULTS)


SECTION = Topics()
