"""Times, lengths, values and rules in words. Code stands between backticks."""

import re
from collections.abc import Mapping
from typing import Any

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from data_collection.trigger_rule import EVERY, TriggerRule
from infrastructure.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, to_iso
from infrastructure.value_text import value_text
from telemetry.expressions.functions import Kind

MAX_VALUE_LENGTH = 60
_UNITS = ((DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s"))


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
    """Without its date, if that is the date of `near`."""
    day, clock = to_iso(time - time % MILLISECOND).removesuffix("Z").split("T")
    return clock if near is not None and near // DAY == time // DAY else f"{day} {clock}"


def value(shown: Any) -> str:
    return value_text(shown, MAX_VALUE_LENGTH, rounded=True)


def values(shown: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value(one)}" for name, one in shown.items())


def as_html(text: str) -> SafeString:
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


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
        words += f" Ends when {subject} {lasting}."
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
    if any(expression.own_variables for expression in rule.expressions):
        return " Compares each device with " + (
            f"those of the same `{rule.per}`." if rule.per else "the whole fleet."
        )
    return " Judges " + (f"the devices of each `{rule.per}`" if rule.per else "the whole fleet") + " as one."
