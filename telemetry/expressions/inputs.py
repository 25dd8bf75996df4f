"""What an expression reads: its variables, functions of their earlier values, and the zones."""

import ast
from typing import NamedTuple

# For each, whether it needs the value before the latest.
HISTORY_FUNCTIONS = {"prev": True, "changed": True, "rate": True, "age": False, "last": False}


class Input(NamedTuple):
    function: str  # one of HISTORY_FUNCTIONS; "" for the variable itself; "zones", which has no variable
    variable: str

    @property
    def name(self) -> str:
        """Its name in a checked tree, and its key among an expression's values, such as `prev(volts)`."""
        return f"{self.function}({self.variable})" if self.function else self.variable

    @property
    def needs_previous(self) -> bool:
        return HISTORY_FUNCTIONS.get(self.function, False)

    @classmethod
    def named(cls, name: str) -> "Input":
        function, _, variable = name.removesuffix(")").rpartition("(")
        return cls(function, variable)


ZONES = Input("zones", "").name


def inputs_of(tree: ast.expr) -> set[str]:
    """The names that a checked tree reads."""
    nodes = list(ast.walk(tree))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    return {node.id for node in nodes if isinstance(node, ast.Name) and id(node) not in called}
