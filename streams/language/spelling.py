"""Names, durations and expressions as InfluxQL text that the parser reads back."""

from infrastructure.times import DAY, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND, format_duration
from streams.language.syntax import (
    Arithmetic,
    Call,
    Comparison,
    Constant,
    Duration,
    Expression,
    Logic,
    Name,
    Regex,
    Wildcard,
)

UNITS = {
    "w": 7 * DAY,
    "d": DAY,
    "h": HOUR,
    "m": MINUTE,
    "s": SECOND,
    "ms": MILLISECOND,
    "u": MICROSECOND,
    "ns": 1,
}


def quote(text: str, mark: str = '"') -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark).replace("\n", "\\n") + mark


def spell_duration(length: int) -> str:
    if not length:
        return "0s"
    return next(f"{length // size}{unit}" for unit, size in UNITS.items() if length % size == 0)


def go_duration(length: int) -> str:
    """As InfluxDB and openGemini show one: 500ms, 20s, 1m0s, 24h0m0s."""
    if length < SECOND:
        return format_duration(length)
    hours, minutes = length // HOUR, length % HOUR // MINUTE
    seconds = f"{length % MINUTE / SECOND:.9f}".rstrip("0").rstrip(".")
    return f"{hours}h" * bool(hours) + f"{minutes}m" * bool(hours or minutes) + f"{seconds}s"


def spell(expression: Expression) -> str:
    match expression:
        case Name(name, kind):
            return quote(name) + (f"::{kind}" if kind else "")
        case Wildcard(kind):
            return f"*::{kind}" if kind else "*"
        case Regex(pattern):
            return "/" + pattern.replace("/", "\\/") + "/"
        case Constant(value):
            return quote(value, "'") if isinstance(value, str) else str(value).lower()
        case Duration(length):
            return spell_duration(length)
        case Call(function, arguments):
            return f"{function}({', '.join(map(spell, arguments))})"
        case Arithmetic(operator, left, right) | Comparison(operator, left, right):
            return f"{_operand(left, expression)} {operator} {_operand(right, expression)}"
        case Logic(operator, parts):
            return f" {operator} ".join(_operand(part, expression) for part in parts)


def _operand(part: Expression, whole: Expression) -> str:
    binding = {Logic: 0, Comparison: 1, Arithmetic: 2}
    return f"({spell(part)})" if binding.get(type(part), 3) <= binding[type(whole)] else spell(part)
