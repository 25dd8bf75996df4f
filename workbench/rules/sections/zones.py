"""`zones:` names GeoJSON polygons."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from cacher.engine import Rules
from telemetry.zones import ZoneShape
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes


@dataclass(frozen=True, slots=True)
class ZoneEntry:
    shape: ZoneShape
    geojson: Any


class Zones(Section[ZoneEntry]):
    key = "zones"
    noun = "zone"
    order = 20
    by_name = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, ZoneEntry]]:
        geojson = node.value
        yield node.key, ZoneEntry(ZoneShape.from_geojson(node.key, geojson), geojson)

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        return replace(rules, zones=tuple(zone.shape for zone in file.items(self.key)))

    def stored(self) -> dict[str, Any]:
        from telemetry.models import Zone

        return dict(Zone.objects.values_list("name", "geojson"))

    def save(self, item: ZoneEntry) -> None:
        from telemetry.models import Zone

        name = item.shape.name
        save_changes(Zone.objects.filter(name=name).first() or Zone(name=name), geojson=item.geojson)

    def prune(self, names: list[str], file: RulesFile) -> None:
        from telemetry.models import Zone

        for name in names:
            Zone.objects.get(name=name).delete()


SECTION = Zones()
