"""All that an expression can call. The guards keep the cost of any one step small."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import simpleeval

from telemetry.values import as_number, is_null
from telemetry.zones import ZoneShape, distance

MAX_INTEGER_BITS = 1024
MAX_ARGUMENTS = 100
MAX_TEXT_LENGTH = simpleeval.MAX_STRING_LENGTH


def bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*operands: Any) -> Any:
        result = function(*operands)
        kind = type(result)
        if (kind is float and result - result) or (kind is int and result.bit_length() > MAX_INTEGER_BITS):
            raise OverflowError("the result is too large")
        if kind is complex:
            raise ValueError("the result is not a real number")
        return result

    return checked


def on_numbers(function: Callable[..., Any], count: int = MAX_ARGUMENTS) -> Callable[..., Any]:
    """Reads text in the first `count` arguments as numbers. A null word there makes the result null."""

    def with_numbers(*arguments: Any) -> Any:
        if str not in map(type, arguments):
            return function(*arguments)
        numbers = list(map(as_number, arguments[:count]))
        return None if None in numbers else function(*numbers, *arguments[count:])

    return with_numbers


def _extreme(pick: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*arguments: Any) -> Any:
        is_list = len(arguments) == 1
        items = arguments[0] if is_list else arguments
        if _are_finite_numbers(items):
            return pick(items)
        if (items := as_number(items)) is None:
            return None
        present = _present(items)
        if all(type(item) is str for item in present) and present:
            # Words are ordered as text, the null words among them, unless a number stands beside them.
            present = [item for item in items if not is_null(item)]
        elif not present or (not is_list and len(present) < len(items)):
            return None
        return pick(present)

    return extreme


def _sum(items: Any) -> Any:
    if _are_finite_numbers(items):
        return sum(items)
    if (items := as_number(items)) is None:
        return None
    present = _present(items)
    return sum(present) if present or not items else None


def _are_finite_numbers(items: Any) -> bool:
    """A quick test for the usual case."""
    try:
        return math.isfinite(sum(items))
    except (TypeError, OverflowError):
        return False


def _present(items: Any) -> list[Any]:
    numbers = [as_number(item) if type(item) is str else item for item in items]
    return [item for item in numbers if (item - item == 0 if type(item) is float else item is not None)]


def _whole(value: Any, base: Any = None) -> int | None:
    number = as_number(value)
    if number is None:
        return None
    return int(number) if base is None else int(value, as_number(base))


def _round(number: Any, digits: Any = None) -> Any:
    if digits is not None and abs(digits) > 308:
        raise ValueError("too many digits")
    return round(number, digits)


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError("str() needs one value, not a list or an object")
    return str(value)


def _replace(text: Any, old: Any, new: Any) -> str:
    if len(text) + str.count(text, old) * (len(new) - len(old)) > max(len(text), MAX_TEXT_LENGTH):
        raise OverflowError("the result is too long")
    return str.replace(text, old, new)


def _join(separator: Any, parts: Any) -> str:
    if sum(len(part) + len(separator) for part in parts) > MAX_TEXT_LENGTH:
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
    numbers: int = 0  # how many of its first arguments are read as numbers
    gives_number: bool = True


FUNCTIONS = {
    "abs": Function(abs, 1, 1, numbers=1),
    "min": Function(_extreme(min), 1, MAX_ARGUMENTS, gives_number=False),
    "max": Function(_extreme(max), 1, MAX_ARGUMENTS, gives_number=False),
    "round": Function(_round, 1, 2, numbers=2),
    "len": Function(len, 1, 1),
    "sum": Function(bounded(_sum), 1, 1),
    "int": Function(bounded(_whole), 1, 2),
    "float": Function(bounded(float), 1, 1, numbers=1),
    "str": Function(_text, 1, 1, gives_number=False),
    "sqrt": Function(math.sqrt, 1, 1, numbers=1),
    "hypot": Function(bounded(math.hypot), 1, MAX_ARGUMENTS, numbers=MAX_ARGUMENTS),
    "floor": Function(math.floor, 1, 1, numbers=1),
    "ceil": Function(math.ceil, 1, 1, numbers=1),
    "distance": Function(distance, 4, 4, numbers=4),
    "inside": Function(_inside, 3, 3, numbers=2, gives_number=False),
}
SKIP_NULLS = ("min", "max", "sum")  # of a list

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
CALLABLES = {name: on_numbers(function.call, function.numbers) for name, function in FUNCTIONS.items()} | {
    f".{name}": method for name, method in STRING_METHODS.items()
}
