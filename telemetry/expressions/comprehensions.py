"""`value for item in items if test` in a checked tree, and the limits that keep its cost linear."""

import ast
from copy import copy
from typing import Any

from telemetry.expressions.operators import is_written_text
from telemetry.values import as_number

TAKE_COMPREHENSIONS = ("any", "all", "sum", "min", "max", "len")
MAX_ITEMS = 100_000
MAX_PAIRS = 1_000_000  # of an item and an item of another list, as in `x in others for x in items`
_CHARACTERS_AS_AN_ITEM = 100


class Each(ast.GeneratorExp):
    """The parts that are the same for every item are in `shared`, and are worked out once."""

    _fields = ("items", "shared", "value", "test")
    items: ast.expr
    shared: list[ast.expr]
    value: ast.expr
    test: ast.expr


class Slot(ast.expr):
    """Within an Each: 0 is the item, and the rest are its shared parts. It is no Name, which is an input."""

    _fields = ("id",)
    id: int


def each_of(items: ast.expr, value: ast.expr, test: ast.expr) -> Each:
    shared: list[ast.expr] = []

    def with_slots(node: Any) -> Any:
        if isinstance(node, list):
            return [with_slots(one) for one in node]
        if not isinstance(node, ast.expr):
            return node
        # What is written out has a meaning by its form, such as a list of words, so it stays.
        if reads_item(node) or isinstance(node, ast.Constant | ast.List | ast.Slice) or is_written_text(node):
            node = copy(node)  # the middle of `a < b < c` is in the tree twice
            for name, child in ast.iter_fields(node):
                setattr(node, name, child if name == "func" else with_slots(child))
            return node
        shared.append(node)
        return Slot(id=len(shared), source=node.source)  # type: ignore[attr-defined, call-arg]

    return Each(items=items, shared=shared, value=with_slots(value), test=with_slots(test))  # type: ignore[call-arg]


def reads_item(node: ast.AST) -> bool:
    """Of the comprehension around it."""
    if isinstance(node, Slot | Each):
        return isinstance(node, Slot)
    return any(map(reads_item, ast.iter_child_nodes(node)))


def items_of(items: Any, *shared: Any) -> Any:
    """A list, an object for its keys, or None for a null word."""
    if as_number(items) is None:
        return None
    if type(items) not in (list, dict):
        raise TypeError('"for" needs a list')
    if len(items) > MAX_ITEMS:
        raise OverflowError(f"the list has more than {MAX_ITEMS:,} items")
    if shared and len(items) * _items_in(list(shared)) > MAX_PAIRS:
        raise OverflowError(f"its items and those of the other lists make more than {MAX_PAIRS:,} pairs")
    return items


def _items_in(values: list[Any]) -> int:
    """At any depth."""
    given, characters = len(values), 0
    for value in values:
        if type(value) is str:
            characters += len(value)
        elif type(value) in (list, dict):
            values += value.values() if type(value) is dict else value
    return len(values) - given + characters // _CHARACTERS_AS_AN_ITEM
