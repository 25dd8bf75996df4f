"""Finds `&`, `|`, `^` and `~` where `and`, `or` and `not` were meant.

They work on bits, and bind before comparisons: `a > 80 & a < 200` is `a > (80 & a) < 200`, which is true at 20.
"""

import ast
from collections.abc import Iterator

_BIT_OPERATORS = {ast.BitAnd: ("&", "and"), ast.BitOr: ("|", "or"), ast.BitXor: ("^", "!=")}


def misused_bit_operator(tree: ast.expr, lines: list[bytes]) -> tuple[ast.expr, str] | None:
    """The first such part of a tree as Python parsed it from `lines`, with the advice."""
    for node in ast.walk(tree):
        match node:
            case ast.UnaryOp(ast.Invert(), operand) if _is_condition(operand):
                return node, 'uses "~" on a condition, which is then always true. Write "not".'
            case ast.Compare():
                for side in _sides_that_join(node):
                    if not _in_brackets(side, lines):
                        return side, _advice(*_BIT_OPERATORS[type(side.op)])
    return None


def _advice(sign: str, word: str) -> str:
    brackets = f"each comparison in brackets, as in (a > 1) {sign} (b < 2)"
    fix = f"Put {brackets}" if sign == "^" else f'Write "{word}", or put {brackets}'
    return (
        f'uses "{sign}" beside a comparison, but "{sign}" is worked out first, on bits. {fix}. '
        "If bits are meant, put that part in brackets."
    )


def _sides_that_join(comparison: ast.Compare) -> Iterator[ast.BinOp]:
    """Not `flags & 4 > 0`, `4 == flags & 4` or `flags == 1 | 2`, which do what they seem to."""
    sides = [comparison.left, *comparison.comparators]
    for place, side in enumerate(sides):
        if not _is_bitwise(side):
            continue
        assert isinstance(side, ast.BinOp)
        operands = list(_operands(side))
        is_in_the_middle = 0 < place < len(sides) - 1  # a > 80 & a < 200
        took_a_limit = place > 0 and _is_literal(operands[0]) and not _is_literal(side)  # a > 80 & armed
        is_half_bracketed = len(set(map(_is_condition, operands))) > 1  # (a > 80) & a < 200
        if is_in_the_middle or took_a_limit or is_half_bracketed:
            yield side


def _is_bitwise(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and type(node.op) in _BIT_OPERATORS


def _operands(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BinOp) and _is_bitwise(node):
        yield from _operands(node.left)
        yield from _operands(node.right)
    else:
        yield node


def _is_condition(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.BoolOp():
            return all(map(_is_condition, node.values))
    return _is_bitwise(node) and all(map(_is_condition, _operands(node)))


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))


def _in_brackets(node: ast.expr, lines: list[bytes]) -> bool:
    assert node.end_lineno
    before = b"".join([*lines[: node.lineno - 1], lines[node.lineno - 1][: node.col_offset]])
    after = b"".join([lines[node.end_lineno - 1][node.end_col_offset :], *lines[node.end_lineno :]])
    return before.rstrip().endswith(b"(") and after.lstrip().startswith(b")")
