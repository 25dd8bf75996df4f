"""Reads `CREATE TABLE` statements and SQL types."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from generators.datagen.column_types import (
    ColumnType,
    array_type,
    find_column,
    map_type,
    row_type,
    simple_type,
)
from infrastructure.errors import InputError

MAX_TYPE_DEPTH = 8
MAX_COLUMNS = 500

_GRAMMAR = r"""
    script: ";"* ((table | other) (";"+ (table | other))* ";"*)?
    table: _CREATE_TABLE name ("." name)? "(" element ("," element)* ")" options?
    ?element: column | primary_key | foreign_key
    column: name type (NOT_NULL | "NULL"i | PRIMARY_KEY | "INTERNED"i | references | annotation)*
    primary_key: ("CONSTRAINT"i name)? PRIMARY_KEY names
    foreign_key: ("CONSTRAINT"i name)? _FOREIGN_KEY names "REFERENCES"i name names
    references: _FOREIGN_KEY? "REFERENCES"i name names?
    annotation: ("DEFAULT"i | "LATENESS"i | "WATERMARK"i) constant
    constant: "INTERVAL"i STRING WORD | WORD? STRING | /-?[0-9][0-9.]*/ | WORD ("(" ")")?
    names: "(" name ("," name)* ")"
    options: "WITH"i "(" option ("," option)* ")"
    option: STRING "=" STRING
    other: OTHER_STATEMENT

    type: (simple | array | map | row) (ARRAY | BRACKETS)*
    simple: WORD SECOND_WORD? ("(" SIZE ("," SIZE)? ")")? _ZONE?
    array: "ARRAY"i "<" type _nullness? ">"
    map: "MAP"i "<" type _nullness? "," type _nullness? ">"
    row: "ROW"i "(" member ("," member)* ")"
    member: name type _nullness?
    lone_type: type (NOT_NULL | "NULL"i | PRIMARY_KEY)*
    _nullness: NOT_NULL | "NULL"i
    ?name: WORD | QUOTED

    _CREATE_TABLE.2: /CREATE\s+TABLE\b(\s+IF\s+NOT\s+EXISTS\b)?/i
    OTHER_STATEMENT: /CREATE\s+((LOCAL|MATERIALIZED)\s+)?(VIEW|INDEX)\b/i _UP_TO_ITS_END
    _UP_TO_ITS_END: /(?:'[^']*'|"[^"]*"|--[^\n]*|\/\*(?s:.*?)\*\/|(?!\/\*|\bCREATE\s+TABLE\b)[^;'"])*+/i
    PRIMARY_KEY.2: /PRIMARY\s+KEY\b/i
    _FOREIGN_KEY.2: /FOREIGN\s+KEY\b/i
    NOT_NULL.2: /NOT\s+NULL\b/i
    SECOND_WORD.2: /(PRECISION|VARYING|UNSIGNED)\b/i
    _ZONE.2: /WITH(OUT)?\s+TIME\s+ZONE\b/i
    ARRAY: "ARRAY"i
    BRACKETS: "[]"
    WORD: /[^\W\d]\w*/
    QUOTED: /"([^"]|"")++"/
    STRING: /'([^']|'')*+'/
    SIZE: /[0-9]{1,9}/
    %ignore /\s+/
    %ignore /--[^\n]*/
    %ignore /\/\*.*?\*\//s
"""


class SqlError(InputError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(f"line {line}: {message}")
        self.cause = message
        self.line = line


@dataclass(frozen=True, slots=True)
class CreateTable:
    name: str
    line: int
    columns: dict[str, ColumnType]
    primary_key: tuple[str, ...]
    connectors: str  # JSON
    connectors_line: int


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["script", "lone_type"], propagate_positions=True)


@lru_cache(maxsize=64)
def parse_tables(text: str) -> tuple[CreateTable, ...]:
    """Views and indexes are passed over."""
    try:
        script = _parser().parse(text, start="script")
    except UnexpectedInput as problem:
        hint = "Write CREATE TABLE name (column TYPE, ...) WITH ('connectors' = '[...]');"
        raise SqlError(f"{_found(problem, text)} was not expected here. {hint}", problem.line) from None
    return tuple(_table(table) for table in _parts(script, "table"))


@lru_cache(maxsize=1024)
def parse_type(text: str) -> tuple[ColumnType, bool]:
    """The type, and whether it is marked PRIMARY KEY."""
    try:
        tree = _parser().parse(text, start="lone_type")
    except UnexpectedInput:
        raise InputError(f'"{text[:60]}" is not a SQL type, such as DOUBLE, VARCHAR or INT ARRAY.') from None
    return _marked(tree, 0), bool(_tokens(tree, "PRIMARY_KEY"))


def check_column_names(names: list[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"A table has at most {MAX_COLUMNS} columns.")
    seen = set()
    for name in names:
        if not name or not name.isprintable():
            raise InputError(f"{name!r} cannot name a column.")
        if name.casefold() in seen:
            raise InputError(f'Two columns are named "{name}". Rename one.')
        seen.add(name.casefold())


def _found(problem: Any, text: str) -> str:
    token = getattr(problem, "token", None)
    if token is not None and token.type == "$END":
        return "The end of the text"
    return f'"{text[problem.pos_in_stream :][:30].split()[0]}"'


@contextmanager
def _at(line: int) -> Iterator[None]:
    try:
        yield
    except SqlError:
        raise
    except InputError as mistake:
        raise SqlError(mistake.message, line) from None


def _table(tree: Tree) -> CreateTable:
    name = _name(_tokens(tree, "WORD", "QUOTED")[-1])
    columns = {}
    key = []
    with _at(tree.meta.line):
        check_column_names([_name(column.children[0]) for column in _parts(tree, "column")])
    for column in _parts(tree, "column"):
        with _at(column.meta.line):
            columns[_name(column.children[0])] = _marked(column, 0)
        if _tokens(column, "PRIMARY_KEY"):
            key.append(_name(column.children[0]))
    for constraint in _parts(tree, "primary_key"):
        with _at(constraint.meta.line):
            key += [find_column(_name(part), columns) for part in _parts(constraint, "names")[0].children]
    columns |= {part: replace(columns[part], nullable=False) for part in key}
    for option in tree.find_data("option"):
        setting, value = _tokens(option, "STRING")
        if setting.lower() == "'connectors'":
            connectors = value[1:-1].replace("''", "'")
            return CreateTable(name, tree.meta.line, columns, tuple(key), connectors, value.line or 0)
    return CreateTable(name, tree.meta.line, columns, tuple(key), "", tree.meta.line)


def _marked(tree: Tree, depth: int) -> ColumnType:
    column = _type(_parts(tree, "type")[0], depth)
    return replace(column, nullable=not _tokens(tree, "NOT_NULL", "PRIMARY_KEY"))


def _type(tree: Tree, depth: int) -> ColumnType:
    base, *arrays = tree.children
    depth += 1 + len(arrays)
    if depth > MAX_TYPE_DEPTH:
        raise InputError(f"A type nests at most {MAX_TYPE_DEPTH} deep.")
    if base.data == "simple":
        name = " ".join(_tokens(base, "WORD", "SECOND_WORD")).upper()
        column = simple_type(name, list(map(int, _tokens(base, "SIZE"))))
    elif base.data == "row":
        names = [_name(member.children[0]) for member in base.children]
        check_column_names(names)
        column = row_type(
            {name: _marked(member, depth) for name, member in zip(names, base.children, strict=True)}
        )
    else:
        inner = [_type(part, depth) for part in _parts(base, "type")]
        column = array_type(*inner) if base.data == "array" else map_type(*inner)
    for _ in arrays:
        column = array_type(column)
    return column


def _parts(tree: Tree, rule: str) -> list[Tree]:
    return [child for child in tree.children if isinstance(child, Tree) and child.data == rule]


def _tokens(tree: Tree, *kinds: str) -> list[Token]:
    return [child for child in tree.children if isinstance(child, Token) and child.type in kinds]


def _name(token: Any) -> str:
    return token[1:-1].replace('""', '"') if token.type == "QUOTED" else str(token)
