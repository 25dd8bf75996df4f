"""An index of one topic's triggers, so that a message is checked against few of them.

A gate is a comparison with a constant, such as `robot == "r7"` or `temp > 90`, without which the condition
cannot be true. A trigger whose gate is shut, and that has no episode for the device, has nothing to do.
"""

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from data_collection.firing.watch import Watch
from telemetry.tracks import TopicTracks, Track

_MIRRORED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.Gt,
    ast.LtE: ast.GtE,
    ast.Gt: ast.Lt,
    ast.GtE: ast.LtE,
    ast.Eq: ast.Eq,
    ast.NotEq: ast.NotEq,
}
EXACT_AS_FLOAT = 2**53
NUMBERS = (int, float, bool)
_ORDER = attrgetter("order")


class Comparison(NamedTuple):
    field: str
    op: type[ast.cmpop]
    constant: Any


def comparison(node: ast.expr, watch: Watch, topic: TopicTracks) -> Comparison | None:
    """`node` as a field of the topic against a number or text, if it is that."""
    match node:
        case ast.Compare(ast.Name(name), [op], [ast.Constant(constant)]) if type(op) in _MIRRORED:
            kind = type(op)
        case ast.Compare(ast.Constant(constant), [op], [ast.Name(name)]) if type(op) in _MIRRORED:
            kind = _MIRRORED[type(op)]
        case _:
            return None
    field = next((s.field for s in watch.sources if s.name == name and s.topic is topic), None)
    exact = isinstance(constant, str) or (
        isinstance(constant, int | float) and abs(constant) < EXACT_AS_FLOAT
    )
    return Comparison(field, kind, constant) if field and exact else None


class FieldGates:
    def __init__(self, gated: list[tuple[Comparison, Watch]]) -> None:
        self.all = [watch for _, watch in gated]
        self.equal: dict[Any, list[Watch]] = {}
        for gate, watch in gated:
            if gate.op is ast.Eq:
                self.equal.setdefault(gate.constant, []).append(watch)
        self.floors, self.above = _by_constant(gated, (ast.Gt, ast.GtE))
        self.ceilings, self.below = _by_constant(gated, (ast.Lt, ast.LtE))
        self.numbers = sorted({gate.constant for gate, _ in gated if type(gate.constant) in NUMBERS})

    def maybe_open(self, value: Any) -> list[Watch]:
        if type(value) in NUMBERS:
            above = self.above[: bisect_right(self.floors, value)]
            return above + self.below[bisect_left(self.ceilings, value) :] + self.equal.get(value, [])
        if type(value) is str:
            return self.above + self.below + self.equal.get(value, [])
        return self.all


def _by_constant(
    gated: list[tuple[Comparison, Watch]], ops: tuple[type[ast.cmpop], ...]
) -> tuple[list[float], list[Watch]]:
    chosen = sorted((pair for pair in gated if pair[0].op in ops), key=lambda pair: pair[0].constant)
    return [gate.constant for gate, _ in chosen], [watch for _, watch in chosen]


class Gates:
    def __init__(self, topic: TopicTracks, watches: list[Watch], indexed: bool) -> None:
        self.watches = {watch.key: watch for watch in watches}
        self.ungated: list[Watch] = []
        by_field: dict[str, list[tuple[Comparison, Watch]]] = {}
        for watch in watches:
            if indexed and (gate := _gate(watch, topic)):
                by_field.setdefault(gate.field, []).append((gate, watch))
            else:
                self.ungated.append(watch)
        self.by_field = {field: FieldGates(gated) for field, gated in by_field.items()}

    def candidates(self, carried: dict[str, Any], track: Track, with_episodes: list[Watch]) -> list[Watch]:
        """The triggers that may have something to do, in their order."""
        found = self.ungated + with_episodes
        for field, gates in self.by_field.items():
            if field in carried:
                found += gates.maybe_open(carried[field])
            else:
                found += gates.maybe_open(reading.value if (reading := track.readings.get(field)) else None)
        return sorted(set(found), key=_ORDER) if len(found) > 1 else found


def _gate(watch: Watch, topic: TopicTracks) -> Comparison | None:
    rule = watch.rule
    # On a shared topic, a trigger with other topics answers for many devices at once.
    if (
        rule.condition is None
        or rule.silence
        or rule.max_age
        or (len(watch.fields) > 1 and not topic.has_devices)
    ):
        return None
    gates = [
        gate
        for node in _required(rule.condition.tree)
        if (gate := comparison(node, watch, topic))
        and (gate.op is ast.Eq or (gate.op is not ast.NotEq and type(gate.constant) in NUMBERS))
    ]
    device_field = topic.settings.device_field
    return min(gates, key=lambda gate: (gate.field != device_field, gate.op is not ast.Eq), default=None)


def _required(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for operand in node.values:
            yield from _required(operand)
    else:
        yield node
