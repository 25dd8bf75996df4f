"""`event_types:` gives types their level. A type that only a trigger names needs no entry."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from cacher.engine import Rules
from data_collection.effects import LEVELS
from telemetry.retention import check_retention
from workbench.rules.nodes import Node
from workbench.rules.section import Entry, RulesFile, Section, without_defaults
from workbench.rules.sections.topics import FOREVER


@dataclass(frozen=True, slots=True)
class EventTypeEntry:
    name: str
    level: str = LEVELS[0]
    description: str = ""
    retention: str = ""


class EventTypes(Section[EventTypeEntry]):
    key = "event_types"
    noun = "event type"
    order = 40
    tables = ("data_collection.EventType",)

    def read_entry(self, node: Node) -> Iterator[tuple[str, EventTypeEntry]]:
        given = node.settings(
            "an event type", ("name", "level", "description", "retention"), required=["name"]
        )
        settings = {name: setting.text() for name, setting in given.items()}
        if "level" in given:
            settings["level"] = given.choice("level", LEVELS, "a level")
        if settings.get("retention", "").lower() == FOREVER:
            del settings["retention"]
        with node.at("retention").locating("retention"):
            check_retention(settings.get("retention", ""))
        yield settings["name"], EventTypeEntry(**settings)

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        return replace(
            rules, event_types=rules.event_types | {one.name: one.level for one in file.items(self.key)}
        )

    def stored(self) -> dict[str, Any]:
        from data_collection.models import EventType

        rows = EventType.objects.values("name", "level", "description", "retention")
        return {row["name"]: without_defaults(dict(row), level=LEVELS[0]) for row in rows}

    def prepare(self, entries: list[Entry[EventTypeEntry]], file: RulesFile) -> Callable[[], None]:
        from data_collection.models import EventType
        from workbench.rules.rows import prepare_named

        return prepare_named(EventType, self.noun, entries, asdict)

    def prune(self, names: list[str], file: RulesFile) -> None:
        from data_collection.models import EventType
        from workbench.rules.rows import delete_unused

        delete_unused(EventType, "name", names)


SECTION = EventTypes()
