"""`triggers:` lists triggers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from cacher.engine import Rules
from data_collection.effects import LEVELS
from workbench.rules.nodes import Node
from workbench.rules.section import Entry, RulesFile, Section
from workbench.rules.trigger_entry import TriggerEntry, read_trigger


class Triggers(Section[TriggerEntry]):
    key = "triggers"
    noun = "trigger"
    order = 60
    skips_unchanged = True
    tables = (
        *("data_collection.Trigger", "data_collection.ConditionVariable", "data_collection.RequestedData"),
        *("data_collection.Trigger_condition_variables", "data_collection.Trigger_requested_dataset"),
        *("data_collection.EventType", "telemetry.Zone", "telemetry.Schedule", "mqtt.Broker"),
    )

    def read_entry(self, node: Node) -> Iterator[tuple[str, TriggerEntry]]:
        trigger = read_trigger(node)
        yield trigger.rule.key, trigger

    def check(self, file: RulesFile) -> None:
        """A slip in a type's name would make a second type, without the level that notifications go by."""
        listed = {entry.name for entry in file.entries("event_types")}
        spellings = {_loosely(name): name for name in listed}
        for entry in file.entries(self.key):
            name = entry.item.event_type
            if name != entry.name and name not in listed and (meant := spellings.get(_loosely(name))):
                raise entry.node.at("event_type").error(
                    f'trigger "{entry.name}" has the event type {name!r}, which differs from a listed one '
                    f"only in case or spacing. Did you mean {meant!r}?"
                )

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        names = _names_in(file)
        for entry in file.entries(self.key):
            with entry.node.locating():
                entry.item.rule.check_names(names)
        triggers: list[TriggerEntry] = file.items(self.key)
        return replace(
            rules,
            triggers=tuple(trigger.rule for trigger in triggers if trigger.columns["is_active"]),
            event_types={one.event_type: LEVELS[0] for one in triggers if one.event_type} | rules.event_types,
        )

    def stored(self) -> dict[str, Any]:
        from workbench.rules.stored_triggers import stored_triggers

        return stored_triggers()

    def prepare(self, entries: list[Entry[TriggerEntry]], file: RulesFile) -> Callable[[], None]:
        from workbench.rules.stored_triggers import prepare_triggers

        return prepare_triggers(entries, _names_in(file))

    def prune(self, names: list[str], file: RulesFile) -> None:
        from workbench.trigger_saving import delete_triggers

        delete_triggers(names)


def _names_in(file: RulesFile) -> dict[str, set[str]]:
    sections = {"zone": "zones", "schedule": "schedules", "broker": "mqtt"}
    return {kind: set(file.sections.get(key, ())) for kind, key in sections.items()}


def _loosely(name: str) -> str:
    return " ".join(name.casefold().split())


SECTION = Triggers()
