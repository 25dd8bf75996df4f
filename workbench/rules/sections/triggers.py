"""`triggers:` lists triggers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cacher.rules import Rules
from workbench.rules.nodes import Node
from workbench.rules.section import Section
from workbench.rules.trigger_entry import TriggerEntry, read_trigger

if TYPE_CHECKING:
    from workbench.rules.reader import RulesFile


class Triggers(Section[TriggerEntry]):
    key = "triggers"
    noun = "trigger"
    order = 60

    def read_entry(self, node: Node) -> Iterator[tuple[str, TriggerEntry]]:
        trigger = read_trigger(node)
        yield trigger.rule.key, trigger

    def add_to(self, rules: Rules, file: "RulesFile") -> Rules:
        zones = {zone.name for zone in rules.zones}
        for entry in file.entries(self.key):
            with entry.node.locating():
                entry.item.rule.check_zones(zones)
        triggers: list[TriggerEntry] = file.items(self.key)
        return replace(
            rules,
            triggers=tuple(trigger.rule for trigger in triggers if trigger.columns["is_active"]),
            event_types=rules.event_types
            | {trigger.event_type for trigger in triggers if trigger.event_type},
        )

    def stored(self) -> dict[str, Any]:
        from workbench.rules.trigger_rows import stored_triggers

        return stored_triggers()

    def save(self, item: TriggerEntry) -> None:
        from workbench.rules.trigger_rows import save_trigger

        save_trigger(item)

    def prune(self, names: list[str], file: "RulesFile") -> None:
        from workbench.rules.trigger_rows import delete_triggers

        delete_triggers(names)


SECTION = Triggers()
