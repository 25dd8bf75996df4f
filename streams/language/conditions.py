"""A WHERE clause as a test of one payload, by InfluxQL's rules: values of different types never compare."""

import math
import operator
from collections.abc import Callable
from typing import Any

from streams.language.patterns import matcher
from streams.language.spelling import spell
from streams.language.syntax import Arithmetic, Comparison, Constant, Expression, Logic, Name, Regex
from telemetry.fields import ABSENT, read_field
from telemetry.messages import Payload

_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left / right if right else 0,  # as InfluxDB has it
    "%": lambda left, right: math.fmod(left, right) if right else 0,
}
_FAMILIES = {int: "number", float: "number", str: "string", bool: "boolean"}


def compile_condition(condition: Expression) -> Callable[[Payload], bool]:
    """Raises InputError at a part that is no test of tags and fields."""
    match condition:
        case Logic(word, parts):
            tests, combine = [compile_condition(part) for part in parts], all if word == "AND" else any
            return lambda payload: combine(test(payload) for test in tests)
        case Comparison(sign, left, Regex(pattern)):
            text, matches, wanted = compile_value(left, beside_text=True), matcher(pattern), sign == "=~"
            return lambda payload: type(found := text(payload)) is str and matches(found) == wanted
        case Comparison():
            return _comparison(condition)
        case Constant(bool() as value):
            return lambda payload: value
    raise condition.at.error(f"found {spell(condition)[:60]}, expected a comparison such as v > 0")


def _comparison(comparison: Comparison) -> Callable[[Payload], bool]:
    sides = (comparison.left, comparison.right)
    beside_text = any(isinstance(side, Constant) and isinstance(side.value, str) for side in sides)
    left, right = (compile_value(side, beside_text) for side in sides)
    compare = _COMPARISONS[comparison.operator]

    def test(payload: Payload) -> bool:
        a, b = left(payload), right(payload)
        return _FAMILIES.get(type(a), "none") == _FAMILIES.get(type(b)) and compare(a, b)

    return test


def compile_value(expression: Expression, beside_text: bool = False) -> Callable[[Payload], Any]:
    match expression:
        case Constant(value):
            return lambda payload: value
        case Name(name, kind) if not expression.is_time:
            missing = "" if beside_text and kind != "field" else None  # a missing tag is the empty string
            return lambda payload: missing if (v := read_field(payload, name)) is ABSENT or v is None else v
        case Arithmetic():
            return _arithmetic(expression)
    raise expression.at.error(f"found {spell(expression)[:60]}, expected a tag, a field or a constant")


def _arithmetic(expression: Arithmetic) -> Callable[[Payload], Any]:
    left, right, apply = (
        compile_value(expression.left),
        compile_value(expression.right),
        _ARITHMETIC[expression.operator],
    )

    def compute(payload: Payload) -> Any:
        a, b = left(payload), right(payload)
        try:
            return apply(a, b) if type(a) in (int, float) and type(b) in (int, float) else None
        except (OverflowError, ValueError):
            return None

    return compute
