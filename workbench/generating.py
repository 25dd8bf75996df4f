"""`tidegate generate`: one generator's rows, into a file."""

import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from generators.contract import Output
from generators.datagen.sql import SqlError
from generators.definition import Definition
from generators.row_files import WRITERS
from generators.settings import not_one_of
from generators.simulation import START, Simulation, step_batches
from infrastructure.errors import InputError
from infrastructure.times import MILLISECOND, parse_duration, parse_time
from telemetry.files.input_file import open_input
from workbench.backtest.text_table import counted
from workbench.output_file import open_output
from workbench.progress import Progress

ROWS_A_STEP = 100_000
MAX_SQL_SIZE = 1_000_000


def generate(
    source: str,
    *,
    key: str = "",
    limit: int | None = None,
    duration: str | None = None,
    seed: int | None = None,
    start: str | None = None,
    format: str | None = None,
    output: str | None = None,
) -> None:
    if limit is not None and limit < 0:
        raise InputError("--limit is a number of rows, 0 or more.")
    definitions = _read_sql(source) if source.lower().endswith(".sql") else _read_rules(source)
    if seed is not None:
        definitions = [definition.with_seed(seed) for definition in definitions]
    chosen = _choose(definitions, key, source)
    simulation = Simulation(
        definitions, None if duration is None else parse_duration(duration), _start(start)
    )
    if limit is None:
        simulation.check_ends(chosen, can_count_rows=True)
    suffix = Path(output or "").suffix.lower().removeprefix(".")
    format = format or (suffix if suffix in WRITERS else "jsonl")
    if format == "parquet" and output is None and sys.stdout.isatty():
        raise InputError("Parquet is not text. Name a file for it with --output.")
    rows = _Rows(simulation, chosen, limit)
    try:
        with open_output(output) as file:
            WRITERS[format](iter(rows), file)
    finally:
        for _, line in simulation.log:
            print(f"{line.level} {line.message}", file=sys.stderr)
    counts = "".join(f", {count:,} {label}" for (_, label), count in simulation.counts.items())
    print(f"{counted(rows.count, 'row')}{counts}", file=sys.stderr)


class _Rows:
    def __init__(self, simulation: Simulation, definition: Definition, limit: int | None) -> None:
        self.count = 0
        self._limit = sys.maxsize if limit is None else limit
        self._definition = definition
        self._steps = simulation.steps(definition, max(1, min(ROWS_A_STEP, self._limit)))

    def __iter__(self) -> Iterator[Output]:
        with Progress() as progress:
            for output in self._outputs():
                output = output.head(min(len(output), self._limit - self.count))
                self.count += len(output)
                yield output
                if self.count == self._limit:
                    return
                if progress.is_due:
                    progress.show(f"{self.count:,} rows")

    def _outputs(self) -> Iterator[Output]:
        for step in self._steps:
            if len(step.outputs) <= 1:
                yield from filter(None, step.outputs)
                continue
            for batch in step_batches(self._definition, step.outputs):
                yield Output(batch.topic, batch.payloads, batch.received_each())


def _read_rules(source: str) -> list[Definition]:
    from workbench.rules.reader import read_rules_file
    from workbench.rules.sections.generators import generators_of

    return generators_of(read_rules_file(source))


def _read_sql(source: str) -> list[Definition]:
    with open_input(source) as file, file.open("rt", encoding="utf-8-sig") as text:
        sql = text.read(MAX_SQL_SIZE + 1)
    key = re.sub(r"\W", "_", Path(source).stem)[:100]
    try:
        return [Definition(key, "datagen", {"sql": sql})]
    except InputError as mistake:
        if isinstance(cause := mistake.__cause__, SqlError):
            raise InputError(cause.cause, place=f"{source}:{cause.line}") from None
        raise InputError(mistake.message.removeprefix("sql: "), place=source) from None


def _choose(definitions: list[Definition], key: str, source: str) -> Definition:
    """A generator with several tables cannot be chosen whole, since their rows have different columns."""
    whole = {one.key: one for one in definitions if len(one.config.tables) <= 1}
    tables = [(table.name, one.only(table.topic)) for one in definitions for table in one.config.tables]
    choices = [*whole.items(), *tables]
    names = [*whole, *(name for name, one in tables if one.key not in whole)]
    if not names:
        raise InputError('There is no generator here. Add one under "generators:".', place=source)
    if not key and len(names) == 1:
        return choices[0][1]
    found = [one for name, one in choices if name == key] or [
        one for name, one in choices if name.casefold() == key.casefold()
    ]
    if found:
        return found[0]
    if not key or key.casefold() in (definition.key.casefold() for definition in definitions):
        raise InputError(f"Choose with --key: {', '.join(names)}.", place=source)
    raise InputError(not_one_of(key, names, "a generator or a table here").message, place=source)


def _start(text: str | None) -> int:
    if text is None:
        return START
    return time.time_ns() // MILLISECOND * MILLISECOND if text.lower() == "now" else parse_time(text)
