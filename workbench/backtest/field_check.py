"""Finds rules that read what a backtest's input never holds, which would otherwise just give no events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from cacher.engine import Rules
from infrastructure.errors import InputError, suggestion
from telemetry.fields import ABSENT, path_steps, read_field
from telemetry.files.names import list_columns
from telemetry.messages import Batch, OutageMark
from telemetry.topic_names import pulsar_name
from workbench.backtest.inputs import Use, input_topics, topics_read, uses

MAX_COLUMNS_KEPT = 1_000
ROWS_DESCRIBED = 20


class FieldCheck:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.topics: dict[str, str] = {}  # the input's, by key
        self._unseen: dict[str, set[str]] = defaultdict(set)
        self._columns: dict[str, dict[str, None]] = defaultdict(dict)
        for use in uses(rules):
            if use.needed:
                self._unseen[use.source.topic_key].add(use.source.field)

    def watch(self, items: Iterable[Batch | OutageMark]) -> Iterator[Batch | OutageMark]:
        for item in items:
            if isinstance(item, Batch):
                key = pulsar_name(item.topic)
                self.topics[key] = item.topic
                if self._unseen[key]:
                    self._look(key, [payload for payload in item.payloads if type(payload) is dict])
            yield item

    def _look(self, key: str, payloads: list[dict[str, Any]]) -> None:
        names = set().union(*payloads)
        self._unseen[key] -= names
        self._unseen[key] -= {
            field
            for field in self._unseen[key]
            if path_steps(field)[0] in names and any(read_field(row, field) is not ABSENT for row in payloads)
        }
        columns = self._columns[key]
        if self._unseen[key] and len(columns) < MAX_COLUMNS_KEPT and not names <= columns.keys():
            described = (path for payload in islice(payloads, ROWS_DESCRIBED) for path in _paths(payload))
            columns |= dict.fromkeys([*described, *sorted(names)])

    def absent_topics(self) -> list[str]:
        return [name for key, name in input_topics(self.rules).items() if key not in self.topics]

    def check_topics(self) -> None:
        if self.topics and self.topics.keys().isdisjoint(topics_read(self.rules)):
            given, absent = list(self.topics.values()), self.absent_topics()
            raise InputError(
                f"The rules read {list_columns(absent)}, but the messages are on {list_columns(given)}."
                + suggestion(given[0], absent)
            )

    def missing(self) -> Iterator[tuple[Use, str]]:
        """Each use of a field that its topic's messages all lack, with the message for the user."""
        for use in uses(self.rules):
            key, field = use.source.topic_key, use.source.field
            if use.needed and key in self.topics and field in self._unseen[key]:
                columns = list(self._columns[key])
                through = f' through the formula of "{use.through}"' if use.through else ""
                yield (
                    use,
                    f'{use.noun} "{use.rule}" reads "{field}"{through}, but no row on {self.topics[key]} has '
                    f"a value for it. The columns are {list_columns(columns)}.{suggestion(field, columns)}",
                )


def _paths(payload: dict[str, Any], prefix: str = "", depth: int = 5) -> Iterator[str]:
    for name, value in payload.items():
        if type(value) is dict and value and depth:
            yield from _paths(value, f"{prefix}{name}.", depth - 1)
        else:
            yield f"{prefix}{name}"
