"""A condition taken apart, with the value of each part."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from telemetry.expressions import Expression, Unknown
from telemetry.expressions.inputs import ZONES
from workbench.explain.computed import facts, why_unknown
from workbench.replay import wording

_JOINERS = {ast.And: "all of", ast.Or: "any of", ast.Not: "not"}


@dataclass(frozen=True, slots=True)
class Part:
    text: str  # or, for one that joins the parts below it, "all of", "any of" or "not"
    depth: int
    joins: bool
    result: bool | None  # None is unknown
    reason: str  # why it is unknown
    values: dict[str, Any]  # of its inputs
    facts: tuple[str, ...] = ()  # what it worked out, in words
    told: frozenset[str] = frozenset()  # the inputs that those stand for

    @property
    def shown_result(self) -> str:
        return {True: "true", False: "false", None: "unknown"}[self.result]

    @property
    def shown_values(self) -> str:
        """But for those that the facts tell."""
        return wording.values({name: value for name, value in self.values.items() if name not in self.told})

    @property
    def details(self) -> str:
        return "; ".join(filter(None, (*self.facts, self.shown_values, self.reason))).replace("`", "")


def parts_of(expression: Expression, values: Mapping[str, Any]) -> list[Part]:
    """Each before the parts that it joins."""
    return list(_parts(expression.tree, values, 0))


def deciding_parts(expression: Expression, values: Mapping[str, Any]) -> list[Part]:
    """Those that gave it its result: of a false `a and b`, only the false ones."""
    return list(_deciding(expression.tree, values))


def truth(result: Any) -> bool | None:
    return None if type(result) is Unknown else bool(result)


def _parts(node: ast.expr, values: Mapping[str, Any], depth: int) -> Iterator[Part]:
    yield _part(node, values, depth)
    for operand in _operands(node):
        yield from _parts(operand, values, depth + 1)


def _deciding(node: ast.expr, values: Mapping[str, Any]) -> Iterator[Part]:
    whole = _part(node, values)
    if not whole.joins:
        yield whole
    for operand in _operands(node):
        if isinstance(node, ast.UnaryOp) or _part(operand, values).result == whole.result:
            yield from _deciding(operand, values)


def _operands(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.BoolOp():
            return node.values
        case ast.UnaryOp(ast.Not(), ast.BoolOp()):
            return [node.operand]
    return []


def _part(node: Any, values: Mapping[str, Any], depth: int = 0) -> Part:
    expression = Expression(node.source, node)
    result = expression.truth(values)
    if _operands(node):
        return Part(_JOINERS[type(node.op)], depth, True, truth(result), "", {})
    names = sorted(expression.inputs.keys() - {ZONES}, key=node.source.find)
    known = {name: values[name] for name in names if name in values and type(values[name]) is not Unknown}
    reason = why_unknown(expression, result, values) if type(result) is Unknown else ""
    worked_out = tuple(dict.fromkeys(facts(node, values)))
    told = frozenset(
        name
        for name, value in known.items()
        if expression.inputs[name].arguments or (worked_out and type(value) in (list, dict))
    )
    return Part(node.source, depth, False, truth(result), reason, known, worked_out, told)
