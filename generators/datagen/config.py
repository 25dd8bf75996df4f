"""The config of `kind: datagen`: tables in SQL, or one topic with its columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import orjson

from generators.contract import Config, RunContext, Runner, Surroundings, Table
from generators.datagen.column_types import find_column
from generators.datagen.runner import DatagenRunner
from generators.datagen.sources import SOURCE_SETTINGS, Source, read_source
from generators.datagen.sql import CreateTable, SqlError, check_column_names, parse_tables, parse_type
from generators.settings import Settings, output_topic, shown, under, with_path
from infrastructure.errors import InputError
from telemetry.topic_names import pulsar_name

MAX_SOURCES = 50


class DatagenConfig(Config):
    def __init__(self, tables: Sequence[Table], sources: Sequence[Source]) -> None:
        self.tables = tables
        self.sources = sources
        self.topics = list({source.topic.name: source.topic for source in sources}.values())
        self.devices = list(dict.fromkeys(name for source in sources for name in source.devices))
        self.faults = [fault for source in sources for fault in source.faults]
        # The plan that each source stays in, if it has one with no limit.
        unlimited = [
            [plan.schedule for plan in source.plans if plan.schedule.limit is None] for source in sources
        ]
        self.endless = any(unlimited)
        self.floods = any(schedules and not schedules[0].period for schedules in unlimited)

    def runner(self, context: RunContext, state: Any) -> Runner:
        return DatagenRunner(self.sources, context, state)

    def only(self, topic: str) -> Config:
        tables = [table for table in self.tables if table.topic == topic]
        return DatagenConfig(tables, [source for source in self.sources if source.topic.name == topic])


def parse(written: dict[str, Any], surroundings: Surroundings) -> DatagenConfig:
    if written.get("sql") is not None:
        return _from_sql(
            Settings(written, "a generator with sql", ("sql", "topic", "seed", "faults")), surroundings
        )
    settings = Settings(
        written, "a datagen generator", ("topic", "columns", "primary_key", *SOURCE_SETTINGS, "sql")
    )
    if not settings.mapping("columns"):
        raise InputError('Give "columns", such as {temp: DOUBLE}, or a CREATE TABLE in "sql".', "columns")
    settings.require("topic")
    topic = settings.topic("topic")
    columns, key = {}, []
    with under("columns"):
        check_column_names(list(settings.mapping("columns")))
        for name, text in settings.mapping("columns").items():
            with under(name):
                if not isinstance(text, str):
                    raise InputError(
                        'This takes a SQL type, such as DOUBLE. Settings go in the plan\'s "fields".'
                    )
                columns[name], is_key = parse_type(text)
            key += [name] * is_key
    source = read_source(settings, columns, replace(surroundings.topic(topic), name=topic))
    for index, name in enumerate(settings.listed("primary_key")):
        with under("primary_key", index):
            key.append(find_column(name, source.columns))
    table = Table(topic.rpartition("/")[2], topic, source.columns, tuple(dict.fromkeys(key)))
    return DatagenConfig([table], [source])


def _from_sql(settings: Settings, surroundings: Surroundings) -> DatagenConfig:
    text = settings.text("sql")
    with _in_sql():
        statements = [(table, found) for table in parse_tables(text) if (found := _datagen_connectors(table))]
    count = sum(len(connectors) for _, connectors in statements)
    if not 1 <= count <= MAX_SOURCES:
        raise InputError(
            f"This needs 1 to {MAX_SOURCES} tables with a datagen connector; it has {count}.", "sql"
        )
    if "topic" in settings and len(statements) > 1:
        raise InputError("With several tables, each has the topic /<table>. Remove this.", "topic")
    if "faults" in settings and count > 1:
        raise InputError('With several connectors, put "faults" in the "config" of each.', "faults")
    tables: dict[str, Table] = {}
    sources: list[Source] = []
    for statement, connectors in statements:
        with _in_table(statement):
            topic = output_topic(statement.name.lower())
            if pulsar_name(topic) in tables:
                raise InputError("This table is given twice. Keep one.")
        topic = settings.topic("topic", topic)
        made = [_source(statement, one, settings, surroundings, topic) for one in connectors]
        with _in_table(statement):
            if len({(source.topic, source.columns) for source in made}) > 1:
                raise InputError("Its connectors disagree on the device or time column. Make them alike.")
        tables[pulsar_name(topic)] = Table(statement.name, topic, made[0].columns, statement.primary_key)
        sources += made
    return DatagenConfig(list(tables.values()), sources)


def _source(
    table: CreateTable, written: Any, outer: Settings, surroundings: Surroundings, topic: str
) -> Source:
    """The generator's own `seed` and `faults` win over the connector's."""
    overrides = {name: outer.get(name) for name in ("seed", "faults") if name in outer}
    with _in_table(table, overrides):
        given = Settings(written, "a datagen connector", SOURCE_SETTINGS)
        if "faults" in given and "faults" in overrides:
            raise InputError("The connector has faults too. Keep them in one place.", "faults")
        settings = Settings(given | overrides, "a datagen connector", SOURCE_SETTINGS)
        return read_source(settings, table.columns, replace(surroundings.topic(topic), name=topic))


def _datagen_connectors(table: CreateTable) -> list[Any]:
    """The config of each. A table with no connectors counts up, as with an empty config."""
    if not table.connectors:
        return [{}]
    try:
        connectors = orjson.loads(table.connectors)
    except orjson.JSONDecodeError as problem:
        line = table.connectors_line + problem.lineno - 1
        raise SqlError(f"table {table.name}: 'connectors' is not JSON: {problem.msg}.", line) from None
    configs = []
    for connector in connectors if isinstance(connectors, list) else [None]:
        match connector:
            case {"transport": {"name": "datagen", **transport}}:
                with _in_table(table):
                    configs.append(Settings(transport, "a transport", ["config"]).get("config"))
            case {"transport": {"name": str(name)}} if name.lower() != "datagen":
                continue
            case _:
                example = '[{"transport": {"name": "datagen", "config": {}}}]'
                message = (
                    f"table {table.name}: 'connectors' is a list such as {example}, not {shown(connectors)}."
                )
                raise SqlError(message, table.connectors_line)
    return configs


@contextmanager
def _in_sql() -> Iterator[None]:
    try:
        yield
    except SqlError as mistake:
        mistake.path = ("sql",)
        raise


@contextmanager
def _in_table(table: CreateTable, outside: Any = ()) -> Iterator[None]:
    """Places a mistake in the SQL, unless its path starts with a setting from `outside`."""
    with _in_sql():
        try:
            yield
        except InputError as mistake:
            if mistake.path and mistake.path[0] in outside:
                raise
            raise SqlError(f"table {table.name}: {with_path(mistake)}", table.line) from None
