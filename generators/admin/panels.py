"""What a generator's page shows beside its form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from generators.contract import Table
from generators.models import Generator
from generators.preview import Preview
from infrastructure.admin.display import code
from infrastructure.errors import InputError
from infrastructure.user_zone import local_time
from infrastructure.value_text import value_text
from telemetry.messages import Payload

ROWS_SHOWN = 12
COLUMNS_SHOWN = 40
STATUS_COLOURS = {"running": "success", "paused": "warning", "finished": "info"}


@dataclass(slots=True)
class Grid:
    title: str
    header: Sequence[str]
    rows: list[list[str]] = field(default_factory=list)
    note: str = ""


def run_panel(generator: Generator) -> dict[str, Any]:
    status = generator.status
    panel: dict[str, Any] = {"generator": generator, "status": status, "colour": STATUS_COLOURS.get(status)}
    panel["run"] = generator.run
    lines = generator.log.order_by("-id")[:ROWS_SHOWN]
    log = [[local_time(line.time), line.level, line.message] for line in lines]
    panel["grids"] = [Grid("Log", ["Time", "Level", "Message"], log, "newest first")] if log else []
    try:
        config = generator.definition().config
    except InputError as mistake:
        return panel | {"problem": mistake.message}
    panel["topics"] = [topic.name for topic in config.topics]
    panel["keyed"] = [_keyed_grids(generator, table) for table in config.tables if table.primary_key]
    return panel


def _keyed_grids(generator: Generator, table: Table) -> list[Grid]:
    columns = table.columns[:COLUMNS_SHOWN]
    rows = generator.table_rows.filter(topic=table.topic).order_by("id")
    changes = generator.table_changes.filter(topic=table.topic).order_by("-id")[:ROWS_SHOWN]
    count = rows.count()
    return [
        Grid(
            f"Table {table.name}",
            columns,
            [_cells(row.row, columns) for row in rows[:ROWS_SHOWN]],
            f"{count:,} row{'' if count == 1 else 's'}, keyed by {', '.join(table.primary_key)}",
        ),
        Grid(
            f"Changes to {table.name}",
            ["Time", "Change", *columns],
            [[local_time(one.time)[11:], one.change, *_cells(one.row, columns)] for one in changes],
            "newest first",
        ),
    ]


def preview_grids(preview: Preview) -> list[Grid]:
    grids = []
    for topic in dict.fromkeys(topic for _, topic, _ in preview.rows):
        rows = [(at, payload) for at, on, payload in preview.rows if on == topic]
        columns = list(dict.fromkeys(name for _, payload in rows for name in payload))[:COLUMNS_SHOWN]
        cells = [[local_time(at, fraction=True)[11:23], *_cells(payload, columns)] for at, payload in rows]
        grids.append(Grid(topic, ["Sent", *columns], cells))
    if preview.log:
        grids.append(
            Grid("Log", ["Level", "Message"], [[one.level, one.message] for one in preview.log[-ROWS_SHOWN:]])
        )
    return grids


def _cells(payload: Payload, columns: Iterable[str]) -> list[str]:
    return [value_text(payload[name], 120) if name in payload else "" for name in columns]


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def config_as_code(config: dict[str, Any]) -> str:
    return code(
        yaml.dump(
            config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=1000
        )
    )
