"""What a script's text shows without running it: its class, and whether it can stop."""

import ast
import warnings
from dataclasses import dataclass

from infrastructure.errors import InputError

MAX_SCRIPT_LENGTH = 100_000
DELAY_METHODS = ("future_generation_time", "futureGenerationTime")
STOP = 2**63 - 1
Methods = dict[str, ast.FunctionDef]


@dataclass(frozen=True, slots=True)
class Script:
    text: str
    class_name: str
    delay_method: str
    may_stop: bool


def read_script(text: str) -> Script:
    if len(text) > MAX_SCRIPT_LENGTH:
        raise InputError(f"A script has at most {MAX_SCRIPT_LENGTH:,} characters.")
    name, methods = _generator_class(_syntax_tree(text))
    delay_method = next((method for method in DELAY_METHODS if method in methods), None)
    if delay_method is None:
        raise InputError(
            f"{name} needs a method {DELAY_METHODS[0]}(self), which returns the milliseconds until the next "
            "call of generate, or None to stop."
        )
    return Script(text, name, delay_method, _may_stop(methods[delay_method]))


def _syntax_tree(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"Line {error.lineno or 1}: SyntaxError: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError("This script cannot be read. It nests too deep, or holds a NUL.") from None


def _generator_class(tree: ast.Module) -> tuple[str, Methods]:
    """The class with `generate` that no other extends."""
    classes: dict[str, Methods] = {}
    extended = set()
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            bases = [base.id for base in node.bases if isinstance(base, ast.Name)]
            extended.update(bases)
            inherited = {name: one for base in bases[::-1] for name, one in classes.get(base, {}).items()}
            own = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
            classes[node.name] = inherited | own
    found = [name for name, methods in classes.items() if "generate" in methods and name not in extended]
    if not found:
        raise InputError(f"A script needs a class with the methods generate and {DELAY_METHODS[0]}.")
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} have a method generate. Rename it in one of them.")
    return found[0], classes[found[0]]


def _may_stop(method: ast.FunctionDef) -> bool:
    """A guess, which only decides whether a simulation must be told when to end."""
    for node in (node for statement in method.body for node in ast.walk(statement)):
        match node:
            case ast.Return(value=None) | ast.Constant(value=None) | ast.BinOp(right=ast.Constant(value=63)):
                return True
            case ast.Constant(value=int(number)) if number >= STOP:
                return True
    return not _always_returns(method.body)


def _always_returns(body: list[ast.stmt]) -> bool:
    match body:
        case [*_, ast.If(body=then, orelse=otherwise)]:
            return _always_returns(then) and _always_returns(otherwise)
    return bool(body) and isinstance(body[-1], ast.Return)
