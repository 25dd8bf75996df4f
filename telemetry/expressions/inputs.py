"""What an expression reads: its variables, the functions that the engine works out, and the zones."""

import ast
from dataclasses import dataclass
from typing import Generic, TypeVar

from telemetry.expressions.functions import FUNCTIONS, Kind

ZONES = "zones()"
Argument = TypeVar("Argument")  # an Expression, which is made of these


@dataclass(frozen=True, slots=True)
class Input(Generic[Argument]):
    """What a name in a checked tree stands for. The name is its key among an expression's values."""

    function: str  # "" for the variable itself; "zones", which has no variable
    variable: str = ""  # none for a window or a fleet function, which have arguments
    arguments: tuple[Argument, ...] = ()
    window: int = 0  # its length; 0 for `since`
    schedule: str = ""  # the name that `during` gives

    @property
    def kind(self) -> Kind:
        return FUNCTIONS[self.function].kind if self.function in FUNCTIONS else Kind.PLAIN

    @property
    def needs_previous(self) -> bool:
        return self.function in ("prev", "changed", "rate")


def name_for(one: Input, name: str) -> ast.Name:
    node = ast.Name(name)
    node.input = one  # type: ignore[attr-defined]
    return node


def inputs_of(tree: ast.expr) -> dict[str, Input]:
    """Those that a checked tree reads, by name."""
    return {
        node.id: node.input
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and hasattr(node, "input")
    }
