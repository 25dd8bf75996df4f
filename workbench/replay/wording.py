"""Times, lengths, values and rules in words. Code stands between backticks."""

import re
from collections.abc import Mapping
from typing import Any

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from data_collection.trigger_rule import EVERY, TriggerRule
from infrastructure.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, to_iso
from infrastructure.value_text import value_text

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
    if rule.count:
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
    return words + (f" Ignores values older than {length(rule.max_age)}." if rule.max_age else "")
