"""Conditions that do not mean what they seem to. A new one is refused, if its text shows that."""

import ast
from collections.abc import Callable, Collection, Mapping

from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError
from telemetry.expressions.inputs import inputs_of

MAY_BE_PITFALL = "[&|^~]|time_true"  # a pattern that narrows a search of stored conditions


def pitfalls_of(rule: TriggerRule) -> list[InputError]:
    return [
        InputError(f'trigger "{rule.key}" {expression.pitfall}', *path)
        for path, expression in rule.expressions_by_path()
        if expression.pitfall
    ]


def refuse_pitfalls(rule: TriggerRule, stored_settings: Collection[str] = ()) -> None:
    """But for those in settings that are stored as they are, so that such a trigger can be switched off."""
    for pitfall in pitfalls_of(rule):
        if pitfall.path[0] not in stored_settings:
            raise pitfall


def why_never_true(
    rule: TriggerRule, examples: Mapping[str, str | None], share_a_device: Callable[[str, str], bool]
) -> str:
    """For a condition that needs values from two topics on which no device is the same.

    `examples` has a device of each topic, by its key; none for one that is shared or has had no message.
    """
    keyed = [key for key in rule.topic_keys if examples[key]]
    if rule.silence or not rule.condition or len(keyed) < 2:
        return ""
    for key in keyed:
        apart = [other for other in keyed if other != key and not share_a_device(key, other)]
        lacking = {name for name, ref in rule.variables.items() if ref.topic_key in apart}
        if _may_be(rule.condition.tree, True, lacking):
            return ""
    topics = {ref.topic_key: ref.topic for ref in rule.variables.values()}
    one, other = (f'{topics[name]} has "{examples[name]}"' for name in (apart[0], key))
    return (
        f'Trigger "{rule.key}" needs values from topics whose devices are never the same: {one}, and {other}. '
        "Set their device_field to the same thing, or to none for a topic that serves every device."
    )


def _may_be(node: ast.expr, wanted: bool, lacking: set[str]) -> bool:
    match node:
        case ast.UnaryOp(op=ast.Not()):
            return _may_be(node.operand, not wanted, lacking)
        case ast.BoolOp():
            joined = all if isinstance(node.op, ast.And) == wanted else any
            return joined(_may_be(operand, wanted, lacking) for operand in node.values)
    needs = {one.variable for one in inputs_of(node).values() if one.function != "changed"}
    has_way_round = any(
        isinstance(one, ast.IfExp | ast.GeneratorExp) or getattr(one, "id", "") == "default"
        for one in ast.walk(node)
    )
    return has_way_round or needs.isdisjoint(lacking)
