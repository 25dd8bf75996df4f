"""The part of a WHERE clause that is about time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo

from infrastructure.times import EARLIEST, NEVER, read_time
from streams.language.spelling import spell
from streams.language.syntax import (
    Arithmetic,
    Call,
    Comparison,
    Constant,
    Duration,
    Expression,
    Logic,
    Name,
    walk,
)

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
_TIME_TEXT = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2}[^.]*)(?:\.([0-9]{1,9}))?([^0-9.][^.]*)?")


@dataclass(frozen=True, slots=True)
class TimeRange:
    start: int | None
    end: int | None  # excluded
    condition: Expression | None  # the rest, which does not mention time


def split_time(condition: Expression | None, now: int, zone: tzinfo = UTC) -> TimeRange:
    starts, ends, rest = [], [], []
    for part in _conjuncts(condition) if condition else ():
        if not any(map(_is_time, walk(part))):
            rest.append(part)
            continue
        operator, moment = _bound(part, now, zone)
        if operator in (">", ">=", "="):
            starts.append(moment + (operator == ">"))
        if operator in ("<", "<=", "="):
            ends.append(moment + (operator != "<"))
    remainder = Logic("AND", tuple(rest), at=rest[0].at) if len(rest) > 1 else next(iter(rest), None)
    return TimeRange(max(starts, default=None), min(ends, default=None), remainder)


def _is_time(expression: Expression) -> bool:
    return isinstance(expression, Name) and expression.is_time


def _conjuncts(condition: Expression) -> Iterator[Expression]:
    if isinstance(condition, Logic) and condition.operator == "AND":
        for part in condition.parts:
            yield from _conjuncts(part)
    else:
        yield condition


def _bound(part: Expression, now: int, zone: tzinfo) -> tuple[str, int]:
    if isinstance(part, Logic):
        raise part.at.error("cannot use OR with time conditions", "Put the other conditions in parentheses.")
    if isinstance(part, Comparison) and part.operator in _MIRRORED:
        for operator, side, other in (
            (part.operator, part.left, part.right),
            (_MIRRORED[part.operator], part.right, part.left),
        ):
            if _is_time(side):
                moment = _moment(other, now, zone)
                if not EARLIEST <= moment < NEVER:
                    raise other.at.error("found a time outside the years 1678 to 2262")
                return operator, moment
    raise part.at.error(
        "invalid time condition", "Compare time by =, <, <=, > or >=, as in time > now() - 1h."
    )


def _moment(expression: Expression, now: int, zone: tzinfo) -> int:
    match expression:
        case Call("now", ()):
            return now
        case Duration(length):
            return length
        case Constant(int() | float() as number) if type(number) is not bool:
            return int(number)
        case Constant(str() as text) if parts := _TIME_TEXT.fullmatch(text):
            # The fraction is read apart, since a datetime would drop its nanoseconds.
            if (whole := read_time(parts[1] + (parts[3] or ""), zone)) is not None:
                return whole + int((parts[2] or "").ljust(9, "0"))
        case Arithmetic("+" | "-" as operator, left, right):
            return _moment(left, now, zone) + (1 if operator == "+" else -1) * _moment(right, now, zone)
    advice = "Write it as '2026-01-05T10:00:00Z' in single quotes, as now() - 1h, or in epoch nanoseconds."
    raise expression.at.error(f"invalid time {spell(expression)[:60]}", advice)
