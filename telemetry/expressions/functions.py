"""All that an expression can call. The guards keep the cost of any one step small."""

import math
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import simpleeval

from telemetry.values import as_number, is_null, truth_of
from telemetry.zones import ZoneShape, distance

MAX_INTEGER_BITS = 1024
MAX_ARGUMENTS = 100
MAX_TEXT_LENGTH = simpleeval.MAX_STRING_LENGTH
ROUNDING = 1e-6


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
        if are_finite_numbers(items):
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
    if are_finite_numbers(items):
        return sum(items)
    if (items := as_number(items)) is None:
        return None
    present = _present(items)
    return sum(present) if present or not items else None


def are_finite_numbers(items: Any) -> bool:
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


def _of_ratio(angle: Callable[[float], float]) -> Callable[[float], float]:
    """Rounding, in 32 bits above all, takes a unit vector's part a little past 1: just when it is upright."""
    return lambda ratio: angle(math.copysign(1, ratio) if 1 < abs(ratio) <= 1 + ROUNDING else ratio)


def _deciding(truth: bool) -> Callable[[Any], bool | None]:
    """`or`, or else `and`, between the items of a list."""

    def decide(items: Any) -> bool | None:
        if (items := as_number(items)) is None:
            return None
        if type(items) is not list:
            raise TypeError("it needs a list")
        truths = set(map(truth_of, items))
        return truth if truth in truths else None if None in truths else not truth

    return decide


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


class Kind(Enum):
    """With its heading in the help. All but the first are inputs, which the engine works out."""

    PLAIN = "Of values"
    HISTORY = "Of earlier values"
    WINDOW = "Over a sliding window"
    FLEET = "Across devices"
    SCHEDULE = "Of the time"


class Function(NamedTuple):
    signature: str  # it says what a call must give: `[optional]`, `...` for more, and a window's length
    help: str
    call: Callable[..., Any] | None = None
    numbers: int = 0  # how many of its first arguments are read as numbers
    gives_number: bool = True
    kind: Kind = Kind.PLAIN

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    @property
    def takes(self) -> range:
        """How many arguments."""
        count, has_more = self.signature.count(",") + 1, "..." in self.signature
        return range(count - self.signature.count("[") - has_more, (MAX_ARGUMENTS if has_more else count) + 1)

    @property
    def has_length(self) -> bool:
        return self.kind is Kind.WINDOW and self.signature.endswith('")')


def _of_numbers(signature: str, call: Callable[..., Any], help: str) -> Function:
    return Function(signature, help, call, numbers=MAX_ARGUMENTS)


_history, _window, _fleet = (partial(Function, kind=kind) for kind in (Kind.HISTORY, Kind.WINDOW, Kind.FLEET))

# The checker, the editor's help and the manual's list are all made from this.
# fmt: off
FUNCTIONS = {function.name: function for function in (
    _of_numbers("abs(x)", abs, "`x` without its sign."),
    _of_numbers("round(x, [digits])", _round, "The nearest number; a half goes to the even one."),
    _of_numbers("floor(x)", math.floor, "Rounded down."),
    _of_numbers("ceil(x)", math.ceil, "Rounded up."),
    _of_numbers("sqrt(x)", math.sqrt, "The square root."),
    _of_numbers("hypot(x, ...)", bounded(math.hypot), "The length of a vector."),
    _of_numbers("exp(x)", math.exp, "e to the power of `x`."),
    _of_numbers("log(x, [base])", bounded(math.log), "The logarithm; without a base, the natural one."),
    _of_numbers("log10(x)", math.log10, "The logarithm to base 10."),
    _of_numbers("sin(x)", math.sin, "The sine of an angle in radians."),
    _of_numbers("cos(x)", math.cos, "The cosine."),
    _of_numbers("tan(x)", math.tan, "The tangent."),
    _of_numbers("asin(x)", _of_ratio(math.asin), "The angle of a sine, in radians."),
    _of_numbers("acos(x)", _of_ratio(math.acos), "The angle of a cosine."),
    _of_numbers("atan(x)", math.atan, "The angle of a tangent."),
    _of_numbers("atan2(y, x)", math.atan2, "The angle of a vector, from `-pi` to `pi`."),
    _of_numbers("degrees(x)", bounded(math.degrees), "Radians as degrees."),
    _of_numbers("radians(x)", math.radians, "Degrees as radians."),
    Function("min(x, ...)", "The least of its values, or of a list's.", _extreme(min), gives_number=False),
    Function("max(x, ...)", "The greatest.", _extreme(max), gives_number=False),
    Function("sum(list)", "The total. Like `min` and `max`, it skips a list's nulls.", bounded(_sum)),
    Function("len(x)", "How many items or characters.", len),
    Function("any(list)", "Whether an item is true.", _deciding(True), gives_number=False),
    Function("all(list)", "Whether every item is true.", _deciding(False), gives_number=False),
    Function("int(x, [base])", "As a whole number, cut towards zero.", bounded(_whole)),
    _of_numbers("float(x)", bounded(float), "As a number."),
    Function("str(x)", "As text.", _text, gives_number=False),
    Function("default(x, v)", "`x`, or `v` if `x` is unknown.", gives_number=False),
    Function('inside(lat, lon, "yard")', "Whether the position is in that zone.", _inside, 2, False),
    _of_numbers("distance(lat1, lon1, lat2, lon2)", distance, "Metres along the Earth, to within 0.6%."),

    _history("prev(x)", "The value before the latest, skipping nulls. Unknown until there are two."),
    _history("changed(x)", "Whether this message carries another value than `prev(x)`. False for the first."),
    _history("rate(x)", "`x - prev(x)`, per second."),
    _history("age(x)", "Seconds between the message that last carried `x` and this one."),
    _history("last(x)", "`x`, even if it is older than `max_age`: for a setting that is sent once."),

    _window('mean_over(x, "10s")', "The mean of the samples."),
    _window('min_over(x, "10s")', "The least."),
    _window('max_over(x, "10s")', "The greatest."),
    _window('sum_over(x, "10s")', "The total."),
    _window('median_over(x, "10s")', "The median."),
    _window('stddev_over(x, "10s")', "The sample standard deviation. It needs two samples."),
    _window('slope_over(x, "10s")', "The least-squares slope, per second. It needs two samples."),
    _window('count_over(x, "10s")', "How many samples, of any type."),
    _window('increase_over(x, "1h")', "How much a counter rose, allowing for resets."),
    _window('ever(c, "10s")', "Whether a sample was true."),
    _window('always(c, "10s")', "Whether every sample was true."),
    _window('time_true(c, "1h")', "The seconds for which `c` was true, each sample standing until the next."),
    _window("since(c)", "Seconds since `c` was last true. Unknown if it never was."),

    _fleet("fleet_count(c)", "For how many devices `c` is true."),
    _fleet("fleet_mean(x)", "The mean of the devices' last values."),
    _fleet("fleet_min(x)", "The least of them."),
    _fleet("fleet_max(x)", "The greatest."),
    _fleet("nearest(x, y)", "The distance to the nearest other device, in the unit of `x`."),
    _fleet("nearest_on_earth(lat, lon)", "The same, in metres."),

    Function('during("office")', "Whether the time is inside that schedule.", kind=Kind.SCHEDULE),
)}
# fmt: on
CONSTANTS = {"pi": math.pi}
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
CALLABLES = {name: on_numbers(one.call, one.numbers) for name, one in FUNCTIONS.items() if one.call} | {
    f".{name}": method for name, method in STRING_METHODS.items()
}
