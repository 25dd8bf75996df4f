"""The values that a trigger's variables took in a replay, and their panels in a chart."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from statistics import median_high
from typing import Any

from cacher.engine import Effects
from data_collection.trigger_rule import TriggerRule
from infrastructure.times import EARLIEST, NEVER, SECOND
from telemetry.fields import ABSENT, FieldRef, read_field
from telemetry.messages import Batch
from telemetry.topic_names import pulsar_name
from telemetry.values import as_number
from workbench.charts import Panel, Signal, Threshold
from workbench.charts.signal import MAX_DRAWN, drawable

MAX_CHARTED = 6
MAX_THRESHOLDS = 4
STEPS_SAMPLED = 100


class Readings:
    """Kept whole, because the device to draw is chosen only after the replay."""

    def __init__(self, rule: TriggerRule) -> None:
        self.rule = rule
        self.sources = dict(_by_use(rule)[:MAX_CHARTED])
        self.by_device: dict[str | None, dict[str, tuple[list[int], list[Any]]]] = defaultdict(
            lambda: defaultdict(lambda: ([], []))
        )

    def add(self, effects: Effects) -> None:
        for batch in effects.accepted:
            if isinstance(batch, Batch):
                key = pulsar_name(batch.topic)
                if fields := {name: ref.field for name, ref in self.sources.items() if ref.topic_key == key}:
                    self._add(batch, fields)

    def _add(self, batch: Batch, fields: dict[str, str]) -> None:
        times = batch.received_each()
        if batch.times and not self.rule.silence:  # a silence runs on the arrival clock
            times = list(map(min, batch.times, times))
        for place, (payload, device) in enumerate(zip(batch.payloads, batch.devices or (), strict=True)):
            for name, field in fields.items():
                if (value := read_field(payload, field)) is not ABSENT:
                    own_times, values = self.by_device[device][name]
                    own_times.append(times[place])
                    values.append(value if type(value) is float else drawable(value))

    def usual_step(self, device: str | None) -> int:
        """Between two of the device's values."""
        times = next(iter(self.by_device.get(device, {}).values()), ([], []))[0][:STEPS_SAMPLED]
        return median_high([abs(after - before) for before, after in pairwise(times)] or [0]) or SECOND

    def panels(
        self, device: str | None, attributes: Mapping[str, Any], start: int = EARLIEST, end: int = NEVER
    ) -> list[Panel]:
        panels = []
        for name in self.sources:
            own, shared = (self.by_device.get(owner, {}).get(name) for owner in (device, None))
            points = zip(*(own or shared or ([], [])), strict=True)
            signal = Signal(name, (point for point in points if start <= point[0] <= end))
            panels.append(Panel([signal], list(_thresholds(self.rule, name, attributes))[:MAX_THRESHOLDS]))
        return panels


def height_of(panels: list[Panel]) -> int:
    plots = sum(signal.has_numbers for panel in panels for signal in panel.signals)
    return 200 if plots <= 1 else 130


def _by_use(rule: TriggerRule) -> list[tuple[str, FieldRef]]:
    """Its fields, those of the condition first and in the condition's order."""
    text = " ".join(expression.text for expression in rule.expressions)
    fields = [(name, ref) for name, ref in rule.variables.items() if not ref.is_attribute]
    return sorted(fields, key=lambda field: (field[0] not in text, text.find(field[0])))


def _thresholds(rule: TriggerRule, name: str, attributes: Mapping[str, Any]) -> Iterator[Threshold]:
    """The numbers, and the device's attributes, with which the variable is compared."""
    seen = set()
    for prefix, expression in (("", rule.condition), ("clear: ", rule.clear)):
        for node in ast.walk(expression.tree) if expression else ():
            match node:
                case ast.Compare(ast.Name(left), _, [other]) if left == name:
                    value = _fixed_value(other, rule, attributes)
                case ast.Compare(other, _, [ast.Name(right)]) if right == name:
                    value = _fixed_value(other, rule, attributes)
                case _:
                    continue
            if type(value) in (int, float) and abs(value) < MAX_DRAWN and value not in seen:
                seen.add(value)
                yield Threshold(value, prefix + getattr(node, "source", ""))


def _fixed_value(node: ast.expr, rule: TriggerRule, attributes: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Name) and (ref := rule.variables.get(node.id)) and ref.is_attribute:
        return as_number(read_field(dict(attributes), ref.field))
    return as_number(node.value) if isinstance(node, ast.Constant) else None
