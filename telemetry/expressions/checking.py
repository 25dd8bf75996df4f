"""Checks an expression against the language, and rewrites it into the few forms that the evaluators know.

In a checked tree `prev(x)`, windows and fleet functions are plain names, a method is a function, an
attribute is a key, each comparison has two sides, and every node has its `source`.
"""

import ast
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any

from infrastructure.errors import InputError, suggestion
from infrastructure.times import SECOND, format_duration, parse_duration
from telemetry.expressions.brackets import misused_bit_operator
from telemetry.expressions.comprehensions import TAKE_COMPREHENSIONS, Slot, each_of, reads_item
from telemetry.expressions.expression import Expression
from telemetry.expressions.functions import (
    CONSTANTS,
    FUNCTIONS,
    MAX_INTEGER_BITS,
    STRING_METHODS,
    Function,
    Kind,
)
from telemetry.expressions.inputs import ZONES, Input, inputs_of, name_for
from telemetry.expressions.operators import ARITHMETIC
from telemetry.expressions.reference import Unknown, evaluate
from telemetry.fields import MAX_FIELD_LENGTH
from telemetry.values import is_null, number_in

MAX_EXPRESSION_LENGTH = 4000
MAX_EXPRESSION_DEPTH = 50
_ALSO_KEYS = {"count", "index", "title"}  # string methods that are likely keys of an object
_OTHER_SPELLINGS = {"true": "True", "false": "False", "null": "None", "none": "None"}
_SYNTAX_HINTS = {"&&": "and", "||": "or", " AND ": "and", " OR ": "or", "NOT ": "not", "=>": ">=", "<>": "!="}


class Checker:
    def __init__(self, text: str, names: Collection[str]) -> None:
        # Brackets let an expression run over several lines.
        self.text = f"({text}\n)" if "\n" in text else text
        self.names = names
        self.zones: set[str] = set()
        self.pitfall = ""
        self._items: list[str] = []  # of the comprehensions around, of which only the last can be read
        self._lines = self.text.encode(errors="replace").split(b"\n")

    def checked_tree(self) -> ast.expr:
        if len(self.text) > MAX_EXPRESSION_LENGTH:
            raise InputError(f"has an expression of more than {MAX_EXPRESSION_LENGTH:,} characters.")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            raise self._syntax_mistake(error) from None
        except (ValueError, RecursionError, MemoryError):
            raise InputError("has an expression that cannot be read.") from None
        checked = self._check(tree, 0)
        if misused := misused_bit_operator(tree, self._lines):
            self.pitfall = self._mistake(*misused).message
        return checked

    def _syntax_mistake(self, error: SyntaxError) -> InputError:
        lines = self.text.split("\n")
        line = lines[min(error.lineno or 1, len(lines)) - 1]
        column = (error.offset or len(line) + 1) - 1
        hints = [f' Write "{new}" for "{old.strip()}".' for old, new in _SYNTAX_HINTS.items() if old in line]
        if line[column : column + 1] == "=":
            hints.append(' To compare, write "==".')
        spot = f"{line[:column]}»{line[column : column + 1]}«{line[column + 1 :]}"
        return InputError(
            f"has a syntax error: {error.msg}.{''.join(hints[:1])} See column {column + 1}: {spot}"
        )

    def _mistake(self, node: ast.expr, problem: str) -> InputError:
        line = self._lines[node.lineno - 1]
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        before, spot, after = (
            part.decode() for part in (line[: node.col_offset], line[node.col_offset : end], line[end:])
        )
        return InputError(f"{problem} See column {len(before) + 1}: {before}»{spot}«{after}")

    def _check(self, node: ast.expr, depth: int) -> ast.expr:
        if depth > MAX_EXPRESSION_DEPTH:
            raise self._mistake(node, f"has an expression that nests more than {MAX_EXPRESSION_DEPTH} deep.")
        checked = self._rewrite(node, depth + 1)
        on_one_line = node.lineno == node.end_lineno
        line = self._lines[node.lineno - 1]
        source = line[node.col_offset : node.end_col_offset].decode() if on_one_line else ast.unparse(node)
        _set_source(checked, source)
        is_computed = isinstance(checked, ast.BinOp | ast.UnaryOp | ast.Call)
        if is_computed and not inputs_of(checked) and not reads_item(checked):
            return self._folded(node, checked, source)
        return checked

    def _folded(self, node: ast.expr, checked: ast.expr, source: str) -> ast.expr:
        value = evaluate(checked, {})
        if isinstance(value, Unknown):
            raise self._mistake(node, f"has a part that cannot be computed ({value.reason}).")
        return _set_source(ast.Constant(value), source) if isinstance(value, int | float) else checked

    def _rewrite(self, node: ast.expr, depth: int) -> ast.expr:
        def check(child: Any) -> Any:
            return child and self._check(child, depth)

        match node:
            case ast.Constant(value=None):
                return ast.Constant(None)
            case ast.Constant(value=int(value)) if value.bit_length() > MAX_INTEGER_BITS:
                raise self._mistake(node, f"has a number of more than {MAX_INTEGER_BITS:,} bits.")
            case ast.Constant(value=str() | int() | float() as value) if not is_null(value):
                return ast.Constant(value)
            case ast.Name(name) if name in self._items:
                if name != self._items[-1]:
                    problem = f'uses the item "{name}" in another comprehension, or in a function of time or devices.'
                    raise self._mistake(node, problem)
                return Slot(id=0)  # type: ignore[call-arg]
            case ast.Name(name) if name in CONSTANTS and name not in self.names:
                return ast.Constant(CONSTANTS[name])
            case ast.Name():
                return name_for(Input("", variable := self._variable(node)), variable)
            case ast.BoolOp():
                return ast.BoolOp(node.op, [check(value) for value in node.values])
            case ast.UnaryOp():
                return ast.UnaryOp(node.op, check(node.operand))
            case ast.BinOp() if type(node.op) in ARITHMETIC:
                return ast.BinOp(check(node.left), node.op, check(node.right))
            case ast.Compare():
                return self._comparison(node, [check(side) for side in (node.left, *node.comparators)])
            case ast.IfExp():
                return ast.IfExp(check(node.test), check(node.body), check(node.orelse))
            case ast.List() | ast.Tuple() | ast.Set() if depth > 1:
                return ast.List([check(item) for item in node.elts])
            case ast.Tuple():
                raise self._mistake(
                    node, 'has a comma. Write decimals with a point, and join conditions with "and".'
                )
            case ast.List():
                return ast.List([check(item) for item in node.elts])
            case ast.Subscript():
                return ast.Subscript(check(node.value), check(node.slice))
            case ast.Slice():
                return ast.Slice(check(node.lower), check(node.upper), check(node.step))
            case ast.Attribute() if node.attr in STRING_METHODS.keys() - _ALSO_KEYS:
                raise self._mistake(node, f"must call the method: {node.attr}().")
            case ast.Attribute() if not node.attr.startswith("_"):
                key = self._key_as_written(node)
                return ast.Subscript(check(node.value), _set_source(ast.Constant(key), key))
            case ast.Call(func=ast.Attribute() as method, keywords=[]):
                if method.attr not in STRING_METHODS:
                    hint = suggestion(method.attr, STRING_METHODS)
                    raise self._mistake(
                        method, f'calls "{method.attr}", which is not a string method here.{hint}'
                    )
                arguments = [check(argument) for argument in (method.value, *node.args)]
                return ast.Call(ast.Name(f".{method.attr}"), arguments, [])
            case ast.Call(func=ast.Name() as function, keywords=[]):
                return self._call(node, self._function(function), check)
            case ast.GeneratorExp() | ast.ListComp():
                takers = ", ".join(TAKE_COMPREHENSIONS)
                raise self._mistake(
                    node, f"has a comprehension that is not the only value of one of {takers}."
                )
        raise self._mistake(node, "uses something that conditions do not have.")

    def _key_as_written(self, node: ast.Attribute) -> str:
        """Python's parser normalises names, and so turns the micro sign into a Greek letter."""
        line = self._lines[(node.end_lineno or node.lineno) - 1]
        return line[: node.end_col_offset].decode().rpartition(".")[2].strip()

    def _name_as_written(self, node: ast.Name) -> str:
        return self._lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()

    def _variable(self, node: ast.Name) -> str:
        for name in (self._name_as_written(node), node.id):
            if name in self.names:
                return name
        spelling = _OTHER_SPELLINGS.get(node.id.lower())
        hint = f' Did you mean "{spelling}"?' if spelling else suggestion(node.id, self.names)
        hint = hint or f" It has {', '.join(sorted(self.names)) or 'none'}; text needs quotes."
        raise self._mistake(node, f'uses "{node.id}", which is not one of its variables.{hint}')

    def _comparison(self, node: ast.Compare, sides: list[Any]) -> ast.expr:
        pairs: list[ast.expr] = []
        for left, op, right in zip(sides, node.ops, sides[1:], strict=False):
            constants = [side.value for side in (left, right) if isinstance(side, ast.Constant)]
            if isinstance(op, ast.Is | ast.IsNot):
                if not isinstance(right, ast.Constant) or type(right.value) not in (bool, type(None)):
                    raise self._mistake(node, 'uses "is" with a value. Write "==".')
            elif None in constants:
                raise self._mistake(node, 'compares with None, which is always unknown. Write "is None".')
            if any(map(_gives_seconds, (left, right))) and any(map(_is_duration, constants)):
                seconds = parse_duration(constants[0]) / SECOND
                self.pitfall = self._mistake(
                    node, f"compares seconds with text. Write {seconds:.12g}."
                ).message
            if window := _settled_time_true(left, op, right):
                problem = f"has a comparison that never changes: time_true() is at most its length, {window:.12g} s."
                self.pitfall = self._mistake(node, problem).message
            pairs.append(ast.Compare(left, [op], [right]))
        if len(pairs) == 1:
            return pairs[0]
        if any(isinstance(part, ast.BoolOp) for side in sides[1:-1] for part in ast.walk(side)):
            raise self._mistake(node, 'has a condition in the middle of a comparison. Split it with "and".')
        for pair, left, op, right in zip(pairs, sides, node.ops, sides[1:], strict=False):
            _set_source(pair, ast.unparse(ast.Compare(ast.Name(left.source), [op], [ast.Name(right.source)])))
        return ast.BoolOp(ast.And(), pairs)

    def _function(self, node: ast.Name) -> Function:
        if (name := node.id) in FUNCTIONS:
            return FUNCTIONS[name]
        meant = f"{name}_over" if f"{name}_over" in FUNCTIONS else name
        hint = suggestion(meant, FUNCTIONS) if len(name) > 2 else ""
        known = ", ".join(FUNCTIONS)
        raise self._mistake(node, f'calls "{name}", which is not a function.{hint} There are: {known}.')

    def _call(self, node: ast.Call, function: Function, check: Callable[[Any], Any]) -> ast.expr:
        name, takes = function.name, function.takes
        match node.args:
            case [ast.GeneratorExp() | ast.ListComp() as only] if name in TAKE_COMPREHENSIONS:
                return ast.Call(ast.Name(name), [self._comprehension(only, check)], [])
        with nullcontext() if function.kind is Kind.PLAIN else self._reading_item(""):
            arguments = [check(argument) for argument in node.args]
        if function.kind is Kind.HISTORY:
            match arguments:
                case [ast.Name(variable)] if variable in self.names:
                    return name_for(Input(name, variable), f"{name}({variable})")
            raise self._mistake(node, f"must give {name}() one variable, as in {name}(x).")
        if len(arguments) not in takes:
            given = f"{len(arguments)} value{'s' * (len(arguments) != 1)}"
            wanted = takes[0] if len(takes) == 1 else f"{takes[0]} to {takes[-1]}"
            raise self._mistake(node, f"gives {name}() {given}, but it takes {wanted}: {function.signature}.")
        if function.kind is Kind.SCHEDULE:
            match arguments:
                case [ast.Constant(str(schedule))] if schedule:
                    return name_for(Input(name, schedule=schedule), f'{name}("{schedule}")')
            raise self._mistake(node, f"must give a schedule's name in quotes, as in {function.signature}.")
        if function.kind is not Kind.PLAIN:
            return self._window_or_fleet(node, function, arguments)
        if name in ("min", "max") and _is_duration(getattr(arguments[-1], "value", None)):
            self.pitfall = self._mistake(
                node, f"gives {name}() a length. For a window, write {name}_over()."
            ).message
        if name == "inside":
            if isinstance(arguments[2], ast.Constant):
                self.zones.add(str(arguments[2].value))
            arguments.append(_set_source(name_for(Input("zones"), ZONES), ZONES))
        return ast.Call(ast.Name(name), arguments, [])

    def _comprehension(self, node: ast.GeneratorExp | ast.ListComp, check: Callable[[Any], Any]) -> ast.expr:
        match node.generators:
            case [ast.comprehension(ast.Name(item), written, tests, 0)]:
                with self._reading_item(""):
                    items = check(written)
                with self._reading_item(item):
                    value, tests = check(node.elt), [check(test) for test in tests] or [ast.Constant(True)]
                test = tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)
                test = _set_source(test, " and ".join(getattr(one, "source", "") for one in tests))
                return _set_source(each_of(items, value, test), f"for {item} in {items.source}")
        raise self._mistake(node, 'must have one "for", with one name, as in any(x > 1 for x in cells).')

    @contextmanager
    def _reading_item(self, name: str) -> Iterator[None]:
        self._items.append(name)
        yield
        self._items.pop()

    def _window_or_fleet(self, node: ast.Call, function: Function, trees: list[Any]) -> ast.Name:
        name, length = function.name, 0
        if function.has_length:
            length, trees = self._length(node.args[-1], function), trees[:-1]
        arguments = tuple(Expression(tree.source, tree) for tree in trees)
        for inner in (one for argument in arguments for one in argument.inputs.values() if one.arguments):
            problem = f"has {inner.function}() inside {name}(). Windows and fleet functions do not nest."
            raise self._mistake(node, problem)
        if function.kind is Kind.FLEET and any(argument.schedules for argument in arguments):
            raise self._mistake(node, f'has during() inside {name}(). Put it outside, joined by "and".')
        if not any(argument.variables for argument in arguments):
            problem = f"must give {name}() a variable, with no quotes, as in {function.signature}."
            raise self._mistake(node, problem)
        if name == "count_over" and isinstance(trees[0], ast.Compare | ast.BoolOp):
            problem = "counts false samples too. To count the true ones, write sum_over()."
            self.pitfall = self._mistake(node, problem).message
        words = [ast.unparse(written) for written in node.args[: len(arguments)]]
        words += [f'"{format_duration(length)}"'] if length else []
        return name_for(Input(name, "", arguments, length), f"{name}({', '.join(words)})")

    def _length(self, node: ast.expr, function: Function) -> int:
        problem = f"must give {function.name}() a length in quotes, above zero, as in {function.signature}."
        try:
            match node:
                case ast.Constant(str(text)) if length := parse_duration(text):
                    return length
        except InputError as mistake:
            problem = f"gives {function.name}() a length that cannot be used: {mistake.message}"
        raise self._mistake(node, problem)


def _gives_seconds(node: ast.expr) -> bool:
    return hasattr(node, "input") and node.input.function in ("since", "time_true", "age")


def _settled_time_true(left: ast.expr, op: ast.cmpop, right: ast.expr) -> float:
    """The window's length in seconds, if `time_true` is compared with a limit that it cannot cross."""
    for side, other, strict in ((left, right, (ast.Gt, ast.LtE)), (right, left, (ast.Lt, ast.GtE))):
        if hasattr(side, "input") and side.input.function == "time_true" and isinstance(other, ast.Constant):
            limit, length = number_in(other.value), side.input.window / SECOND
            if limit is not None and (limit > length or (limit == length and isinstance(op, strict))):
                return length
    return 0


def _is_duration(value: object) -> bool:
    """Text such as "10m". One that spells a number is read as that."""
    try:
        return type(value) is str and value[-1:].isalpha() and parse_duration(value) >= 0
    except InputError:
        return False


class FormulaChecker(Checker):
    """Its variables are the paths of one message's fields: `pose.x`, `q[0]`, or `field("Speed km/h")`."""

    def _rewrite(self, node: ast.expr, depth: int) -> ast.expr:
        if path := self._path(node):
            if len(path) > MAX_FIELD_LENGTH:
                raise self._mistake(
                    node, f"reads too long a path: one has at most {MAX_FIELD_LENGTH} characters."
                )
            return name_for(Input("", path), path)
        return super()._rewrite(node, depth)

    def _path(self, node: ast.expr) -> str:
        """Whole, so that it also finds a column that is called `pose.x`."""
        steps = ""
        while True:
            match node:
                case ast.Attribute():
                    steps, node = f".{self._key_as_written(node)}{steps}", node.value
                case ast.Subscript(slice=ast.Constant(int(index))) if type(index) is int and index < 10**9:
                    steps, node = f"[{index}]{steps}", node.value
                case ast.Name(name) if name not in (*self._items, *CONSTANTS, *_OTHER_SPELLINGS):
                    return self._name_as_written(node) + steps
                case ast.Call(ast.Name("field"), [ast.Constant(str(path))], []):
                    return path + steps
                case _:
                    return ""

    def _function(self, node: ast.Name) -> Function:
        if node.id == "field":
            raise self._mistake(node, 'must give field() one path in quotes, as in field("Speed km/h").')
        function = super()._function(node)
        if function.kind is not Kind.PLAIN or function.name == "inside":
            raise self._mistake(node, f"sees one message alone, so {function.name}() belongs in a trigger.")
        return function


def _set_source(node: ast.expr, source: str) -> ast.expr:
    node.source = source  # type: ignore[attr-defined]
    return node


def parse_expression(text: object, names: Collection[str]) -> Expression:
    """Raises InputError with a message that follows its subject, as in `trigger "hot" uses "tmep", ...`."""
    return _parsed(Checker, str(text), frozenset(names))


def parse_formula(text: object) -> Expression:
    """As `parse_expression`, for a computed field. A pitfall is refused."""
    formula = _parsed(FormulaChecker, str(text), frozenset())
    if formula.pitfall:
        raise InputError(formula.pitfall)
    return formula


@lru_cache(maxsize=20_000)  # all rules are loaded again whenever one changes
def _parsed(kind: type[Checker], text: str, names: frozenset[str]) -> Expression:
    text = text.strip().replace("\r\n", "\n").replace("\r", "\n")
    checker = kind(text, names)
    return Expression(text, checker.checked_tree(), checker.zones, checker.pitfall)
