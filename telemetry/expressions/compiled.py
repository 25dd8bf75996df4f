"""The fast form of an expression: Python source that gives what `reference` gives, or else raises."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

from telemetry.expressions.checking import inputs_of
from telemetry.expressions.functions import ARITHMETIC, CALLABLES, is_null
from telemetry.expressions.reference import Unknown


def _known(value: Any) -> Any:
    if is_null(value):
        raise ValueError
    return value


def _identifier(function: str) -> str:
    return f"call_{function.replace('.', 'method_')}"


# Python's own operators are safe on numbers, and all else raises: at the `+` sign, or at the range check.
_NATIVE = {ast.Add: "{} + {}", ast.Sub: "{} - {}", ast.Mult: "+{} * +{}", ast.Div: "{} / {}"}

# All that the source can reach: it has no builtins.
NAMESPACE: dict[str, Any] = {
    "__builtins__": {},
    "known": _known,
    "type": type,
    "float": float,
    "Unknown": Unknown,
    **{_identifier(name): function for name, function in CALLABLES.items()},
    **{op.__name__: function for op, function in ARITHMETIC.items()},
}


def python_source(tree: ast.expr, locals_by_input: Mapping[str, str]) -> str:
    """For inputs that are all known. Users' text enters the source only as the `repr` of a constant."""

    def source(node: ast.expr | None) -> str:
        match node:
            case None:
                return ""
            case ast.Constant():
                return "known(None)" if node.value is None else f"({node.value!r})"
            case ast.Name():
                return locals_by_input[node.id]
            case ast.BoolOp():
                return (
                    f"({(' or ' if isinstance(node.op, ast.Or) else ' and ').join(map(source, node.values))})"
                )
            case ast.UnaryOp():
                return f"({ast.unparse(ast.UnaryOp(node.op, ast.Name(source(node.operand))))})"
            case ast.BinOp() if type(node.op) in _NATIVE:
                result = _NATIVE[type(node.op)].format(source(node.left), source(node.right))
                return f"(number if -1e300 < (number := {result}) < 1e300 else known(None))"
            case ast.BinOp():
                return f"{type(node.op).__name__}({source(node.left)}, {source(node.right)})"
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=value)]):
                same = f"([{source(node.left)}][0] is {value!r})"  # the list spares a warning on a literal
                return same if isinstance(node.ops[0], ast.Is) else f"(not {same})"
            case ast.Compare():
                left, right = ast.Name(source(node.left)), ast.Name(source(node.comparators[0]))
                return f"({ast.unparse(ast.Compare(left, node.ops, [right]))})"
            case ast.IfExp():
                return f"({source(node.body)} if {source(node.test)} else {source(node.orelse)})"
            case ast.List():
                return f"[{', '.join(map(source, node.elts))}]"
            case ast.Subscript():
                return f"known(known({source(node.value)})[{source(node.slice)}])"
            case ast.Slice():
                return f"{source(node.lower)}:{source(node.upper)}:{source(node.step)}"
            case ast.Call(func=ast.Name(id="default")):
                return source(node.args[0])
            case ast.Call(func=ast.Name(id=name)):
                return f"known({_identifier(name)}({', '.join(map(source, node.args))}))"
        raise AssertionError(f"{node} is not part of a checked tree")

    return source(tree)


def compile_tree(tree: ast.expr) -> Callable[[Mapping[str, Any]], Any]:
    names = {name: f"v{index}" for index, name in enumerate(sorted(inputs_of(tree)))}
    lines = ["def fast(values):"]
    for name, local in names.items():
        lines.append(f" {local} = values[{name!r}]; kind = type({local})")
        lines.append(
            f" if {local} - {local} if kind is float else {local} is None or kind is Unknown: known(None)"
        )
    lines.append(f" return {python_source(tree, names)}")
    defined: dict[str, Any] = {}
    exec("\n".join(lines), NAMESPACE, defined)
    return defined["fast"]
