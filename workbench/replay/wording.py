"""Times, lengths, values and rules in words. Code stands between backticks."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from data_collection.trigger_rule import EVERY, TriggerRule
from infrastructure.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND
from infrastructure.user_zone import local_time
from infrastructure.value_text import value_text
from telemetry.expressions import Expression, Input, Kind

MAX_VALUE_LENGTH = 60
_UNITS = ((DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s"))
# A function that is not here is named as it is written.
_NAMES = {
    "mean_over": "the mean of {} over {length}",
    "min_over": "the least {} over {length}",
    "max_over": "the greatest {} over {length}",
    "sum_over": "the sum of {} over {length}",
    "median_over": "the median of {} over {length}",
    "stddev_over": "the deviation of {} over {length}",
    "slope_over": "the slope of {} over {length}",
    "count_over": "the number of samples of {} in {length}",
    "increase_over": "the increase of {} over {length}",
    "time_true": "the time for which {} was true in {length}",
    "since": "the time since {} was true",
    "fleet_count": "the number of devices with {}",
    "fleet_mean": "the devices' mean of {}",
    "fleet_min": "the devices' least {}",
    "fleet_max": "the devices' greatest {}",
    "nearest": "the distance to the nearest device",
    "nearest_on_earth": "the distance to the nearest device",
}
_UNITS_OF = {"time_true": " s", "since": " s", "nearest_on_earth": " m", "slope_over": " a second"}
_RELATIONS = {
    ast.Gt: "is over",
    ast.GtE: "is at least",
    ast.Lt: "is under",
    ast.LtE: "is at most",
    ast.Eq: "is",
}


def length(span: int) -> str:
    """Such as `1 h 30 min`. It is rounded down, so that what fell short of a hold never reads as enough."""
    if span < MINUTE:
        return f"{max(0, span) // MILLISECOND / 1000:g} s"
    parts = []
    for unit, name in _UNITS:
        count, span = divmod(span, unit)
        if count:
            parts.append(f"{count} {name}")
    return " ".join(parts[:3])


def moment(time: int, near: int | None = None) -> str:
    """In the user's zone on a page, and elsewhere in UTC. Without its date, if that is the date of `near`."""
    day, clock = local_time(time - time % MILLISECOND, fraction=True).split()
    return clock if near is not None and local_time(near).startswith(day) else f"{day} {clock}"


def value(shown: Any) -> str:
    return value_text(shown, MAX_VALUE_LENGTH, rounded=True)


def values(shown: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value(one)}" for name, one in shown.items())


def as_html(text: str) -> SafeString:
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def name_of(node: Any) -> str:
    """Such as "the mean of `temp` over 10 s"."""
    one = getattr(node, "input", None)
    return filled_in(_NAMES[one.function], one) if one and one.function in _NAMES else f"`{node.source}`"


def unit_of(node: Any) -> str:
    return _UNITS_OF.get(node.input.function, "") if hasattr(node, "input") else ""


def filled_in(words: str, one: Input) -> str:
    return words.format(f"`{one.arguments[0].text}`", length=length(one.window))


def _clause(expression: Expression | None) -> str:
    """Such as "the mean of `temp` over 10 s is over 50". Empty if it compares no window or fleet function."""
    tree = expression and expression.tree
    parts: list[Any] = tree.values if isinstance(tree, ast.BoolOp) else [tree]
    clauses = list(map(_comparison, parts))
    if not any(clauses):
        return ""
    joiner = " or " if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.Or) else " and "
    return joiner.join(
        clause or f"`{part.source}` is true" for clause, part in zip(clauses, parts, strict=True)
    )


def _comparison(node: Any) -> str:
    match node:
        case ast.Compare(left, [op], [right]) if type(op) in _RELATIONS:
            names = name_of(left), name_of(right)
            if not all(name.startswith("`") for name in names):
                is_number = isinstance(right, ast.Constant) and type(right.value) in (int, float)
                limit = names[1].strip("`") + unit_of(left) if is_number else names[1]
                return f"{names[0]} {_RELATIONS[type(op)]} {limit}"
    return ""


def rule_in_words(rule: TriggerRule) -> str:
    condition = f"`{rule.condition.text}`" if rule.condition else ""
    if rule.silence:
        unless = f", unless {condition} is false by then" if condition else ""
        return (
            f"Fires when a device is silent for over {length(rule.silence)}{unless}. Ends when it is heard."
        )
    if rule.expect:
        words = f"Fires when {condition} is true and `{rule.expect.text}` does not follow within {length(rule.within)}"
        if rule.match:
            words += (
                f". An answer counts only if its `{rule.match[1]}` equals the `{rule.match[0]}` of the wait"
            )
    elif rule.count:
        words = f"Fires when {condition} has been true {rule.count:,} times within {length(rule.within)}"
    elif clause := _clause(rule.condition):
        words = f"Fires on every message at which {clause}" if rule.fire == EVERY else f"Fires when {clause}"
        words += f", and stays so for {length(rule.hold)}" if rule.hold else ""
    elif rule.hold:
        words = f"Fires when {condition} has been true for {length(rule.hold)}"
    elif rule.fire == EVERY:
        words = f"Fires on every message for which {condition} is true"
    else:
        words = f"Fires when {condition} turns true"
    words += f", at most once in {length(rule.cooldown)}." if rule.cooldown else "."
    if rule.fire != EVERY:
        subject, state = (f"`{rule.clear.text}`", "true") if rule.clear else ("it", "false")
        lasting = f"has been {state} for {length(rule.clear_hold)}" if rule.clear_hold else f"is {state}"
        ending = _clause(rule.clear) if rule.clear else _clause(rule.condition) and "that is no longer so"
        ending += f", for {length(rule.clear_hold)}" if ending and rule.clear_hold else ""
        words += f" Ends when {ending or f'{subject} {lasting}'}."
    words += "".join(f" Rises to {level} when `{one.text}`." for level, one in reversed(rule.levels))
    words += _windows_in_words(rule) + _fleet_in_words(rule)
    return words + (f" Ignores values older than {length(rule.max_age)}." if rule.max_age else "")


def _windows_in_words(rule: TriggerRule) -> str:
    lengths = {one.window for part in rule.expressions for one in part.all_inputs.values() if one.window}
    if not lengths:
        return ""
    reach = "up to " * (len(lengths) > 1) + length(max(lengths))
    return f" Looks back {reach}, so it may be unknown for that long after a device's first message."


def _fleet_in_words(rule: TriggerRule) -> str:
    if not rule.uses(Kind.FLEET):
        return ""
    if not rule.judges_groups:
        return " Compares each device with " + (
            f"those of the same `{rule.per}`." if rule.per else "the whole fleet."
        )
    return " Judges " + (f"the devices of each `{rule.per}`" if rule.per else "the whole fleet") + " as one."
