"""What a section of a rules file does. Each module in `sections/` defines one, as `SECTION`.

A backtest reads rules without setting Django up, so a section imports its models inside its methods.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cacher.engine import Rules
from infrastructure.outbox.secret_headers import HIDDEN as HIDDEN
from workbench.rules.nodes import Node

if TYPE_CHECKING:
    from django.db.models import Model

Item = TypeVar("Item")
_ONLY_REFERENCES = re.compile(r"(?:(?:Bearer|Basic|Token) |[a-z0-9]{1,20}://)?(?:\$\{\w+\}[/:@]?)+")


@dataclass(frozen=True, slots=True)
class Entry(Generic[Item]):
    name: str  # unique in its section, and the same as in `Section.stored`
    item: Item
    node: Node


@dataclass(frozen=True)
class RulesFile:
    node: Node
    sections: dict[str, dict[str, Entry[Any]]]  # by the section's key, then by name
    kinds: "Collection[Section[Any]]"  # every section that a file may have, in order

    def entries(self, section: str) -> list[Entry[Any]]:
        return list(self.sections.get(section, {}).values())

    def items(self, section: str) -> list[Any]:
        return [entry.item for entry in self.entries(section)]

    @cached_property
    def rules(self) -> Rules:
        """For the engine. Here the file stands alone, so it is an error to use a zone that it lacks."""
        rules = Rules()
        for section in self.kinds:
            with self.node.at(section.key).locating():
                rules = section.add_to(rules, self)
        return rules


@dataclass(frozen=True, slots=True)
class Secret:
    """Stands in `Section.stored` for a secret. A diff sees that it changed, and an export writes `shown`."""

    value: str = field(repr=False)
    shown: str = HIDDEN


def hide_secret(text: str) -> str | Secret:
    """Text that only names environment variables is no secret, and lets an export work on another server."""
    return text if _ONLY_REFERENCES.fullmatch(text) else Secret(text)


class Section(ABC, Generic[Item]):
    """An InputError or a model's refusal from `read_entry` or `save` gets its file and line by its path."""

    key: str  # in the file: "triggers"
    noun: str  # in diffs and errors: "trigger"
    order: int  # lower is read, added to the rules and saved earlier, and pruned later
    by_name = False  # written as `name: settings` pairs, not as a list
    skips_unchanged = False  # an entry that equals its export is not saved; only if it names no other file
    prunes_first = False  # before anything is saved, so that a renamed entry does not clash with its old self
    tables: tuple[str, ...] = ()  # the models that `prepare` and `stored` read, if they may run with no lock

    @abstractmethod
    def read_entry(self, node: Node) -> Iterable[tuple[str, Item]]:
        """Yields the name and item of what one entry defines, with no database.

        With `by_name`, the name as typed is `node.key`. A path in the file is relative to `node.file`.
        """

    def check(self, file: RulesFile) -> None:
        """Refuses entries that contradict each other, once the whole file is read."""

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        """The engine's rules with this section's share. What it needs must be in the file."""
        return rules

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """What the database holds, by name, each as an entry that `read_entry` reads back."""

    def prepare(self, entries: list[Entry[Item]], file: RulesFile) -> Callable[[], None]:
        """Returns the step that saves them, which holds up the message cacher.

        A section that can be large checks its entries here instead, with no lock, and names its `tables`.
        """
        return lambda: self.save_all(entries)

    def save_all(self, entries: list[Entry[Item]]) -> None:
        """A section defines this, `prepare` or `save`."""
        for entry in entries:
            with entry.node.locating(f'{self.noun} "{entry.name}"'):
                self.save(entry.item)

    def save(self, item: Item) -> None:
        """Creates or updates it through its model, and writes nothing if it is as stored."""
        raise NotImplementedError

    @abstractmethod
    def prune(self, names: list[str], file: RulesFile) -> None:
        """Removes these, which are stored but not in the file. Events and history must stay."""


def save_changes(row: "Model", /, **values: Any) -> None:
    """Saves the row only if it is new or one of the values differs, so that no version rises for nothing."""
    if row._state.adding or not has_values(row, **values):
        set_values(row, **values).save()


def set_values(row: Any, /, **values: Any) -> Any:
    for name, value in values.items():
        setattr(row, name, value)
    return row


def has_values(row: "Model", /, **values: Any) -> bool:
    return all(same(getattr(row, name), value) for name, value in values.items())


def same(one: Any, other: Any) -> bool:
    """Equality for JSON, where true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def without_defaults(settings: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """For `stored`: leaves out each setting that is empty, or that has the default named for it."""
    return {
        name: value
        for name, value in settings.items()
        if (value != defaults[name] if name in defaults else value not in ("", None, [], {}))
    }
