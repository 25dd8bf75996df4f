"""`boards:` lists saved sets of charts."""

from collections.abc import Iterator
from typing import Any

from workbench.boards.board import SETTINGS, BoardLayout
from workbench.pages.chart_choice import ChartChoice
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes, without_defaults


def charts_in(node: Node) -> list[Any]:
    """Checked one by one, so that a mistake has its line."""
    charts = []
    for item in node.items() if node.is_list or node.content is None else [node]:
        with item.locating():
            charts.append(ChartChoice.parse(_values(item) if item.is_mapping else item.value).as_settings())
    return charts


def _values(node: Node) -> dict[str, Any]:
    """Text is taken as it was typed, so that the device 007 keeps its zeros."""
    readers = dict.fromkeys(["name", "description", "title"], Node.text) | {
        "events": Node.flag,
        "map": Node.flag,
        "devices": Node.texts,
        "where": lambda where: (
            {k: v.texts() for k, v in where.mapping().items()} if where.is_mapping else where.text()
        ),
        "charts": charts_in,
    }
    return {
        name: readers[name](one) if name in readers and one.content is not None else one.value
        for name, one in node.mapping().items()
    }


class Boards(Section[BoardLayout]):
    key = "boards"
    noun = "board"
    order = 110

    def read_entry(self, node: Node) -> Iterator[tuple[str, BoardLayout]]:
        node.settings("a board", SETTINGS, ["name"])
        board = BoardLayout.parse(_values(node))
        yield board.name, board

    def stored(self) -> dict[str, Any]:
        from workbench.boards.models import Board

        rows = Board.objects.values(*SETTINGS)
        return {row["name"]: without_defaults(dict(row), period="1h", events=True, map=True) for row in rows}

    def save(self, item: BoardLayout) -> None:
        from workbench.boards.models import Board

        save_changes(Board.objects.filter(name=item.name).first() or Board(), **item.as_settings())

    def prune(self, names: list[str], file: RulesFile) -> None:
        """Only for a file that has this section: deploying rules must not take away what people keep open."""
        from workbench.boards.models import Board

        if self.key in file.sections:
            Board.objects.filter(name__in=names).delete()


SECTION = Boards()
