"""The values that a trigger's variables took in a replay, and their panels in a chart."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from statistics import median_high
from typing import Any, NamedTuple

from cacher.engine import Effects, Rules
from data_collection.firing.trigger import TraceStep
from data_collection.trigger_rule import TriggerRule
from infrastructure.times import EARLIEST, NEVER, SECOND
from telemetry.expressions import Expression, Unknown
from telemetry.expressions.inputs import inputs_of
from telemetry.fields import ABSENT, FieldRef, path_steps, read_field
from telemetry.messages import Batch
from telemetry.topic_names import pulsar_name
from telemetry.values import as_number
from workbench.charts import Panel, Signal, Threshold
from workbench.charts.signal import MAX_DRAWN, drawable

MAX_CHARTED = 6
MAX_THRESHOLDS = 4
STEPS_SAMPLED = 100
MAX_COMPUTED = 3
_SIGNS = {ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}


class Comparison(NamedTuple):
    whole: Expression
    side: Expression
    other: Expression
    is_wanted: bool  # its result that counts towards the condition: false under `not`
    sign: int  # 1 if the side must rise for that, -1 if it must fall, and 0 for `==` and the like


def comparisons(expression: Expression | None, chosen: Callable[[ast.expr], bool]) -> Iterator[Comparison]:
    """Those of its parts that have such a side."""

    def within(node: Any, is_wanted: bool) -> Iterator[Comparison]:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                yield from within(operand, not is_wanted)
            case ast.BoolOp(values=operands):
                for operand in operands:
                    yield from within(operand, is_wanted)
            case ast.Compare(left, [op], [right]) if chosen(left) or chosen(right):
                sides, sign = (left, right), _SIGNS.get(type(op), 0) * (1 if is_wanted else -1)
                (side, other), sign = (sides, sign) if chosen(left) else (sides[::-1], -sign)
                whole, *both = (Expression(one.source, one) for one in (node, side, other))  # type: ignore[attr-defined]
                yield Comparison(whole, both[0], both[1], is_wanted, sign)

    return within(expression.tree, True) if expression else iter(())


class Readings:
    """Kept whole, because the device to draw is chosen only after the replay."""

    def __init__(self, rule: TriggerRule, around: Rules, attributes_change: bool = False) -> None:
        self.rule = rule
        self.sources = {} if rule.judges_groups else dict(_by_use(rule)[:MAX_CHARTED])
        formulas = {pulsar_name(topic.name): dict(topic.formulas.in_order) for topic in around.topics}
        self.formulas = {  # by variable
            name: formula
            for name, ref in rule.variables.items()
            if (formula := formulas.get(ref.topic_key, {}).get(str(path_steps(ref.field)[0])))
        }
        self.compared: dict[str, list[tuple[str, Comparison]]] = {}  # by the side that is worked out
        for prefix, expression in (("", rule.condition), ("clear: ", rule.clear)) if not rule.silence else ():
            for one in comparisons(expression, _is_worked_out):
                if one.side.text in self.compared or len(self.compared) < MAX_COMPUTED:
                    self.compared.setdefault(one.side.text, []).append((prefix, one))
        moving = (one.other for group in self.compared.values() for _, one in group if one.other.inputs)
        self._computed = {
            one.text: one for one in (*(group[0][1].side for group in self.compared.values()), *moving)
        }
        for name in self.sources if attributes_change else ():
            limits = (one.other for _, one in self._comparing(name) if one.other.text in rule.variables)
            self._computed |= {one.text: one for one in limits if rule.variables[one.text].is_attribute}
        self.by_device: dict[str | None, dict[str, tuple[list[int], list[Any]]]] = defaultdict(
            lambda: defaultdict(lambda: ([], []))
        )

    def is_computed(self, node: ast.expr) -> bool:
        return _is_worked_out(node) or getattr(node, "id", "") in self.formulas

    def add_steps(self, steps: Iterable[TraceStep]) -> None:
        """The sides of its comparisons, as each evaluation had them. Their names begin with "="."""
        for step in steps:
            for text, expression in self._computed.items() if step.rule.key == self.rule.key else ():
                times, values = self.by_device[step.device][f"={text}"]
                times.append(step.time)
                values.append(
                    None if type(value := expression.evaluate(step.values)) is Unknown else drawable(value)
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
        """What is worked out comes first, since that is what the condition compares."""

        def signal(key: str, name: str) -> Signal:
            own, shared = (self.by_device.get(owner, {}).get(key) for owner in (device, None))
            points = zip(*(own or shared or ([], [])), strict=True)
            return Signal(name, (point for point in points if start <= point[0] <= end))

        panels = []
        for text, group in self.compared.items():
            names = dict.fromkeys([text, *(one.other.text for _, one in group if one.other.inputs)])
            limits = _thresholds(group, self.rule, {})
            panels.append(Panel([signal(f"={name}", name) for name in names], limits))
        for name in self.sources:
            group, own = self._comparing(name), self.by_device.get(device, {})
            # An attribute that was changed meanwhile is no level line.
            others = dict.fromkeys(one.other.text for _, one in group)
            moved = [
                text
                for text in others
                if text in self.rule.variables and len(set(own.get(f"={text}", ([], []))[1])) > 1
            ]
            limits = _thresholds(
                [pair for pair in group if pair[1].other.text not in moved], self.rule, attributes
            )
            formula = self.formulas.get(name)
            shown = f"{name} = {formula.text}" if formula else name
            panels.append(Panel([signal(name, shown), *(signal(f"={text}", text) for text in moved)], limits))
        return panels

    def _comparing(self, name: str) -> list[tuple[str, Comparison]]:
        return [
            (prefix, one)
            for prefix, expression in (("", self.rule.condition), ("clear: ", self.rule.clear))
            for one in comparisons(expression, partial(_is_named, name))
        ]


def height_of(panels: list[Panel]) -> int:
    plots = sum(signal.has_numbers for panel in panels for signal in panel.signals)
    return 200 if plots <= 1 else 130


def _by_use(rule: TriggerRule) -> list[tuple[str, FieldRef]]:
    """Its fields, those of the condition first and in the condition's order."""
    text = " ".join(expression.text for expression in rule.expressions)
    fields = [(name, ref) for name, ref in rule.variables.items() if not ref.is_attribute]
    return sorted(fields, key=lambda field: (field[0] not in text, text.find(field[0])))


def _is_worked_out(node: ast.expr) -> bool:
    return bool(inputs_of(node)) and not (isinstance(node, ast.Name) and not node.input.function)  # type: ignore[attr-defined]


def _is_named(name: str, node: ast.expr) -> bool:
    return getattr(node, "id", "") == name


def _thresholds(
    compared: list[tuple[str, Comparison]], rule: TriggerRule, attributes: Mapping[str, Any]
) -> list[Threshold]:
    """The numbers, and the device's attributes, with which it is compared."""
    found: dict[float, Threshold] = {}
    for prefix, one in compared:
        value = _fixed_value(one.other.tree, rule, attributes)
        if type(value) in (int, float) and abs(value) < MAX_DRAWN:
            found.setdefault(value, Threshold(value, prefix + one.whole.text))
    return list(found.values())[:MAX_THRESHOLDS]


def _fixed_value(node: ast.expr, rule: TriggerRule, attributes: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Name) and (ref := rule.variables.get(node.id)) and ref.is_attribute:
        return as_number(read_field(dict(attributes), ref.field))
    return as_number(node.value) if isinstance(node, ast.Constant) else None
