"""`requirements:` says what `verify` demands of a run."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from infrastructure.errors import suggestion
from infrastructure.times import format_duration, parse_duration
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes, without_defaults
from workbench.verify.requirement import COUNTS, TIMES, RequirementRule

SETTINGS = ("name", "trigger", *COUNTS, *TIMES, "description")


class Requirements(Section[RequirementRule]):
    key = "requirements"
    noun = "requirement"
    order = 65

    def read_entry(self, node: Node) -> Iterator[tuple[str, RequirementRule]]:
        settings: dict[str, Any] = {}
        for name, setting in node.settings("a requirement", SETTINGS, ["name", "trigger"]).items():
            settings[name] = setting.whole_number() if name in COUNTS else setting.text()
            if name in TIMES:
                with setting.locating(name):
                    settings[name] = parse_duration(setting.value)
        yield settings["name"], RequirementRule(**settings)

    def check(self, file: RulesFile) -> None:
        triggers = file.sections.get("triggers", {})
        for entry in file.entries(self.key):
            if (key := entry.item.trigger) not in triggers:
                raise entry.node.at("trigger").error(
                    f'requirement "{entry.name}" names the trigger "{key}", which is not in this file.'
                    + suggestion(key, triggers)
                )
            with entry.node.locating():
                entry.item.check_trigger(triggers[key].item.rule)

    def stored(self) -> dict[str, Any]:
        from workbench.verify.models import Requirement

        entries = {}
        for row in Requirement.objects.select_related("trigger"):
            entry = {name: getattr(row, name) for name in SETTINGS}
            entry["trigger"] = row.trigger.key
            entry |= {name: format_duration(entry[name]) for name in TIMES if entry[name] is not None}
            entries[row.name] = without_defaults(entry)
        return entries

    def save(self, item: RequirementRule) -> None:
        from data_collection.models import Trigger
        from workbench.verify.models import Requirement

        settings = asdict(item)
        settings["trigger_id"] = Trigger.objects.get(key=settings.pop("trigger")).pk
        save_changes(Requirement.objects.filter(name=item.name).first() or Requirement(), **settings)

    def prune(self, names: list[str], file: RulesFile) -> None:
        from workbench.verify.models import Requirement

        Requirement.objects.filter(name__in=names).delete()


SECTION = Requirements()
