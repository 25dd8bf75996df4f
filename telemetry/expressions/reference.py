"""The reference evaluator: simpleeval, with SQL's three-valued logic."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import simpleeval

from telemetry.expressions.comprehensions import Each, Slot, items_of
from telemetry.expressions.functions import CALLABLES, SKIP_NULLS
from telemetry.expressions.operators import (
    ARITHMETIC,
    COMPARISONS,
    ON_WRITTEN_TEXT,
    UNARY,
    is_textual,
    is_written_text,
    item_of,
)
from telemetry.values import as_number, is_null, is_null_beside, truth_of

_TWO_KINDS = re.compile(r"'(\w+)' and '(\w+)'$")
_KINDS = {"str": "text", "list": "a list", "dict": "an object"}


@dataclass(frozen=True, slots=True)
class Unknown:
    """A result that is neither true nor false."""

    reason: str
    is_error: bool = False  # a part cannot be computed, as against a value that is merely missing


class _NotKnownError(Exception):
    def __init__(self, unknown: Unknown, is_null: bool = False) -> None:
        self.unknown = unknown
        self.is_null = is_null


def evaluate(tree: ast.expr, values: Mapping[str, Any]) -> Any:
    """The value of a checked tree, or Unknown."""
    try:
        return _ThreeValued(values)._eval(tree)
    except _NotKnownError as stopped:
        return stopped.unknown


def truth(tree: ast.expr, values: Mapping[str, Any]) -> bool | Unknown:
    try:
        evaluator = _ThreeValued(values)
        return _truth(tree, evaluator._eval(tree))
    except _NotKnownError as stopped:
        return stopped.unknown


def _null(node: ast.AST) -> _NotKnownError:
    return _NotKnownError(Unknown(f"{getattr(node, 'source', 'a part')} is null"), is_null=True)


def _truth(node: ast.AST, value: Any) -> bool:
    if (result := truth_of(value)) is None:
        raise _null(node)
    return result


class _ThreeValued(simpleeval.SimpleEval):
    operators = ARITHMETIC | COMPARISONS | UNARY
    functions = CALLABLES

    def __init__(self, values: Mapping[str, Any]) -> None:
        # SimpleEval's own set-up takes longer than most evaluations, and a checked tree needs none of it.
        self.values = values
        self.slots: list[Any] = []

    def _eval(self, node: ast.AST) -> Any:
        try:
            result = getattr(self, f"_eval_{type(node).__name__.lower()}")(node)
        except (ArithmeticError, LookupError, TypeError, ValueError, simpleeval.InvalidExpression) as error:
            reason = f"{getattr(node, 'source', 'a part')}: {_cause(error)}"
            raise _NotKnownError(Unknown(reason, is_error=True)) from None
        if is_null(result):
            raise _null(node)
        return result

    def _eval_name(self, node: ast.Name) -> Any:
        value = self.values.get(node.id, Unknown(f"{node.id} has no value yet"))
        if type(value) is Unknown:
            raise _NotKnownError(value)
        return value

    def _eval_list(self, node: ast.List) -> list[Any]:
        return [self._eval(item) for item in node.elts]

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        decides = isinstance(node.op, ast.Or)
        doubt = None
        for operand in node.values:
            try:
                value = self._eval(operand)
                # As in Python the last is the result, whatever its truth: `name or "unknown"` is text.
                if (operand is node.values[-1] and not doubt) or _truth(operand, value) is decides:
                    return value
            except _NotKnownError as stopped:
                if doubt is None or stopped.unknown.is_error:
                    doubt = stopped.unknown
        assert doubt
        raise _NotKnownError(doubt)

    def _eval_ifexp(self, node: ast.IfExp) -> Any:
        return self._eval(node.body if _truth(node.test, self._eval(node.test)) else node.orelse)

    def _eval_binop(self, node: ast.BinOp) -> Any:
        operators = ON_WRITTEN_TEXT if is_written_text(node) else ARITHMETIC
        return operators[type(node.op)](self._eval(node.left), self._eval(node.right))

    def _eval_compare(self, node: ast.Compare) -> Any:
        (op,), (right,) = node.ops, node.comparators
        if isinstance(op, ast.Is | ast.IsNot) and isinstance(right, ast.Constant) and right.value is None:
            return (self._value_or_none(node.left) is None) == isinstance(op, ast.Is)
        operators = simpleeval.DEFAULT_OPERATORS if is_textual(node) else COMPARISONS
        sides = self._eval(node.left), self._eval(right)
        if (result := operators[type(op)](*sides)) is None:
            raise _null(node.left if as_number(sides[0]) is None else right)
        return result

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        return item_of(self._eval(node.value), self._eval(node.slice))

    def _eval_slice(self, node: ast.Slice) -> slice | None:
        written = node.lower, node.upper, node.step
        bounds = [bound and as_number(self._eval(bound)) for bound in written]
        return slice(*bounds) if bounds.count(None) == written.count(None) else None

    def _eval_call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="default"), args=[first, fallback]):
                return self._default(first, fallback)
            case ast.Call(func=ast.Name(id=name), args=[ast.List(elts=items)]) if name in SKIP_NULLS:
                return CALLABLES[name]([self._value_or_none(item) for item in items])
            case ast.Call(func=ast.Name(id="any" | "all" as name), args=[Each() as each]):
                return self._any_or_all(each, decides=name == "any")
        return super()._eval_call(node)

    def _eval_slot(self, node: Slot) -> Any:
        if type(value := self.slots[node.id]) is _NotKnownError:
            raise _NotKnownError(value.unknown, value.is_null)
        return value

    def _each_item(self, node: Each) -> Iterator[None]:
        """Puts each in its slot."""
        listed, shared = self._eval(node.items), [self._value_or_stop(part) for part in node.shared]
        if (items := items_of(listed, *shared)) is None:
            raise _null(node.items)
        for item in items:
            self.slots = [item, *shared]
            yield

    def _any_or_all(self, node: Each, decides: bool) -> bool:
        """As `or`, or `and`, between the items. One that may not count matters only if it would decide."""
        doubt = None
        for _ in self._each_item(node):
            if (counts := self._truth_or_unknown(node.test)) is False:
                continue
            if (result := self._truth_or_unknown(node.value)) is (not decides):
                continue
            if counts is True and result is decides:
                return decides
            for unknown in (counts, result):
                if isinstance(unknown, Unknown) and (doubt is None or unknown.is_error):
                    doubt = unknown
        if doubt:
            raise _NotKnownError(doubt)
        return not decides

    def _eval_each(self, node: Each) -> list[Any]:
        """A null in an item leaves it out, or makes its value null. One outside the items is not passed over."""
        values: list[Any] = []
        for _ in self._each_item(node):
            counts = False
            try:
                if counts := _truth(node.test, self._eval(node.test)):
                    values.append(self._eval(node.value))
            except _NotKnownError as stopped:
                shared = self.slots[1:]
                if stopped.unknown.is_error or any(
                    type(one) is _NotKnownError or as_number(one) is None for one in shared
                ):
                    raise
                values += [None] * counts
        return values

    def _value_or_stop(self, node: ast.expr) -> Any:
        try:
            return self._eval(node)
        except _NotKnownError as stopped:
            return stopped

    def _truth_or_unknown(self, node: ast.expr) -> bool | Unknown:
        try:
            return _truth(node, self._eval(node))
        except _NotKnownError as stopped:
            return stopped.unknown

    def _default(self, first: ast.expr, fallback: ast.expr) -> Any:
        try:
            value = self._eval(first)
        except _NotKnownError:
            return self._eval(fallback)
        if as_number(value) is None and is_null_beside(value, other := self._eval(fallback)):
            return other
        return value

    def _value_or_none(self, node: ast.expr) -> Any:
        """None for a null. Any other unknown is raised."""
        try:
            return self._eval(node)
        except _NotKnownError as stopped:
            if not stopped.is_null:
                raise
            return None


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return "there is no such key"
    if isinstance(error, TypeError) and (kinds := _TWO_KINDS.search(str(error))):
        return f"it cannot be worked out for {' and '.join(_KINDS.get(kind, 'a number') for kind in kinds.groups())}"
    # Python quotes the value after a colon. Without it, a thousand bad readings are one reason.
    return str(error).split(": '")[0][:200]
