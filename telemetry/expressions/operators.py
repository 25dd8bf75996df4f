"""The operators of an expression. Each reads text as `telemetry.values` says, and gives None for null."""

import ast
import operator
from collections.abc import Callable
from typing import Any

import simpleeval

from telemetry.expressions.functions import MAX_INTEGER_BITS, bounded, on_numbers
from telemetry.values import as_boolean, as_number, equals_only_itself, side_by_side, truth_of

Operator = Callable[..., Any]


def is_written_text(node: ast.expr) -> bool:
    """Text in quotes or from `str()`, and what is built on it: `+` joins it and `*` repeats it."""
    match node:
        case ast.Constant(value=str()) | ast.Call(func=ast.Name(id="str")):
            return True
        case ast.BinOp(op=ast.Add() | ast.Mult()):
            return is_written_text(node.left) or is_written_text(node.right)
    return False


def is_word(node: ast.expr) -> bool:
    """Text in quotes that is compared as it stands. So `x != "unknown"` is true of a number, not null."""
    return isinstance(node, ast.Constant) and type(node.value) is str and equals_only_itself(node.value)


_add_numbers = on_numbers(bounded(simpleeval.safe_add))


def _add(left: Any, right: Any) -> Any:
    if type(left) is type(right) is str and str in (type(as_number(left)), type(as_number(right))):
        return simpleeval.safe_add(left, right)
    return _add_numbers(left, right)


def _join(left: Any, right: Any) -> Any:
    return simpleeval.safe_add(left, right) if type(left) is type(right) is str else _add(left, right)


def _multiply(left: Any, right: Any) -> Any:
    if type(left) is list or type(right) is list:
        raise TypeError("a list cannot be multiplied")
    if type(left) is str or type(right) is str:
        raise TypeError("* needs numbers")
    return left * right


def _repeat(left: Any, right: Any) -> Any:
    if {type(left), type(right)} == {str, int}:
        return simpleeval.safe_mult(left, right)
    return ARITHMETIC[ast.Mult](left, right)


def _power(base: Any, exponent: Any) -> Any:
    if type(base) is int and type(exponent) is int and (base.bit_length() - 1) * exponent > MAX_INTEGER_BITS:
        raise OverflowError("the result is too large")
    return base**exponent


def _remainder(left: Any, right: Any) -> Any:
    if type(left) is str:
        raise TypeError("% needs numbers")
    return left % right


ARITHMETIC: dict[type[ast.AST], Operator] = {
    ast.Add: _add,
    ast.Sub: on_numbers(bounded(operator.sub)),
    ast.Mult: on_numbers(bounded(_multiply)),
    ast.Div: on_numbers(bounded(operator.truediv)),
    ast.FloorDiv: on_numbers(bounded(operator.floordiv)),
    ast.Mod: on_numbers(_remainder),
    ast.Pow: on_numbers(bounded(_power)),
    ast.LShift: on_numbers(bounded(simpleeval.safe_lshift)),
    ast.RShift: on_numbers(simpleeval.safe_rshift),
    ast.BitAnd: on_numbers(operator.and_),
    ast.BitOr: on_numbers(operator.or_),
    ast.BitXor: on_numbers(operator.xor),
}
ON_WRITTEN_TEXT: dict[type[ast.AST], Operator] = {ast.Add: _join, ast.Mult: _repeat}


def _comparison(compare: Operator, ordered: bool = False) -> Operator:
    def compared(left: Any, right: Any) -> bool | None:
        if type(left) is float is type(right):
            return compare(left, right)
        left, right = side_by_side(left, right, ordered)
        return None if left is None or right is None else compare(left, right)

    return compared


def _is_in(value: Any, items: Any) -> bool | None:
    """As `==` with each item or key. An item that is null matches nothing."""
    if type(items) is not list and (type(items) is not dict or type(value) is str):
        return value in items
    result: bool | None = False
    for item in items:
        left, right = side_by_side(value, item)
        if left is None:
            result = None
        elif left == right:
            return True
    return result


def _is(value: Any, constant: bool) -> bool | None:
    if type(value) is str:
        value = as_boolean(value)
    return None if value is None else value is constant


def _negated(function: Operator) -> Operator:
    return lambda *operands: None if (result := function(*operands)) is None else not result


COMPARISONS: dict[type[ast.AST], Operator] = {
    ast.Eq: _comparison(operator.eq),
    ast.NotEq: _comparison(operator.ne),
    ast.Lt: _comparison(operator.lt, ordered=True),
    ast.LtE: _comparison(operator.le, ordered=True),
    ast.Gt: _comparison(operator.gt, ordered=True),
    ast.GtE: _comparison(operator.ge, ordered=True),
    ast.In: _is_in,
    ast.NotIn: _negated(_is_in),
    ast.Is: _is,
    ast.IsNot: _negated(_is),
}

UNARY: dict[type[ast.AST], Operator] = {
    ast.Not: _negated(truth_of),
    ast.USub: on_numbers(operator.neg),
    ast.UAdd: on_numbers(operator.pos),
    ast.Invert: on_numbers(operator.invert),
}


def is_textual(node: ast.Compare) -> bool:
    """Whether it looks for a word, so that Python's own operator is right whatever the other side is."""
    if isinstance(node.ops[0], ast.Eq | ast.NotEq):
        return is_word(node.left) or is_word(node.comparators[0])
    if isinstance(node.ops[0], ast.In | ast.NotIn):
        items = node.comparators[0]
        return is_word(node.left) or (isinstance(items, ast.List) and all(map(is_word, items.elts)))
    return False


def item_of(container: Any, key: Any) -> Any:
    """A list's index is a number, and an object's key is text, whichever of the two it came as."""
    if type(container) is not dict:
        key = as_number(key)
        return None if key is None else container[key]
    if type(key) in (int, float):
        key = next((name for name in container if as_number(name) == key), key)
    return container[key]
