"""Conditions that do not mean what they seem to. A new one is refused; a stored one runs, as a problem."""

from collections.abc import Collection

from data_collection.trigger_rule import TriggerRule
from telemetry.errors import InputError

MAY_BE_PITFALL = "[&|^~]"  # a pattern that narrows a search of stored conditions


def pitfalls_of(rule: TriggerRule) -> list[InputError]:
    return [
        InputError(f'trigger "{rule.key}" {expression.pitfall}', setting)
        for setting, expression in (("condition", rule.condition), ("clear", rule.clear))
        if expression and expression.pitfall
    ]


def refuse_pitfalls(rule: TriggerRule, stored_settings: Collection[str] = ()) -> None:
    """But for those in settings that are stored as they are, so that such a trigger can be switched off."""
    for pitfall in pitfalls_of(rule):
        if pitfall.path[0] not in stored_settings:
            raise pitfall
