"""Running statements, for /query and `tidegate query` alike."""

import time

from infrastructure.access.roles import Scope
from streams.influx.databases import create_database
from streams.influx.results import Allowance, Table
from streams.language import syntax
from streams.statements import create_stream, drop_stream, show_streams


def scope_for(statement: syntax.Statement) -> Scope:
    if isinstance(statement, syntax.CreateStream | syntax.DropStream):
        return Scope.ADMIN
    # Telegraf sends it before its first write.
    return Scope.PUBLISH if isinstance(statement, syntax.CreateDatabase) else Scope.READ


def run_statement(
    statement: syntax.Statement, database: str, retention: str, allowance: Allowance
) -> list[Table]:
    """`database` and `retention` are for the names that give none."""
    # These load Polars, which starts threads, and `tidegate up` forks after it has loaded the views.
    from streams.influx.select import run_select
    from streams.influx.show import show_databases, show_retention_policies, show_schema

    match statement:
        case syntax.Select():
            return run_select(statement, database, retention, time.time_ns(), allowance)
        case syntax.ShowSchema():
            return show_schema(statement, database, time.time_ns(), allowance)
        case syntax.ShowDatabases():
            return show_databases()
        case syntax.ShowRetentionPolicies():
            return show_retention_policies(statement.database or database)
        case syntax.ShowStreams():
            return show_streams(statement)
        case syntax.CreateStream():
            create_stream(statement, database, retention)
        case syntax.DropStream():
            drop_stream(statement)
        case syntax.CreateDatabase():
            create_database(statement.name)
    return []
