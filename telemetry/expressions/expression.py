import ast
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from telemetry.expressions import reference
from telemetry.expressions.compiled import compile_for_numbers, compile_source, python_source, truth_source
from telemetry.expressions.comprehensions import Each
from telemetry.expressions.functions import Kind, are_finite_numbers
from telemetry.expressions.inputs import Input, inputs_of
from telemetry.expressions.reference import Unknown

_LACKING = Unknown("a field is absent or null")


class Expression:
    """A checked expression."""

    def __init__(self, text: str, tree: ast.expr, zones: Collection[str] = (), pitfall: str = "") -> None:
        self.text = text
        self.tree = tree
        self.zones = frozenset(zones)  # those named outright in `inside`
        # Why it does not mean what it seems to, worded as a refusal. It can be evaluated all the same.
        self.pitfall = pitfall
        # By name, such as `volts`, `prev(volts)`, `mean_over(volts, "10s")` and `zones()`.
        self.inputs: dict[str, Input[Expression]] = dict(sorted(inputs_of(tree).items()))

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The value, or Unknown. `values` holds the inputs; one that is left out has no value yet."""
        try:
            return self._fast(values)
        except Exception:
            return reference.evaluate(self.tree, values)

    def truth(self, values: Mapping[str, Any]) -> bool | Unknown:
        """The result as a condition: `"OFF"` is false, and `"unavailable"` is unknown."""
        try:
            return self._fast_truth(values)
        except Exception:
            return reference.truth(self.tree, values)

    def evaluate_columns(self, columns: list[list[Any]], absent: object) -> list[Any]:
        """`evaluate` for each row. There is a column for each input, in their order, and at least one."""
        if all(set(map(type, column)) <= {int, float} and are_finite_numbers(column) for column in columns):
            with suppress(Exception):
                return list(map(self._for_numbers, *columns))
        needs_all = not _may_do_without_input(self.tree)
        return [
            _LACKING
            if needs_all and (absent in row or None in row)
            else self.evaluate(
                {name: one for name, one in zip(self.inputs, row, strict=True) if one is not absent}
            )
            for row in zip(*columns, strict=True)
        ]

    @property
    def all_inputs(self) -> dict[str, Input["Expression"]]:
        """With those that the arguments of its windows and fleet functions read."""
        arguments = [argument for one in self.inputs.values() for argument in one.arguments]
        return {name: one for part in (self, *arguments) for name, one in part.inputs.items()}

    @property
    def variables(self) -> set[str]:
        """Those that it reads, directly or through a function."""
        return {one.variable for one in self.all_inputs.values() if one.variable}

    @property
    def own_variables(self) -> set[str]:
        """Those that it reads of one device: outside the `fleet_` functions. `nearest` is of one device."""
        own = [one for one in self.inputs.values() if not one.function.startswith("fleet_")]
        within = (name for one in own for argument in one.arguments for name in argument.variables)
        return {*within, *(one.variable for one in own if one.variable)}

    @property
    def schedules(self) -> set[str]:
        return {one.schedule for one in self.all_inputs.values() if one.schedule}

    def uses(self, kind: Kind) -> bool:
        return any(one.kind is kind for one in self.all_inputs.values())

    def parts(self) -> Iterator["Expression"]:
        """The pieces that `and`, `or` and `not` join."""
        for node in _joined(self.tree):
            yield Expression(node.source, node)  # type: ignore[attr-defined]

    @cached_property
    def canonical(self) -> str:
        """The same however the text is spaced or quoted, and in every version of Python."""
        words = []
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Load):
                continue
            detail = node.value if isinstance(node, ast.Constant) else getattr(node, "id", "")
            words.append(f"{type(node).__name__}:{detail!r}:{_branches(node)}")
        return " ".join(words)

    @cached_property
    def _fast(self) -> Callable[[Mapping[str, Any]], Any]:
        return compile_source(self.tree, python_source)

    @cached_property
    def _fast_truth(self) -> Callable[[Mapping[str, Any]], bool]:
        return compile_source(self.tree, truth_source)

    @cached_property
    def _for_numbers(self) -> Callable[..., Any]:
        return compile_for_numbers(self.tree)


def _may_do_without_input(tree: ast.expr) -> bool:
    """Whether it may have a result although an input is null or has no value."""
    for node in ast.walk(tree):
        match node:
            case ast.IfExp() | ast.BoolOp() | Each() | ast.Call(func=ast.Name("default")):
                return True
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return True
            case ast.List(items) if not all(isinstance(item, ast.Constant) for item in items):
                return True
    return False


def _branches(node: ast.AST) -> list[str]:
    """Which of its fields a node uses, and how long its lists are."""
    used = [(name, value) for name, value in ast.iter_fields(node) if value and name not in ("ctx", "kind")]
    return [f"{name}{len(value) if isinstance(value, list) else ''}" for name, value in used]


def _joined(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BoolOp):
        for operand in node.values:
            yield from _joined(operand)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield from _joined(node.operand)
    else:
        yield node
