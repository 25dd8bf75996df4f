"""What a condition works out, in words: windows, fleets, lists and computed fields."""

import ast
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from copy import copy
from math import floor, isfinite, log10
from typing import Any

from data_collection.firing.sliding import FILLING
from telemetry.expressions import Expression, Unknown, reference
from telemetry.expressions.comprehensions import Each
from telemetry.expressions.inputs import inputs_of
from telemetry.values import number_in
from workbench.backtest.text_table import counted
from workbench.replay import wording
from workbench.replay.wording import filled_in, length, name_of, unit_of

LEAST_DIGITS = 4
MAX_PLACES = 15
_SAMPLES = {
    ("ever", True): "{} was true at least once in {length}",
    ("ever", False): "{} was never true in {length}",
    ("always", True): "{} was always true in {length}",
    ("always", False): "{} was false at least once in {length}",
}


def amount_of(node: Any, value: Any, values: Mapping[str, Any], limit: Any) -> str:
    """In few digits, but in enough to show on which side of the limit it is."""
    if type(value) is float and value and isfinite(value):
        places = max(0, LEAST_DIGITS - 1 - floor(log10(abs(value))))
        if (limit := number_in(limit)) is not None:
            while (
                value != limit
                and (round(value, places) - limit) * (value - limit) <= 0
                and places < MAX_PLACES
            ):
                places += 1
        value = round(value, places)
    unit = unit_of(node)
    other = values.get(f"nearest:{getattr(node, 'id', '')}")
    return wording.value(value) + unit + (f" ({other})" if other else "")


def facts(node: Any, values: Mapping[str, Any]) -> Iterator[str]:
    """What each side of a comparison came to, and each window, fleet function and comprehension within."""
    sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
    inner: Any
    for inner in ast.walk(node):
        one = getattr(inner, "input", None)
        is_side = inner in sides and not isinstance(inner, ast.Name) and inputs_of(inner)
        if not (is_side or (one and one.arguments) or _comprehension(inner)):
            continue
        if type(value := reference.evaluate(inner, values)) is Unknown:
            continue
        if one and (words := _SAMPLES.get((one.function, value))):
            yield filled_in(words, one)
        elif _comprehension(inner) and inner.func.id in ("any", "all"):
            yield _deciding_item(inner, value, values)
        else:
            limit = reference.evaluate(sides[inner is sides[0]], values) if inner in sides else None
            yield f"{name_of(inner)} was {amount_of(inner, value, values, limit)}"


def why_unknown(expression: Expression, result: Unknown, values: Mapping[str, Any]) -> str:
    """The engine's reason, but for a window that is filling."""
    if not (name := filling(expression, result)):
        return result.reason
    had, whole = values.get(f"filled:{name}"), length(expression.inputs[name].window)
    if had is None:
        return f"the window of `{name}` had had no sample"
    return f"the window of `{name}` had {length(had)} of its {whole}"


def filling(expression: Expression, result: Unknown) -> str:
    """The window for which it is unknown, if that is not full."""
    return next((name for name in expression.inputs if result.reason == f"{name} {FILLING.reason}"), "")


def _comprehension(node: ast.AST) -> Each | None:
    match node:
        case ast.Call(args=[Each() as each]):
            return each
    return None


def _deciding_item(call: Any, result: bool, values: Mapping[str, Any]) -> str:
    """Of `any` or `all`. It is searched for by halves, since each try works out the shared parts again."""
    (each,), is_any = call.args, call.func.id == "any"
    items, listed = list(found := reference.evaluate(each.items, values)), each.items.source
    if result is not is_any:
        return f"none of the {counted(len(items), 'item')} of `{listed}` {'met' if is_any else 'failed'} it"

    def decides(last: int) -> bool:
        shorter = copy(each)
        shorter.items = ast.Constant(items[: last + 1])  # type: ignore[arg-type]
        return reference.evaluate(ast.Call(call.func, [shorter], []), values) is result

    place = bisect_left(range(len(items) - 1), True, key=decides)
    if type(found) is dict:
        return f"`{listed}` had the key {wording.value(items[place])}"
    return f"`{listed}[{place}]` was {wording.value(items[place])}"
