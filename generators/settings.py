"""Reads the settings that a user wrote, in a generator or a rules file. Each mistake carries its path."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from infrastructure.errors import InputError, suggestion
from infrastructure.storable import storable_json
from infrastructure.times import parse_duration
from telemetry.topic_names import is_reserved, topic_name
from telemetry.values import as_number


@contextmanager
def under(*path: str | int) -> Iterator[None]:
    """Puts `path` before that of a mistake raised inside."""
    try:
        yield
    except InputError as mistake:
        raise mistake.under(*path) from None


def with_path(mistake: InputError) -> str:
    """The message after its path, as in `plan[0].fields.price.range: ...`."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in mistake.path)
    return f"{path.removeprefix('.')}: {mistake.message}" if path else mistake.message


def shown(value: object) -> str:
    """A value as JSON, cut short for a message."""
    text = str(value) if type(value) in (int, float) else storable_json(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def is_number(value: Any) -> bool:
    return (type(value) is int and abs(value) <= 2**64) or (type(value) is float and math.isfinite(value))


def not_one_of(word: object, known: Collection[str], what: str, *path: str | int) -> InputError:
    hint = suggestion(str(word), known) or f" Use one of: {', '.join(list(known)[:20])}."
    return InputError(f'"{word}" is not {what}.{hint}', *path)


def output_topic(text: str) -> str:
    name = topic_name(text)
    if is_reserved(name):
        raise InputError(f'Only Tidegate publishes on "{name}". Choose a topic outside /tidegate/.')
    return name


class Settings(dict[str, Any]):
    """One object of a config. A setting that is null counts as left out."""

    def __init__(self, given: object, what: str, known: Collection[str]) -> None:
        if given is not None and not isinstance(given, dict):
            raise InputError(f'Found {shown(given)}, where {what} needs "name: value" pairs.')
        self.what = what
        self.update((name, value) for name, value in (given or {}).items() if value is not None)
        for name in given or {}:
            if name not in known:
                raise not_one_of(name, known, f"a setting of {what}", name)

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self:
                raise InputError(f'This is missing: {self.what} needs "{name}".', name)

    def text(self, name: str, default: str = "") -> str:
        return self._of_type(name, str, default, "text")

    def flag(self, name: str, default: bool = False) -> bool:
        return self._of_type(name, bool, default, "true or false")

    def listed(self, name: str) -> list[Any]:
        return self._of_type(name, list, [], "a list")

    def mapping(self, name: str) -> dict[str, Any]:
        return self._of_type(name, dict, {}, '"name: value" pairs')

    def choice(self, name: str, choices: Collection[str], what: str, default: str = "") -> str:
        word = self.text(name, default).lower()
        if word not in choices:
            raise not_one_of(word, choices, what, name)
        return word

    def number(
        self, name: str, default: float = 0, least: float = -math.inf, most: float = math.inf
    ) -> float:
        value = self.get(name, default)
        if not is_number(value):
            advice = " Leave out the quotes." * (type(value) is str and is_number(as_number(value)))
            raise InputError(f"{shown(value)} is not a number.{advice}", name)
        if name in self and not least <= value <= most:
            bound = f"at least {least:,}" if value < least else f"at most {most:,}"
            raise InputError(f"{shown(value)} is out of range. It is {bound}.", name)
        return value

    def whole(self, name: str, default: int = 0, least: float = 0, most: float = 2**63 - 1) -> int:
        value = self.number(name, default, least, most)
        if value != int(value):
            raise InputError(f"{value} is not a whole number.", name)
        return int(value)

    def duration(self, name: str, default: int = 0) -> int:
        with under(name):
            return parse_duration(self[name]) if name in self else default

    def topic(self, name: str, default: str = "") -> str:
        text = self.text(name, default)
        with under(name):
            return output_topic(text)

    def _of_type(self, name: str, wanted: type, default: Any, description: str) -> Any:
        value = self.get(name, default)
        if not isinstance(value, wanted):
            raise InputError(f"This takes {description}, not {shown(value)}.", name)
        return value
