"""What a statement gives back, and how much of it one request may ask for."""

import time
from dataclasses import dataclass
from typing import Any

from infrastructure.errors import InputError

# As in InfluxDB's JSON: "name", perhaps "tags", "columns" and "values". A SELECT's times are in nanoseconds.
Table = dict[str, Any]

MAX_ROWS = 1_000_000
MAX_CELLS = 10_000_000
MAX_QUERY_SECONDS = 60  # seconds


@dataclass
class Allowance:
    """Shared by the statements of one request."""

    deadline: float | None = None  # by time.monotonic()
    rows: int = 0
    cells: int = 0

    def take(self, rows: int, width: int) -> None:
        self.check(rows, width)
        self.rows += rows
        self.cells += rows * width

    def check(self, rows: int, width: int) -> None:
        if self.rows + rows > MAX_ROWS or self.cells + rows * width > MAX_CELLS:
            raise InputError(
                f"max-row-limit exceeded: a query gives at most {MAX_ROWS} rows and {MAX_CELLS} values. "
                "Shorten its time range, group by a longer time, add a LIMIT, or export the history."
            )

    def check_time(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise InputError(
                f"query-timeout limit exceeded: it took over {MAX_QUERY_SECONDS} s. "
                "Shorten its time range, or query a stream's rows."
            )


def table(name: str, columns: list[str], rows: list[list[Any]]) -> list[Table]:
    """InfluxDB leaves out a table with no rows."""
    return [{"name": name, "columns": columns, "values": rows}] if rows else []
