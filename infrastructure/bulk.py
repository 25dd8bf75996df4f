"""Writing many rows with no model object for each."""

from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models import Model

_POSTGRESQL_ROWS = 5000


def insert_rows(
    model: type[Model], columns: Sequence[str], rows: Sequence[Sequence[Any]], tail: str = ""
) -> None:
    """`tail` is SQL that follows the values, such as an ON CONFLICT clause."""
    if not rows:
        return
    quote = connection.ops.quote_name
    head = f"INSERT INTO {quote(model._meta.db_table)} ({', '.join(map(quote, columns))})"
    with connection.cursor() as cursor:
        if connection.vendor != "postgresql":
            cursor.executemany(f"{head} VALUES ({', '.join(['%s'] * len(columns))}) {tail}", rows)
            return
        # One statement with an array for each column is several times quicker than a statement for each row.
        types = {field.column: field.cast_db_type(connection) for field in model._meta.concrete_fields}
        arrays = ", ".join(f"%b::{types[column]}[]" for column in columns)
        with connection.wrap_database_errors, _server_side_cursor() as binding:
            for start in range(0, len(rows), _POSTGRESQL_ROWS):
                by_column = zip(*rows[start : start + _POSTGRESQL_ROWS], strict=True)
                binding.execute(f"{head} SELECT * FROM unnest({arrays}) {tail}", [list(c) for c in by_column])


def _server_side_cursor() -> Any:
    """Django's own cursors spell each value out in the statement."""
    import psycopg

    return psycopg.Cursor(connection.connection)
