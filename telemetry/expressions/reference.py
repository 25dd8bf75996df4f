"""The reference evaluator: simpleeval, with SQL's three-valued logic."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import simpleeval

from telemetry.expressions.functions import ARITHMETIC, CALLABLES, is_null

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


class _ThreeValued(simpleeval.SimpleEval):
    operators = {**simpleeval.DEFAULT_OPERATORS, **ARITHMETIC}
    functions = CALLABLES

    def __init__(self, values: Mapping[str, Any]) -> None:
        # SimpleEval's own set-up takes longer than most evaluations, and a checked tree needs none of it.
        self.values = values

    def _eval(self, node: ast.AST) -> Any:
        try:
            result = getattr(self, f"_eval_{type(node).__name__.lower()}")(node)
        except (ArithmeticError, LookupError, TypeError, ValueError, simpleeval.InvalidExpression) as error:
            reason = f"{getattr(node, 'source', 'a part')}: {_cause(error)}"
            raise _NotKnownError(Unknown(reason, is_error=True)) from None
        if is_null(result):
            raise _NotKnownError(Unknown(f"{getattr(node, 'source', 'a part')} is null"), is_null=True)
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
            except _NotKnownError as stopped:
                if doubt is None or stopped.unknown.is_error:
                    doubt = stopped.unknown
                continue
            if bool(value) is decides:
                return value
        if doubt:
            raise _NotKnownError(doubt)
        return value

    def _eval_compare(self, node: ast.Compare) -> Any:
        match node:
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as op], comparators=[ast.Constant(value=None)]):
                try:
                    self._eval(node.left)
                except _NotKnownError as stopped:
                    if not stopped.is_null:
                        raise
                    return isinstance(op, ast.Is)
                return isinstance(op, ast.IsNot)
        return super()._eval_compare(node)

    def _eval_call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Name) and node.func.id == "default":
            try:
                return self._eval(node.args[0])
            except _NotKnownError:
                return self._eval(node.args[1])
        return super()._eval_call(node)


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return "there is no such key"
    if isinstance(error, TypeError) and (kinds := _TWO_KINDS.search(str(error))):
        return f"it cannot be worked out for {' and '.join(_KINDS.get(kind, 'a number') for kind in kinds.groups())}"
    # Python quotes the value after a colon. Without it, a thousand bad readings are one reason.
    return str(error).split(": '")[0][:200]
