"""`schedules:` names times of the week."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cacher.engine import Rules
from telemetry.schedules import ScheduleTimes
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes

_SETTINGS = ("timezone", "times")


class Schedules(Section[ScheduleTimes]):
    key = "schedules"
    noun = "schedule"
    order = 21
    by_name = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, ScheduleTimes]]:
        given = node.settings("a schedule", _SETTINGS, required=_SETTINGS)
        yield node.key, ScheduleTimes(node.key, given["timezone"].text(), tuple(given["times"].texts()))

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        return replace(rules, schedules=tuple(file.items(self.key)))

    def stored(self) -> dict[str, Any]:
        from telemetry.models import Schedule

        return {one.name: {"timezone": one.timezone, "times": one.times} for one in Schedule.objects.all()}

    def save(self, item: ScheduleTimes) -> None:
        from telemetry.models import Schedule

        row = Schedule.objects.filter(name=item.name).first() or Schedule(name=item.name)
        save_changes(row, timezone=item.timezone, times=list(item.times))

    def prune(self, names: list[str], file: RulesFile) -> None:
        from telemetry.models import Schedule

        Schedule.objects.filter(name__in=names).delete()


SECTION = Schedules()
