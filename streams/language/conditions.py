"""A WHERE clause as a test of one payload.

Text is read as `telemetry.values` says. After that, as in InfluxQL, values of different types never compare.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from streams.language.patterns import matcher
from streams.language.spelling import spell
from streams.language.syntax import Arithmetic, Comparison, Constant, Expression, Logic, Name, Regex
from telemetry.devices import device_name
from telemetry.fields import ABSENT, read_field
from telemetry.messages import Payload
from telemetry.values import as_number, equals_only_itself, side_by_side


def _remainder(left: float, right: float) -> float:
    """It has the sign of `left`, and is exact for integers of any size."""
    if type(left) is not int or type(right) is not int:
        return math.fmod(left, right)
    return abs(left) % abs(right) * (-1 if left < 0 else 1) if right else 0


COMPARISONS = {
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
    "%": _remainder,
}
_FAMILIES = {int: "number", float: "number", str: "string", bool: "boolean"}


def compile_condition(condition: Expression, device_field: str = "") -> Callable[[Payload], bool]:
    """Raises InputError at a part that is no test of tags and fields. The device 7 is also the device '7'."""
    match condition:
        case Logic(word, parts):
            tests = [compile_condition(part, device_field) for part in parts]
            combine = all if word == "AND" else any
            return lambda payload: combine(test(payload) for test in tests)
        case Comparison(sign, left, Regex(pattern)):
            text, matches, wanted = _beside_text(left, device_field), matcher(pattern), sign == "=~"
            return lambda payload: type(found := text(payload)) is str and matches(found) == wanted
        case Comparison():
            return _comparison(condition, device_field)
        case Constant(bool() as value):
            return lambda payload: value
    raise condition.at.error(f"found {spell(condition)[:60]}, expected a comparison such as v > 0")


def _comparison(comparison: Comparison, device_field: str) -> Callable[[Payload], bool]:
    sides = (comparison.left, comparison.right)
    texts = [side.value for side in sides if isinstance(side, Constant) and isinstance(side.value, str)]
    left, right = (_beside_text(side, device_field) if texts else compile_value(side) for side in sides)
    compare, ordered = COMPARISONS[comparison.operator], comparison.operator not in ("=", "!=")
    reads_text = not any(map(equals_only_itself, texts))

    def test(payload: Payload) -> bool:
        a, b = left(payload), right(payload)
        if reads_text and (type(a) is str or type(b) is str):
            a, b = side_by_side(a, b, ordered)
        return _FAMILIES.get(type(a), "none") == _FAMILIES.get(type(b)) and compare(a, b)

    return test


def _beside_text(expression: Expression, device_field: str) -> Callable[[Payload], Any]:
    value = compile_value(expression)
    if not isinstance(expression, Name) or expression.kind == "field":
        return value
    # A missing tag is the empty string.
    if expression.name == device_field:
        return lambda payload: "" if (v := value(payload)) is None else device_name(v) or v
    return lambda payload: "" if (v := value(payload)) is None else v


def compile_value(expression: Expression) -> Callable[[Payload], Any]:
    match expression:
        case Constant(value):
            return lambda payload: value
        case Name(name) if not expression.is_time:
            return lambda payload: None if (v := read_field(payload, name)) is ABSENT else v
        case Arithmetic():
            return _arithmetic(expression)
    raise expression.at.error(f"found {spell(expression)[:60]}, expected a tag, a field or a constant")


def _arithmetic(expression: Arithmetic) -> Callable[[Payload], Any]:
    left, right = compile_value(expression.left), compile_value(expression.right)
    apply = _ARITHMETIC[expression.operator]

    def compute(payload: Payload) -> Any:
        a, b = left(payload), right(payload)
        if type(a) is str or type(b) is str:
            a, b = as_number(a), as_number(b)
        try:
            return apply(a, b) if type(a) in (int, float) and type(b) in (int, float) else None
        except (OverflowError, ValueError):
            return None

    return compute
