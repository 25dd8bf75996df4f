"""A value from a YAML file that knows its line, and reads itself as the kind that a setting needs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from generators.settings import Settings
from infrastructure.errors import InputError

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(slots=True, eq=False)
class Node:
    file: str
    line: int  # in a mapping, the line of its key
    content: "dict[str, Node] | list[Node] | str | int | float | bool | None"
    spelling: str = ""  # a scalar as it was typed, so that a name such as 1.10 keeps its zero
    key: str = ""  # the setting that it is the value of, or an item of

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.content, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.content, list)

    @property
    def value(self) -> Any:
        """Plain dicts, lists and scalars."""
        if isinstance(self.content, dict):
            return {key: node.value for key, node in self.content.items()}
        if isinstance(self.content, list):
            return [node.value for node in self.content]
        return self.content

    def text(self) -> str:
        if self.is_mapping or self.is_list:
            raise self._wrong_kind("text. If it is meant as text, put it in quotes")
        return "" if self.content is None else self.spelling

    def flag(self) -> bool:
        if self.spelling.lower() not in _FLAGS:
            raise self._wrong_kind("true or false")
        return _FLAGS[self.spelling.lower()]

    def whole_number(self) -> int:
        if not (self.spelling.isascii() and self.spelling.isdigit() and len(self.spelling) < 19):
            raise self._wrong_kind("a whole number")
        return int(self.spelling)

    def items(self) -> "list[Node]":
        if self.content is None:
            return []
        if not isinstance(self.content, list):
            raise self._wrong_kind('a list. Start each item with "- "')
        return self.content

    def texts(self) -> list[str]:
        """A list of texts, where one alone needs no brackets."""
        return [node.text() for node in (self.items() if self.is_list or self.content is None else [self])]

    def mapping(self) -> "dict[str, Node]":
        if self.content is None:
            return {}
        if not isinstance(self.content, dict):
            raise self._wrong_kind('"name: value" pairs')
        return self.content

    def settings(self, what: str, known: Collection[str], required: Collection[str] = ()) -> "NodeSettings":
        """`what` names their owner in errors, such as "a trigger"."""
        if self.content is not None and not self.is_mapping:
            raise self.error(f'Found {self._kind}, where {what} needs "name: value" pairs.')
        with self.locating():
            given = {key: None if node.content is None else node for key, node in self.mapping().items()}
            settings = NodeSettings(given, what, known)
            settings.require(*required)
        return settings

    def at(self, *path: str | int) -> "Node":
        """The node as far along the path as there is one."""
        node = self
        for step in path:
            if isinstance(node.content, dict) and str(step) in node.content:
                node = node.content[str(step)]
            elif isinstance(node.content, list) and isinstance(step, int) and step < len(node.content):
                node = node.content[step]
            else:
                break
        return node

    def error(self, message: str) -> InputError:
        return InputError(message, place=self.place)

    @contextmanager
    def locating(self, about: str = "") -> Iterator[None]:
        """Gives a mistake raised inside, a model's too, the line that its path leads to from here."""
        try:
            yield
        except InputError as mistake:
            if mistake.place:
                raise
            raise self.at(*mistake.path).error(_about(about, mistake.message)) from None
        except ValidationError as refusal:
            field, errors = next(iter(refusal.update_error_dict({}).items()))
            message = " ".join(ValidationError(errors).messages)
            # Django's own messages, which have a code, do not name their field.
            if errors[0].code and field != NON_FIELD_ERRORS:
                message = f"{field}: {message}"
            raise self.at(field).error(_about(about, message)) from None

    @property
    def _kind(self) -> str:
        if self.is_mapping or self.is_list:
            return "a list" if self.is_list else '"name: value" pairs'
        return "a single value"  # not shown, as it may be a secret in the wrong place

    def _wrong_kind(self, wanted: str) -> InputError:
        subject = f'"{self.key}"' if self.key else "This"
        found = f" It has {self._kind}." if self.is_mapping or self.is_list else ""
        return self.error(f"{subject} takes {wanted}.{found}")


class NodeSettings(Settings):
    """Its values are nodes, which read themselves from their spelling: `name: 007` is text, and `yes` is true."""

    def _of_type(self, name: str, wanted: type, default: Any, description: str) -> Any:
        read = {str: Node.text, bool: Node.flag, list: Node.items, dict: Node.mapping}[wanted]
        return read(self[name]) if name in self else default


def _about(about: str, message: str) -> str:
    return f"{about}: {message}" if about and about not in message else message
