from argparse import ArgumentParser
from typing import Any

from infrastructure.database import DatabaseCommand


class Command(DatabaseCommand):
    help = "Runs statements such as SELECT, SHOW and CREATE STREAM, and prints their results as tables."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("statement", help="such as 'SELECT * FROM \"/robot/status\" LIMIT 5'")
        parser.add_argument("--db", default="", help="the database of measurements that name none")
        parser.add_argument("--format", choices=["table", "csv", "json"], default="table")

    def handle(self, *args: Any, **options: Any) -> None:
        from streams.influx.answers import results_body, show_times
        from streams.influx.printing import as_csv, as_text
        from streams.influx.reasons import why_no_rows
        from streams.influx.results import Allowance
        from streams.influx.running import run_statement
        from streams.language.parser import parse_statements
        from streams.language.syntax import Select

        for number, statement in enumerate(parse_statements(options["statement"])):
            tables = run_statement(statement, options["db"], "", Allowance())
            if isinstance(statement, Select):
                show_times(tables, None)
                if not tables:
                    self.stderr.write(f"No rows. {why_no_rows(statement, options['db'])}", style_func=str)
            if options["format"] == "json":
                text = results_body([{"statement_id": number, "series": tables}], None, pretty=False).decode()
            else:
                text = as_csv(tables) if options["format"] == "csv" else as_text(tables)
            self.stdout.write(text, ending="")
