"""`where`: a choice of devices by their attributes, such as `site:north` or `{site: north}`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from infrastructure.errors import InputError

MAX_VALUES = 1000
MAX_TEXT_LENGTH = 20_000
_QUOTED = r'"(?:[^"\\]|\\["\\])*"'
_PART = re.compile(rf'(?: *(?P<name>{_QUOTED}|[^:,"]*):)?(?P<value> *{_QUOTED} *|[^,"]*)(?:,|\Z)')
_ADVICE = "Write site:north, or site:north,kind:pump for both, or site:north,south for either."


def attribute_text(value: object) -> str | None:
    """A single value as text, so that 7, 7.0 and "7" are one site. None for what is empty or has parts."""
    if isinstance(value, str):
        return value.strip() or None
    return json.dumps(value).removesuffix(".0") if isinstance(value, int | float) else None


def attribute_values(attributes: Mapping[str, Any], name: str) -> list[str]:
    """A device's value as text, or its several if it has a list. The name's letter case does not count."""
    found = attributes.get(name)
    if found is None:
        found = next((value for key, value in attributes.items() if key.casefold() == name.casefold()), None)
    return [
        text for each in (found if isinstance(found, list) else [found]) if (text := attribute_text(each))
    ]


@dataclass(frozen=True, slots=True)
class Where:
    """A device needs every attribute, each with one of its values, in any letter case. Empty: every device."""

    choices: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @classmethod
    def parse(cls, given: object) -> "Where":
        if not (given is None or isinstance(given, str | Mapping)):
            raise InputError("This chooses devices by their attributes, such as {site: north} or site:north.")
        choices = []
        for name, values in (_from_text(given) if isinstance(given, str) else given or {}).items():
            texts = [attribute_text(each) for each in (values if isinstance(values, list) else [values])]
            if not (attribute_text(name) and texts and all(texts)):
                raise InputError(f'"{name}" needs a name and a value, or a list of values. {_ADVICE}')
            choices.append((str(name).strip(), tuple(dict.fromkeys(filter(None, texts)))))
        if sum(len(values) for _, values in choices) > MAX_VALUES:
            raise InputError(f"A choice of devices has at most {MAX_VALUES:,} values.")
        return cls(tuple(sorted(choices)))

    def __bool__(self) -> bool:
        return bool(self.choices)

    def __str__(self) -> str:
        """As `parse` reads it."""
        return ",".join(f"{_quoted(name)}:{','.join(map(_quoted, values))}" for name, values in self.choices)

    def as_mapping(self) -> dict[str, str | list[str]]:
        return {name: values[0] if len(values) == 1 else list(values) for name, values in self.choices}

    def matches(self, attributes: Mapping[str, Any]) -> bool:
        for name, values in self.choices:
            own = {text.casefold() for text in attribute_values(attributes, name)}
            if own.isdisjoint(map(str.casefold, values)):
                return False
        return True


def _from_text(text: str) -> dict[str, list[str]]:
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"A choice of devices has at most {MAX_TEXT_LENGTH:,} characters.")
    choices: dict[str, list[str]] = {}
    text, place, name = text.strip(), 0, None
    while place < len(text):
        part = _PART.match(text, place)
        if part and part["name"] is not None:
            name = _unquoted(part["name"])
        if not part or name is None:
            raise InputError(f'"{text[:100]}" does not choose devices. {_ADVICE}')
        choices.setdefault(name, []).append(_unquoted(part["value"]))
        place = part.end()
    return choices


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"' if re.search(r'[:,"]', text) else text


def _unquoted(text: str) -> str:
    text = text.strip()
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text.startswith('"') else text
