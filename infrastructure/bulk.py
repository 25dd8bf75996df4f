"""Writing and choosing many rows, with no model object for each."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain, compress, count
from typing import Any

from django.db import connection
from django.db.models import Model
from django.db.models.expressions import RawSQL

_POSTGRESQL_ROWS = 5000
_SQLITE_ROWS = 200

Rows = Sequence[Sequence[Any]]


def any_of(values: Iterable[int] | Iterable[str]) -> RawSQL:
    """For `__in`. They go as one parameter, since there may be more of them than a query may have."""
    listed = list(values)
    if connection.vendor == "sqlite":
        return RawSQL("SELECT value FROM json_each(%s)", [json.dumps(listed)])
    kind = "text" if listed and isinstance(listed[0], str) else "bigint"
    each = f"SELECT value::{kind} FROM json_array_elements_text(%s::json)" if listed else "NULL"
    return RawSQL(each, [json.dumps(listed)] if listed else [])


def insert_rows(model: type[Model], columns: Sequence[str], rows: Rows, tail: str = "") -> None:
    """`tail` is SQL that follows the values, such as an ON CONFLICT clause."""
    if not rows:
        return
    quote = connection.ops.quote_name
    into = f"{quote(model._meta.db_table)} ({', '.join(map(quote, columns))})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor != "postgresql":
            whole = len(rows) - len(rows) % _SQLITE_ROWS
            if whole:
                select, blocks = _in_blocks(rows[:whole])
                cursor.executemany(f"INSERT INTO {into} {select} {tail}", blocks)
            if rest := rows[whole:]:
                cursor.executemany(f"INSERT INTO {into} VALUES {_places(len(columns))} {tail}", rest)
        elif not tail and bytes not in map(type, rows[0]):  # which COPY would spell out in hex
            with cursor.copy(f"COPY {into} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            # One statement with an array for each column is several times quicker than one for each row.
            types = {field.column: field.cast_db_type(connection) for field in model._meta.concrete_fields}
            arrays = ", ".join(f"%b::{types[column]}[]" for column in columns)
            with _server_side_cursor() as binding:
                for start in range(0, len(rows), _POSTGRESQL_ROWS):
                    by_column = list(map(list, zip(*rows[start : start + _POSTGRESQL_ROWS], strict=True)))
                    binding.execute(f"INSERT INTO {into} SELECT * FROM unnest({arrays}) {tail}", by_column)


def _in_blocks(rows: Rows) -> tuple[str, Rows]:
    """Many rows to a statement, and a value that all share bound once. That saves SQLite a third of its time."""
    columns = list(zip(*rows, strict=True))
    varies = [not place or column.count(column[0]) < len(rows) for place, column in enumerate(columns)]
    shared = [column[0] for column, is_varying in zip(columns, varies, strict=True) if not is_varying]
    values = list(chain.from_iterable(zip(*compress(columns, varies), strict=True)))
    numbers, size = count(1), sum(varies) * _SQLITE_ROWS
    chosen = ", ".join(f"column{next(numbers)}" if is_varying else "%s" for is_varying in varies)
    select = f"SELECT {chosen} FROM (VALUES {', '.join([_places(sum(varies))] * _SQLITE_ROWS)}) WHERE true"
    return select, [shared + values[start : start + size] for start in range(0, len(values), size)]


def _places(width: int) -> str:
    return f"({', '.join(['%s'] * width)})"


def _server_side_cursor() -> Any:
    """Django's own cursors spell each value out in the statement."""
    import psycopg

    return psycopg.Cursor(connection.connection)
