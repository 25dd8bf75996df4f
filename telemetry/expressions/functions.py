"""All that an expression can call. The guards keep the cost of any one step small."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import simpleeval

from telemetry.zones import ZoneShape, distance

LARGEST_INTEGER_BITS = 1024
LONGEST_TEXT = simpleeval.MAX_STRING_LENGTH


def is_null(value: object) -> bool:
    """NaN and infinity are no more a reading than null is."""
    return value is None or (type(value) is float and not math.isfinite(value))


def _bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*operands: Any) -> Any:
        result = function(*operands)
        kind = type(result)
        if (kind is float and result - result) or (
            kind is int and result.bit_length() > LARGEST_INTEGER_BITS
        ):
            raise OverflowError("the result is too large")
        if kind is complex:
            raise ValueError("the result is not a real number")
        return result

    return checked


def _multiply(left: Any, right: Any) -> Any:
    if type(left) is list or type(right) is list:
        raise TypeError("a list cannot be multiplied")
    return simpleeval.safe_mult(left, right)


def _power(base: Any, exponent: Any) -> Any:
    if (
        type(base) is int
        and type(exponent) is int
        and (base.bit_length() - 1) * exponent > LARGEST_INTEGER_BITS
    ):
        raise OverflowError("the result is too large")
    return base**exponent


def _remainder(left: Any, right: Any) -> Any:
    if type(left) is str:
        raise TypeError("% needs numbers")
    return left % right


def _round(number: Any, digits: Any = None) -> Any:
    if digits is not None and abs(digits) > 308:
        raise ValueError("too many digits")
    return round(number, digits)


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError("str() needs one value, not a list or an object")
    return str(value)


def _replace(text: Any, old: Any, new: Any) -> str:
    if len(text) + str.count(text, old) * (len(new) - len(old)) > max(len(text), LONGEST_TEXT):
        raise OverflowError("the result is too long")
    return str.replace(text, old, new)


def _join(separator: Any, parts: Any) -> str:
    if sum(len(part) + len(separator) for part in parts) > LONGEST_TEXT:
        raise OverflowError("the result is too long")
    return str.join(separator, parts)


def _inside(latitude: Any, longitude: Any, zone: Any, zones: Mapping[str, ZoneShape]) -> bool:
    if zone not in zones:
        raise ValueError(f'there is no zone "{zone}"')
    return zones[zone].contains(latitude, longitude)


class Function(NamedTuple):
    call: Callable[..., Any]
    fewest: int  # arguments
    most: int


FUNCTIONS = {
    "abs": Function(abs, 1, 1),
    "min": Function(min, 1, 100),
    "max": Function(max, 1, 100),
    "round": Function(_round, 1, 2),
    "len": Function(len, 1, 1),
    "sum": Function(_bounded(sum), 1, 1),
    "int": Function(_bounded(int), 1, 2),
    "float": Function(_bounded(float), 1, 1),
    "str": Function(_text, 1, 1),
    "sqrt": Function(math.sqrt, 1, 1),
    "hypot": Function(_bounded(math.hypot), 1, 100),
    "floor": Function(math.floor, 1, 1),
    "ceil": Function(math.ceil, 1, 1),
    "distance": Function(distance, 4, 4),
    "inside": Function(_inside, 3, 3),
}

_PLAIN_METHODS = """capitalize casefold count endswith find index isalnum isalpha isascii isdecimal isdigit
    islower isnumeric isspace istitle isupper lower lstrip removeprefix removesuffix rfind rindex rsplit
    rstrip split splitlines startswith strip swapcase title upper"""
STRING_METHODS: dict[str, Callable[..., Any]] = {
    **{name: getattr(str, name) for name in _PLAIN_METHODS.split()},
    "startswith": lambda text, start: str.startswith(text, tuple(start) if type(start) is list else start),
    "endswith": lambda text, end: str.endswith(text, tuple(end) if type(end) is list else end),
    "partition": lambda text, separator: list(str.partition(text, separator)),
    "rpartition": lambda text, separator: list(str.rpartition(text, separator)),
    "replace": _replace,
    "join": _join,
}

# By the names that a checked tree uses: a method is a function whose name starts with a dot.
CALLABLES = {name: function.call for name, function in FUNCTIONS.items()} | {
    f".{name}": method for name, method in STRING_METHODS.items()
}

ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _bounded(simpleeval.safe_add),
    ast.Sub: _bounded(operator.sub),
    ast.Mult: _bounded(_multiply),
    ast.Div: _bounded(operator.truediv),
    ast.FloorDiv: _bounded(operator.floordiv),
    ast.Mod: _remainder,
    ast.Pow: _bounded(_power),
    ast.LShift: _bounded(simpleeval.safe_lshift),
    ast.RShift: simpleeval.safe_rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
