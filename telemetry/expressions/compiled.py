"""The fast form of an expression: Python source that gives what `reference` gives, or else raises.

Where the kind of each operand is plain from the tree, the source is Python's own operator. Elsewhere a guard
reads text first. The source assigns to the locals `number` and `operand`.
"""

import ast
from collections.abc import Callable, Collection, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from telemetry.expressions.comprehensions import Each, Slot, items_of
from telemetry.expressions.functions import FUNCTIONS, STRING_METHODS
from telemetry.expressions.inputs import inputs_of
from telemetry.expressions.operators import (
    ARITHMETIC,
    COMPARISONS,
    ON_WRITTEN_TEXT,
    is_textual,
    is_written_text,
)
from telemetry.expressions.reference import Unknown
from telemetry.values import TEXT_AS_NUMBER, as_boolean, is_null, truth_of


def _known(value: Any) -> Any:
    if is_null(value):
        raise ValueError
    return value


# All that the source can reach: it has no builtins.
NAMESPACE: dict[str, Any] = {
    "__builtins__": {},
    "known": _known,
    "type": type,
    "float": float,
    "str": str,
    "min": min,
    "max": max,
    "any": any,
    "all": all,
    "items_of": items_of,
    "is_null": is_null,
    "Unknown": Unknown,
    "TEXT_AS_NUMBER": TEXT_AS_NUMBER,
    "NUMERIC": frozenset((int, float, bool)),
    "as_boolean": as_boolean,
    "truth_of": truth_of,
    **{f"call_{name}": function.call for name, function in FUNCTIONS.items() if function.call},
    **{f"method_{name}": method for name, method in STRING_METHODS.items()},
    **{op.__name__: function for op, function in (ARITHMETIC | COMPARISONS).items()},
    **{f"text_{op.__name__}": function for op, function in ON_WRITTEN_TEXT.items()},
}

# Python's own operators are safe on numbers, and all else raises: at the `+` sign, or at the range check.
_RANGE_CHECKED = {
    ast.Add: "{} + {}",
    ast.Sub: "{} - {}",
    ast.Mult: "+{} * +{}",
    ast.Div: "{} / {}",
    ast.Pow: "({}) ** {}",
}
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)


class _Kind(Enum):
    NUMBER = auto()  # int or float
    BOOL = auto()
    ANY = auto()


class _Code(NamedTuple):
    source: str
    kind: _Kind = _Kind.ANY


def python_source(tree: ast.expr, locals_by_input: Mapping[str, str], numbers: Collection[str] = ()) -> str:
    """The value, for inputs that are all known. Those named in `numbers` must be int or float, and no bool.

    Users' text enters the source only as the `repr` of a constant.
    """
    return _Writer(locals_by_input, numbers).value(tree).source


def truth_source(tree: ast.expr, locals_by_input: Mapping[str, str], numbers: Collection[str] = ()) -> str:
    """As `python_source`, but it gives True or False."""
    return _Writer(locals_by_input, numbers).truth(tree)


def compile_source(
    tree: ast.expr, source: Callable[[ast.expr, Mapping[str, str]], str]
) -> Callable[[Mapping[str, Any]], Any]:
    """A function of the values by input, around `python_source` or `truth_source`."""
    names = {name: f"v{index}" for index, name in enumerate(sorted(inputs_of(tree)))}
    lines = ["def fast(values):"]
    for name, local in names.items():
        lines.append(f" {local} = values[{name!r}]; kind = type({local})")
        lines.append(
            f" if {local} - {local} if kind is float else {local} is None or kind is Unknown: known(None)"
        )
    lines.append(f" return {source(tree, names)}")
    defined: dict[str, Any] = {}
    exec("\n".join(lines), NAMESPACE, defined)
    return defined["fast"]


def compile_for_numbers(tree: ast.expr) -> Callable[..., Any]:
    """A function of the inputs in the order of their names, each a finite int or float."""
    names = {name: f"v{index}" for index, name in enumerate(sorted(inputs_of(tree)))}
    return eval(f"lambda {', '.join(names.values())}: {python_source(tree, names, names)}", NAMESPACE)


class _Writer:
    def __init__(self, locals_by_input: Mapping[str, str], numbers: Collection[str]) -> None:
        self.locals_by_input = locals_by_input
        self.numbers = numbers

    def truth(self, node: ast.expr) -> str:
        if isinstance(node, ast.BoolOp):
            return _joined(node, [self.truth(operand) for operand in node.values])
        code = self.value(node)
        if code.kind is _Kind.ANY:
            return _if_text(code, "known(truth_of({0}))", "not not {0}")
        return code.source if code.kind is _Kind.BOOL else f"({code.source} != 0)"

    def value(self, node: ast.expr) -> _Code:
        match node:
            case ast.Constant(value=None):
                return _Code("known(None)")
            case ast.Constant(value=str()):
                return _Code(repr(node.value))
            case ast.Constant():
                return _Code(repr(node.value), _Kind.BOOL if type(node.value) is bool else _Kind.NUMBER)
            case ast.Name():
                kind = _Kind.NUMBER if node.id in self.numbers else _Kind.ANY
                return _Code(self.locals_by_input[node.id], kind)
            case ast.BoolOp():
                return self._and_or(node)
            case ast.UnaryOp(op=ast.Not()):
                return _Code(f"(not {self.truth(node.operand)})", _Kind.BOOL)
            case ast.UnaryOp():
                operand = ast.Name(_number(self.value(node.operand)))
                return _Code(f"({ast.unparse(ast.UnaryOp(node.op, operand))})", _Kind.NUMBER)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.Compare():
                return _Code(self._comparison(node), _Kind.BOOL)
            case ast.IfExp():
                body, other = self.value(node.body), self.value(node.orelse)
                source = f"({body.source} if {self.truth(node.test)} else {other.source})"
                return _Code(source, _common_kind([body, other]))
            case ast.List():
                return _Code(f"[{', '.join(self.value(item).source for item in node.elts)}]")
            case ast.Subscript():  # an index of the wrong kind raises
                return _Code(
                    f"known(known({self.value(node.value).source})[{self.value(node.slice).source}])"
                )
            case ast.Slice():
                bounds = node.lower, node.upper, node.step
                return _Code(":".join(self.value(bound).source if bound else "" for bound in bounds))
            case Slot(id=0):
                return _Code("known(slot0)")
            case Slot():
                return _Code(f"slot{node.id}")
            case Each():
                return _Code(self._each(node, self.value(node.value).source, "[{}]"))
            case ast.Call(func=ast.Name(id="any" | "all" as name), args=[Each() as each]):
                return _Code(self._each(each, self.truth(each.value), f"{name}({{}})"), _Kind.BOOL)
            case ast.Call(func=ast.Name(id=name)):
                return _call(name, [self.value(argument) for argument in node.args])
        raise AssertionError(f"{node} is not part of a checked tree")

    def _each(self, node: Each, value: str, around: str) -> str:
        """In a function, since Python allows no `:=` after a comprehension's `in`."""
        names = ", ".join(["items", *(f"slot{place + 1}" for place in range(len(node.shared)))])
        loop = f"{value} for slot0 in items_of({names}) if {self.truth(node.test)}"
        given = ", ".join(self.value(part).source for part in (node.items, *node.shared))
        return f"(lambda {names}: {around.format(loop)})({given})"

    def _and_or(self, node: ast.BoolOp) -> _Code:
        *first, last = codes = [self.value(operand) for operand in node.values]
        if all(code.kind is not _Kind.ANY for code in first):
            return _Code(_joined(node, [code.source for code in codes]), _common_kind(codes))
        # The operand that decides is put in a list, which is true whatever it holds.
        decides = isinstance(node.op, ast.Or)
        tries = [f"known(truth_of(operand := {code.source})) is {decides} and [operand]" for code in first]
        return _Code(f"({' or '.join(tries)} or [{last.source}])[0]")

    def _arithmetic(self, node: ast.BinOp) -> _Code:
        op, left, right = type(node.op), self.value(node.left), self.value(node.right)
        if is_written_text(node):
            return _Code(f"known(text_{op.__name__}({left.source}, {right.source}))")
        if op in _RANGE_CHECKED and (op is not ast.Pow or right.source in ("2", "3")):
            result = _RANGE_CHECKED[op].format(_number(left), _number(right))
            return _Code(f"(number if -1e300 < (number := {result}) < 1e300 else known(None))", _Kind.NUMBER)
        if op in _BITWISE:
            source = ast.unparse(ast.BinOp(ast.Name(_number(left)), node.op, ast.Name(_number(right))))
            kind = _Kind.NUMBER if _Kind.NUMBER in (left.kind, right.kind) else _common_kind([left, right])
            return _Code(f"({source})", kind)
        return _Code(f"known({op.__name__}({left.source}, {right.source}))", _Kind.NUMBER)

    def _comparison(self, node: ast.Compare) -> str:
        (op,), (other,) = node.ops, node.comparators
        left = self.value(node.left)

        def native(one: str, another: str) -> str:
            return f"({ast.unparse(ast.Compare(ast.Name(one), [op], [ast.Name(another)]))})"

        match op, other:
            case ast.Is() | ast.IsNot(), ast.Constant(value=None) if left.source == "known(slot0)":
                # Lists often hold nulls, and this is how to skip them.
                return native("is_null(slot0)", "True")
            case ast.Is() | ast.IsNot(), ast.Constant(value=None):
                return native(f"[{left.source}][0]", "None")  # the list spares a warning on a literal
            case ast.In() | ast.NotIn(), ast.List(elts=items) if not is_textual(node):
                codes = [self.value(item) for item in items]
                right = _Code(f"[{', '.join(code.source for code in codes)}]")
                if _common_kind(codes) is _Kind.NUMBER:
                    return native(_number(left), right.source)
            case _:
                right = self.value(other)
        if is_textual(node):
            return native(left.source, right.source)
        general = f"known({type(op).__name__}({left.source}, {right.source}))"
        if isinstance(op, ast.In | ast.NotIn):
            return general
        if isinstance(op, ast.Is | ast.IsNot):
            return native(f"[{_boolean(left)}][0]", right.source)
        if _Kind.NUMBER in (left.kind, right.kind):
            return native(_number(left), _number(right))
        if _Kind.BOOL in (left.kind, right.kind):
            return native(_boolean(left), _boolean(right))
        if left.source.isidentifier() and right.source.isidentifier():
            are_numeric = f"type({left.source}) in NUMERIC and type({right.source}) in NUMERIC"
            return f"({native(left.source, right.source)} if {are_numeric} else {general})"
        return general


def _call(name: str, arguments: list[_Code]) -> _Code:
    sources = [argument.source for argument in arguments]
    if name == "default":  # whether a null word gives way is left to the reference
        first = arguments[0]
        unless_null = "known(None) if TEXT_AS_NUMBER[{0}] is None else {0}"
        return _Code(_if_text(first, f"({unless_null})", "{0}")) if first.kind is _Kind.ANY else first
    if name.startswith("."):
        return _Code(f"method_{name[1:]}({', '.join(sources)})")
    if name in ("min", "max") and len(arguments) > 1 and _common_kind(arguments) is _Kind.NUMBER:
        return _Code(f"{name}({', '.join(sources)})", _Kind.NUMBER)
    function = FUNCTIONS[name]
    sources[: function.numbers] = map(_number, arguments[: function.numbers])
    source = f"call_{name}({', '.join(sources)})"
    kind = _Kind.NUMBER if function.gives_number else _Kind.ANY
    # One that is handed numbers never gives null.
    return _Code(source if function.numbers else f"known({source})", kind)


def _number(code: _Code) -> str:
    """Its source as it is read beside a number."""
    return _if_text(code, "known(TEXT_AS_NUMBER[{0}])", "{0}") if code.kind is _Kind.ANY else code.source


def _boolean(code: _Code) -> str:
    """Its source as it is read beside True or False."""
    return _if_text(code, "known(as_boolean({0}))", "{0}") if code.kind is _Kind.ANY else code.source


def _if_text(code: _Code, then: str, otherwise: str) -> str:
    """Works `code` out once, and puts it for `{0}` in one of the two forms."""
    is_local = code.source.isidentifier()
    name, tested = (code.source, code.source) if is_local else ("operand", f"operand := {code.source}")
    return f"({then.format(name)} if type({tested}) is str else {otherwise.format(name)})"


def _joined(node: ast.BoolOp, sources: list[str]) -> str:
    return f"({(' or ' if isinstance(node.op, ast.Or) else ' and ').join(sources)})"


def _common_kind(codes: list[_Code]) -> _Kind:
    kinds = {code.kind for code in codes}
    return kinds.pop() if len(kinds) == 1 else _Kind.ANY
